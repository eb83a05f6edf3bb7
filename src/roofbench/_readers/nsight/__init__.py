"""Nsight Compute's CSV exports, as one sample for each kernel launch."""

import io
from functools import partial
from operator import methodcaller

from roofbench._base.inputs import InputFile
from roofbench._readers.nsight.header import is_nsight
from roofbench._readers.source import Request, Source


def recognise(file: InputFile) -> bool:
    return is_nsight(file.head_text)


def read(file: InputFile, request: Request) -> Source:
    from roofbench._readers.nsight.samples import nsight_source  # Other formats need not wait for it to load.

    if b"\r" in file.head.replace(b"\r\n", b"")[:-1]:
        with file.open() as stream:
            lines = io.TextIOWrapper(stream, "latin-1")  # It makes every line end the same.
            file.replace_content(
                map(methodcaller("encode", "latin-1"), iter(partial(lines.read, 1 << 20), ""))
            )
    return nsight_source(file.path_for_polars(), file.name, request.model)
