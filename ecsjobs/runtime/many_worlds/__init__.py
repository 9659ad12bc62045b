"""Runs a schedule on a `Worlds`: each worker takes whole worlds, through all their frames."""
