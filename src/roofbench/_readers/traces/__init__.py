"""Chakra traces. The `chakra` package is slow to load, so it waits until a file may be one."""

import re

from roofbench._base.inputs import InputFile
from roofbench._readers.source import Request, Source

# A trace is either JSON, or binary with a control byte near its start.
_MAY_BE_A_TRACE = re.compile(r"\s*[{\[]|[^\x00-\x08\x0e-\x1f]{0,8192}[\x00-\x08\x0e-\x1f]")


def recognise(file: InputFile) -> bool:
    if not _MAY_BE_A_TRACE.match(file.head_text):
        return False
    from roofbench.chakra._files import looks_like_trace

    return looks_like_trace(file.head)


def read(file: InputFile, request: Request) -> Source:
    from roofbench._readers.traces.samples import trace_source

    return trace_source(
        file.path if file.is_copy else file.given, file.name, request.model, request.precision
    )
