"""Finds the FLOPs and bytes of a trace's compute nodes. `nodes.node_costs` is the entry point."""
