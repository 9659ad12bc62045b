"""A side: one implementation of a workload, ready to be timed and checked."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

OURS = "ecsjobs"
UNFUSED = "ecsjobs with fuse=False"

Run = Callable[[int, int | None], float]


class Unavailable(Exception):
    """A peer or a measurement needs something that this machine lacks."""


@dataclass(eq=False)
class Side:
    name: str
    run: Run
    """Runs so many frames on so many threads, and returns the seconds that they took."""
    check: Callable[[int], None] | None
    """Raises unless the state is the right one after so many frames in all. None if there is no state."""
    threads: Sequence[int | None] = (1,)
    """The thread counts to try. `None` leaves the choice to the side."""
    frames_run: int = 0

    def advance(self, frames: int, threads: int | None) -> float:
        self.frames_run += frames
        return self.run(frames, threads)


def timed(frame: Callable[[], object]) -> Run:
    """The `run` of a side that takes no thread count."""

    def run(frames: int, _threads: int | None) -> float:
        start = time.perf_counter()
        for _ in range(frames):
            frame()
        return time.perf_counter() - start

    return run
