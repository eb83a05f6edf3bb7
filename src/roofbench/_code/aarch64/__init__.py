"""Decoding and analysis of AArch64 code."""
