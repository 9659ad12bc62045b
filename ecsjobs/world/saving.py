"""`World.save` and `World.load`. docs/saving.md describes the file.

Nothing in a file is trusted. Every count is held against bytes that the file really has before anything is
allocated for it, and the world is checked before compiled code can see it.
"""

from __future__ import annotations

import json
import math
import os
from collections.abc import Callable, Iterable
from typing import Any, BinaryIO, TypeVar

from ecsjobs.schema import limits
from ecsjobs.schema.errors import EcsError
from ecsjobs.storage.files import classes, objects
from ecsjobs.storage.files.archive import MANIFEST, Reader, Writer
from ecsjobs.storage.files.checks import Damaged, whole
from ecsjobs.storage.files.classes import Mismatch
from ecsjobs.storage.files.reading import Input
from ecsjobs.storage.files.replacing import replacing
from ecsjobs.storage.files.writing import Output
from ecsjobs.world.snapshot import KINDS, Image

FORMAT, VERSION = "ecsjobs world", 2
W = TypeVar("W")
_FOREIGN = "it is not a saved world. `World.load` reads only what `world.save` wrote."


def save(image: Image, path: str | os.PathLike[str], allow_pickle: bool) -> None:
    holdings, held = classes.holdings(image.holdings()), image.objects()
    classes.refuse_two_versions(holdings)
    if held and not allow_pickle:
        raise EcsError(
            f"This world holds Python objects ({', '.join(map(str, held))}), which only pickle can save. "
            "Pass `allow_pickle=True` to `save` and to `load`, and load only files that you trust."
        )
    output = Output(holdings)
    pickled, named = objects.dumps(held, output.numbers)
    manifest = {"format": FORMAT, "version": VERSION, **image.settings, "pickled": output.numbered(held)}
    manifest["classes"] = [
        classes.describe(layout) | {"holds": classes.VALUES if number in named else holdings[layout]}
        for layout, number in output.numbers.items()
    ]
    for kind in image.kinds:
        manifest |= kind.write(output)
    with replacing(path) as file, Writer(file) as archive:
        archive.content(MANIFEST, json.dumps(manifest).encode())
        for array in output.arrays:
            archive.array(*array)
        if held:
            archive.content(objects.OBJECTS, pickled)


def load(
    path: str | os.PathLike[str], types: Iterable[type], allow_pickle: bool, restore: Callable[[Image], W]
) -> W:
    listed = classes.listed_classes(types)
    with open(os.fspath(path), "rb") as file:
        try:
            archive, manifest = _opened(file)
            world: Any = restore(_read(Input(archive, manifest, listed, allow_pickle)))
            archive.check_the_rest()
            world.check()
        except Mismatch as error:
            raise EcsError(f"Cannot load {path}: {error}") from error.__cause__
        except MemoryError:
            raise
        except Exception as error:  # a manifest can be misshapen in any way, and each fails differently
            reason = str(error) if isinstance(error, Damaged | EcsError) else repr(error)
            raise EcsError(
                f"Cannot load {path}: it is damaged or cut short ({reason:.300}). Use another copy."
            ) from error
    return world


def _opened(file: BinaryIO) -> tuple[Reader, dict[str, Any]]:
    if file.read(2) != b"PK":
        raise Mismatch(_FOREIGN)
    archive = Reader(file)
    manifest = json.loads(archive.content(MANIFEST)) if MANIFEST in archive else None
    if not isinstance(manifest, dict) or manifest.get("format") != FORMAT:
        raise Mismatch(_FOREIGN)
    if (found := whole(manifest["version"], 1)) > VERSION:
        raise Mismatch(f"it has the newer format {found}, and this ecsjobs reads {VERSION}. Upgrade ecsjobs.")
    archive.check_seal()
    return archive, manifest


def _read(file: Input) -> Image:
    settings = {
        "seed": whole(file.manifest["seed"], -math.inf, math.inf),
        "strict": bool(file.manifest["strict"]),
        "chunk_bytes": whole(file.manifest["chunk_bytes"], 1, limits.CHUNK_BYTES),
    }
    return Image(settings, [kind.read(file) for kind in KINDS])
