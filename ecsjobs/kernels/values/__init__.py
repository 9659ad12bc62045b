"""Components, vectors and Buffers as a compiled body sees them."""
