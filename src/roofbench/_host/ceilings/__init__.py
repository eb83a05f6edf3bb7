"""This host's peak arithmetic rates and bandwidths, measured."""
