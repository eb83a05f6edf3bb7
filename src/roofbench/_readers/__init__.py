"""Readers: each turns one kind of input into a `Source`, a table of samples."""
