"""Finds the objects in JSON text, whether they are in an array, one to a line, or run together."""

import json
import re
from collections.abc import Iterator
from decimal import Decimal
from typing import Any

from roofbench.chakra._records import TraceFormatError

_SPACE = re.compile(r"[ \t\r\n]*")
# This is what the parser is left with when the text stops within a number, a literal or an escape.
_UNFINISHED = re.compile(r"(?:[-+.eE0-9]*|t(?:ru?)?|f(?:a(?:ls?)?)?|n(?:ul?)?|u[0-9a-fA-F]{0,4})\s*")


def decode_text(content: bytes | memoryview, errors: str = "strict") -> str:
    try:
        return str(content, json.detect_encoding(bytes(content[:4])), errors)
    except UnicodeDecodeError as error:
        if error.end == len(error.object):
            raise TraceFormatError(
                f"the trace is cut off within a character, at byte {len(content)}"
            ) from None
        raise TraceFormatError(f"byte {error.start} is not {error.encoding} text: {error.reason}") from None


def line_at(text: str, position: int) -> int:
    return text.count("\n", 0, position) + 1


def objects(text: str) -> Iterator[tuple[dict[str, Any], int]]:
    """Yields each object and where it starts. An array is parsed an item at a time, to save memory."""
    decoder = json.JSONDecoder(object_pairs_hook=_without_repeats, parse_float=_number)
    position = _skip_space(text, 0)
    is_array = text.startswith("[", position)
    try:
        if is_array:
            position = _skip_space(text, position + 1)
        has_more = not (is_array and text.startswith("]", position))
        while has_more:
            item, end = decoder.raw_decode(text, position)
            if not isinstance(item, dict):
                raise json.JSONDecodeError("Expecting an object", text, position)
            yield item, position
            position = _skip_space(text, end)
            has_more = text.startswith(",", position) if is_array else position < len(text)
            position = _skip_space(text, position + (is_array and has_more))
        if is_array and not text.startswith("]", position):
            raise json.JSONDecodeError("Expecting ',' or ']'", text, position)
        if is_array and (position := _skip_space(text, position + 1)) < len(text):
            raise json.JSONDecodeError("Extra data after the array", text, position)
    except json.JSONDecodeError as error:
        raise TraceFormatError(_describe(error)) from None
    except (ValueError, RecursionError) as error:
        raise TraceFormatError(f"line {line_at(text, position)}: {error}") from None


def _skip_space(text: str, position: int) -> int:
    found = _SPACE.match(text, position)
    return found.end() if found else position


def _number(literal: str) -> float:
    """An id or a size that is written with a point or an exponent keeps all its digits."""
    value = float(literal)
    return int(Decimal(literal)) if 2**53 <= abs(value) <= 2**64 else value


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    item = dict(pairs)
    if len(item) < len(pairs):
        repeated = next(key for key, _ in pairs if item.pop(key, pairs) is pairs)
        raise ValueError(f"an object has the key {repeated!r:.60} twice")
    return item


def _describe(error: json.JSONDecodeError) -> str:
    is_at_end = _UNFINISHED.fullmatch(error.doc, error.pos) and error.msg != "Expecting an object"
    if is_at_end or error.msg.startswith("Unterminated string"):
        last_line = line_at(error.doc, len(error.doc.rstrip()))
        return f"the trace is cut off: its JSON stops unfinished on line {last_line}"
    return f"not valid JSON at line {error.lineno}, column {error.colno}: {error.msg.removesuffix(' at')}"
