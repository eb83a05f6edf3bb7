"""Nsight Compute's CSV exports, as one sample for each kernel launch."""

from roofbench._base.inputs import InputFile
from roofbench._readers.nsight.header import is_nsight
from roofbench._readers.source import Request, Source


def recognise(file: InputFile) -> bool:
    return is_nsight(file.head_text)


def read(file: InputFile, request: Request) -> Source:
    from roofbench._readers.nsight.samples import nsight_source  # Other formats need not wait for it to load.

    return nsight_source(file.path_for_polars(reads_gzip=False), file.name, request.model)
