"""Formats that are recognised only in order to tell the user what to do instead."""

from typing import NoReturn

from roofbench._base.errors import InputError
from roofbench._base.inputs import InputFile
from roofbench._readers.source import Request

_BY_MAGIC = {
    b"PK\x03\x04": "a workbook or a zip archive; save the table as CSV",
    b"\xd0\xcf\x11\xe0": "a workbook; save the table as CSV",
    b"\xff\xfe": "UTF-16; save it as UTF-8",
    b"\xfe\xff": "UTF-16; save it as UTF-8",
}


def recognise(file: InputFile) -> bool:
    return file.head.startswith(tuple(_BY_MAGIC)) or "\0" in file.head_text.partition("\n")[0]


def read(file: InputFile, _request: Request) -> NoReturn:
    kinds = (kind for magic, kind in _BY_MAGIC.items() if file.head.startswith(magic))
    other = "neither UTF-8 text nor Parquet, nor either of them in gzip"
    raise InputError(f"{file.name} is {next(kinds, other)}")
