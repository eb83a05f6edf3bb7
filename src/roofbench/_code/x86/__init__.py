"""What timing needs to know of x86-64 code."""
