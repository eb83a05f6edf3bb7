"""Formats that are recognised only in order to tell the user what to do instead."""

import re
from typing import NoReturn

from roofbench._base.errors import InputError
from roofbench._base.inputs import InputFile
from roofbench._readers.source import Request

_BY_MAGIC = {
    b"PK\x03\x04": "a zip archive, or a workbook that is not .xlsx; save the table as CSV or .xlsx",
    b"\xd0\xcf\x11\xe0": "an old or encrypted workbook; save the table as CSV or .xlsx",
    b"\xff\xfe": "UTF-16; save it as UTF-8",
    b"\xfe\xff": "UTF-16; save it as UTF-8",
    b"PERFILE2": "a recording of perf's; profile the program with `roofbench run` instead",
}
_TABLE = "a table with the columns name, flops, bytes and seconds"
# Each has a word that is quick to look for, and then a pattern.
_BY_TEXT = {
    ("counter stats for", r"Performance counter stats for"): (
        "the output of perf stat, whose events differ from one processor to the next; profile the program "
        f"with `roofbench run`, or write its totals as {_TABLE}"
    ),
    ("Call Sites and Loops", r"Survey Data version=|Function Call Sites and Loops"): (
        "a survey by Intel Advisor, whose rows repeat their children's and whose times add up threads; copy "
        "the rows without [child] to a table with the columns name, GFLOP (its Self GFLOP), GB (Self Memory "
        "GB) and seconds (Self Elapsed Time), and classify that with --level l1"
    ),
    (
        "time_unit",
        r'(?s)"context"\s*:.*"benchmarks"\s*:|\bname"?.iterations"?.real_time"?.cpu_time"?.time_unit',
    ): (
        "the output of Google Benchmark, in which each row has its own time_unit and nothing says whether a "
        f"counter is a rate; write {_TABLE} for one iteration, or time the function with rb.time_call"
    ),
    ("Counter_Value", r"(?m)^.*Counter_Name.*Counter_Value"): (
        "rocprof's list with a row for each counter; collect a workload with `rocprof-compute profile`, and "
        "give its folder"
    ),
    (
        "HBMBw",
        r"device\W+HBMBw",
    ): "rocprofiler-compute's ceilings; give it as --model, or classify its folder",
}
_SEARCHED_LETTERS = 1 << 18


def _kind(file: InputFile) -> str | None:
    text = file.head_text[:_SEARCHED_LETTERS]
    kinds = [kind for magic, kind in _BY_MAGIC.items() if file.head.startswith(magic)]
    if "\0" in text.partition("\n")[0]:
        kinds.append("neither UTF-8 text nor Parquet, nor either of them in gzip")
    kinds += [kind for (word, pattern), kind in _BY_TEXT.items() if word in text and re.search(pattern, text)]
    return next(iter(kinds), None)


def recognise(file: InputFile) -> bool:
    return _kind(file) is not None


def read(file: InputFile, _request: Request) -> NoReturn:
    raise InputError(f"{file.name} is {_kind(file)}")
