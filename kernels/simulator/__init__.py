"""A PTX simulator: it runs a compiled kernel on NumPy arrays, with no GPU."""
