"""This machine: its processors, their topology and locks, and its measured ceilings."""
