"""Timing of basic blocks and calls, and the measurement of this host's ceilings."""
