"""Resources as plain data."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from ecsjobs.schema.fieldtypes import Shape
from ecsjobs.schema.layout import Layout
from ecsjobs.storage.files.reading import Input
from ecsjobs.storage.files.writing import Output
from ecsjobs.storage.images.protocol import Digest, Holding, StorageImage, hash_of
from ecsjobs.storage.store import Store


@dataclass
class ResourcesImage(StorageImage):
    resources: dict[Layout, Any]  # a dict of arrays by field, or the object

    @classmethod
    def capture(cls, store: Store) -> Self:
        held = [(c, each) for c, each in store.resources.items() if each.has_object or not c.is_object]
        return cls({c: each.object if c.is_object else each.read_all() for c, each in held})

    def restore(self, store: Store) -> None:
        for layout, value in self.resources.items():
            arrays = [(field, np.array(value[name], order="C")) for name, field in layout.fields.items()]
            if layout.is_object or arrays:
                store.resource(layout).set(value if layout.is_object else arrays)

    def write(self, file: Output) -> dict[str, Any]:
        for layout, values in self.resources.items():
            for name, field in layout.fields.items():
                has_length = field.type.shape in (Shape.BUFFER, Shape.NDARRAY)
                value = values[name] if has_length else values[name][None]
                file.array(layout, name, field.type.dtype, [value], value.shape[1:])
        return {"resources": file.numbered(self.resources)}

    @classmethod
    def read(cls, file: Input) -> Self:
        return cls({c.layout: c.resource() for c in file.wanted(file.manifest["resources"], "resource")})

    def holdings(self) -> Iterable[Holding]:
        return [(c, c.is_object or _hash_if_set(c, value), False) for c, value in self.resources.items()]

    def map_objects(self, function: Callable[[Layout, Any], Any]) -> None:
        self.resources |= {c: function(c, value) for c, value in self.resources.items() if c.is_object}

    @staticmethod
    def digest(store: Store, digest: Digest) -> None:
        resources = ResourcesImage.capture(store).resources
        for layout in sorted(resources, key=lambda layout: (layout.name, layout.key)):
            if layout.is_object:
                digest.objects.append(resources[layout])
                digest.hashes.append(hash_of(layout.name))
            elif held := _hash_if_set(layout, resources[layout]):
                digest.hashes.append(held)


def _hash_if_set(layout: Layout, values: dict[str, np.ndarray]) -> bytes | None:
    """None for a resource that has its defaults, since looking at one must not change the world."""
    defaults, held = layout.cls(), hash_of(layout.name, *values.values())
    unset = (field.one(getattr(defaults, name)) for name, field in layout.fields.items())
    return None if held == hash_of(layout.name, *unset) else held
