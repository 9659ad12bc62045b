"""Structural changes: the format of a command, and how commands are applied."""
