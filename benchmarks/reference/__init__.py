"""Start states and expected results in plain NumPy. Every side is checked against these."""
