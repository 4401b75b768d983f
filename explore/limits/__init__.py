"""The launch checker. It imports neither NumPy nor a device, so that it answers at once."""
