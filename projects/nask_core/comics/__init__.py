"""Detection, recognition and linking of the sound effects in comics: the steps before and after the networks."""
