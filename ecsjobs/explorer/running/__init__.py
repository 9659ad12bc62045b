"""What the explorer does on the program's own thread, between frames."""
