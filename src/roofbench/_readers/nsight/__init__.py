"""Nsight Compute's CSV exports, as one sample for each kernel launch."""

from roofbench._readers.nsight.header import is_nsight
from roofbench._readers.nsight.samples import nsight_source

__all__ = ["is_nsight", "nsight_source"]
