"""What compiled playback returns, and what it leaves for Python to do."""

OK = 0
# A command that returns one of these has changed nothing, and can be played again.
NEEDS_TRANSITION, NEEDS_ROWS, NEEDS_SLOTS, NEEDS_LINKS, NEEDS_PYTHON, NEEDS_BATCH = range(-1, -7, -1)
NEEDS_CLONING, NO_MEMORY, DEAD, CYCLE = range(-7, -11, -1)
DEFERRED = -11  # all is played, and `PlaybackRecord.deferred` has some of the bits below
# Any of these sends playback back to Python, so some need no test of their own there.
RELEASE_OBJECTS, RETIRE_TABLES, LOST_A_BUFFER, REBIND = 1, 2, 4, 8
