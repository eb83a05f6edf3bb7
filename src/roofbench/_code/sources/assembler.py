"""Runs GNU as or llvm-mc, and reports what it says at the user's own lines."""

import os
import re
import shutil
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

from roofbench._base.errors import InputError, UnsupportedHostError, warn_caller
from roofbench._base.files import file_errors
from roofbench._code.isa.native import native_isa

_MAX_SECONDS = 60
_MAX_MESSAGES = 10
_MESSAGE = re.compile(r"(.*?):(?:(\d+):)?(?:\d+:)? (error|warning|fatal error): (.*)", re.IGNORECASE)


def _messages(output: str, source: Path, name: str, lines: list[str], *, wants_warnings: bool) -> list[str]:
    messages = []
    advice = f"  (`;` starts another instruction, and `{native_isa().toolchain.comment}` a comment)"
    for found in filter(None, map(_MESSAGE.fullmatch, output.splitlines())):
        file, number, level, message = found.groups()
        message = "".join(filter(str.isprintable, message))[:300]
        if (level.lower() == "warning") != wants_warnings:
            continue
        if number and file == str(source) and 0 < int(number) <= len(lines):
            words = lines[int(number) - 1].split()
            line = "".join(letter if letter.isprintable() else "?" for letter in " ".join(words)[:200])
            hint = advice if re.search(r"\s;", line) else ""
            messages.append(f"{name}:{number}: {message}\n    {line}{hint}")
        elif number and file not in (str(source), "<unknown>"):
            messages.append(f"{file}:{number}: {message}")
        else:
            messages.append(f"{name}: {message}")
    messages = list(dict.fromkeys(messages))
    more = len(messages) - _MAX_MESSAGES
    return messages[:_MAX_MESSAGES] + ([f"and {more:,} more"] if more > 0 else [])


def assemble_object(statements: str, name: str, lines: list[str], folder: Path) -> bytes:
    """Returns the object file of the first assembler that accepts the text. `.include` searches `folder`."""
    assemblers = native_isa().toolchain.assemblers
    commands = [[path, *options] for tool, options in assemblers.items() if (path := shutil.which(tool))]
    if not commands:
        raise UnsupportedHostError("assembly needs GNU as (in binutils) or llvm-mc, and neither is on PATH")
    for number, statement in enumerate(statements.split("\n"), 1):
        # llvm-mc assembles `add rax, [rbx` silently, as a load from address 0.
        if statement.count("[") != statement.count("]") and not re.search("[\"']", statement):
            raise InputError(f"{name}:{number}: unmatched bracket\n    {statement.strip()!a:.200}")
    failures = []
    with file_errors("assemble", name), TemporaryDirectory(prefix="roofbench-") as scratch:
        source, output = Path(scratch, "input.s"), Path(scratch, "output.o")
        source.write_text(statements, encoding="utf-8", errors="surrogateescape")
        for command in commands:
            try:
                run = subprocess.run(
                    [*command, "-I", folder.absolute(), "-o", output, source],
                    stdin=subprocess.DEVNULL,
                    capture_output=True,
                    encoding="utf-8",
                    errors="replace",
                    env=os.environ | {"LC_ALL": "C"},
                    timeout=_MAX_SECONDS,
                )
            except subprocess.TimeoutExpired:
                raise InputError(f"{name} takes over {_MAX_SECONDS} s to assemble, the limit") from None
            messages = _messages(run.stderr, source, name, lines, wants_warnings=run.returncode == 0)
            if run.returncode == 0:
                for message in messages:
                    warn_caller(message)
                return output.read_bytes()
            unparsed = f"{command[0]} failed on {name}: {run.stderr.strip():.300}"
            failures.append("\n".join(messages) or unparsed)
    raise InputError(failures[0])
