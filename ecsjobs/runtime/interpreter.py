"""Runs a body as plain Python, over the same rows and in the same order as its kernel would."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from ecsjobs.native.structs import address_of
from ecsjobs.params.live_indexes import can_move
from ecsjobs.params.protocol import Visit
from ecsjobs.runtime.bound_system import BoundSystem, failure
from ecsjobs.runtime.dispatch.random_order import shuffle_listed
from ecsjobs.schema.builtin import CHILD_OF
from ecsjobs.schema.entity import INDEX_MASK
from ecsjobs.storage.query.moves import end_turn, note_many, open_moves
from ecsjobs.storage.relations.records import IN, OUT
from ecsjobs.storage.table import Table


def _depths(bound: BoundSystem) -> np.ndarray:
    """Each entity's depth under `ChildOf`, by entity index, found by pointer jumping."""
    links = bound.view.store.relation(CHILD_OF)
    has_parent = links.heads[:, OUT] != 0
    above = np.where(has_parent, links.ends[links.heads[:, OUT], IN] & INDEX_MASK, np.arange(len(has_parent)))
    depths = has_parent.astype(np.int64)
    while has_parent[above].any():
        depths, above = depths + depths[above], above[above]
    return depths


def _units(bound: BoundSystem) -> Iterator[tuple[Table, np.ndarray]]:
    """The rows that the system may visit, a chunk and a depth at a time."""
    view, depths, found = bound.view, _depths(bound) if bound.by_depth else None, []
    for table in view.tables:
        rows = np.arange(len(table))
        for layout in bound.needed:
            rows = rows[view.store.sparse[layout].positions[table.ids[rows] & INDEX_MASK] != 0]
        if view.selection.changed:
            rows = rows[view.changed_chunks(table, view.system_state.seen)[rows >> table.chunk_shift]]
        depth = np.zeros(len(rows), np.int64) if depths is None else depths[table.ids[rows] & INDEX_MASK]
        order = np.argsort(depth, kind="stable")
        keys = (depth << 32 | rows >> table.chunk_shift)[order]
        starts = np.flatnonzero(np.diff(keys, prepend=-1))
        found += [
            (keys[a] >> 32, table, rows[order[a:b]]) for a, b in itertools.pairwise([*starts, len(rows)])
        ]
    return ((table, rows) for _, table, rows in sorted(found, key=lambda unit: unit[0]))


def _visits(bound: BoundSystem, world: Any, unit: int, table: Table, rows: np.ndarray) -> Iterator[Visit]:
    view = bound.view
    rows = view.filter(table, rows)
    for param in bound.params:
        rows = param.python_keeps(table, rows)
    if len(rows) and bound.system.kind == "system":
        yield Visit(world, unit, table, rows, table.ids[rows].tolist())
    elif len(rows):
        patterns = sum(
            (view.rows_of(c, table, rows) >= 0) << n
            for n, c in enumerate(bound.given if bound.gathers else ())
        )
        patterns = np.broadcast_to(patterns, rows.shape)
        for pattern in dict.fromkeys(patterns.tolist()):
            alike = rows[patterns == pattern]
            yield Visit(world, unit, table, alike, [table.ids.item(alike[0])])


def _visits_without_entities(bound: BoundSystem, world: Any) -> Iterator[Visit]:
    """Each chunk of cells, or a job's one call."""
    if (cells := bound.setup.cells) is None:
        yield Visit(world)
        return
    count, step = math.prod(cells.shape(bound.system.name)), 1 << cells.chunk_shift
    for unit, first in enumerate(range(0, count, step)):
        rows = np.arange(first, min(first + step, count))
        yield Visit(world, unit, None, rows, rows.tolist())


def _stamp(bound: BoundSystem, table: Table, rows: np.ndarray) -> None:
    view = bound.view
    for layout in view.selection.written:
        if watch := view.components[layout].version_column:
            table.versions[rows[0] >> table.chunk_shift, watch] = view.version


def _call(bound: BoundSystem, visit: Visit) -> None:
    function, entity = bound.system.function, visit.entities[0]
    try:
        values = [param.python_values(visit) for param in bound.params]
        for entity, *arguments in zip(visit.entities, *values, strict=False):  # noqa: B007
            function(*arguments)
    except Exception as error:
        if type(error).__name__ == "BdbQuit":  # leaving the debugger is no failure of the system
            raise
        raise failure(bound, entity, error) from error
    for write_back in visit.afterwards:
        write_back()


def _take_turns(bound: BoundSystem, world: Any) -> int:
    """A system with `order="random"`, as `dispatch.random_order` runs it."""
    view, moves, tables = bound.view, bound.setup.moves, bound.view.tables
    matching = [view.filter(table, np.arange(len(table)), view.system_state.seen) for table in tables]
    listed = np.concatenate(
        [np.zeros(0, np.int64), *(number << 32 | rows for number, rows in enumerate(matching))]
    )
    for table, rows in zip(tables, matching, strict=True):
        for first in np.unique(rows >> table.chunk_shift) << table.chunk_shift:
            _stamp(bound, table, first[None])
    shuffle_listed.call(address_of(listed), len(listed), address_of(view.system_state))
    if moves is not None and open_moves.call(address_of(moves), 1) < 0:
        raise MemoryError("No memory to run the frame.")
    notes_own = moves is not None and can_move(bound.system, view.selection.written)
    for number, row in zip((listed >> 32).tolist(), listed & INDEX_MASK, strict=True):
        for visit in _visits(bound, world, 0, tables[number], row[None]):
            note_many.call(address_of(moves), address_of(tables[number].ids) + 8 * int(row), notes_own)
            _call(bound, visit)
            if moves is not None and end_turn.call(address_of(moves)) < 0:
                raise MemoryError("No memory to run the frame.")
    return len(listed)


def interpret(bound: BoundSystem, world: Any) -> int:
    """Run the system once. Returns the entities that it visited."""
    memory = bound.setup.system_state
    for param in bound.params:
        param.python_begin()
    with np.errstate(all="ignore"):  # floats follow IEEE, as in a kernel
        units = list(_units(bound)) if bound.system.has_entities and not bound.system.is_random else []
        visited = _take_turns(bound, world) if bound.system.is_random else 0
        for visit in () if bound.system.has_entities else _visits_without_entities(bound, world):
            _call(bound, visit)
            visited += len(visit.rows)
        for unit, (table, rows) in enumerate(units):
            if not bound.setup.stamps_late:
                _stamp(bound, table, rows)
            for visit in _visits(bound, world, unit, table, rows):
                _call(bound, visit)
                visited += len(visit.rows)
        for table, rows in units if bound.setup.stamps_late else ():
            _stamp(bound, table, rows)
        if bound.setup.remembers or bound.system.selection.changed:
            memory.link(runs=memory.runs + 1, seen=bound.view.version)
        for param in bound.params:
            param.python_end()
    return visited
