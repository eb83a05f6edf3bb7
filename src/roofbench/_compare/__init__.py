"""Comparing two builds, or two saved results."""
