"""Counts FLOPs by precision and bytes by level, from whichever counters the file has."""

import math
from typing import NamedTuple

import polars as pl

from roofbench._readers.nsight.counters import Counters, Form, first_usable, is_positive, sum_present
from roofbench._readers.nsight.names import (
    COUNT,
    FLOPS_PER_INSTRUCTION,
    TRAFFIC,
    VECTOR_LETTERS,
    instruction_counter,
)


class VectorWork(NamedTuple):
    work: dict[str, pl.Series]
    peaks: dict[str, pl.Series]
    missing: dict[str, list[str]]
    """The counters that a precision lacks, if the file has some of its three."""


class Traffic(NamedTuple):
    moved: dict[str, pl.Series]
    peaks: dict[str, pl.Series]


def vector_work(counters: Counters, form: Form) -> VectorWork:
    result = VectorWork({}, {}, {})
    for precision, letter in VECTOR_LETTERS.items():
        lanes = half_lanes(counters) if letter == "h" else 1
        weights = {
            instruction_counter(letter + kind): flops * lanes for kind, flops in FLOPS_PER_INSTRUCTION.items()
        }
        present = {name: values for name in weights if (values := counters.get(name, form)) is not None}
        if not present:
            continue
        whole = counters.total(weights, form)
        if whole is None:
            result.missing[precision] = [name + COUNT for name in weights if name not in present]
            seen = sum_present(present.values())
            result.work[precision] = (seen * math.nan).set(seen.eq_missing(0), None)
            continue
        # Blackwell has separate counters for instructions on pairs of fp32 numbers.
        packed = (
            counters.total({instruction_counter(f"{letter}{kind}2"): 2 * flops}, form)
            for kind, flops in FLOPS_PER_INSTRUCTION.items()
        )
        result.work[precision] = sum_present([whole, *(values for values in packed if values is not None)])
        if (peak := counters.total({instruction_counter(letter + "fma"): 2 * lanes}, "peak")) is not None:
            result.peaks[precision] = peak
    return result


def half_lanes(counters: Counters) -> int:
    """NVIDIA's rates and peaks take a half-precision instruction for a pair; NERSC's counts do not."""
    fma = instruction_counter("hfma")
    return 2 if any(metric.startswith(fma) and metric != fma + COUNT for metric in counters.metrics) else 1


def traffic(counters: Counters, form: Form) -> Traffic:
    result = Traffic({}, {})
    for level, ways in TRAFFIC.items():
        found = [(way, values) for way in ways if (values := counters.total(way, form)) is not None]
        if (moved := first_usable(values for _, values in found)) is None:
            continue
        result.moved[level] = moved
        # A cache's counters watch different ports, so only the peak of the one in use is its roof.
        in_use = (
            ways[:1] if level == "dram" else [way for way, values in found if is_positive(values + 1).any()]
        )
        if in_use and (peak := counters.total(in_use[0], "peak")) is not None:
            result.peaks[level] = peak
    return result
