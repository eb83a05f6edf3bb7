"""Analysis that all instruction sets share. `interface.py` defines what each set provides."""
