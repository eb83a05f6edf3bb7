"""What timing and comparing calls give."""

import msgspec

from roofbench._base.status import Status
from roofbench._base.verdict import Verdict


class CallConditions(msgspec.Struct, frozen=True, kw_only=True, gc=False):
    """Where and how a function was called."""

    cpu: str
    """The processor's model name."""
    core: int
    """The number of the CPU that called it last."""
    clock: str
    """`tsc`, or `cntvct` on Arm: the fixed-rate timer and a reference chain."""
    clock_hertz: float
    """The core's clock rate, at which `cycles` and `seconds` are the same time."""
    kind: str
    """`python`, `ctypes`, `cffi`, `numba` or `address`."""
    overlap: bool
    tolerance: float
    gated: bool
    """Whether every sample was checked for another thread on the core. Long calls cannot be."""
    repeats: int
    """Calls in one sample."""
    rounds: int
    """The figures that were combined: each from four short samples, or from a long one."""
    clean_share: float
    """The share of the watched time in which no other thread was seen on the core."""
    cpu_share: float
    """The share of the elapsed time in which the calling thread was running."""
    has_setup: bool = False
    cold: bool = False


class CallTiming(msgspec.Struct, frozen=True, kw_only=True, gc=False):
    """The result for one function. All figures are per call."""

    name: str
    status: Status
    """`ok` or `noisy`."""
    seconds: float
    """Elapsed time."""
    cycles: float
    """The same time in cycles of the calling core, whether the call worked or waited."""
    uncertainty: float
    """Half a 95% interval, in cycles. Infinite if only one sample was taken."""
    flops: float | None = None
    bytes: float | None = None
    arithmetic_intensity: float | None = None
    """FLOP per byte; None unless both were given."""
    achieved_throughput: float | None = None
    """FLOP/s; None unless `flops` was given."""
    achieved_bandwidth: float | None = None
    """Bytes/s; None unless `bytes` was given."""
    flags: tuple[str, ...] = ()
    """What else the figure depends on, such as `waits`, `threads`, `uneven` or `small_core`."""
    detail: str = ""
    """Why the status is not `ok`."""
    conditions: CallConditions

    @property
    def relative_uncertainty(self) -> float:
        """`uncertainty` as a fraction, which applies to `seconds` and the rates as well."""
        return self.uncertainty / self.cycles


class Comparison(msgspec.Struct, frozen=True, kw_only=True, gc=False):
    """How two functions compare, when timed in turns."""

    ratio: float
    """The new function's time over the old one's."""
    uncertainty: float
    """Half a 99% interval of the ratio."""
    verdict: Verdict
    old_seconds: float
    """A typical call in these turns. Unlike the ratio, it depends on the neighbours."""
    new_seconds: float
    tolerance: float
    turns: int
    flags: tuple[str, ...] = ()
    """`shared_core` if the ratio is that on a shared core; `uneven` if it counts rare slow calls."""
    cpu: str = ""
    """The processor's model name."""
    clean_share: float = 0.0
    """The share of the turns around which no other thread was seen on the core."""
