"""Writers that store each command's results in an `OutputDirectory`."""
