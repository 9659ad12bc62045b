"""Runs generated bodies compiled and as plain Python, and compares: `python -m tests.differential`."""
