"""Sampling and counting a running program."""
