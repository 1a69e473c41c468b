"""`effects.csv`: writing it, and importing the edits that a spreadsheet saved in it."""
