"""How fast code runs, how fast it could run, and what bounds it."""

from roofbench._base.errors import InputError, RoofbenchError, UnsupportedHostError

__version__ = "0.1.0"

__all__ = [
    "InputError",
    "RoofbenchError",
    "UnsupportedHostError",
]
