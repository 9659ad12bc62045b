"""The part of a snapshot that is not bytes: copies of the user's Python objects."""

from __future__ import annotations

import copy
from dataclasses import dataclass
from typing import Any

from ecsjobs.schema.layout import Layout
from ecsjobs.storage.store import Store


@dataclass
class Objects:
    """The user's Python objects, which the bytes of a snapshot name only by their keys."""

    of_entities: dict[int, Any]
    of_resources: dict[Layout, Any]

    @classmethod
    def of(cls, store: Store) -> Objects | None:
        held = {layout: each.object for layout, each in store.resources.items() if each.has_object}
        return cls(store.objects, held) if store.objects or held else None

    def copy(self, world: Any, for_world: Any) -> Objects:
        """Where an object refers to `world`, its copy refers to `for_world`."""
        memo = {id(world): for_world}
        return Objects(
            *({k: copy.deepcopy(v, memo) for k, v in held.items()} for held in vars(self).values())
        )

    def install(self, store: Store) -> list[Any]:
        """Returns those that they replace."""
        replaced = [store.objects, *(each.unset_object() for each in store.resources.values())]
        store.objects, store.last_key = self.of_entities, max(store.last_key, *self.of_entities, 0)
        for layout, value in self.of_resources.items():
            store.resource(layout).set(value)
        return replaced
