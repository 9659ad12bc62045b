"""How the runtime calls a kernel.

    kernel(members, worker, begin, end, unit) -> 0, or -1 after filling in the worker's `Failure`

`members` holds two words for each system of the kernel: its `Context`, and its match (`storage.query.views`)
for the table whose rows `begin` to `end` are to be visited. `unit` numbers the first chunk among the job's,
which is the order in which logs and partial results are later combined.
"""

from __future__ import annotations

from ecsjobs.native.log import Log
from ecsjobs.native.structs import Many, Struct
from ecsjobs.storage.query.moves import Moves
from ecsjobs.storage.query.views import View

MEMBER_WORDS = 2


class Failure(Struct):
    system: int  # the context's number, or 0 if nothing failed
    entity: int
    code: int
    details: int


class Context(Struct):
    """A system bound to a world."""

    view: View
    parameters: Many[int]  # a word for each parameter
    failures: Many[Failure]
    number: int
    moves: Moves  # if it has a live index
    given: Many[int]  # (index, tests its switch) for each component that the body is given
    given_count: int
    listed_rows: Log  # if the system `is_listed`, its kernel visits only these, of one unit at a time.
    # If it `is_random`, they are all its rows, shuffled, and the kernel's `begin` and `end` count among them.
    listed_units: Log  # where each unit's rows begin among them, and where the last one's end
