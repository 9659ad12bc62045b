"""Numbers and arrays in a compiled body, with Python's and NumPy's results."""
