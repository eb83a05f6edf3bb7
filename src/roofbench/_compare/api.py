"""The public function that compares two builds or two saved results."""

import os
from collections.abc import Iterable, Sequence
from typing import Any, Literal

import polars as pl

from roofbench._base.errors import InputError, warn_caller
from roofbench._base.files import StrPath, check_outputs
from roofbench._base.options import TABLE_FORMATS, checked_tolerance, checks_option_names, output_format
from roofbench._base.tables import write_table
from roofbench._blocks.settings import DEFAULT_BUDGET
from roofbench._catalog import load_model
from roofbench._code.inputs import holds_code, open_file
from roofbench._compare.builds import compare_builds
from roofbench._compare.changes import TABLE_KIND, Change, to_frame
from roofbench._compare.profiles import compare_profiles
from roofbench._compare.samples import compare_samples
from roofbench._compare.timings import compare_timings
from roofbench._programs.results import Profile
from roofbench._readers.formats import open_source, table_errors
from roofbench._readers.profiles import is_profile
from roofbench._readers.source import Request, Source
from roofbench._readers.tables.names import find_column
from roofbench._readers.timings import NEEDED_COLUMNS
from roofbench._roofline.model import RooflineModel

DEFAULT_TOLERANCE = 0.03


@checks_option_names()
def compare(
    old: StrPath | Any,
    new: StrPath | Any,
    *,
    symbol: str | Sequence[str] | None = None,
    syntax: Literal["att", "intel"] | None = None,
    by: str | None = None,
    model: RooflineModel | StrPath | None = None,
    tolerance: float = DEFAULT_TOLERANCE,
    budget: float = DEFAULT_BUDGET,
    output: StrPath | None = None,
) -> pl.DataFrame:
    """Compares two builds (ELF or assembly), or two saved timings, profiles or tables of samples.

    It returns a Polars frame with `name`, `old`, `new`, `unit`, `ratio` (new time over old), `uncertainty`
    and `verdict`. What has no partner has no verdict. `plot` draws the frame, with arrows.

    Args:
        old, new: paths; or frames or `Profile`s, in place of saved results.
        symbol, syntax: as for `read_blocks`. By default, all functions are compared.
        by: the column that names a table's samples; by default one such as `kernel` or `name`.
        model: for a table that was never classified and whose columns name its ceilings.
        tolerance: the change that matters, as a fraction. `faster` and `slower` are shown to exceed it.
        budget: seconds for timing each loop of a build.
        output: a file for the rows, in the format of its suffix.
    """
    tolerance = checked_tolerance(tolerance)
    if output is not None:
        output_format(output, TABLE_FORMATS)
    check_outputs([output], [old, new, model])
    files = [
        open_file(item)
        for item in (old, new)
        if isinstance(item, str | os.PathLike) and not os.path.isdir(item)  # noqa: PTH112
    ]
    are_code = [bool(syntax) or holds_code(file) for file in files]
    changes: Iterable[Change]
    if are_code == [True, True]:
        changes = compare_builds(
            files, symbol, syntax, tolerance=min(max(tolerance / 3, 0.005), 0.02), budget=budget
        )
    elif any(are_code):
        raise InputError(
            "one is a build and the other a result; save the build's with `roofbench time -o` first"
        )
    elif symbol:
        raise InputError("symbols choose among the functions of two builds, and these are saved results")
    else:
        changes = _compare_results([old, new], None if model is None else load_model(model), by)
    frame = to_frame(changes, tolerance)
    if frame["verdict"].is_null().all():
        warn_caller("nothing has a partner, so nothing was compared")
    if output is not None:
        write_table(iter([frame]), output, kind=TABLE_KIND)
    return frame


def _kind(source: Source) -> str:
    names = source.frame.collect_schema().names()
    if all(find_column(name, names) for name in NEEDED_COLUMNS):
        return "timed blocks"
    return "a profile" if is_profile(names) else "samples"


def _compare_results(items: list[Any], model: RooflineModel | None, by: str | None) -> list[Change]:
    items = [item.rows if isinstance(item, Profile) else item for item in items]
    sources = [open_source(item, Request(model)) for item in items]
    with table_errors(sources):
        match [_kind(source) for source in sources]:
            case ["timed blocks", "timed blocks"]:
                return list(compare_timings(sources))
            case ["a profile", "a profile"]:
                return list(compare_profiles(sources))
            case ["samples", "samples"]:
                return list(compare_samples(items, sources, model, by))
            case kinds:
                raise InputError(
                    f"{sources[0].name} holds {kinds[0]}, but {sources[1].name} holds {kinds[1]}"
                )
