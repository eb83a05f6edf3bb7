"""A profile's part of the HTML page: its rows, and the source lines and instructions of the hottest."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import groupby
from pathlib import Path

from roofbench._programs.listings import ListedInstruction
from roofbench._programs.results import Profile, listings
from roofbench._report.picture.markup import row_of, text
from roofbench._report.profile_text import HEADERS, Row, figures, headline, label
from roofbench._roofline.units import format_bytes

_LEAST_SHARE = 0.002
_LONGEST_SOURCE_BYTES, _LONGEST_LINE = 1 << 23, 200


@lru_cache(maxsize=16)
def _file_lines(path: Path, _modified: float) -> list[str]:
    return path.read_text(encoding="utf-8", errors="replace").split("\n")


def _source_line(source: str) -> str:
    name, _, number = source.rpartition(":")
    with suppress(OSError, IndexError, ValueError):
        if (path := Path(name)).is_file() and (status := path.stat()).st_size <= _LONGEST_SOURCE_BYTES:
            return _file_lines(path, status.st_mtime)[int(number) - 1].strip().expandtabs(4)[:_LONGEST_LINE]
    return ""


def _facts(row: Row) -> Iterator[str]:
    for key, name in {
        "Source": "source",
        "File": "module",
        "Mostly called by": "caller",
        "Flags": "flags",
    }.items():
        if row[name]:
            yield f"{key}: {row[name]}"
    counts = [
        f"{row[name]:,} {name}" for name in ("flops", "bytes", "instructions", "iterations") if row[name]
    ]
    if counts:
        yield f"Counted: {', '.join(counts)}"
    if row["footprint_bytes"]:
        yield f"Footprint: about {format_bytes(row['footprint_bytes'])}"


def _listing(anchor: str, row: Row, instructions: Sequence[ListedInstruction]) -> Iterator[str]:
    yield f'<div class="listing" id="{anchor}" data-name="{text(row["name"])}"><h3>{text(row["name"])}</h3>'
    if row["diagnosis"]:
        yield f"<p>{text(row['diagnosis'])}</p>"
    yield from (f'<p class="note">{text(fact)}</p>' for fact in _facts(row))
    yield f"<table><thead>{row_of(['instruction', 'address', 'samples', 'runs'], 'th')}</thead><tbody>"
    for source, run in groupby(instructions, lambda one: one.source):
        if source:
            line = f"{Path(source).name}  {_source_line(source)}"
            yield f'<tr class="source"><td colspan="4">{text(line)}</td></tr>'
        for one in run:
            share = f"{one.seconds / row['seconds']:.1%}" if one.seconds else ""
            yield row_of(
                [one.text, f"{one.address:#x}", share, "" if one.runs is None else f"{one.runs:,.0f}"], "td"
            )
    yield "</tbody></table></div>"


def profile_parts(result: Profile, prefix: str) -> Iterator[str]:
    """`prefix` keeps the anchors of several profiles apart."""
    rows, listed = result.rows.to_dicts(), listings(result)
    yield f"<p>{text(headline(result))}. Click a point or a row for its code.</p>"
    yield from (f'<p class="warning">Warning: {text(warning)}</p>' for warning in result.warnings)
    yield f"<section><table><thead>{row_of([*HEADERS, 'threads', 'flags'], 'th')}</thead><tbody>"
    for index, row in enumerate(rows):
        if row["share"] >= _LEAST_SHARE or index in listed:
            cells = [label(row, 80), *figures(row), str(row["threads"] or ""), row["flags"] or ""]
            yield row_of(cells, "td", link=f"#{prefix}{index}" if index in listed else None)
    yield "</tbody></table></section>"
    for index, instructions in listed.items():
        yield from _listing(f"{prefix}{index}", rows[index], instructions)
