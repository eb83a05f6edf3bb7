"""Blocks from assembly text and from ELF files."""
