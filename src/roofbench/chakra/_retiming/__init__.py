"""Rewrites a workload for other hardware. `workload.retime` is the entry point."""
