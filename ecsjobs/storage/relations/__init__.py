"""Links between entities."""
