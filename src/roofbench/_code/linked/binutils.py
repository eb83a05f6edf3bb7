"""Demangled names and source lines, from GNU binutils or LLVM's programs of the same names."""

import os
import re
import shutil
import subprocess
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

_PATIENCE_SECONDS = 20
_MANGLED = re.compile(r"_[ZR][\w.$]+", re.ASCII)
_RUST_HASH = re.compile(r"::h[0-9a-f]{16}\b|(?<=\w)\[[0-9a-f]{1,16}\](?=::)")
_LINE = re.compile(r".+:[1-9]\d*")


def _find(name: str) -> str | None:
    return shutil.which(name) or shutil.which("llvm-cxxfilt" if name == "c++filt" else f"llvm-{name}")


def has_binutils() -> bool:
    return bool(_find("c++filt") and _find("addr2line"))


def _ask(name: str, options: Sequence[str | Path], questions: Sequence[str]) -> list[str]:
    """Returns a line for each question, or none at all."""
    if not questions or not (program := _find(name)):
        return []
    with suppress(OSError, subprocess.TimeoutExpired):
        answers = subprocess.run(
            [program, *options],
            input="".join(f"{question}\n" for question in questions),
            capture_output=True,
            errors="replace",
            timeout=_PATIENCE_SECONDS,
            env=os.environ | {"DEBUGINFOD_URLS": ""},  # A report never waits for the network.
        ).stdout.splitlines()
        return answers if len(answers) == len(questions) else []
    return []


def demangled(names: Sequence[str]) -> dict[str, str]:
    """Holds only the names that change."""
    mangled = [name for name in dict.fromkeys(names) if _MANGLED.fullmatch(name)]
    answers = _ask("c++filt", [], mangled)
    return {name: _RUST_HASH.sub("", answer) for name, answer in zip(mangled, answers, strict=False)}


def source_lines(path: Path, addresses: Sequence[int], section: str | None = None) -> dict[int, str]:
    """Gives `file:line` for the addresses that have one. For inlined code, that is the innermost line.

    In an object file, the addresses are offsets in a `section`.
    """
    options: list[str | Path] = ["-e", path, *([f"--section={section}"] if section else [])]
    answers = _ask("addr2line", options, [f"{address:#x}" for address in addresses])
    lines = (_LINE.match(answer.partition(" (discriminator")[0]) for answer in answers)
    return {at: os.path.normpath(line[0]) for at, line in zip(addresses, lines, strict=False) if line}
