"""The instructions with which IACA and OSACA mark the code to analyse."""

from collections.abc import Iterator

from roofbench._code.isa.flow import Located
from roofbench._code.isa.native import native_isa


def marked_ranges(code: bytes, address: int) -> Iterator[range]:
    """Each runs from its start marker to its end marker, or to the end of the code."""
    begin, end = native_isa().toolchain.markers
    stop = 0
    while (start := code.find(begin, stop)) >= 0:
        stop = found if (found := code.find(end, start)) >= 0 else len(code)
        yield range(address + start, address + stop)


def without_markers(instructions: list[Located], code: bytes, address: int) -> list[Located]:
    """A branch to a marker goes on to what follows it."""
    markers = [marker for marker in native_isa().toolchain.markers if marker in code]
    ends = {
        each.address: each.address + len(marker)
        for marker in markers
        for each in instructions
        if code.startswith(marker, each.address - address)
    }
    inside = {at for start, end in ends.items() for at in range(start, end)}
    return [
        each._replace(target=ends[each.target]) if each.target in ends else each
        for each in instructions
        if each.address not in inside
    ]
