"""What a column's header says that it holds, and in which unit."""

import re
from collections.abc import Iterable
from enum import StrEnum
from fractions import Fraction
from functools import lru_cache
from typing import Literal, NamedTuple

from roofbench._base.wording import words
from roofbench._roofline.labels import FLOP, named_precision


class Quantity(StrEnum):
    FLOPS = "flops"
    RATE = "rate"
    BYTES = "bytes"
    BANDWIDTH = "bandwidth"
    INTENSITY = "intensity"
    SECONDS = "time"
    PRECISION = "precision"


OF_WORK = (Quantity.FLOPS, Quantity.RATE)
OF_TRAFFIC = (Quantity.BYTES, Quantity.BANDWIDTH, Quantity.INTENSITY)


Role = tuple[Quantity, str | None]
"""A quantity, and the precision or level that it is for."""


class Term(NamedTuple):
    column: str | None
    """None for a constant."""
    factor: Fraction
    """Converts the column to SI units, or is the constant in them."""


class Meaning(NamedTuple):
    quantity: Quantity
    scope: str | None = None
    """The precision or the memory level that the figures are for."""
    scale: Fraction | None = Fraction(1)
    """The factor that converts the column to SI units; None if the header needs a unit and has none."""
    may_be_rate: bool = False
    """Some write GFLOPs for a count, and others for a rate."""
    is_weak: bool = False
    """A name such as `mb` yields to any other column in its role."""
    is_chosen: bool = False
    basis: Literal["total", "mean"] | None = None
    direction: Literal["read", "write"] | None = None
    """It is only that part of the traffic."""
    terms: tuple[Term, ...] = ()
    """It is no column, but the sum of these."""
    has_units_in_cells: bool = False

    @property
    def role(self) -> Role:
        return self.quantity, self.scope


_NAMES = {
    Quantity.FLOPS: r"flops? ?count|n?flops?|ops|operations|floating ?point ?operations|work",
    Quantity.BYTES: r"((bytes|data|memory|mem) ?)?(moved|transferred|accessed|movement|traffic)"
    r"|(n|memory|mem)? ?bytes|byte ?count|tensor ?size",
    Quantity.SECONDS: r"((wall ?(clock)?|run|elapsed|exec|execution|kernel|gpu|device) ?)?(time|duration)"
    r"|elapsed|latency|dur|t",
    Quantity.RATE: r"throughput|performance|perf|(flop ?)?rate|speed|achieved",
    Quantity.BANDWIDTH: r"((memory|mem) ?)?(bandwidth|bw)|(memory|mem) ?throughput|byte ?rate",
    Quantity.INTENSITY: r"((arith|arithmetic|operational|computational|compute|op) ?)?intensity|ai|oi",
}
_MEAN = r"avg|average|mean|median|per (?:call|launch|iter|iteration)"
_QUALIFIER = rf"(?:total|num|number of|achieved|effective|measured|actual|self|real|cpu|cuda|{_MEAN})"
_PREFIX = r"(?P<prefix>kilo|mega|giga|tera|peta|[kmgtp])"
_PER_SECOND = r"(?P<per_second> ?per ?(s|sec|second)| s| sec|ps)"
_FLOP_UNIT = re.compile(rf"{_PREFIX}? ?(fl)?op(?P<plural>s)?{_PER_SECOND}?")
_BYTE_UNIT = re.compile(rf"({_PREFIX}(?P<binary>i)? ?)?(b|bytes?|(?P<bits>bits?)){_PER_SECOND}?")
_DIRECTIONS = {"read": r"reads?|rd|loads?|loaded|ld", "write": r"writes?|written|wr|stores?|stored|st"}
_INTENSITY_UNIT = re.compile(r"(flops?|ops?|f) ?((per)? ?bytes?|per b)")
BITS = re.compile(r"(?<![A-Za-z])[KMGT]i?b(?=ps|/|\b|_)")
_TIME_UNITS = {
    r"s|secs?|seconds?": Fraction(1),
    r"ms|msecs?|millis|milli ?seconds?": Fraction(1, 10**3),
    r"us|usecs?|micros|micro ?seconds?": Fraction(1, 10**6),
    r"ns|nsecs?|nanos|nano ?seconds?": Fraction(1, 10**9),
    r"mins|minutes": Fraction(60),
}
# As whole headers, these are more often a dimension or an operator.
_AMBIGUOUS_HEADERS = {"s", "b", "t", "op", "top", "pop", "fb", "moved", "accessed"}
_LEVELS = r"l[1-5]d?(?: cache)?|llc|dram|hbm|ddr|pcie|shared|smem|lds"
_PRECISIONS = r"fp(?:64|32) matrix|fp16 vector|fp(?:16|8) acc32|fp64|fp32|tf32|fp16|bf16|fp8|fp[46]|int[148]"
_PRECISIONS += r"|b?float(?:16|32|64)|tensor|[dsh]p|double|single|half"
_UNITS = {
    Quantity.FLOPS: "FLOP",
    Quantity.RATE: "FLOP/s",
    Quantity.BYTES: "B",
    Quantity.BANDWIDTH: "B/s",
    Quantity.INTENSITY: "FLOP/byte",
}
_WORK_NAMES = {"LUP": ("(?:lattice[ _]|cell[ _])?update",), "OP": ("(?:int|integer|i)[ _]?(?:operation|op)",)}
_LONGEST_HEADER = 80
_LETTER = re.compile("[a-z]")


def unit_meaning(unit: str) -> Meaning | None:
    """The quantity and scale of a unit, which `words` has normalised."""
    if _INTENSITY_UNIT.fullmatch(unit):
        return Meaning(Quantity.INTENSITY)
    if match := _FLOP_UNIT.fullmatch(re.sub(r"^([mgtp])f per", r"\1flop per", unit)):
        if match["per_second"]:
            return Meaning(Quantity.RATE, scale=_scale(match["prefix"]))
        return Meaning(Quantity.FLOPS, scale=_scale(match["prefix"]), may_be_rate=bool(match["plural"]))
    if match := _BYTE_UNIT.fullmatch(re.sub(r"^([kmgt]i?b)s$", r"\1 per s", unit)):
        quantity = Quantity.BANDWIDTH if match["per_second"] else Quantity.BYTES
        scale = _scale(match["prefix"], 1024 if match["binary"] else 1000)
        return Meaning(quantity, scale=scale / 8 if match["bits"] else scale)
    scales = (scale for pattern, scale in _TIME_UNITS.items() if re.fullmatch(pattern, unit))
    return next((Meaning(Quantity.SECONDS, scale=scale) for scale in scales), None)


def meaning_of(header: str, labels: Iterable[str] = ()) -> Meaning | None:
    """`labels` are a model's own names for ceilings, which can stand where `l2` or `fp32` can."""
    return _meaning_of(header, tuple(labels)) if len(header) <= _LONGEST_HEADER else None


# The search for a header asks about each cell several times, and many files may share a header.
@lru_cache(maxsize=4096)
def _meaning_of(header: str, labels: tuple[str, ...]) -> Meaning | None:
    text = words(header)
    if text == "precision":
        return Meaning(Quantity.PRECISION)
    if not _LETTER.search(text) or text in _AMBIGUOUS_HEADERS:
        return None
    meaning = _unscoped(text) or _scoped(text, labels) or _one_way(text, labels)
    # Our own names, such as l2_bandwidth, are in SI units.
    if meaning and meaning.scope and re.fullmatch(r"\w+_(throughput|bandwidth)", header):
        return meaning._replace(scale=Fraction(1))
    # Intel Advisor's "Total GFLOPS" is a rate.
    if (
        meaning
        and meaning.quantity == Quantity.FLOPS
        and re.search(r"FLOPS", header)
        and not header.isupper()
    ):
        return meaning._replace(may_be_rate=True)
    if meaning and meaning.quantity in OF_TRAFFIC and BITS.search(header):
        return meaning._replace(scale=None)
    return meaning


def _one_way(text: str, labels: tuple[str, ...]) -> Meaning | None:
    for direction in ("read", "write"):
        word = _DIRECTIONS[direction]
        rest = " ".join(
            re.sub(rf"\b(?:{word})\b|^(?:{word})(?=bytes)|(?<=bytes)(?:{word})$", "", text).split()
        )
        meaning = None if rest == text else _unscoped(rest) or _scoped(rest, labels)
        if meaning and meaning.quantity in (Quantity.BYTES, Quantity.BANDWIDTH):
            return meaning._replace(direction=direction, is_weak=False)
    return None


def in_flops(header: str, work_unit: str) -> str:
    """Writes FLOP for a model's own unit of work, so that `MLUP/s` is read as `MFLOP/s` would be."""
    if work_unit == FLOP:
        return header
    spelt = "|".join([re.escape(work_unit), *_WORK_NAMES.get(work_unit.upper(), ())])
    return re.sub(rf"(?i)(?<![a-z])([kmgtp]?)(?:{spelt})(?=s?(?![a-z]))", r"\1flop", header)


def unit_name(quantity: Quantity, scale: Fraction) -> str:
    if quantity == Quantity.SECONDS:
        return next(
            (pattern.partition("|")[0] for pattern, own in _TIME_UNITS.items() if own == scale), "cycles"
        )
    prefixes = {_scale(prefix.lower()): prefix for prefix in "kMGTP"}
    prefixes |= {_scale(prefix.lower(), 1024): f"{prefix}i" for prefix in "KMGTP"}
    plain = "bytes" if quantity == Quantity.BYTES and scale == 1 else _UNITS[quantity]
    if scale not in prefixes and 8 * scale in {1, *prefixes}:
        return prefixes.get(8 * scale, "") + plain.replace("B", "bit")
    return prefixes.get(scale, "") + plain


def _scale(prefix: str | None, base: int = 1000) -> Fraction:
    return Fraction(base ** (1 + "kmgtp".index(prefix[0])) if prefix else 1)


@lru_cache
def _scope_pattern(labels: tuple[str, ...]) -> re.Pattern[str]:
    # "peak" is what --peak calls its ceiling, and a peak is no measurement.
    own = sorted({words(label) for label in labels} - {"", "peak"}, key=len, reverse=True)
    scopes = "|".join([_LEVELS, _PRECISIONS, *map(re.escape, own)])
    return re.compile(rf"\b(?:{scopes})\b|^(?:{scopes})")


def _scoped(text: str, labels: tuple[str, ...]) -> Meaning | None:
    match = _scope_pattern(labels).search(text)
    meaning = match and _unscoped(" ".join(f"{text[: match.start()]} {text[match.end() :]}".split()))
    if not match or not meaning or meaning.quantity == Quantity.SECONDS:
        return None
    scope = match[0]
    if re.fullmatch(_LEVELS if meaning.quantity in OF_WORK else _PRECISIONS, scope):
        return None
    if re.fullmatch(_PRECISIONS, scope):
        scope = scope.replace(" ", "_") if " " in scope else str(named_precision(scope) or scope)
    elif re.fullmatch(_LEVELS, scope):
        scope = re.sub(r"^(l\d).*", r"\1", scope)
    return meaning._replace(scope=scope, is_weak=False)


def _unscoped(text: str) -> Meaning | None:
    if text == "achieved throughput":
        return Meaning(Quantity.RATE)
    if meaning := _named(text):
        return meaning
    qualifier = re.compile(rf"^{_QUALIFIER}+|\b{_QUALIFIER}\b")
    core, qualifiers = " ".join(qualifier.sub("", text).split()), " ".join(qualifier.findall(text))
    meaning = _named(core) if qualifiers and core not in _AMBIGUOUS_HEADERS else None
    if meaning is None:
        return None
    if meaning.may_be_rate and re.search("achieved|effective", qualifiers):
        return meaning._replace(quantity=Quantity.RATE, may_be_rate=False)
    if re.search(_MEAN, qualifiers):
        return meaning._replace(basis="mean", may_be_rate=meaning.may_be_rate and "per" not in qualifiers)
    if re.search("total|num", qualifiers):
        return meaning._replace(basis="total" if "total" in qualifiers else None, may_be_rate=False)
    return meaning


def _named(text: str) -> Meaning | None:
    if meaning := unit_meaning(text):
        return meaning._replace(is_weak=len(text) == 2)
    for quantity, name in _NAMES.items():
        if not re.match(name, text):
            continue
        if re.fullmatch(name, text):
            has_unit = quantity == Quantity.INTENSITY or re.search("flop|op(s|erations)|byte|tensor", text)
            return Meaning(quantity, scale=Fraction(1) if has_unit and "rate" not in text else None)
        for split in range(1, len(text)):
            start, unit = text[:split].strip(), text[split:].strip()
            unit = re.sub(r"^(in|per) " if quantity == Quantity.SECONDS else "^in ", "", unit)
            is_plural = text[split:] == "s" and text[split - 1] != " "
            if not is_plural and re.fullmatch(name, start) and (meaning := _with_unit(quantity, start, unit)):
                return meaning
    return None


def _with_unit(quantity: Quantity, name: str, unit: str) -> Meaning | None:
    if quantity in (Quantity.FLOPS, Quantity.BYTES) and re.fullmatch(f"{_PREFIX}|count", unit):
        return Meaning(quantity, scale=_scale(None if unit == "count" else unit))
    meaning = unit_meaning(unit)
    if meaning is None:
        return None
    if quantity == Quantity.RATE and meaning.may_be_rate:
        return Meaning(quantity, scale=meaning.scale)
    if meaning.quantity == quantity:
        return meaning._replace(may_be_rate=meaning.may_be_rate and name == "flops")
    either = {(Quantity.RATE, Quantity.BANDWIDTH), (Quantity.FLOPS, Quantity.RATE)}
    return meaning if (quantity, meaning.quantity) in either else None
