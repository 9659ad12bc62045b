"""A world's whole state as one run of bytes, which compiled code captures and restores."""
