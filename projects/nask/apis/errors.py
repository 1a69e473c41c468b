"""The exception types that the inferencers raise."""

from nask_core.errors import InputError, ModelError

__all__ = ['InputError', 'ModelError']
