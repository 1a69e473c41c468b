"""The `nask` and `coo` commands. Each parses its arguments before any slow import, so `--help` returns immediately."""
