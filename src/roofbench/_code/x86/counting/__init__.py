"""Counting copies of x86-64 functions. docs/profile-method.md explains the method."""
