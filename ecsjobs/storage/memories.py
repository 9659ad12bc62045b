"""What a world remembers of systems and of groups between their runs."""

from __future__ import annotations

import hashlib

from ecsjobs.native.structs import Struct


class SystemState(Struct):
    runs: int  # those that have ended, so 0 during the first
    seen: int  # its version when it last ran, or -1
    key: int  # of its random streams; see `stream_key`


class GroupState(Struct):
    turns: int  # the frames or steps in which it could have run, for `every=`
    waited: float  # seconds since it last ran
    saved: float  # seconds that no fixed step has used yet
    steps: int
    was_in_member: int  # of its `on_enter` or `on_exit`, when it last looked


def stream_key(seed: int, system: str) -> int:
    hashed = hashlib.blake2b(f"{seed} {system}".encode(errors="surrogatepass"), digest_size=8)
    return int.from_bytes(hashed.digest(), signed=True)
