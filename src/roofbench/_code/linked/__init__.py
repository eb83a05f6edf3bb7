"""Executables and shared libraries, as a running program has them mapped."""
