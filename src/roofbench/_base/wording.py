"""Wording that messages share, and the form in which people's words are compared."""

import re
import unicodedata


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def words(text: str) -> str:
    """The text without what people vary: case, spacing, brackets, and how they write "per" and "micro"."""
    plain = unicodedata.normalize("NFKC", text).casefold().replace("\N{GREEK SMALL LETTER MU}", "u")
    return " ".join(re.findall(r"[^\W_]+|%", plain.replace("/", " per ")))
