"""Lets pickles of the first release open: they name its private modules, whose classes have since moved."""

import sys

for _module in ("results", "calls", "calls.results", "sources", "sources.block"):
    sys.modules[f"{__name__}.{_module}"] = sys.modules["roofbench"]
