"""The four components of simple_insert and heavy_compute."""

import numpy as np

import ecsjobs as ecs
from benchmarks.harness.checks import require_identical
from ecsjobs import Array, Read, Vec3, f32


@ecs.component
class Transform:
    value: Array[f32, 16]


@ecs.component
class Position:
    value: Vec3


@ecs.component
class Rotation:
    value: Vec3


@ecs.component
class Velocity:
    value: Vec3


KINDS = Transform, Position, Rotation, Velocity


def spawn(world: ecs.World, state: np.ndarray) -> np.ndarray:
    parts = (kind(rows.T) for kind, rows in zip(KINDS, np.split(state, [16, 19, 22]), strict=True))
    return world.spawn_batch(state.shape[1], *parts)


def read(world: ecs.World, ids: np.ndarray) -> np.ndarray:
    query = world.query(*(Read[kind] for kind in KINDS))
    require_identical(query.entities(), ids, "the ids")
    return np.concatenate([query.column(kind, "value").T for kind in KINDS])
