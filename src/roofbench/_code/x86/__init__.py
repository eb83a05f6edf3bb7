"""Decoding and analysis of x86-64 code."""
