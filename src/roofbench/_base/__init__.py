"""Errors, safe file writes and table output: what every other layer needs."""
