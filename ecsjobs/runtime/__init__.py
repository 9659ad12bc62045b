"""`Schedule`: binds a plan to a world and runs it, compiled or as plain Python."""
