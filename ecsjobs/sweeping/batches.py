"""A Dask worker's side: several runs as one task, since a task costs as much as a short run."""

from __future__ import annotations

import pickle
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from ecsjobs.sweeping.running import run_packed
from ecsjobs.sweeping.serialization import death_reply

Batch = dict[int, bytes]  # by position, each run's packed arguments; or its reply
SECONDS = 1.0  # after which a task hands back the runs that it has not begun
_CHILD = """
import sys
folder, sys.path[:] = sys.argv[1], sys.argv[2:]
from ecsjobs.sweeping.batches import run_folder
run_folder(folder)
"""

_under_way: dict[object, tuple[str, Batch]] = {}  # each running task's sweep, and its replies so far


def run_batch(sweep: str, function: bytes, batch: Batch) -> Batch:
    """The replies of the first runs, of which there is at least one."""
    replies: Batch = {}
    deadline, task = time.monotonic() + SECONDS, object()
    _under_way[task] = sweep, replies
    try:
        for position, arguments in batch.items():
            replies[position] = run_packed(function, arguments, 1)
            if time.monotonic() > deadline or task not in _under_way:
                break
    finally:
        _under_way.pop(task, None)
    return replies


def abandon(sweep: str) -> Batch:
    """Lets a sweep's running tasks begin no more runs, and returns the replies that they have."""
    found: Batch = {}
    for task, (owner, replies) in _under_way.copy().items():
        if owner == sweep:
            _under_way.pop(task, None)
            found |= replies.copy()
    return found


def run_batch_in_child(sweep: str, function: bytes, batch: Batch) -> Batch:
    """The replies up to a run that kills the child. Dask's workers are daemons, denied `multiprocessing`."""
    replies: Batch = {}
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "request").write_bytes(pickle.dumps((function, batch)))
        status = subprocess.run([sys.executable, "-c", _CHILD, folder, *sys.path]).returncode
        for position in batch:
            if not (reply := Path(folder, str(position))).exists():
                return replies | {position: death_reply(status)}
            replies[position] = reply.read_bytes()
    return replies


def run_folder(folder: str) -> None:
    function, batch = pickle.loads(Path(folder, "request").read_bytes())
    for position, arguments in batch.items():
        (draft := Path(folder, "draft")).write_bytes(run_packed(function, arguments, 1))
        draft.replace(Path(folder, str(position)))
