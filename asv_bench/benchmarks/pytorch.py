"""`roofbench classify` on a large PyTorch profile. Both contenders are fresh processes.

The profile is laid out as Kineto's are. It has no Python frames, which we would skip and the peer would not.
"""

import json
import math
import statistics
import tempfile
from pathlib import Path

import polars as pl

from . import pytorch_peer
from .common import QUICK
from .judging import SPEEDUP, lower_is_better
from .tables import run

BYTES = 10**6 if QUICK else 10**9
ROUNDS = 1 if QUICK else 3

_HEAD = '{"deviceProperties": [{"id": 0, "name": "NVIDIA H100 80GB HBM3"}],\n  "traceEvents": ['
_EVENT = """
  {{
    "ph": "X", "cat": "{}", "name": "{}", "pid": {}, "tid": {},
    "ts": {:.3f}, "dur": {:.3f},
    "args": {{
      "External id": {}, {}
    }}
  }},"""
_FLOW = '\n  {{\n    "ph": "{}", "id": {}, "pid": 0, "tid": 7, "ts": {:.3f},\n    "cat": "ac2g"\n  }},'
_LAUNCH_SHAPE = (
    '"queued": 0, "device": 0, "context": 1, "stream": 7, "registers per thread": 32, "shared memory": 0, '
    '"blocks per SM": 4.272727, "warps per SM": 17.09091, "grid": [564, 1, 1], "block": [128, 1, 1]'
)
_GEMM = (
    "sm90_xmma_gemm_bf16bf16_bf16f32_f32_tn_n_tilesize128x128x64_warpgroupsize1x1x1_execute_kernel__5x_cublas"
)
_GELU = "void at::native::vectorized_elementwise_kernel<4, at::native::GeluCUDAKernelImpl>"


def _operator(name, start, duration, number, shapes, scalars=0):
    arguments = {
        "Concrete Inputs": [""] * len(shapes) + ["1"] * scalars,
        "Input type": ["c10::BFloat16"] * len(shapes) + ["Scalar"] * scalars,
        "Input Strides": [[*shape[1:], 1] for shape in shapes] + [[]] * scalars,
        "Input Dims": shapes + [[]] * scalars,
        "Ev Idx": number,
    }
    return _EVENT.format(
        "cpu_op", f"aten::{name}", 9, 9, start, duration, number, json.dumps(arguments)[1:-1]
    )


def _kernel(name, start, number):
    tie = f'"correlation": {number}'
    return (
        _EVENT.format("cuda_runtime", "cudaLaunchKernel", 9, 9, start, 4, number, f'"cbid": 211, {tie}')
        + _FLOW.format("s", number, start)
        + _EVENT.format("kernel", name, 0, 7, start + 9, 20 + number % 7, number, f"{_LAUNCH_SHAPE}, {tie}")
        + _FLOW.format("f", number, start + 9)
    )


def _layer(index):
    """A linear layer and its activation. The number of tokens takes a thousand values, as in serving."""
    start, number, tokens = 1.4e12 + 100.123 * index, 4 * index + 1, 1 + index * 7 % 1000
    factors = [[tokens, 512], [512, 2048]]
    return (
        _operator("linear", start, 40, number, [factors[0], [2048, 512], [2048]])
        + _operator("t", start + 1, 3, number + 1, [[2048, 512]])
        + _operator("addmm", start + 5, 30, number + 2, [[2048], *factors], scalars=2)
        + _kernel(_GEMM, start + 20, number + 2)
        + _operator("gelu", start + 50, 20, number + 3, [[tokens, 2048]])
        + _kernel(_GELU, start + 60, number + 3)
    )


def write_profile(path, size):
    with path.open("w") as file:
        file.write(_HEAD)
        file.writelines(map(_layer, range(size // len(_layer(10**5)))))
        file.write('\n  {"ph": "i", "name": "Record Window End"}\n  ]\n}')


class LargeProfile:
    timeout = 900

    def setup_cache(self):
        with tempfile.TemporaryDirectory() as folder:
            whole, tenth, ours, theirs = (
                Path(folder, name) for name in ("a.json", "b.json", "o.parquet", "t.json")
            )
            write_profile(whole, BYTES)
            write_profile(tenth, BYTES // 10)
            rounds = []
            for _ in range(ROUNDS):
                small, _ = run("-m", "roofbench", "classify", tenth, "-o", ours)
                seconds, peak = run("-m", "roofbench", "classify", whole, "-o", ours)
                rounds.append(
                    (run(pytorch_peer.__file__, whole, theirs)[0] / seconds, peak, seconds / small / 10)
                )
                sums = (
                    pl.read_parquet(ours).filter(name="aten::addmm").select("flops", "seconds").sum().row(0)
                )
                assert all(map(math.isclose, sums, json.loads(theirs.read_text())))
        return [statistics.median(values) for values in zip(*rounds, strict=True)]

    @SPEEDUP
    def track_vs_json_load(self, figures):
        """Bar: 5."""
        return figures[0]

    @lower_is_better("MB")
    def track_peak_memory(self, figures):
        """Bar: under 1,000."""
        return figures[1]

    @lower_is_better("times that at a tenth of the size")
    def track_time_per_byte(self, figures):
        """Bar: about 1."""
        return figures[2]
