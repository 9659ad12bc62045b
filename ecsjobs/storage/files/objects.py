"""Object components and resources, as one pickle, so that objects that referred to each other still do.

The file's own classes stand in it as numbers, so they are found as `types` says, wherever they now live.
"""

from __future__ import annotations

import io
import pickle
from collections.abc import Mapping
from typing import Any

from ecsjobs.schema.errors import EcsError
from ecsjobs.schema.layout import Layout
from ecsjobs.storage.files.classes import Mismatch

OBJECTS = "objects.pickle"


def dumps(objects: Mapping[Layout, list[Any]], numbers: Mapping[Layout, int]) -> tuple[bytes, set[int]]:
    """The pickle, and the numbers of the classes that it names."""
    by_class, named, content = {layout.cls: n for layout, n in numbers.items()}, set(), io.BytesIO()

    class Pickler(pickle.Pickler):
        def persistent_id(self, value: Any) -> int | None:
            if isinstance(value, type) and value in by_class:
                named.add(by_class[value])
                return by_class[value]
            return None

    pickler = Pickler(content, protocol=5)
    for layout in sorted(objects, key=numbers.__getitem__):
        try:
            pickler.dump(objects[layout])
        except MemoryError:
            raise
        except Exception as error:
            raise EcsError(
                f"Cannot save {layout}, which does not pickle: {error}. Remove it first, or give it a "
                "`__getstate__` that leaves that part out."
            ) from error
    return content.getvalue(), named


def loads(
    content: bytes, held: list[int], layouts: Mapping[int, Layout], listed: list[type]
) -> dict[int, Any]:
    """The objects of each class number in `held`."""

    class Unpickler(pickle.Unpickler):
        def persistent_load(self, number: int) -> type:
            return layouts[number].cls

        def find_class(self, module: str, name: str) -> Any:
            moved = {cls for cls in listed if module == "__main__" and cls.__qualname__ == name}
            return moved.pop() if len(moved) == 1 else super().find_class(module, name)

    unpickler, objects = Unpickler(io.BytesIO(content)), {}
    for number in sorted(held):
        try:
            objects[number] = unpickler.load()
        except MemoryError:
            raise
        except Exception as error:
            raise Mismatch(
                f"its {layouts[number]} objects do not unpickle: {error!r}. Make their classes importable, "
                "and list subclasses in `types`."
            ) from error
    return objects
