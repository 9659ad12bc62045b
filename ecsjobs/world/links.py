"""`relate` and `unrelate` over arrays of ids."""

from __future__ import annotations

from typing import Any

import numpy as np

from ecsjobs.storage.commands import changes, encoding, shapes
from ecsjobs.storage.store import Store
from ecsjobs.world.ids import is_one, many_ids, one_id, require_living


def change_many(store: Store, shape: shapes.CommandShape, source: Any, relation: Any, target: Any) -> None:
    """The ends go in pairs; one id at either end goes with each at the other."""
    ends = [store.turn.lend(many_ids, [one_id(end)] if is_one(end) else end) for end in (source, target)]
    for end in ends:
        require_living(store, end, shape.name)
    if len(ends[0]) != len(ends[1]) and not (is_one(source) or is_one(target)):
        raise ValueError(
            f"`{shape.name}` got {len(ends[0])} sources and {len(ends[1])} targets. Pair them up."
        )
    sources, targets = np.broadcast_arrays(*ends)
    carries = shape.operation == shapes.RELATE
    values = encoding.checked_values(store, shape.layouts, [relation], len(sources)) if carries else {}
    with store.relation(shape.layouts[0]).undone_by_a_cycle():
        changes.apply_many(store, shape, sources, values, targets)
