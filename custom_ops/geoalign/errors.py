"""Exceptions of the geoalign package."""


class BuildError(RuntimeError):
    """Raised when a kernel cannot be built."""
