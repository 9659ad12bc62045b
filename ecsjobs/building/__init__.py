"""Compiles the runtime as the package is built, so that a first run compiles only its own systems."""
