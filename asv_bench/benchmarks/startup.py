"""How long a fresh process takes to start, over `import numpy`. Target: at most 2."""

import os
import statistics
import subprocess
import sys
import sysconfig
import tempfile
import time
from pathlib import Path

from asv_runner.benchmarks.mark import SkipNotImplemented

from .common import QUICK
from .judging import lower_is_better
from .timing_suites import measured

ROUNDS = 1 if QUICK else 21
NUMPY = [sys.executable, "-c", "import numpy"]


def over_numpy(command):
    """The median over rounds that run the two back to back, after one that fills the caches."""
    with tempfile.TemporaryDirectory() as cache:
        # As after pip's install. Without bytecode, compiling NumPy would hide all the rest.
        environment = os.environ | {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": cache}

        def seconds(arguments):
            start = time.perf_counter()
            subprocess.run(arguments, check=True, stdout=subprocess.DEVNULL, env=environment)
            return time.perf_counter() - start

        ratios = [seconds(command) / seconds(NUMPY) for _ in range(1 + ROUNDS)]
    return statistics.median(ratios[1:])


class Startup:
    @lower_is_better("times import numpy")
    def track_import(self):
        return over_numpy([sys.executable, "-c", "import roofbench"])

    @lower_is_better("times import numpy")
    def track_help(self):
        return over_numpy([Path(sysconfig.get_path("scripts"), "roofbench"), "--help"])

    @lower_is_better("times import numpy")
    def track_one_block(self):
        if isinstance(reason := measured(dict), str):
            raise SkipNotImplemented(reason)
        return over_numpy([Path(sysconfig.get_path("scripts"), "roofbench"), "time", "480fafc0"])
