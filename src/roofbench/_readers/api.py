"""The public function that reads saved timings back."""

from roofbench._base.files import StrPath
from roofbench._blocks.results import BlockTiming
from roofbench._readers.formats import open_source, table_errors
from roofbench._readers.source import Request
from roofbench._readers.timings import saved_timings


def read_timings(path: StrPath) -> list[BlockTiming]:
    """The timings in a table that `time_table` or `roofbench time -o` saved, in the order of its rows.

    It reads CSV, Parquet, JSON and JSON Lines, and takes the frame of `time_table` too.
    """
    source = open_source(path, Request(column_names=("hex", "status", "cycles")))
    with table_errors([source]):
        return list(saved_timings(source))
