"""Messages on standard error, and making users' text safe to print."""

import os
import sys


def printable(text: str) -> str:
    """Escapes control characters, so that a name from a user's file cannot command the terminal."""
    return "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in text)


def say(message: str) -> None:
    try:
        print(*map(printable, message.expandtabs(4).split("\n")), sep="\n", file=sys.stderr)
    except BrokenPipeError:  # Nobody is reading, but the work goes on.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stderr.fileno())


def warn(message: object) -> None:
    say(f"warning: {message}")
