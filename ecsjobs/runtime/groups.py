"""Decides, as a frame starts, which groups run, how often and with what `Time`."""

from __future__ import annotations

import json
import math
import struct
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from ecsjobs.native.structs import address_of
from ecsjobs.planning.ordering import Groups, Loop, Phase
from ecsjobs.planning.plan import Plan
from ecsjobs.schema.builtin import TIME
from ecsjobs.storage.resources import ResourceStorage
from ecsjobs.storage.store import Store

Now = tuple[float, float, int]  # dt, elapsed, frame
_FORGIVEN = 1e-6  # a fraction of a step, since a sum of dt may fall just short of the number meant


class BoundGroup:
    """A group in one world. Its systems run while `gate` holds 1, and see `time` as their `Time`."""

    def __init__(self, path: Groups, store: Store) -> None:
        self.group = path[-1]
        self.gate, self.time = np.zeros(1, np.int64), ResourceStorage(TIME)
        self._places = [address_of(array) for array in (self.gate, *self.time.columns)]
        names = [system.name for system in self.group.systems()]
        same_systems = sum(len(list(outer.systems())) == len(names) for outer in path[:-1])
        self.memory = store.group_states.setdefault(json.dumps([same_systems, *sorted(names)]), {})

    def set_to(self, now: Now | None) -> list[int]:
        """Instructions for `frames` that switch the group on with this time, or given None, off."""
        words = (1, *struct.unpack("3q", struct.pack("ddq", *now))) if now else (0,)
        return [word for pair in zip(self._places, words, strict=False) for word in pair]

    def turn(self, now: Now) -> Now | None:
        """The group's time, if this is a turn on which it runs."""
        memory = self.memory
        turns, waited = memory.get("turns", 0), memory.get("waited", 0.0) + now[0]
        runs = turns % self.group.every == 0
        memory["turns"], memory["waited"] = turns + 1, 0.0 if runs else waited
        return (waited, *now[1:]) if runs else None

    def steps(self, dt: float) -> Iterator[Now]:
        memory, step = self.memory, self.group.step
        assert step is not None
        saved, done = memory.get("saved", 0.0) + dt, int(memory.get("steps", 0))
        due = math.floor(min(saved / step + _FORGIVEN, 2.0**62))
        count = max(min(due, self.group.max_steps), 0)
        memory["saved"], memory["steps"] = saved - due * step if due == count else 0.0, done + count
        return ((step, number * step, number) for number in range(done, done + count))


class GroupScheduler:
    def __init__(self, plan: Plan, store: Store) -> None:
        paths = dict.fromkeys(
            path[:depth] for path in plan.groups.values() for depth in range(1, len(path) + 1)
        )
        self.groups = {path: BoundGroup(path, store) for path in paths}  # outer ones first
        self._turn = store.turn
        self._frame, self._time = plan.frame, store.resource(TIME).columns

    def instructions(self, world: Any, phases: Mapping[int, int]) -> list[int]:
        """One frame's instructions for `frames`. `phases` maps the `id` of a plan's phase to its address."""
        allowed: set[Groups] = {()}
        for path, bound in self.groups.items():
            if path[:-1] in allowed and (
                bound.group.run_if is None or self._turn.lend(bound.group.run_if, world)
            ):
                allowed.add(path)
        dt, elapsed, frame = (column.item(0) for column in self._time)
        return self._through(self._frame, (dt, elapsed, frame), allowed, phases)

    def _through(self, loop: Loop, now: Now, allowed: set[Groups], phases: Mapping[int, int]) -> list[int]:
        words: list[int] = []
        times: dict[Groups, Now | None] = {loop.groups: now}
        for path, bound in self.groups.items():
            outer = path[:-1]
            if outer in times and (outer == loop.groups or outer[-1].step is None):
                enclosing = times[outer]
                own = times[path] = bound.turn(enclosing) if enclosing and path in allowed else None
                words += bound.set_to(own)
        for part in loop.body:
            if isinstance(part, Phase):
                words += [0, phases[id(part)]]
            elif own := times.get(part.groups):
                for step in self.groups[part.groups].steps(own[0]):
                    words += self.groups[part.groups].set_to(step)
                    words += self._through(part, step, allowed, phases)
        return words
