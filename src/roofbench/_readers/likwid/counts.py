"""The FLOPs, bytes and seconds of one group. Threads' counts add up, and their longest time stands."""

import re
from itertools import combinations

from roofbench._readers.likwid.tables import Group

_TIMES = ("RDTSC Runtime [s]", "Runtime (RDTSC) [s]")
_PRECISIONS = {"fp64": ("DOUBLE", 64, "D", "DP"), "fp32": ("SINGLE", 32, "F", "SP")}
_ANY_PRECISION = "RETIRED_SSE_AVX_FLOPS_ALL"
_TRAFFIC = re.compile(r"(L2|L3|Memory) (data volume|bandwidth)( \(channels .*\))? \[([MG])Bytes(?:/s)?\]")
_LEVELS = {"L2": "l2", "L3": "l3", "Memory": "dram"}
_LINE_BYTES, _MOST_EVENTS_COMBINED = 64, 10
_HALF_LAST_DIGIT = 5e-5  # Metrics keep four decimals.


def thread_seconds(group: Group) -> list[float]:
    return next((group.metrics[name] for name in _TIMES if name in group.metrics), [])


def _amount(group: Group, rates: list[float]) -> float:
    return sum(rate * seconds for rate, seconds in zip(rates, thread_seconds(group), strict=False))


def flops(group: Group) -> dict[str | None, float]:
    """By precision, which is None where the event counts every one."""
    if _ANY_PRECISION in group.events:
        return {None: group.count(_ANY_PRECISION)}
    found: dict[str | None, float] = {}
    for precision, (word, bits, letter, short) in _PRECISIONS.items():
        on_gpu = {
            f"SMSP_SASS_THREAD_INST_EXECUTED_OP_{letter}{kind}_PRED_ON_SUM": weight
            for kind, weight in (("ADD", 1), ("MUL", 1), ("FMA", 2))
        }
        # Intel's events count an FMA twice already.
        on_intel = {
            f"FP_ARITH_INST_RETIRED_{width}B_PACKED_{word}": width // bits for width in (128, 256, 512)
        }
        scalar = f"FP_ARITH_INST_RETIRED_SCALAR_{word}"
        rates = (group.metrics.get(name) for name in (f"{short} [MFLOP/s]", f"{short} MFLOP/s"))
        if scalar in group.events or on_gpu.keys() <= group.events.keys():
            weights = on_intel | {scalar: 1} | on_gpu
            found[precision] = sum(weight * group.count(event) for event, weight in weights.items())
        elif rate := next(filter(None, rates), None):
            found[precision] = 1e6 * _amount(group, rate)
    return found


def _exactly(group: Group, volume: float, rounding: float) -> float:
    """A volume is some of the events times a line. Finding which restores the digits that the metric lost."""
    counts = [count * _LINE_BYTES for event in group.events if (count := group.count(event))]
    sizes = range(1, len(counts) + 1) if len(counts) <= _MOST_EVENTS_COMBINED else ()
    sums = {
        total
        for size in sizes
        for part in combinations(counts, size)
        if abs((total := sum(part)) - volume) <= rounding
    }
    return sums.pop() if len(sums) == 1 else volume


def traffic(group: Group) -> dict[str, float]:
    found: dict[str, dict[str, float]] = {}
    for name, values in group.metrics.items():
        if metric := _TRAFFIC.fullmatch(name):
            scale = 1e9 if metric[4] == "G" else 1e6
            amount = sum(values) if metric[2] == "data volume" else _amount(group, values)
            found.setdefault(_LEVELS[metric[1]], {})[metric[2]] = scale * amount
    moved, rounding = {}, 1e9 * _HALF_LAST_DIGIT * len(group.units)
    for level, amounts in found.items():
        # A small volume has fewer digits than its bandwidth does.
        volume, by_rate = amounts.get("data volume"), amounts.get("bandwidth")
        is_coarse = volume is None or (by_rate is not None and volume < 100 * rounding)
        moved[level] = _exactly(group, by_rate or 0 if is_coarse else volume or 0, rounding)
    if "dram" not in moved and {"CAS_COUNT_RD", "CAS_COUNT_WR"} <= group.events.keys():
        moved["dram"] = _LINE_BYTES * (group.count("CAS_COUNT_RD") + group.count("CAS_COUNT_WR"))
    return moved
