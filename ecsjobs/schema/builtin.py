"""The declarations that every world knows."""

from typing import TYPE_CHECKING

from ecsjobs.schema.declare import component, relation, resource
from ecsjobs.schema.fieldtypes import WEAK_FLOAT, f64
from ecsjobs.schema.layout import layout_of

if TYPE_CHECKING:
    Seconds = float
else:
    Seconds = WEAK_FLOAT


@resource
class Time:
    """`elapsed` and `frame` start at 0 and advance as a frame ends, unless `dt` is 0."""

    dt: Seconds = 0.0
    elapsed: Seconds = 0.0
    frame: int = 0


@resource
class Episode:
    """What a step of a learning environment earned, and whether it was the last; see `vector_env`."""

    reward: f64 = 0.0
    terminated: bool = False
    truncated: bool = False


@component
class Prefab:
    """Marks a template for `clone`. Only queries that name `Prefab` match it."""


@relation(on_despawn="despawn", acyclic=True)
class ChildOf:
    """Links a child to its one parent, and dies with it."""


TIME, PREFAB, CHILD_OF = layout_of(Time), layout_of(Prefab), layout_of(ChildOf)
EPISODE = layout_of(Episode)
