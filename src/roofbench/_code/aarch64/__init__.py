"""What timing needs to know of AArch64 code."""
