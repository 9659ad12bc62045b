"""A world's states as compiled code sees them, and the conditions that groups put on them."""

from __future__ import annotations

import numpy as np

from ecsjobs.native.compiler import inline
from ecsjobs.native.structs import Many, Struct, address_of, run_of
from ecsjobs.schema.states import ASKED, PRESENT, Condition, StateLayout


class StateRecord(Struct):
    key: int  # its layout's
    present: Many[int]
    asked: Many[int]


class StateList(Struct):
    states: Many[StateRecord]
    count: int


class MemberRecord(Struct):
    key: int
    value: int
    is_first: int  # so it is present in a world that has never met the state
    ends_choice: int  # the last member of an "any of" list; the world must be in one member of each list


class ConditionRecord(Struct):
    """It belongs to no world and lives for ever, so a snapshot can hold its address."""

    members: Many[MemberRecord]
    count: int


@inline
def change_states(states: StateList) -> None:
    for number in range(states.count):
        state = states.states[number]
        state.present[0] = state.asked[0]


@inline
def holds(states: StateList, condition: ConditionRecord) -> bool:
    is_in_one = False
    for place in range(condition.count):
        member = condition.members[place]
        is_present = member.is_first != 0
        for number in range(states.count):
            if states.states[number].key == member.key:
                is_present = states.states[number].present[0] == member.value
        if member.ends_choice and not (is_in_one or is_present):
            return False
        is_in_one = (is_in_one or is_present) and not member.ends_choice
    return True


_records: dict[Condition, ConditionRecord] = {}
_conditions: dict[int, Condition] = {0: ()}


def condition_address(condition: Condition) -> int:
    """0 for the empty one, which always holds."""
    if condition and condition not in _records:
        members = [
            MemberRecord(
                key=layout.key,
                value=value,
                is_first=value == layout.first,
                ends_choice=place == len(some),
            )
            for some in condition
            for place, (layout, value) in enumerate(some, 1)
        ]
        record = ConditionRecord(members=run_of(MemberRecord, members), count=len(members))
        _conditions[address_of(record)] = condition
        _records.setdefault(condition, record)
    return address_of(_records[condition]) if condition else 0


def condition_at(address: int) -> Condition:
    return _conditions[address]


class States:
    """Those that a world has met. It is in the first member of any other."""

    def __init__(self) -> None:
        self.native = StateList()
        self.held: dict[StateLayout, list[np.ndarray]] = {}  # the columns of each
        self.is_frame_starting = False  # `run_if` is being asked, and is to see the frame's own states

    def add(self, layout: StateLayout, columns: list[np.ndarray]) -> None:
        self.held[layout] = columns
        records = [
            StateRecord(key=layout.key, present=each[PRESENT], asked=each[ASKED])
            for layout, each in self.held.items()
        ]
        self.native.link(states=run_of(StateRecord, records), count=len(records))

    def present(self, layout: StateLayout) -> int:
        if layout not in self.held:
            return layout.first
        return self.held[layout][ASKED if self.is_frame_starting else PRESENT].item(0)

    def hold(self, condition: Condition) -> bool:
        return all(any(self.present(layout) == value for layout, value in some) for some in condition)
