"""`roofbench demo`."""

import time

import numpy as np

from roofbench import presets
from roofbench._base.errors import UnsupportedHostError
from roofbench._timing.blocks import time_blocks
from roofbench._timing.rows import to_row

_BLOCKS = (
    "480fafc0",  # a chain of multiplies
    "4801d84801d94801da4801de",  # four independent additions
    "488b00",  # a pointer chase
    "f20f1044c6f8f20f5844c608f20f1104c74883c001",  # y[i] = x[i-1] + x[i+1]
    "5553415448b80100000000000000415c5b5d",  # uses the stack
    "31c0488b00",  # reads address zero
    "0f05",  # a system call
)
_SAMPLES = 10_000_000


def demo() -> None:
    """Time a few built-in blocks, and classify ten million made-up samples."""
    from roofbench._report.roofline_text import print_summary
    from roofbench._report.timing_text import print_timing, print_timing_header

    print("How fast does it run? Cycles per iteration on this machine (roofbench time):\n")
    try:
        timings = time_blocks(_BLOCKS)
    except UnsupportedHostError as error:
        print(f"Skipped: {error}")
    else:
        print_timing_header()
        for timing in timings:
            print_timing(to_row(timing))

    print("\nWhat bounds it? Random samples under a GPU's roofline (roofbench classify):\n")
    model = presets.rtx_4090()
    random = np.random.default_rng(0)
    intensity = np.exp(random.normal(3, 2, _SAMPLES))
    attainable = model.classify_batch(intensity, np.nan, "fp32").peak_throughput
    achieved = attainable * random.uniform(0.05, 0.95, _SAMPLES)
    start = time.perf_counter()
    summary = model.summarize(intensity, achieved, "fp32")
    seconds = time.perf_counter() - start
    print_summary(summary, model, "fp32", model.main_memory)
    print(f"\nClassified in {seconds * 1e3:.0f} ms.")
