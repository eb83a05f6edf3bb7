"""What timing does with machine code of any instruction set. `interface.py` is what each set provides."""
