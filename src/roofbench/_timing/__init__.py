"""Timing of basic blocks."""
