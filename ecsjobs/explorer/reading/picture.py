"""The map's data: each entity's position, id and colour value; and the cells of a heat map."""

from __future__ import annotations

import functools
import math
from typing import Any

import numpy as np

from ecsjobs.explorer.messages import Attachments, LookMessage
from ecsjobs.explorer.reading.listing import component_names
from ecsjobs.explorer.reading.numbers import NumberColumn, Plane, number_columns, planes
from ecsjobs.explorer.reading.selection import Selected, holdings
from ecsjobs.schema.builtin import PREFAB
from ecsjobs.schema.entity import INDEX_MASK
from ecsjobs.schema.fields import Field
from ecsjobs.schema.layout import Layout
from ecsjobs.storage.store import Store
from ecsjobs.storage.table import Table

MOST_POINTS, MOST_SIDE, _MOST_NAMED_TABLES = 120_000, 512, 12
BY_TABLE, NONE = "table", "none"
_Rows = tuple[Table, Any]  # some of a table's rows, as a slice or their numbers


def _float_for(dtype: np.dtype) -> Any:
    """The narrower float, where it holds every value."""
    return np.float32 if np.can_cast(dtype, np.float32) else np.float64


def _values(store: Store, number: NumberColumn, table: Table, rows: Any) -> np.ndarray:
    """NaN for an entity that lacks the component."""
    layout = number.layout
    if layout in table.columns:
        return table.columns[layout][number.column][rows]
    found = np.full(len(ids := table.ids[rows]), np.nan)
    if layout in store.sparse:
        places = store.sparse[layout].positions[ids & INDEX_MASK]
        found[places > 0] = store.sparse[layout].dense.columns[layout][number.column][places[places > 0] - 1]
    return found


def _holders(store: Store, layout: Layout) -> list[tuple[Table, np.ndarray | None, int]]:
    """Each table, empty ones included; the rows that have the component, or None for all; and their count."""
    if layout.sparse:
        dense = store.sparse[layout].dense
        by_table = {table: rows for table, _, rows in store.by_table(dense.ids[: len(dense)])}
        found = [
            (table, rows := by_table.get(table), 0 if rows is None else len(rows)) for table in store.tables
        ]
    else:
        found = [(table, None, len(table)) for table in store.tables_with(layout)]
    return [each for each in found if not each[0].dead and PREFAB not in each[0].columns]


def _table_runs(store: Store, drawn: dict[int, _Rows], counts: list[int]) -> list[list[Any]]:
    """For each table: its place, which fixes its colour; its points; and what sets it apart from the rest."""
    tables = [table for table, _ in drawn.values()]
    common = functools.reduce(frozenset.intersection, (table.key[0] for table in tables)) if tables else ()
    in_every_table = [layout for layout in common if not layout.shared] if len(tables) > 1 else []
    named = set(sorted(tables, key=len, reverse=True)[:_MOST_NAMED_TABLES])

    def name(table: Table) -> str:
        names = component_names(store, table, in_every_table) or component_names(store, table)
        return ", ".join(sorted(names, key=lambda each: "(" not in each))

    return [
        [place, count, table in named and name(table)]
        for place, table, count in zip(drawn, tables, counts, strict=True)
    ]


def _likely_colour(numbers: list[NumberColumn], plane: Plane, tables: list[Table]) -> NumberColumn | None:
    """An enum that every entity has; or, where tables cannot tell them apart, a bool or an integer."""
    own = [
        each
        for each in numbers
        if each not in (plane.x, plane.y) and all(each.layout in table.columns for table in tables)
    ]
    likely = [each for each in own if each.field.type.enum]
    if len(tables) == 1:
        likely += [
            each for each in own if each.field.type.dtype.kind != "f" and not each.field.type.holds_entities
        ]
    return next(iter(likely), None)


def _points(
    store: Store, plane: Plane, colours: dict[str, NumberColumn], wanted: str, attachments: Attachments
) -> dict[str, Any]:
    holders = _holders(store, plane.x.layout)
    total = sum(count for *_, count in holders)
    stride = max(math.ceil(total / MOST_POINTS), 1)
    drawn: dict[int, _Rows] = {
        place: (table, slice(0, count, stride) if rows is None else rows[::stride])
        for place, (table, rows, count) in enumerate(holders)
        if count
    }

    def attach(number: NumberColumn) -> dict[str, Any]:
        pieces = [_values(store, number, *each) for each in drawn.values()]
        return attachments.add(pieces, _float_for(number.field.type.dtype))

    ids = [table.ids[rows] for table, rows in drawn.values()]
    colour = colours.get(wanted)
    if colour is None and wanted != BY_TABLE:
        colour = _likely_colour(list(colours.values()), plane, [table for table, _ in drawn.values()])
    found: dict[str, Any] = {
        "x": attach(plane.x),
        "y": attach(plane.y),
        "ids": attachments.add(ids, np.int64),
    }
    found |= {"total": total, "stride": stride, "lattice": plane.x.field.type.dtype.kind != "f"}
    if colour is None:
        return found | {"colour": BY_TABLE, "tables": _table_runs(store, drawn, list(map(len, ids)))}
    is_whole = colour.field.type.dtype.kind != "f"
    return found | {"colour": colour.key, "values": attach(colour), "names": colour.names, "whole": is_whole}


def _heat(cells: np.ndarray, layer: int, attachments: Attachments) -> dict[str, Any]:
    """The first index is x and the second y. A layer fixes the third, and any beyond it are 0."""
    layers = cells.shape[2] if cells.ndim > 2 else 1
    layer = min(layer, max(layers - 1, 0))
    if not cells.size:
        cells = np.zeros((0, 0))
    elif cells.ndim != 2:
        cells = cells[:, None] if cells.ndim == 1 else cells[:, :, layer, *(0,) * (cells.ndim - 3)]
    stride = max(math.ceil(max(cells.shape) / MOST_SIDE), 1)
    shown = cells[::stride, ::stride]
    found = {
        "cells": attachments.add([shown], _float_for(cells.dtype)),
        "shape": shown.shape,
        "stride": stride,
    }
    return found | {"extent": cells.shape, "layer": layer, "layers": layers}


def _marked(store: Store, plane: Plane, selected: Selected | None) -> list[float] | None:
    for layout, columns, row in holdings(store, selected) if isinstance(selected, int) else ():
        if layout is plane.x.layout:
            at = [float(columns[axis.column][row]) for axis in (plane.x, plane.y)]
            return at if all(map(math.isfinite, at)) else None
    return None


def describe(store: Store, message: LookMessage, selected: Selected | None, attachments: Attachments) -> Any:
    layouts = sorted(store.components, key=lambda layout: layout.name)
    counts = {layout: sum(map(len, store.components[layout].tables)) for layout in layouts if planes(layout)}
    listed = [each for layout in counts for each in planes(layout)]
    positions = {each.key: each for each in sorted(listed, key=lambda each: each.doubt)}
    colours = {each.key: each for layout in layouts for each in number_columns(layout)}
    arrays: dict[str, tuple[Field, np.ndarray]] = {
        f"{layout.key}.{field.name}": (field, storage.arrays[field.name].live)
        for layout, storage in store.resources.items()
        for field in layout.arrays
    }
    plane = positions.get(message.position)
    if plane is None and message.position != NONE:
        held = [each for each in positions.values() if counts[each.x.layout]]
        plane = min(held, key=lambda each: (each.doubt, -counts[each.x.layout]), default=None)
    found: dict[str, Any] = {
        "positions": [[key, each.name] for key, each in positions.items()],
        "colours": [[key, each.name] for key, each in colours.items()],
        "arrays": [[key, str(field), cells.shape] for key, (field, cells) in arrays.items()],
        "position": plane.key if plane else NONE,
    }
    if plane:
        found["points"] = _points(store, plane, colours, message.colour, attachments)
        found["marked"] = _marked(store, plane, selected)
    if message.heat in arrays:
        found["heat"] = _heat(arrays[message.heat][1], message.layer, attachments) | {"key": message.heat}
    return found
