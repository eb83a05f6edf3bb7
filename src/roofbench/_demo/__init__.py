"""The demo: a few blocks and kernels, timed and placed under this machine's roofs."""
