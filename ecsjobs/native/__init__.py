"""Atomics, clock, locks, raw memory, and the way Python functions become cached machine code."""
