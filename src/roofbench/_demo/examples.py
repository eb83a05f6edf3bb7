"""What `roofbench demo` times: a few blocks, and NumPy kernels whose work is known."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from roofbench._roofline.labels import FlopKind, MemoryLevel, Precision
from roofbench._roofline.model import RooflineModel

BLOCKS = {
    "x86_64": {
        "a chain of multiplies": "480fafc0",
        "four independent additions": "4801d84801d94801da4801de",
        "a pointer chase": "488b00",
        "y[i] = x[i-1] + x[i+1]": "f20f1044c6f8f20f5844c608f20f1104c74883c001",
        "pushes and pops": "5553415448b80100000000000000415c5b5d",
        "a read of address zero": "31c0488b00",
        "a system call": "0f05",
    },
    "aarch64": {
        "a chain of multiplies": "007c009b",
        "four independent additions": "0000048b2100048b4200048b6300048b",
        "a pointer chase": "000040f9",
        "y[i] = x[i-1] + x[i+1]": "208440fc210440fd0028611e008400fc",
        "pushes and pops": "f353bfa9f353c1a8",
        "a read of address zero": "000080d2000040f9",
        "a system call": "010000d4",
    },
}

# OpenBLAS keeps products up to these sizes on one thread, so that one core's roof applies.
_LONGEST_DOT, _LARGEST_MATRIX = 8192, 64
# A kernel on cached data repeats inside NumPy for this many bytes, which hides Python's call.
_CACHED_TRAFFIC = 4 << 20


class Kernel(NamedTuple):
    name: str
    run: Callable[[], Any]
    flops: int
    bytes: int
    """Counted as the ceilings are: once for each operand, and twice for an array that is updated."""
    precision: str
    level: str
    """Where its data lives."""
    bytes_stored: int
    kind: FlopKind = FlopKind.OTHER


def _dots(x: Any, y: Any, level: str) -> Kernel:
    """The dot product of each row of x with the same row of y."""
    run = partial(np.matmul, x[:, None, :], y[:, :, None], out=np.empty((len(x), 1, 1)))
    return Kernel(f"dot in {level.upper()}", run, 2 * x.size, 2 * x.nbytes, Precision.FP64, level, 0)


def _split(memory: Any, parts: int, *shape: int) -> Any:
    """`parts` equal stacks of arrays of one shape, full of ones."""
    memory.fill(1)
    each = parts * int(np.prod(shape))
    return memory[: memory.size // each * each].reshape(parts, -1, *shape)


def _matrix_products(memory: Any, side: int, level: str, precision: Precision = Precision.FP64) -> Kernel:
    is_single = precision == Precision.FP32
    a, b, c = _split(memory.view(np.float32 if is_single else np.float64), 3, side, side)
    name = (
        f"matmul {side}x{side}" + " FP32" * is_single + f" in {level.upper()}" * (level != MemoryLevel.DRAM)
    )
    run = partial(np.matmul, a, b, out=c)
    return Kernel(name, run, 2 * side * c.size, 3 * c.nbytes, precision, level, c.nbytes, FlopKind.FMA)


def kernels(core: RooflineModel) -> Iterator[Kernel]:
    """Kernels on the working sets of `core`. They share memory, so run each before taking the next."""
    sizes = {level: core.metadata["ceilings"][level]["working_set_bytes"] for level in core.peak_bandwidth}
    for level in (MemoryLevel.L1, MemoryLevel.L2):
        if level in sizes:
            pair = np.ones((2, 1, min(sizes[level] // 16, _LONGEST_DOT)))
            x, y = np.broadcast_to(pair, (2, _CACHED_TRAFFIC // pair.nbytes, pair.shape[2]))
            yield _dots(x, y, level)
    if MemoryLevel.L2 in sizes:
        yield _matrix_products(np.empty(3 * _LARGEST_MATRIX**2), _LARGEST_MATRIX, MemoryLevel.L2)

    memory = np.empty(sizes[MemoryLevel.DRAM] // 8)
    x, y = _split(memory, 2, _LONGEST_DOT)
    yield _dots(x, y, MemoryLevel.DRAM)
    add = partial(np.add, y, x, out=y)
    yield Kernel("y += x", add, y.size, 3 * y.nbytes, Precision.FP64, MemoryLevel.DRAM, y.nbytes)
    for side in (8, 24, _LARGEST_MATRIX):
        yield _matrix_products(memory, side, MemoryLevel.DRAM)
    yield _matrix_products(memory, _LARGEST_MATRIX, MemoryLevel.DRAM, Precision.FP32)
