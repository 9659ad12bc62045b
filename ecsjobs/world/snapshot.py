"""A whole world as plain data, its check and its digest: each is a loop over the kinds of storage.

`copy`, `pickle` and `save` all go through an `Image`. Pickles name this module, so it must not move.
It has nothing to do with `World.snapshot`, which is in `rewinding`.
"""

from __future__ import annotations

import collections
import copy
from collections.abc import Callable
from dataclasses import dataclass, fields
from typing import Any

from ecsjobs.schema.errors import BusyError, EcsError
from ecsjobs.schema.layout import Declaration, Layout
from ecsjobs.storage.events.image import ChannelImage, EventsImage, QueueImage
from ecsjobs.storage.images import rows
from ecsjobs.storage.images.entities import EntitiesImage
from ecsjobs.storage.images.objects import ObjectsImage
from ecsjobs.storage.images.protocol import Digest, Holding, StorageImage, hash_of
from ecsjobs.storage.images.resources import ResourcesImage
from ecsjobs.storage.images.systems import SystemsImage
from ecsjobs.storage.images.tables import SparseImage, TablesImage
from ecsjobs.storage.relations import image as relations
from ecsjobs.storage.store import Store
from ecsjobs.storage.turns import reads

# Each may rely on those before it being restored and checked. Objects are hashed once all are collected.
KINDS: list[Any] = [EntitiesImage, TablesImage, SparseImage, relations.RelationsImage, ResourcesImage]
KINDS += [SystemsImage, EventsImage, ObjectsImage]

# What the pickles of earlier releases call classes and fields.
Block, Ragged, TableImage, RelationImage = rows.Block, rows.Ragged, rows.TableImage, relations.RelationImage
MailingImage, ReceiverImage = ChannelImage, QueueImage
_RENAMED = {"watched": "tracked", "memories": "systems", "group_memories": "groups", "mail": "channels"}


@dataclass
class Image:
    """All that decides how a world goes on. Its arrays may be views of the live world."""

    settings: dict[str, Any]  # the arguments of `World`
    kinds: list[StorageImage]

    def holdings(self) -> list[Holding]:
        return [holding for kind in self.kinds for holding in kind.holdings()]

    def objects(self) -> dict[Layout, list[Any]]:
        found = collections.defaultdict(list)

        def note(layout: Layout, value: Any) -> Any:
            found[layout].append(value)
            return value

        self.map_objects(note)
        return found

    def map_objects(self, function: Callable[[Layout, Any], Any]) -> None:
        for kind in self.kinds:
            kind.map_objects(function)

    def restore(self, store: Store) -> None:
        for kind in self.kinds:
            kind.restore(store)

    def __getstate__(self) -> tuple[dict[str, Any], dict[Layout, Declaration]]:
        held = {name: value for kind in self.kinds for name, value in vars(kind).items()}
        return self.settings | held, {layout: layout.declaration for layout, *_ in self.holdings()}

    def __setstate__(self, state: tuple[dict[str, Any], dict[Layout, Declaration]]) -> None:
        """Columns are restored unchecked, so a class that has changed would get garbage."""
        for layout, declaration in state[1].items():
            if layout.declaration != declaration:
                raise EcsError(
                    f"{layout} has changed since this world was pickled. Unpickle it with the class as it "
                    "was. To keep a world while classes gain fields, use `world.save`."
                )
        held = {_RENAMED.get(name, name): value for name, value in state[0].items()}
        self.settings = {name: held[name] for name in ("seed", "strict", "chunk_bytes")}
        self.kinds = [cls(**{f.name: held[f.name] for f in fields(cls) if f.name in held}) for cls in KINDS]


def capture(store: Store, **settings: Any) -> Image:
    return Image(settings, [kind.capture(store) for kind in KINDS])


def check(store: Store) -> None:
    for kind in KINDS:
        kind.check(store)


def digest(store: Store) -> str:
    found = Digest([], [])
    for kind in KINDS:
        kind.digest(store, found)
    living = found.by_id(tuple(table for table in store.tables if len(table) and not table.dead))[0]
    return hash_of(living, *sorted(found.hashes)).hex()[:32]


def for_pickle(store: Store, image: Image) -> tuple[Any, ...]:
    """The image with no view of the world, which may change before a pickler comes to it; and a check.

    Objects are not copied, since the same pickle may refer to them from outside the world.
    """
    objects = {id(value): value for values in image.objects().values() for value in values}
    image = copy.deepcopy(image, dict(objects))
    return (image, _NoFrameSince(store)) if objects else (image,)


class _NoFrameSince:
    """Pickled after a world's objects, it fails if a frame may have changed them meanwhile."""

    def __init__(self, store: Store) -> None:
        self.store, self.version = store, store.state.version

    @reads("self.store")
    def __reduce__(self) -> tuple[Any, ...]:
        if self.store.state.version != self.version:
            raise BusyError(
                "A frame ran while this world's objects were being pickled. Pickle a `world.copy()`."
            )
        return bool, ()
