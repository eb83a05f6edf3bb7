"""Timing whole functions in this process."""
