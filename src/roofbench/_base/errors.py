"""The expected failures, and warnings. Any other exception that escapes is a bug."""

import sys
import warnings


class RoofbenchError(Exception):
    """Base of every expected failure; its message names the cause."""


class InputError(RoofbenchError, ValueError):
    """An argument or a file's content cannot be used."""


class UnknownOptionError(InputError, TypeError):
    """A function was given a keyword that it does not have. The message suggests the nearest one."""


class UnsupportedHostError(RoofbenchError):
    """This machine, or its configuration, cannot make the measurement."""


class ClusterError(RoofbenchError):
    """A cluster, or another executor, cannot be reached or cannot finish the work."""


class MeasurementWarning(UserWarning):
    """A result was returned, but the conditions under which it was taken make it uncertain."""


class InputWarning(UserWarning):
    """A result was returned, but the input may not have been read as its author meant."""


def warn_caller(message: str, category: type[Warning] = InputWarning) -> None:
    """Attributes the warning to the nearest line outside roofbench, however deep the call."""
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("roofbench."):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)
