"""A file becomes an `Image`, and then a world.

Nothing in the file is trusted. Every count is held against bytes that the file really has before anything is
allocated for it, and the world is audited before compiled code can see it.
"""

from __future__ import annotations

import collections
import itertools
import math
import os
from collections.abc import Callable, Iterable, Sequence
from typing import Any, BinaryIO, TypeVar

import numpy as np

from ecsjobs.schema import limits
from ecsjobs.schema.entity import INDEX_MASK
from ecsjobs.schema.errors import EcsError
from ecsjobs.schema.layout import Layout
from ecsjobs.storage.files import classes, objects
from ecsjobs.storage.files.archive import MANIFEST, Damaged, Reader, require
from ecsjobs.storage.files.classes import Mismatch
from ecsjobs.storage.files.values import SavedClass, split
from ecsjobs.storage.files.writing import FORMAT, VERSION
from ecsjobs.world.snapshot import Image, MailingImage, ReceiverImage, RelationImage, TableImage

W = TypeVar("W")
_FOREIGN = "it is not a saved world. `World.load` reads only what `world.save` wrote."


def load(
    path: str | os.PathLike[str], types: Iterable[type], allow_pickle: bool, restore: Callable[[Image], W]
) -> W:
    listed = classes.listed_classes(types)
    with open(os.fspath(path), "rb") as file:
        try:
            archive, manifest = _opened(file)
            world: Any = restore(_Decoder(archive, manifest, listed, allow_pickle).image())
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
    manifest = archive.manifest() if MANIFEST in archive else None
    if not isinstance(manifest, dict) or manifest.get("format") != FORMAT:
        raise Mismatch(_FOREIGN)
    if _whole(manifest["version"], 1) > VERSION:
        raise Mismatch(
            f"it has the newer format {manifest['version']}, and this ecsjobs reads {VERSION}. "
            "Upgrade ecsjobs."
        )
    archive.check_seal()
    return archive, manifest


def _whole(value: Any, least: float = 0, most: float = 2**62) -> int:
    require(type(value) is int and least <= value <= most, f"{value!r:.40} is not from {least} to {most}")
    return value


def _distinct(items: Sequence[Any], what: str) -> None:
    require(len(set(items)) == len(items), f"it lists {what} twice")


def _group_memory(memory: dict[str, Any]) -> dict[str, float]:
    for name, value in memory.items():
        if name in ("turns", "steps"):
            _whole(value)
        require(math.isfinite(value), f"a group's `{name}` is {value}")
    return memory


class _Decoder:
    def __init__(self, archive: Reader, manifest: dict[str, Any], listed: list[type], allow_pickle: bool):
        self._archive, self._manifest, described = archive, manifest, manifest["classes"]
        if manifest["pickled"] and not allow_pickle:
            names = ", ".join(described[number]["name"] for number in manifest["pickled"])
            raise Mismatch(
                f"it holds pickled objects ({names}), and unpickling can run any code. "
                "If you trust the file, pass `allow_pickle=True`."
            )
        layouts, pickled = classes.resolve(described, listed), {}
        if manifest["pickled"]:
            pickled = objects.loads(archive.content(objects.OBJECTS), manifest["pickled"], layouts, listed)
        self._classes = {
            number: SavedClass(archive, number, described[number], layout, pickled.get(number, []))
            for number, layout in layouts.items()
        }

    def _class(self, number: Any, role: str) -> SavedClass:
        saved = self._classes[_whole(number)]
        require(saved.layout.role == role, f"it uses {saved.layout} as a {role}")
        return saved

    def _is_wanted(self, number: Any) -> bool:
        return _whole(number, 0, len(self._manifest["classes"]) - 1) in self._classes

    def _wanted(self, numbers: list[Any], role: str) -> list[SavedClass]:
        _distinct(numbers, f"a {role}")
        return [self._class(number, role) for number in numbers if self._is_wanted(number)]

    def image(self) -> Image:
        manifest, vacant = self._manifest, self._archive.array("vacant", np.int64, None)
        require((vacant > INDEX_MASK).all(), "a vacant slot has no generation")
        _distinct(manifest["watched"], "a watch")
        watched = [self._class(number, "component").layout for number in manifest["watched"]]
        tables = self._tables(len(watched))
        slot_count = len(vacant) + sum(len(table.ids) for table in tables)
        return Image(
            seed=_whole(manifest["seed"], -math.inf, math.inf),
            strict=bool(manifest["strict"]),
            chunk_bytes=_whole(manifest["chunk_bytes"], 1, limits.CHUNK_BYTES),
            version=_whole(manifest["clock"], 1),
            dropped=_whole(manifest["dropped_commands"]),
            slot_count=slot_count,
            vacant=vacant,
            free_count=_whole(manifest["reusable"], 0, len(vacant)),
            tables=tables,
            sparse={saved.layout: _sparse(saved) for saved in self._wanted(manifest["sparse"], "component")},
            relations=self._relations(slot_count),
            resources={c.layout: c.resource() for c in self._wanted(manifest["resources"], "resource")},
            watched=watched,
            memories={
                name: (_whole(memory["runs"]), _whole(memory["seen"], -1, manifest["clock"]))
                for name, memory in manifest["systems"].items()
            },
            group_memories={name: _group_memory(memory) for name, memory in manifest["groups"].items()},
            mail=self._mail(),
        )

    def _tables(self, watched: int) -> list[TableImage]:
        listed = self._manifest["tables"]
        counts = [_whole(table["rows"]) for table in listed]
        shifts = [_whole(table["chunk_shift"], 0, 30) for table in listed]
        ids = split(self._archive.array("ids", np.int64, sum(counts)), counts)
        chunks = [-(-count >> shift) if watched else 0 for count, shift in zip(counts, shifts, strict=True)]
        stamps = self._archive.array("versions", np.int64, sum(chunks), watched + 1)
        tables = [
            TableImage(own_ids, {}, {}, bool(table["dead"]), versions, shift)
            for table, own_ids, versions, shift in zip(
                listed, ids, split(stamps, chunks), shifts, strict=True
            )
        ]
        holders = collections.defaultdict(list)
        for table, described in zip(tables, listed, strict=True):
            _distinct(described["classes"], "a table's component")
            for number in described["classes"]:
                holders[self._class(number, "component")].append(table)
        for saved, holding in holders.items():
            require(not saved.layout.sparse, f"a table holds the sparse {saved.layout}")
            saved.fill(holding)
        _distinct([(frozenset(t.blocks), frozenset(t.values.items()), t.dead) for t in tables], "a table")
        return tables

    def _relations(self, slot_count: int) -> dict[Layout, RelationImage]:
        free, found = {links["class"]: links["free"] for links in self._manifest["relations"]}, {}
        for saved in self._wanted(list(free), "relation"):
            ends = saved.array(".ends", np.int64, None, 2)
            found[saved.layout] = RelationImage(
                ends,
                saved.array(".rings", np.int32, len(ends), 4),
                saved.array(".heads", np.int32, slot_count, 2),
                saved.records(len(ends)),
                _whole(free[saved.number], 0, len(ends) - 1),
            )
        return found

    def _mail(self) -> dict[tuple[str, Layout], MailingImage]:
        found = {}
        _distinct([(mailing["kind"], mailing["class"]) for mailing in self._manifest["mail"]], "a mailing")
        for mailing in self._manifest["mail"]:
            if not self._is_wanted(mailing["class"]):
                continue
            word, receivers = mailing["kind"], mailing["receivers"]
            require(word in ("Receive", "Added", "Removed"), "it has mail of an unknown kind")
            saved = self._class(mailing["class"], "event" if word == "Receive" else "component")
            pending = (receiver["pending"] for receiver in receivers.values())
            counts = list(map(_whole, itertools.chain([mailing["recent"]], pending)))
            total = sum(counts)
            mail = (
                saved.events(total) if word == "Receive" else saved.array(f".{word.lower()}", np.int64, total)
            )
            recent, *inboxes = split(mail, counts)
            found[word, saved.layout] = MailingImage(
                recent,
                _whole(mailing["began"], 0, len(recent)),
                _whole(mailing["ended"], 0, len(recent)),
                {
                    name: ReceiverImage(inbox, _whole(receiver["waited"]), _whole(receiver["warned"], 0, 1))
                    for (name, receiver), inbox in zip(receivers.items(), inboxes, strict=True)
                },
            )
        return found


def _sparse(saved: SavedClass) -> TableImage:
    require(saved.layout.sparse, f"it has a sparse set of {saved.layout}")
    table = TableImage(saved.array(".ids", np.int64, None), {}, {}, False, np.zeros((0, 0), np.int64), 0)
    saved.fill([table])
    return table
