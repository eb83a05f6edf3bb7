"""The public function that reads saved timings back."""

from roofbench._base.errors import InputError
from roofbench._base.files import StrPath
from roofbench._blocks.results import BlockTiming
from roofbench._readers.formats import open_source, table_errors
from roofbench._readers.source import Request
from roofbench._readers.timings import NEEDED_COLUMNS, saved_rows


def read_timings(path: StrPath) -> list[BlockTiming]:
    """The timings in a table that `time_table` or `roofbench time -o` saved, in the order of its rows.

    It reads CSV, Parquet, JSON and JSON Lines, and takes the frame of `time_table` too.
    """
    if isinstance(path, list | tuple):
        raise InputError("read_timings takes one table, not a list")
    source = open_source(path, Request(column_names=NEEDED_COLUMNS))
    with table_errors([source]):
        return [timing for _, _, timing in saved_rows(source)]
