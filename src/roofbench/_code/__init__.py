"""Machine code without running it: hex, assembly and ELF files, decoding, loops, work and chains."""
