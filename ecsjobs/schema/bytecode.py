"""Reads code without its source, which a REPL or a notebook may not have."""

from __future__ import annotations

import bisect
import dis
from collections.abc import Iterable
from typing import Any

_ENDS = ("RETURN", "RAISE", "RERAISE", "JUMP_FORWARD", "JUMP_BACKWARD")


def instructions(code: Any) -> list[dis.Instruction]:
    return [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]


def reachable(steps: list[dis.Instruction], starts: Iterable[int]) -> set[int]:
    """The numbers of the steps that can run after one of `starts`, if nothing raises."""
    offsets, waiting, seen = [step.offset for step in steps], list(starts), set[int]()
    while waiting:
        step = steps[number := waiting.pop()]
        following = set() if step.opname.startswith(_ENDS) or number + 1 == len(steps) else {number + 1}
        if step.opcode in dis.hasjrel:
            following.add(bisect.bisect_left(offsets, step.argval))
        waiting += following - seen
        seen |= following
    return seen
