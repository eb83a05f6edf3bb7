"""JSON documents: the envelope that all of ours share, and reading and writing small files."""

import json
import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import msgspec

from roofbench._base.errors import InputError
from roofbench._base.files import StrPath, atomic_output, file_errors, path_text

VERSION = 1
_LARGEST_MIB = 16

_encode = msgspec.json.Encoder(enc_hook=path_text).encode


def envelope(kind: str, content: Mapping[str, object]) -> dict[str, object]:
    return {"format": f"roofbench.{kind}", "version": VERSION, **content}


def json_line(value: object) -> str:
    return _encode(value).decode()


def json_text(document: object) -> str:
    return msgspec.json.format(json_line(document)) + "\n"


def json_stream(kind: str, content: Mapping[str, object], key: str, items: Iterable[str]) -> Iterator[str]:
    """A document whose last `key` holds a long list, which is never whole in memory. `items` are JSON."""
    yield json_line(envelope(kind, {**content, key: []})).removesuffix("]}")
    for index, item in enumerate(items):
        yield (",\n" if index else "\n") + item
    yield "\n]}\n"


def write_document(document: object, path: StrPath) -> None:
    with atomic_output(path) as scratch:
        scratch.write_text(json_text(document), encoding="utf-8")


@contextmanager
def json_document(path: StrPath) -> Iterator[Any]:
    """Yields a file's content. Whatever the body finds wrong with it is reported under the file's name."""
    with file_errors("read", path), Path(path).open("rb") as stream:
        content = stream.read((_LARGEST_MIB << 20) + 1)
    try:
        yield _parse(content)
    except (InputError, msgspec.ValidationError) as error:
        raise InputError(f"{os.fspath(path)}: {error}") from error


def _parse(content: bytes) -> Any:
    if len(content) > _LARGEST_MIB << 20:
        raise InputError(f"a file of ceilings cannot be larger than {_LARGEST_MIB} MiB")
    try:
        # Unlike msgspec, json takes a byte-order mark and UTF-16, and gives the line of an error.
        return json.loads(content)
    except json.JSONDecodeError as error:
        raise InputError(f"not valid JSON: {_json_fault(error)}") from error
    except (ValueError, RecursionError) as error:
        raise InputError(f"not valid JSON: {error}") from error


def _json_fault(error: json.JSONDecodeError) -> str:
    before, after = error.doc[: error.pos].rstrip(), error.doc[error.pos :]
    if not after.strip():
        return f"it is cut short at line {error.lineno}" if before else "the file is empty"
    if before.endswith(",") and after.startswith(("]", "}")):
        return f"remove the comma before the {after[0]} on line {error.lineno}"
    return f"{error.msg}: line {error.lineno} column {error.colno}, at {after[:20].splitlines()[0]!r}"
