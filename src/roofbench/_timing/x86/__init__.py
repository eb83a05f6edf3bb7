"""What timing needs to know of x86-64 code. Importing this loads the decoder."""
