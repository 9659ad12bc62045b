"""The system decorators: a signature becomes declared access."""
