"""What every kind of parameter provides, and what it may ask of the runtime.

`bind` sets a parameter up for one world, and returns one machine word, usually the address of a struct.
`type` and `enter` give its value in a compiled body, from that word. `python_values` gives it to Python.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, ClassVar, Generic, TypeVar

import numpy as np

from ecsjobs.kernels.loops import LoopScope
from ecsjobs.params.journal import Journal, open_journal
from ecsjobs.schema.layout import Layout
from ecsjobs.schema.terms import Term
from ecsjobs.storage.array_cells import ArrayCells
from ecsjobs.storage.events.queues import EventQueue
from ecsjobs.storage.memories import SystemState
from ecsjobs.storage.query.moves import Follower, Moves
from ecsjobs.storage.query.views import BoundView
from ecsjobs.storage.relations.storage import RelationStorage
from ecsjobs.storage.resources import ResourceStorage
from ecsjobs.storage.store import Store
from ecsjobs.storage.table import Table
from ecsjobs.systems.system import System

T = TypeVar("T", bound=Term)
# The address of `function(context, units)`, which is negative if memory ran out; and its context.
Hook = tuple[int, int]


@dataclass(frozen=True)
class ExtraJob:
    """A job of the frame's graph that runs just before the system, or just after it; see `jobs.graph`."""

    kind: str  # what a trace calls it
    run: int
    context: int


@dataclass
class SystemSetup:
    """A system being bound to a world. Its parameters add what they need to the lists."""

    system: System
    store: Store
    workers: int
    time: ResourceStorage
    system_state: SystemState
    view: BoundView
    code: Any  # the loaded kernel, or None if the body runs as Python
    before: list[Hook] = field(default_factory=list)
    after: list[Hook] = field(default_factory=list)
    preparing_jobs: list[ExtraJob] = field(default_factory=list)
    finishing_jobs: list[ExtraJob] = field(default_factory=list)
    cells: ArrayCells | None = None  # what it visits, if it has `Each`
    commands: Journal | None = None
    events: dict[Any, Journal] = field(default_factory=dict)
    receivers: list[EventQueue] = field(default_factory=list)
    relations: list[RelationStorage] = field(default_factory=list)
    iterated: list[BoundView] = field(default_factory=list)  # views in which the order of tables shows
    moves: Moves | None = None  # if it has a live index
    followers: list[Follower] = field(default_factory=list)  # the live indexes that `moves` lists
    draws: bool = False  # it uses the key in `system_state`
    remembers: bool = False  # set it in `bind` to read `system_state`, which otherwise stands still
    by_chunk: bool = False  # its kernel must be called for one chunk at a time
    stamps_late: bool = False  # its writes must not show as changes until it ends

    def relation(self, layout: Layout) -> RelationStorage:
        self.relations.append(self.store.relation(layout))
        return self.relations[-1]

    def new_journal(self) -> Journal:
        """Somewhere for the system to append commands or events."""
        journal = Journal(self.system, self.workers)
        if self.code is not None:
            self.before.append((open_journal.address, journal.address))
        return journal


@dataclass
class Visit:
    """What a Python body is about to see: some rows of one chunk, a chunk of cells, or for a job, none."""

    world: Any
    unit: int = 0
    table: Table | None = None
    rows: np.ndarray = field(default_factory=lambda: np.zeros(0, np.int64))
    # One for each call of the body: the entity, a chunk's first entity, a cell's number, or 0 in a job.
    entities: list[int] = field(default_factory=lambda: [0])
    afterwards: list[Callable[[], None]] = field(default_factory=list)


class Param(Generic[T]):
    _kinds: ClassVar[dict[type[Term], type[Param[Any]]]] = {}
    setup: SystemSetup

    def __init_subclass__(cls, serves: type[Term] | None = None) -> None:
        if serves is not None:
            Param._kinds[serves] = cls

    def __init__(self, term: T, system: System) -> None:
        self.term, self.system = term, system

    @staticmethod
    def all_of(system: System) -> list[Param[Any]]:
        return [Param._kinds[type(parameter.term)](parameter.term, system) for parameter in system.parameters]

    def bind(self, setup: SystemSetup) -> int:
        """Set up for one world. Returns the word that `enter` will be given."""
        return 0

    def refresh(self) -> None:
        """The store has new tables, or larger ones."""

    def abandon(self) -> None:
        """The frame failed."""

    def type(self) -> Any:
        """Its numba type."""
        raise NotImplementedError

    def enter(self, scope: LoopScope, bound: Any) -> Callable[[], Any]:
        """Emit what precedes the loop. Returns a function that emits the value for each call of the body.

        `bound` is what `bind` returned, as a pointer.
        """
        return lambda: bound

    def python_begin(self) -> None:
        """Before a Python body's first call of a run."""

    def python_keeps(self, table: Table, rows: np.ndarray) -> np.ndarray:
        """Those of the rows that a Python body may be called for."""
        return rows

    def python_values(self, visit: Visit) -> Iterable[Any]:
        """A value for each of `visit.entities`, asked for just before that call."""
        raise NotImplementedError

    def python_end(self) -> None:
        """After its last, if none raised."""
