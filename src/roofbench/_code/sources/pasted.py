"""From text as people paste it to an object file."""

import io
import re
from itertools import chain, pairwise
from pathlib import Path
from typing import NamedTuple

from roofbench._base.errors import InputError, warn_caller
from roofbench._code.isa.native import native_isa
from roofbench._code.sources.assembler import assemble_object
from roofbench._code.sources.constants import with_data_apart
from roofbench._code.sources.listings import Listed, is_listing, read_listing
from roofbench._code.sources.relisting import as_assembly
from roofbench._code.sources.symbols import Names, without_demangled_names
from roofbench._code.sources.text import Note, doubtful_tails, without_comments

_BARE_INSTRUCTION = re.compile(r"(?i)pause|nop|[lms]fence|vzero(upper|all)|rdtscp?|cpuid|cdqe?|cqo|isb|yield")
_NOT_64_BIT = re.compile(
    r"file format (elf32|pei?)-(i386|littlearm)|\s(push|pop)l?\s+%?e[a-ds][xip]$|:\s+4[0-9a-f]\s+(inc|dec)\s",
    re.MULTILINE,
)


class Assembled(NamedTuple):
    content: bytes
    notes: list[Note]
    names: dict[str, str]  # by the stand-in that the object file has for each
    is_listing: bool = False


def assemble_text(text: str, name: str, syntax: str | None, folder: Path) -> Assembled:
    if syntax not in (None, "att", "intel"):
        raise InputError(f"syntax must be 'att' or 'intel', not {syntax!r}")
    if "\0" in text:
        raise InputError(f"{name} is neither ELF nor UTF-8 text: it is binary, compressed or UTF-16")
    text, toolchain = io.StringIO(text, newline=None).read(), native_isa().toolchain
    lines = text.split("\n")

    def assembled(statements: str, notes: list[Note], names: Names) -> Assembled:
        content = assemble_object(toolchain.choose_syntax(statements + "\n", syntax), name, lines, folder)
        return Assembled(content, notes, names.originals)

    def as_written(*, semicolons_end_lines: bool) -> Assembled:
        statements, notes = without_comments(text, name, semicolons_end_lines=semicolons_end_lines)
        names = Names()
        statements = toolchain.translate(statements, name, semicolons_end_lines)
        return assembled(with_data_apart(without_demangled_names(statements, names)), notes, names)

    if is_listing(spaced := text.replace("\N{NO-BREAK SPACE}", " ")):
        names = Names()
        if found := _NOT_64_BIT.search(spaced):
            raise InputError(
                f"{name} lists 32-bit code (`{' '.join(found[0].split())}`), which means something else "
                f"in 64-bit mode"
            )
        _warn_of_strays(functions := read_listing(spaced), lines, name)
        statements = as_assembly(functions, text, name, syntax, names)
        return assembled(statements, [], names)._replace(is_listing=True)
    is_foreign = toolchain.has_semicolon_comments(text)
    tails = doubtful_tails(without_comments(text, name, semicolons_end_lines=False)[0])
    if not is_foreign:
        try:
            result = as_written(semicolons_end_lines=False)
        except InputError:
            if not tails:
                raise
        else:
            _warn_of(
                tails,
                name,
                f"is run as an instruction; if it is a comment, write {toolchain.comment} for `;`",
            )
            return result
    result = as_written(semicolons_end_lines=True)
    like_code = {number: tail for number, tail in tails.items() if _looks_like_code(tail)}
    _warn_of(like_code, name, "is taken for a comment; if it is an instruction, give it a line of its own")
    return result


def _looks_like_code(text: str) -> bool:
    has_operands = re.fullmatch(r"[a-z]\w* +[^ ,;]+(, *[^,;]+)*", text, re.IGNORECASE)
    is_register = has_operands and native_isa().toolchain.names_register(text.partition(" ")[2])
    return bool(is_register or _BARE_INSTRUCTION.fullmatch(text))


def _warn_of_strays(functions: list[Listed], lines: list[str], name: str) -> None:
    """A line that was typed into a listing has no address, and so no place."""
    numbers = (range(a.number + 1, b.number) for each in functions for a, b in pairwise(each.lines))
    for number in chain.from_iterable(numbers):
        if _looks_like_code(text := " ".join(lines[number - 1].split())):
            warn_caller(f"{name}:{number}: `{text:.60}` has no address, so it is left out of the listing")
            return


def _warn_of(tails: dict[int, str], name: str, what: str) -> None:
    for number, tail in list(tails.items())[:1]:
        more = f" (and so on {len(tails) - 1:,} more lines)" * (len(tails) > 1)
        warn_caller(f"{name}:{number}: `; {tail:.60}` {what}{more}")
