"""An `Image` becomes a file. Each field is one array over all the tables that have it."""

from __future__ import annotations

import collections
import os
from collections.abc import Sequence
from typing import Any

import numpy as np

from ecsjobs.schema.errors import EcsError
from ecsjobs.schema.fieldtypes import Shape
from ecsjobs.schema.layout import Layout
from ecsjobs.storage.files import classes, objects
from ecsjobs.storage.files.archive import Writer, replacing
from ecsjobs.world.snapshot import Image, MailingImage, TableImage

FORMAT, VERSION = "ecsjobs world", 1


def save(image: Image, path: str | os.PathLike[str], allow_pickle: bool) -> None:
    holdings = classes.holdings(image)
    classes.refuse_two_versions(holdings)
    numbers = {layout: number for number, layout in enumerate(holdings)}
    folders = {layout: f"{number}.{layout.name}" for layout, number in numbers.items()}
    holders: dict[Layout, list[TableImage]] = collections.defaultdict(list)
    for table in (*image.tables, *image.sparse.values()):
        for layout in table.blocks:
            holders[layout].append(table)
    held = _objects(image, holders)
    if held and not allow_pickle:
        raise EcsError(
            f"This world holds Python objects ({', '.join(map(str, held))}), which only pickle can save. "
            "Pass `allow_pickle=True` to `save` and to `load`, and load only files that you trust."
        )
    pickled, named = objects.dumps(held, numbers)
    described = [
        classes.describe(layout) | {"holds": classes.VALUES if number in named else holdings[layout]}
        for layout, number in numbers.items()
    ]
    with replacing(path) as file, Writer(file) as archive:
        archive.manifest(_manifest(image, numbers, described, [numbers[layout] for layout in held]))
        archive.array("ids", np.int64, [table.ids for table in image.tables])
        archive.array("vacant", np.int64, [image.vacant])
        versions = [table.versions for table in image.tables]
        archive.array("versions", np.int64, versions, (len(image.watched) + 1,))
        for layout, tables in holders.items():
            _write_component(archive, folders[layout], layout, tables)
        for layout, links in image.relations.items():
            archive.array(f"{folders[layout]}/.ends", np.int64, [links.ends], (2,))
            archive.array(f"{folders[layout]}/.rings", np.int32, [links.rings], (4,))
            archive.array(f"{folders[layout]}/.heads", np.int32, [links.heads], (2,))
            _write_records(archive, folders[layout], layout, [links.data])
        for layout, values in image.resources.items():
            for name, field in layout.fields.items():
                value = (
                    values[name] if field.type.shape in (Shape.BUFFER, Shape.NDARRAY) else values[name][None]
                )
                archive.array(f"{folders[layout]}/{name}", field.type.dtype, [value], value.shape[1:])
        for (word, layout), mailing in image.mail.items():
            _write_mail(archive, folders[layout], word, layout, mailing)
        if held:
            archive.content(objects.OBJECTS, pickled)


def _objects(image: Image, holders: dict[Layout, list[TableImage]]) -> dict[Layout, list[Any]]:
    found = {
        layout: [value for table in tables for value in table.blocks[layout].objects or ()]
        for layout, tables in holders.items()
        if layout.is_object
    }
    found |= {layout: [value] for layout, value in image.resources.items() if layout.is_object}
    return {layout: values for layout, values in found.items() if values}


def _manifest(
    image: Image, numbers: dict[Layout, int], described: list[classes.Description], pickled: list[int]
) -> dict[str, Any]:
    return {
        "format": FORMAT,
        "version": VERSION,
        "seed": image.seed,
        "strict": image.strict,
        "chunk_bytes": image.chunk_bytes,
        "clock": image.version,
        "dropped_commands": image.dropped,
        "reusable": image.free_count,
        "classes": described,
        "tables": [
            {
                "classes": [numbers[layout] for layout in table.blocks],
                "rows": len(table.ids),
                "dead": bool(table.dead),
                "chunk_shift": table.chunk_shift,
            }
            for table in image.tables
        ],
        "sparse": [numbers[layout] for layout in image.sparse],
        "relations": [{"class": numbers[c], "free": links.free} for c, links in image.relations.items()],
        "resources": [numbers[layout] for layout in image.resources],
        "watched": [numbers[layout] for layout in image.watched],
        "pickled": pickled,
        "systems": {name: {"runs": runs, "seen": seen} for name, (runs, seen) in image.memories.items()},
        "groups": image.group_memories,
        "mail": [
            {
                "kind": word,
                "class": numbers[layout],
                "recent": len(mailing.recent),
                "began": mailing.began,
                "ended": mailing.ended,
                "receivers": {
                    name: {"pending": len(held.pending), "waited": held.waited, "warned": held.warned}
                    for name, held in mailing.receivers.items()
                },
            }
            for (word, layout), mailing in image.mail.items()
        ],
    }


def _write_component(archive: Writer, folder: str, layout: Layout, tables: list[TableImage]) -> None:
    blocks: list[Any] = [table.blocks[layout] for table in tables]
    if layout.sparse:
        archive.array(f"{folder}/.ids", np.int64, [table.ids for table in tables])
    if layout.enableable:
        archive.array(f"{folder}/.enabled", np.bool_, [block.switches for block in blocks])
    if layout.shared:
        values = [np.ndarray(1, layout.dtype, table.values[layout]) for table in tables]
        _write_records(archive, folder, layout, values)
        return
    for name, field in layout.fields.items():
        pieces = [block.fields[name] for block in blocks]
        if field in layout.buffers:
            archive.array(f"{folder}/{name}.lengths", np.int64, [piece.lengths for piece in pieces])
            pieces = [piece.items for piece in pieces]
        archive.array(f"{folder}/{name}", field.type.dtype, pieces, field.item_shape)


def _write_records(archive: Writer, folder: str, layout: Layout, pieces: Sequence[np.ndarray]) -> None:
    for name, field in layout.fields.items():
        archive.array(
            f"{folder}/{name}", field.type.dtype, [piece[name] for piece in pieces], field.item_shape
        )


def _write_mail(archive: Writer, folder: str, word: str, layout: Layout, mailing: MailingImage) -> None:
    pieces = [mailing.recent, *(receiver.pending for receiver in mailing.receivers.values())]
    if word != "Receive":
        archive.array(f"{folder}/.{word.lower()}", np.int64, pieces)
    elif layout.fields:
        _write_records(archive, folder, layout, pieces)
    else:  # a byte each, so that a file cannot claim more events than it holds
        archive.array(f"{folder}/.marks", np.uint8, [np.zeros(len(piece), np.uint8) for piece in pieces])
