"""The FLOPs and bytes of PyTorch's operators, whichever kind of trace or profile names them."""
