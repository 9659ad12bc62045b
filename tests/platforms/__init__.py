"""Runs the project on five platforms, and compares its results there."""
