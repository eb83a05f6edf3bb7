"""Timing basic blocks: start values, scheduling, the journal, clusters and tables of timings."""
