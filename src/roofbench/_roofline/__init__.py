"""The roofline model, what it says of samples, and its files."""
