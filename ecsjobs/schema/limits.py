"""The stated limits. docs/limits.md explains each."""

ENTITIES = 2**31 - 2
GENERATIONS = 2**31 - 1
FRAMES = 2**62 - 1  # in one call
FIELDS = 256
ARRAY_LENGTH = 2**16
BUFFER_LENGTH = 2**31 - 1
GATHERED_TERMS = 62
LATTICE_CELLS = 2**60
WORKERS = 1024
WORLDS = 2**22
CHUNK_BYTES = 2**30
SOLVE_ROWS = 50_000_000
COMBINATIONS = 10_000_000  # in a `parameter_grid`

# A receiver this far behind gets a warning; at PENDING_BYTES the next frame is refused.
PENDING_FRAMES = 5_000
PENDING_WARNING_BYTES = 2**26
PENDING_BYTES = 2**30
