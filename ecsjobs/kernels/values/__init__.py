"""Components, vectors, rotations and Buffers as a compiled body sees them."""
