"""A body becomes a native kernel."""
