"""Kernel names at a length that fits a label."""

import re
from collections.abc import Sequence

from roofbench._report.messages import printable

# A longer name is cut first, because the searches take quadratic time in its nesting.
_LONGEST_SEARCHED = 20_000
_NOISE = (r"^void\s+", r"(<unnamed>|\(anonymous namespace\))::", r"\([^()]*\)", r"<[^<>]*>", r"\b\w*::|::")


def shorten(name: str, longest: int = 32) -> str:
    """A long C++ name loses its arguments, then its namespaces, then its middle."""
    name = printable(name[:_LONGEST_SEARCHED])
    for noise in _NOISE:
        while len(name) > longest and (shorter := re.sub(noise, "", name).strip()) and shorter != name:
            name = shorter
    return cut_middle(name, longest)


def shorten_apart(names: Sequence[str], longest: int = 32) -> list[str]:
    """Names that would shorten alike, as one template's instances do, each keep a word of their own."""
    short = [shorten(name, longest) for name in names]
    words = [re.findall(r"\w+", name[:_LONGEST_SEARCHED]) for name in names]

    def distinguished(index: int) -> str:
        twins = [set(words[other]) for other, text in enumerate(short) if text == short[index]]
        own = [
            word
            for word in words[index]
            if not all(word in twin for twin in twins) and word not in short[index]
        ]
        if not own:
            return short[index]
        # Take the rarest word, and prefer one that is not a number.
        word = min(own, key=lambda word: (sum(word in twin for twin in twins), word.isdigit()))
        word = cut_middle(word, longest * 3 // 4)
        return f"{shorten(short[index], longest + 8 - len(word))} [{word}]"

    return [distinguished(index) for index in range(len(names))]


def cut_middle(text: str, longest: int) -> str:
    half = (longest - 1) // 2
    return printable(text if len(text) <= longest else f"{text[:half]}…{text[-half:]}")
