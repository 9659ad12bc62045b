"""What a system touches, and when two touches conflict."""

from __future__ import annotations

import enum
from dataclasses import dataclass

from ecsjobs.schema.layout import Layout


class Mode(enum.Enum):
    READ = "reads"
    WRITE = "writes"
    APPEND = "sends"  # senders don't conflict: their events are put in order afterwards


@dataclass(frozen=True)
class Scope:
    """The tables that an access can reach: those with all of `present` and none of `absent`."""

    present: frozenset[Layout] = frozenset()
    absent: frozenset[Layout] = frozenset()

    def overlaps(self, other: Scope) -> bool:
        return self.present.isdisjoint(other.absent) and self.absent.isdisjoint(other.present)


@dataclass(frozen=True)
class Access:
    layout: Layout
    mode: Mode
    scope: Scope = Scope()
    switch: bool = False  # the on/off byte of an enableable component, not its fields
    late: bool = False  # a write that is made only when its system has ended

    @property
    def subject(self) -> str:
        return f"the switch of {self.layout.name}" if self.switch else self.layout.name

    @property
    def verb(self) -> str:
        return "receives" if self.layout.role == "event" and self.mode is Mode.READ else self.mode.value

    def conflicts(self, other: Access) -> bool:
        return (
            self.layout is other.layout
            and self.switch == other.switch
            and (self.mode is not other.mode or self.mode is Mode.WRITE)
            and self.scope.overlaps(other.scope)
        )
