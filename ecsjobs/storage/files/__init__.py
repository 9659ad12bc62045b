"""The parts of a saved world's file, which docs/saving.md describes."""
