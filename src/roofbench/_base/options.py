"""Checks of the options that several public functions share."""

import math
from collections.abc import Callable, Sequence
from functools import wraps
from numbers import Real
from pathlib import Path
from typing import Any, ParamSpec, TypeVar

from roofbench._base.errors import InputError, UnknownOptionError
from roofbench._base.files import StrPath

_Parameters = ParamSpec("_Parameters")
_Result = TypeVar("_Result")

DEFAULT_TOLERANCE = 0.02
TABLE_FORMATS = ("csv", "parquet", "json", "jsonl")
PICTURE_FORMATS = ("png", "svg", "pdf", "html")


def checks_option_names(
    *more: str,
) -> Callable[[Callable[_Parameters, _Result]], Callable[_Parameters, _Result]]:
    """Makes a function suggest the right name for a misspelt keyword. Its `**options` are `more`."""

    def decorate(function: Callable[_Parameters, _Result]) -> Callable[_Parameters, _Result]:
        code, name = function.__code__, function.__qualname__.removesuffix(".__init__")
        known = [*code.co_varnames[: code.co_argcount + code.co_kwonlyargcount], *more]

        @wraps(function)
        def checked(*arguments: _Parameters.args, **options: _Parameters.kwargs) -> _Result:
            for option in sorted(options.keys() - known):
                names = [one for one in known if one != "self"]
                raise UnknownOptionError(f"{name} has no option {option!r}; {suggestion(option, names)}")
            return function(*arguments, **options)

        return checked

    return decorate


def suggestion(wrong: str, names: Sequence[str], kind: str = "options") -> str:
    from difflib import get_close_matches

    close = [name for name in names if wrong and wrong in name] or get_close_matches(wrong, names)
    return f"did you mean {' or '.join(close)}?" if close else f"the {kind} are {', '.join(names)}"


def suffixes(formats: Sequence[str]) -> str:
    return f".{', .'.join(formats[:-1])} or .{formats[-1]}"


def output_format(path: StrPath, formats: Sequence[str]) -> str:
    """The one of `formats` that a path's suffix asks for."""
    form = Path(path).suffix.lower().removeprefix(".")
    if form not in formats:
        raise InputError(f"cannot tell the format of {path}: end its name with {suffixes(formats)}")
    return form


def one_of(name: str, value: object, *choices: str) -> str:
    if value not in choices:
        raise InputError(f"{name} must be {' or '.join(map(repr, choices))}, not {value!r}")
    return str(value)


def positive(name: str, value: Any, most: float) -> float:
    if (
        isinstance(value, bool)
        or not isinstance(value, Real)
        or not (math.isfinite(value) and 0 < float(value) <= most)
    ):
        raise InputError(f"{name} must be a number above 0 and at most {most:g}, not {value!r}")
    return float(value)


def checked_tolerance(tolerance: Any) -> float:
    return positive("tolerance (a fraction: 0.02 is 2%)", tolerance, 0.5)


def checked_budget(budget: Any) -> float:
    return positive("budget (in seconds)", budget, 3600)
