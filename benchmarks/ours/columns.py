"""Moves data between a world and a reference state, which has a row for each field."""

from collections.abc import Sequence

import numpy as np

import ecsjobs as ecs
from benchmarks.harness.checks import require

Layout = dict[type, Sequence[str]]
"""Components and their fields, in the order of a state's rows."""


def declare(name: str, *fields: str) -> type:
    """A component of float32 fields, for workloads that need more types than anyone would write out."""
    return ecs.component(type(name, (), {"__annotations__": dict.fromkeys(fields, ecs.f32)}))


def components(layout: Layout, state: np.ndarray) -> list:
    rows = iter(state)
    return [kind(**{field: next(rows) for field in fields}) for kind, fields in layout.items()]


def spawn(world: ecs.World, layout: Layout, state: np.ndarray) -> np.ndarray:
    return world.spawn_batch(state.shape[1], *components(layout, state))


def read(world: ecs.World, layout: Layout, ids: np.ndarray) -> np.ndarray:
    """The state of `ids`, which must be all that have these components. What one lacks is NaN."""
    state = np.full((sum(map(len, layout.values())), len(ids)), np.nan, np.float32)
    rows = iter(state)
    for kind, fields in layout.items():
        query = world.query(ecs.Read[kind])
        where = places(query.entities(), ids)
        for field in fields:
            next(rows)[where] = query.column(kind, field)
    return state


def places(entities: np.ndarray, ids: np.ndarray) -> np.ndarray:
    """Where each of `entities` stands in `ids`."""
    if np.array_equal(entities, ids):
        return np.arange(len(ids))
    order = np.argsort(ids)
    where = order.take(np.searchsorted(ids, entities, sorter=order), mode="clip")
    require(np.array_equal(ids[where], entities), "a query holds an entity that it shouldn't")
    return where
