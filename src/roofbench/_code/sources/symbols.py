"""Stand-ins for the names that an assembler cannot take, such as demangled C++ and MSVC's labels."""

import re

from roofbench._code.isa.native import native_isa

_PREFIX = "__roofbench_name_"
_PLAIN = re.compile(r"[A-Za-z_.][\w.$]*|\d+")
# Compiler Explorer puts labels in the first column, and nothing after them.
_DEMANGLED_LABEL = re.compile(r"^(?![ \t])(?=.*(?:[(<]|::| for ))([^\n;]+?):[ \t]*$", re.MULTILINE)
_FIRST_COLUMN_LABEL = re.compile(r"^([A-Za-z_]\w*):(?=[ \t]*$)", re.MULTILINE)
_ELSEWHERE = re.compile(
    r'"[^"\n]*(?:[(<]|::)[^"\n]*"|(?:vtable|typeinfo|guard variable) for [\w:<>]*[\w>]'
    r"|\w+(?:<[^\n]*>)?(?:::\w+)+"
)
_DIRECTIVE = re.compile(r"[ \t]*\.")


class Names:
    def __init__(self) -> None:
        self.originals: dict[str, str] = {}

    def fresh(self, name: str) -> str:
        stand_in = f"{_PREFIX}{len(self.originals)}"
        self.originals[stand_in] = name
        return stand_in


def without_demangled_names(text: str, names: Names) -> str:
    """Compiler Explorer hides `.type` too, so such a text's labels are declared to be functions."""
    labels = {found[1]: "" for found in _DEMANGLED_LABEL.finditer(text) if not _PLAIN.fullmatch(found[1])}
    labels = {
        label: names.fresh(label.strip('"'))
        for label in labels
        if not re.match(r"\.[a-z]+\s|[\w.$]+:\s", label)
    }
    if labels:
        longest_first = "|".join(map(re.escape, sorted(labels, key=len, reverse=True)))
        text = re.sub(rf"(?<![\w:])(?:{longest_first})(?!\w)", lambda found: labels[found[0]], text)
        if ".type" not in text:
            text = _FIRST_COLUMN_LABEL.sub(r".type \1,%function; \1:", text)
    branch = native_isa().toolchain.listed_branch

    def plain(line: str) -> str:
        if _DIRECTIVE.match(line) or not re.search(r"::|[\w>\]][(<]|\"| for ", line):
            return line
        found = branch.match(stripped := line.strip())
        if found and re.match(r"\s+\"?[A-Za-z_(][^%]*(::|\w[(<]|operator)", stripped[found.end() :]):
            return f"{found[0]} outside"
        return _ELSEWHERE.sub(lambda name: re.sub(r"\W", "_", name[0]), line)

    return "\n".join(map(plain, text.split("\n")))
