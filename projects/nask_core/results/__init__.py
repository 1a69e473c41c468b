"""Page records, their provenance and corrections, and the writers and exporters of an output directory."""
