"""Rewrites the habits of NASM and MSVC for GNU as, keeping every statement on its line."""

import re
from collections import Counter
from itertools import accumulate

from roofbench._base.errors import InputError

_MOST_COPIES = 64  # No instruction loads more of a constant.
_SIZES = {"oword": "xmmword", "yword": "ymmword", "zword": "zmmword", "tword": "tbyte"}
_SIZE_WITHOUT_PTR = re.compile(r"\b((?:[dqtoyz]|[xyz]mm)?word|t?byte)(?=\s*(?:[c-gs]s:)?\[)", re.IGNORECASE)
_DATA = {"db": "byte", "dw": "short", "dd": "long", "dq": "quad"}
_DATA_LINE = re.compile(r"\s*(?:([\w.$@?]+):?\s+)?(?:times\s+(\S+)\s+)?(d[bwdq])\s+(.+)", re.IGNORECASE)
_IGNORED = re.compile(
    r"\s*(?:\[?(?:default\s+(?:rel|abs)|bits\s+64|use64|global\s|extern\s|cpu\s)|(?:PUBLIC|EXTRN|include(?:lib)?|INCLUDELIB)\s"
    r"|END\s*$|\S+\s+(?:SEGMENT|ENDS)\b|(?-i:ORG)\s).*",
    re.IGNORECASE,
)
_SIGNS = re.compile(
    r"^\s*(?:;|\[?(?:default\s+rel|bits\s+\d\d|section\s+\.|global\s+\w)|\S.*\sPROC\b)|\[rel\s|\bSHORT\s|\$L[A-Z]\d+@",
    re.MULTILINE,
)
_NOT_64_BIT = re.compile(r"(?:^|;)\s*(\.code(?:16|32)|\[?bits\s+(?:16|32)\b|use(?:16|32)\b)", re.IGNORECASE)
_MACRO = re.compile(r"\s*%(?:i?define|i?macro|include|if\w*|rep|assign)\b")
_MSVC_NAME = re.compile(
    r"(?<![\w%.])(?:[$?][\w$?@]*@[\w$?@]*|\$SG\d+|__[a-z]+@[0-9a-f]+|[A-Za-z_]\w*\$\d*(?![\w$]))"
)
_MIXED_OPERATORS = re.compile(r"\w\s*[-+]\s*\w+\s*(<<|>>|[&|^])|(<<|>>|[&|^])\s*\w+\s*[-+*/]")
_HEX_SUFFIX = re.compile(r"(?<![\w.$])(\d[0-9a-f]*)[hr]\b", re.IGNORECASE)


def has_semicolon_comments(text: str) -> bool:
    """Whether it is NASM's or MSVC's text, in which `;` never starts an instruction."""
    is_foreign = _SIGNS.search(re.sub(r"(?m)^\s*;.*", "", text)) or _SIZE_WITHOUT_PTR.search(text)
    return bool(is_foreign) and "\n" in text.strip() and not re.search(r"(?m)^[^;#\n]*%[re]\w\w\b", text)


def _data(found: re.Match[str]) -> str:
    label, times, kind, values = found.groups()
    is_float = re.search(r"\d\.\d*|\de[+-]?\d", values) and "0x" not in values
    directive = {"dd": "float", "dq": "double"}.get(kind.lower(), "byte") if is_float else _DATA[kind.lower()]
    if re.search("[\"'`]", values):
        directive, values = "zero", str(len(values))  # Only integer code would read a string.
    copies = min(int(times), _MOST_COPIES) if times and times.isdigit() else 1
    return f"{label + ': ' if label else ''}.{directive} {', '.join([values] * copies)}"


def _numbers(line: str) -> str:
    """To GNU as a leading zero means octal, and neither `_` nor a closing `b` belongs to a number."""
    line = re.sub(r"(?<![\w.$@])\d\w*_\w+", lambda number: number[0].replace("_", ""), line)
    line = re.sub(r"(?i)(?<![\w.$@])([01]+)[by]\b", r"0b\1", line)
    return re.sub(r"(?<![\w.$@])0+(?=\d+(?![\w.]))", "", line)


def _statement(line: str, labels: set[str]) -> str:
    if _IGNORED.fullmatch(line):
        return ""
    if found := _DATA_LINE.fullmatch(line):
        return _data(found)
    for pattern, replacement in (
        (r"^(\S.*?)\s+PROC\s*$", r"\1:"),
        (r"^\S.*\sENDP\s*$", ""),
        (r"^\s*(?:section|segment)\s+(\.\w+).*", r".section \1"),
        (r"^\s*align\s+(\d+).*", r".balign \1"),
        (r"^\s*npad\s+(\d+)", r".nops \1"),
        (r"^\s*(\w+):?\s+equ\s", r".set \1, "),
        (r"^\s*times\s+(\d+)\s+(.+)", r".rept \1; \2; .endr"),
        (r"^\s*(?:(\w+):?\s+)res([bwdq])\s.*", r".comm \1, 4096"),
        (r"\[rel\s+", "[rip+"),
        (r"(?<=\s)(?:short|near)\s+(?=[\w.$])", ""),
    ):
        line = re.sub(f"(?i){pattern}", replacement, line)
    # To NASM a bare label is its address, and to GNU as what is stored there.
    return re.sub(
        r"(?<=,)\s*([\w.]+)\s*$", lambda name: f" offset {name[1]}" if name[1] in labels else name[0], line
    )


def _scoped(lines: list[str]) -> list[str]:
    """In NASM, a label such as `.loop` belongs to the plain label above it, and so can repeat."""
    defined = [found[1] for line in lines if (found := re.match(r"\s*\.(\w+):", line))]
    repeated = "|".join(name for name, count in Counter(defined).items() if count > 1)
    if not repeated:
        return lines
    scopes = accumulate(bool(re.match(r"\s*[A-Za-z_]\w*:", line)) for line in lines)
    return [
        re.sub(rf"(?<![\w.])\.(?:{repeated})\b", rf"\g<0>.{scope:d}", line)
        for line, scope in zip(lines, scopes, strict=True)
    ]


def translate(text: str, name: str, is_foreign: bool) -> str:
    """`text` has no comments. `is_foreign` says that it is known to be NASM's or MSVC's."""
    lines = text.split("\n")
    for number, line in enumerate(lines, 1):
        if found := _NOT_64_BIT.search(line):
            raise InputError(
                f"{name}:{number}: `{found[1]}` makes code that means something else in 64-bit mode"
            )
        if _MACRO.match(line):
            raise InputError(
                f"{name}:{number}: this needs NASM's preprocessor; give the output of `nasm -f elf64`"
            )
    # Without `ptr`, GNU as takes a size for a number, and adds it to the address.
    lines = [
        _SIZE_WITHOUT_PTR.sub(lambda size: f"{_SIZES.get(size[1].lower(), size[1])} ptr", line)
        for line in lines
    ]
    lines = [line if '"' in line else _HEX_SUFFIX.sub(r"0x\1", line) for line in lines]
    if not is_foreign:
        return "\n".join(lines)

    def plain(found: re.Match[str]) -> str:
        return (".L" if found[0].startswith("$") else "") + re.sub(r"\W", "_", found[0])

    for number, line in enumerate(lines, 1):
        if _MIXED_OPERATORS.search(line):
            raise InputError(
                f"{name}:{number}: NASM and GNU as rank these operators differently; add parentheses"
            )
    lines = [_numbers(_MSVC_NAME.sub(plain, line)) for line in lines]
    labels = {found[1] for line in lines if (found := re.match(r"\s*([\w.]+)(?::|\s+d[bwdq]\s)", line))}
    return "\n".join(_scoped([_statement(line, labels) for line in lines]))
