"""The counters that a roofline needs, and the names and labels under which exports hold them."""

import re
from typing import NamedTuple

COUNT = ".sum"
PER_SECOND = ".sum.per_second"
PER_CYCLE = ".sum.per_cycle_elapsed"
PEAK = ".sum.peak_sustained"

DURATION = "gpu__time_duration.sum"
CYCLES = "sm__cycles_elapsed.avg"
TENSOR_OPS = "sm__ops_path_tensor_"
TENSOR_INSTRUCTIONS = "sm__inst_executed_pipe_tensor"
TENSOR_ACTIVITY = "tensor activity"
"""This name stands for every metric that shows the tensor pipe at work without counting operations."""

VECTOR_LETTERS = {"fp64": "d", "fp32": "f", "fp16_vector": "h"}
FLOPS_PER_INSTRUCTION = {"add": 1, "mul": 1, "fma": 2}

_L1 = "l1tex__lsu_writeback_active"
_L2 = "lts__lts2xbar_cycles_active"
_WRITEBACK_BYTES = {_L1: 128, _L2: 32}

# Each level lists the ways to count its bytes, as bytes per unit of a counter. The counters of NVIDIA's
# roofline sections come first, because those sections also hold their peaks.
TRAFFIC: dict[str, list[dict[str, int]]] = {
    "l1": [
        *({_L1 + spaces: _WRITEBACK_BYTES[_L1]} for spaces in ("_mem_lgds", "_mem_lg", "")),
        {"l1tex__t_bytes": 1},
        {"l1tex__t_sectors": 32},
    ],
    "l2": [{_L2: _WRITEBACK_BYTES[_L2]}, {"lts__t_bytes": 1}, {"lts__t_sectors": 32}],
    "dram": [
        {"dram__bytes": 1},
        *(
            {f"dram__{unit}_{op}read": size, f"dram__{unit}_{op}write": size}
            for unit, size in (("bytes", 1), ("sectors", 32))
            for op in ("", "op_")
        ),
    ],
}


class Metric(NamedTuple):
    name: str
    factor: float = 1.0
    """The exported value times this is the value of `name`."""
    rank: int = 0
    """Of several values for one name, the lowest rank is used: 0 is the counter itself."""


def instruction_counter(opcode: str) -> str:
    return f"sm__sass_thread_inst_executed_op_{opcode}_pred_on"


def clock_of(counter: str) -> str:
    return f"{counter.partition('__')[0]}__cycles_elapsed.avg.per_second"


def is_optional(metric: str) -> bool:
    """Tells whether only some chips have the counter, so that n/a throughout means "no such work"."""
    return "tensor" in metric or "2_pred_on" in metric


_TRAFFIC_COUNTERS = [counter for ways in TRAFFIC.values() for way in ways for counter in way]
_COUNTER = "|".join(
    [
        instruction_counter("([dfh](add|mul|fma)|f(add|mul|fma)2)"),
        rf"{TENSOR_OPS}(op_[a-z]+_)?src_\w+(?<!_realtime)",
        TENSOR_INSTRUCTIONS,
        *_TRAFFIC_COUNTERS,
    ]
)
_WANTED = re.compile(
    rf"({_COUNTER})({COUNT}|{PER_SECOND}|{PER_CYCLE}|{PEAK})"
    rf"|{clock_of('(sm|l1tex|lts|dram)')}|{DURATION}|{CYCLES}"
)
_ACTIVITY = re.compile(
    r"sm__(inst_executed_pipe|pipe|ops_path)_tensor(?!\w*hfma2)\w*\.(?!.*\bpeak_sustained)"
)
_MULTIPLE = re.compile(r"derived__(sm__sass_\w+_pred_on)_x([24])")
_DERIVED_BYTES = re.compile(r"derived__(l1tex__lsu_writeback|lts__lts2xbar)_bytes(\w*\..*)")
_LABEL_AND_NAME = re.compile(r".*\((\w+__[\w.]+)\)")


def metric_named(name: str) -> Metric | None:
    """Returns what a raw metric name stands for, or None if a roofline does not need it."""
    # A sum over the SMs' sub-partitions is the sum over the SMs, and they share a clock.
    plain = name.replace("smsp__", "sm__")
    if _WANTED.fullmatch(plain):
        return Metric(plain)
    if plain == clock_of("gpc"):
        return Metric(clock_of("sm"), rank=2)
    if _ACTIVITY.match(plain):
        return Metric(TENSOR_ACTIVITY)
    if match := _MULTIPLE.fullmatch(plain):
        return Metric(match[1] + (PER_CYCLE if "smsp__" in name else PEAK), 1 / int(match[2]), 1)
    if match := _DERIVED_BYTES.fullmatch(plain):
        counter = _L1 if match[1].startswith("l1") else _L2
        return Metric(counter + match[2], 1 / _WRITEBACK_BYTES[counter], 1)
    return None


_LABELS = {
    "Duration": DURATION,
    "SM Frequency": clock_of("sm"),
    "DRAM Frequency": clock_of("dram"),
    "Memory Frequency": clock_of("dram"),
    "L2 Cache Frequency": clock_of("lts"),
    "L1/TEX Cache Frequency": clock_of("l1tex"),
    "DRAM Bandwidth": "dram__bytes" + PER_SECOND,
    "Theoretical DRAM Bytes Accessible": "dram__bytes" + PEAK,
    "L2 active writeback cycles per second": _L2 + PER_SECOND,
    "L2 peak writeback cycles": _L2 + PEAK,
    "L2 Cache Bandwidth": "derived__lts__lts2xbar_bytes" + PER_SECOND,
    "Theoretical L2 Cache Bytes Accessible": "derived__lts__lts2xbar_bytes" + PEAK,
    # Each chip has one of the three L1 counters, so they can share a name.
    "L1/TEX active writeback cycles per second": _L1 + PER_SECOND,
    "L1/TEX active local/global writeback cycles per second": _L1 + PER_SECOND,
    "L1/TEX peak writeback cycles": _L1 + PEAK,
    "L1/TEX peak local/global writeback cycles": _L1 + PEAK,
    "L1 Cache Bandwidth (Global/Local)": "derived__l1tex__lsu_writeback_bytes" + PER_SECOND,
    "L1/TEX Cache Bandwidth": "derived__l1tex__lsu_writeback_bytes" + PER_SECOND,
    "Theoretical L1/TEX Cache Bytes Accessible": "derived__l1tex__lsu_writeback_bytes" + PEAK,
    "Tensor Instructions Executed Per Cycle": TENSOR_INSTRUCTIONS + PER_CYCLE,
    "Theoretical Tensor Instructions Executed": TENSOR_INSTRUCTIONS + PEAK,
}
_INSTRUCTION_LABEL = re.compile(
    r"(?P<peak>Theoretical )?Predicated-On (?P<opcode>[DFH](?P<kind>ADD|MUL|FMA)2?) "
    r"(Thread Instructions Executed|(?P<operations>Operations))( Per Cycle)?"
)
_TENSOR_LABELS = {"Tensor Operations Per Cycle": PER_CYCLE, "Theoretical Tensor Operations": PEAK}
_TENSOR_PATH = re.compile(r"\(((Op|Src):[^)]*)\)")
_ACTIVITY_LABEL = re.compile(r"SM: .*Pipe Tensor.*|Tensor( \(\w+\))?")


def metric_labelled(label: str, item: str, unit: str) -> Metric | None:
    """Does the same for a row of the long form, which may show a label. `item` is its Body Item Label."""
    if match := _LABEL_AND_NAME.fullmatch(label):
        return metric_named(match[1])
    if match := _INSTRUCTION_LABEL.fullmatch(label):
        return _instruction_metric(match, item)
    if label in _TENSOR_LABELS and (match := _TENSOR_PATH.search(item)):
        return metric_named(TENSOR_OPS + re.sub("[:, ]+", "_", match[1].lower()) + _TENSOR_LABELS[label])
    if _ACTIVITY_LABEL.fullmatch(label) and unit == "%":
        return Metric(TENSOR_ACTIVITY)
    if label == "Memory Throughput" and "byte" in unit:
        return Metric("dram__bytes" + PER_SECOND, rank=1)
    if label == "SM Frequency" and not item:
        return metric_named(clock_of("gpc"))
    return metric_named(_LABELS.get(label, label.lower()))


def _instruction_metric(label: re.Match[str], item: str) -> Metric:
    opcode = label["opcode"].lower()
    name = instruction_counter(opcode) + (PEAK if label["peak"] else PER_CYCLE)
    lanes = 2 if opcode.startswith("h") or opcode.endswith("2") else 1
    # The half-precision chart shows operations even where its label says instructions.
    if label["operations"] or (item and opcode.startswith("h")):
        return Metric(name, 1 / (lanes * FLOPS_PER_INSTRUCTION[label["kind"].lower()]), 1)
    return Metric(name)
