"""What compiled playback returns, and what it leaves for Python to do."""

OK = 0
# A command that returns one of these has changed nothing, and can be played again.
NEEDS_TRANSITION, NEEDS_ROWS, NEEDS_SLOTS, NEEDS_LINKS, NEEDS_PYTHON, NEEDS_BATCH = range(-1, -7, -1)
NO_MEMORY, DEAD, CYCLE = range(-7, -10, -1)
DEFERRED = -10  # all is played, and `PlaybackRecord.deferred` has some of the bits below
RELEASE_OBJECTS, RETIRE_TABLES, LOST_A_BUFFER, REBIND = 1, 2, 4, 8
