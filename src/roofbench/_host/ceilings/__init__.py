"""Measures this host's peak arithmetic rates and bandwidths."""
