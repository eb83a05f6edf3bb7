"""The names of a table's columns: finding one, and listing them in messages."""

import shlex
from collections import Counter
from collections.abc import Sequence

from roofbench._base.wording import words

_REPEAT_MARK = "_duplicated_"
_NAMES_OF_KERNELS = (
    *("kernel", "kernel name", "name", "function", "operator", "op"),
    *("label", "benchmark", "loop", "region", "layer"),
)
_MOST_NAMES_SHOWN = 12


def distinct_names(cells: Sequence[str]) -> tuple[str, ...]:
    seen: Counter[str] = Counter()
    names = []
    for cell in cells:
        names.append(f"{cell}{_REPEAT_MARK}{seen[cell] - 1}" if seen[cell] else cell)
        seen[cell] += 1
    return tuple(names)


def as_written(name: str) -> str:
    """The name without the suffix that `distinct_names` gives a repeated one."""
    return name.partition(_REPEAT_MARK)[0]


def find_column(wanted: str, names: Sequence[str]) -> str | None:
    """Finds a column by its exact name, or else ignoring case, spacing and a unit in brackets."""
    if wanted in names:
        return wanted
    for spellings in (names, [name.rpartition(" (")[0] for name in names]):
        alike = [at for at, name in enumerate(spellings) if words(name) and words(name) == words(wanted)]
        if alike:
            return names[alike[0]] if len(alike) == 1 else None
    return None


def kernel_column(names: Sequence[str]) -> str | None:
    return next((name for usual in _NAMES_OF_KERNELS for name in names if words(name) == usual), None)


def describe_header(names: Sequence[str]) -> str:
    shown = ", ".join(f"{name!r:.60}" for name in names[:_MOST_NAMES_SHOWN]) or "no columns"
    more = f" and {len(names) - _MOST_NAMES_SHOWN} more" if len(names) > _MOST_NAMES_SHOWN else ""
    hint = " (in text, commas, semicolons or tabs must separate the cells)" if len(names) == 1 else ""
    return f"it has {shown}{more}{hint}"


def column_option(role: str, name: str, scope: str | None = None) -> str:
    return "--column " + shlex.quote(f"{scope or ''} {role}={name:.60}".lstrip())
