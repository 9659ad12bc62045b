"""Decides, as a frame starts, which groups run, how often and with what `Time`.

The plan becomes a list of rules once. Each frame, `decide` follows them and writes that frame's instructions
for `frames`. Only `run_if` needs Python.
"""

from __future__ import annotations

import itertools
import json
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from ecsjobs.native.compiler import inline
from ecsjobs.native.entry import entry
from ecsjobs.native.log import Log, OwnedLog, push, reserve
from ecsjobs.native.structs import Many, Struct, address, address_of, float64s_at, run_of, words_at
from ecsjobs.planning.ordering import Groups, Loop, Phase
from ecsjobs.planning.plan import Plan
from ecsjobs.schema.builtin import TIME
from ecsjobs.schema.states import condition_of
from ecsjobs.storage.memories import GroupState
from ecsjobs.storage.resources import ResourceStorage
from ecsjobs.storage.states import ConditionRecord, StateList, condition_address, holds
from ecsjobs.storage.store import Store
from ecsjobs.systems.system import System

_FORGIVEN = 1e-6  # a fraction of a step, since a sum of dt may fall just short of the number meant
_MOST = 2**62
RUN_PHASE, LOOK, DECIDE_GROUP, COUNT_STEPS, NEXT_STEP, REPEAT = range(6)


class GroupRecord(Struct):
    """The first four fields say whether it runs and with what time, at the rule being followed."""

    runs: int
    dt: float
    elapsed: float
    frame: int
    places: Many[int]  # where the running frame reads each of those
    memory: GroupState
    allowed: int  # by its `run_if`
    every: int
    step: float
    max_steps: int
    steps_left: int
    during: ConditionRecord
    member: ConditionRecord  # of its `on_enter` or `on_exit`
    on_enter: int
    is_due: int  # the member has been entered or left, as it waits for
    has_taken_change: int  # in this frame


class Rule(Struct):
    action: int
    group: GroupRecord
    outer: GroupRecord
    target: int  # a phase's address, or the number of the rule to jump to


class Rules(Struct):
    rules: Many[Rule]
    count: int
    whole: GroupRecord  # the frame itself, whose `places` are the world's `Time`
    instructions: Log
    states: StateList


@inline
def _announce(group: GroupRecord, instructions: Log) -> None:
    for number in range(4 if group.runs else 1):
        push(instructions, group.places[number])
        push(instructions, words_at(address(group))[number])


@inline
def _look(group: GroupRecord, states: StateList) -> None:
    """Every frame, whether or not the groups around it run. Only running uses up the change it waits for."""
    memory, is_in_member = group.memory, int(holds(states, group.member))
    if is_in_member != group.on_enter:
        memory.was_in_member = is_in_member
    group.is_due, group.has_taken_change = is_in_member != memory.was_in_member, 0


@inline
def _decide_group(group: GroupRecord, outer: GroupRecord, states: StateList) -> None:
    memory, group.runs = group.memory, 0
    if outer.runs and group.allowed and group.is_due and (not group.during or holds(states, group.during)):
        if group.member:
            memory.was_in_member, group.is_due, group.has_taken_change = group.on_enter, 0, 1
        group.runs = memory.turns % group.every == 0
        group.dt, group.elapsed, group.frame = memory.waited + outer.dt, outer.elapsed, outer.frame
        memory.turns, memory.waited = memory.turns + 1, 0.0 if group.runs else group.dt


@inline
def _count_steps(group: GroupRecord) -> None:
    memory, saved = group.memory, group.memory.saved + group.dt
    steps = min(saved / group.step + _FORGIVEN, float(_MOST))
    due = int(steps) if steps >= 0 else -1
    group.steps_left = max(min(due, group.max_steps), 0)
    memory.saved = saved - due * group.step if due == group.steps_left else 0.0


@entry
def decide(rules: Rules) -> int:
    """Negative if memory ran out."""
    whole, instructions, number = rules.whole, rules.instructions, 0
    whole.dt, whole.elapsed = float64s_at(whole.places[1])[0], float64s_at(whole.places[2])[0]
    whole.frame, instructions.size = words_at(whole.places[3])[0], 0
    while number < rules.count:
        if not reserve(instructions, 64):
            return -1
        rule, number = rules.rules[number], number + 1
        group = rule.group
        if rule.action == RUN_PHASE:
            push(instructions, 0)
            push(instructions, rule.target)
        elif rule.action == LOOK:
            _look(group, rules.states)
        elif rule.action == DECIDE_GROUP:
            _decide_group(group, rule.outer, rules.states)
            _announce(group, instructions)
        elif rule.action == COUNT_STEPS:
            group.steps_left = 0
            if group.runs:
                _count_steps(group)
        elif rule.action == NEXT_STEP and group.steps_left:
            group.dt, group.frame = group.step, group.memory.steps
            group.elapsed = group.frame * group.step
            group.memory.steps, group.steps_left = group.frame + 1, group.steps_left - 1
            _announce(group, instructions)
        else:
            number = rule.target
    return 0


def _places(gate: np.ndarray, time: ResourceStorage) -> np.ndarray:
    return np.array([address_of(array) for array in (gate, *time.columns)], np.int64)


class BoundGroup:
    """A group in one world. Its systems run while `gate` holds 1, and see `time` as their `Time`."""

    def __init__(self, path: Groups, store: Store) -> None:
        group = self.group = path[-1]
        self.gate, self.time = np.zeros(1, np.int64), ResourceStorage(TIME)
        names = [system.name for system in group.systems()]
        same_systems = sum(len(list(outer.systems())) == len(names) for outer in path[:-1])
        self.during = condition_of(outer.during for outer in path)
        member = condition_of([each] for each in (group.on_enter, group.on_exit) if each is not None)
        for state, _ in itertools.chain(*self.during, *member):
            store.resource(state)  # so that a save names its member, even while that is the first
        self.native = GroupRecord(
            places=_places(self.gate, self.time),
            memory=store.group_state(json.dumps([*group.change, same_systems, *sorted(names)])),
            allowed=1,
            every=min(group.every, _MOST),
            step=group.step or 0.0,
            max_steps=min(group.max_steps, _MOST),
            during=condition_address(condition_of([group.during])),
            member=condition_address(member),
            on_enter=group.on_enter is not None,
            is_due=1,
        )


class GroupScheduler:
    def __init__(self, plan: Plan, store: Store) -> None:
        paths = dict.fromkeys(
            path[:depth] for path in plan.groups.values() for depth in range(1, len(path) + 1)
        )
        self.groups = {path: BoundGroup(path, store) for path in paths}  # outer ones first
        self.has_conditions = any(path[-1].run_if for path in paths)
        self._store, self._frame = store, plan.frame

    def rules(self, phases: Mapping[int, int]) -> Rules:
        """`phases` maps the `id` of a plan's phase to its address."""
        whole = GroupRecord(runs=1, places=_places(np.zeros(0), self._store.resource(TIME)))
        records = {(): whole} | {path: bound.native for path, bound in self.groups.items()}
        rules = [Rule(action=LOOK, group=each.native) for each in self.groups.values() if each.group.change]

        def add(loop: Loop) -> None:
            reached = {loop.groups}
            for path in self.groups:
                if (outer := path[:-1]) in reached and (outer == loop.groups or outer[-1].step is None):
                    reached.add(path)
                    rules.append(Rule(action=DECIDE_GROUP, group=records[path], outer=records[outer]))
            for part in loop.body:
                if isinstance(part, Phase):
                    rules.append(Rule(action=RUN_PHASE, target=phases[id(part)]))
                elif part.groups in reached:
                    rules.extend(
                        Rule(action=each, group=records[part.groups]) for each in (COUNT_STEPS, NEXT_STEP)
                    )
                    start = len(rules) - 1
                    add(part)
                    rules.append(Rule(action=REPEAT, target=start))
                    rules[start].target = len(rules)

        add(self._frame)
        made = Rules(rules=run_of(Rule, rules), count=len(rules), whole=whole, instructions=OwnedLog())
        made.link(states=self._store.states.native)
        return made

    def give_changes_back(self, finished: Collection[System]) -> None:
        """After a failed frame: an `on_enter` or `on_exit` group that has not finished is due again."""
        for bound in (each for each in self.groups.values() if each.native.has_taken_change):
            bound.native.has_taken_change = 0
            if not all(system in finished for system in bound.group.systems()):
                GroupState.from_address(bound.native.raw("memory")).was_in_member ^= 1

    def ask_conditions(self, world: Any) -> None:
        """Call each `run_if`, but for those inside a group that is off."""
        states, turn = self._store.states, self._store.turn
        allowed: set[Groups] = {()}
        try:
            states.is_frame_starting = True
            for path, bound in self.groups.items():
                condition, may_run = bound.group.run_if, path[:-1] in allowed and states.hold(bound.during)
                if may_run and (condition is None or turn.lend(condition, world)):
                    allowed.add(path)
                bound.native.allowed = path in allowed
        finally:
            states.is_frame_starting = False
