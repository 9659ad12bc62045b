"""A world and an entity as text and as HTML. Looking changes nothing, not even a version."""

from __future__ import annotations

import html
import reprlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ecsjobs.schema.entity import Entity
from ecsjobs.schema.layout import Layout
from ecsjobs.schema.states import StateLayout
from ecsjobs.storage import transfer
from ecsjobs.storage.relations.records import IN, OUT
from ecsjobs.storage.store import Store
from ecsjobs.storage.table import Table

SHOWN_TABLES, SHOWN_ITEMS = 30, 12
_objects = reprlib.Repr()
_objects.maxother = _objects.maxstring = 200


def _count(number: int, one: str, many: str = "") -> str:
    return f"{number:,} {one if number == 1 else many or one + 's'}"


def _html_table(caption: str, rows: Sequence[Sequence[str]], header: Sequence[str] = ()) -> str:
    def line(tag: str, cells: Sequence[str]) -> str:
        inner = "".join(f'<{tag} style="text-align:left">{html.escape(cell)}</{tag}>' for cell in cells)
        return f"<tr>{inner}</tr>" if cells else ""

    body = line("th", header) + "".join(line("td", row) for row in rows)
    return f"<table><caption>{html.escape(caption)}</caption>{body}</table>"


# Values


def _listed(items: Any, text: Callable[[Any], str]) -> str:
    shown = list(map(text, items[:SHOWN_ITEMS]))
    return ", ".join(shown + [f"... {len(items):,} in all"] * (len(items) > SHOWN_ITEMS))


def _value_text(value: Any) -> str:
    if isinstance(value, list | np.ndarray):
        return f"[{_listed(value, _value_text)}]"
    return str(value) if isinstance(value, np.generic) else repr(value)


def _record_text(layout: Layout, value: Any) -> str:
    fields = ", ".join(f"{name}={_value_text(getattr(value, name))}" for name in layout.fields)
    return f"{layout}({fields})" if fields else layout.name


def _object_text(value: Any) -> str:
    if type(value).__repr__ is not object.__repr__:
        return _objects.repr(value)
    slots = {name: getattr(value, name, None) for name in getattr(value, "__slots__", ())}
    attributes = slots | getattr(value, "__dict__", {})
    fields = ", ".join(f"{name}={_objects.repr(item)}" for name, item in attributes.items())
    return f"{type(value).__name__}({fields})"


# One entity


@dataclass(frozen=True)
class Detail:
    """A component of an entity, or its links of one relation in one direction."""

    text: str
    exact: bytes  # differs whenever the value does, even where `text` is cut short


def _component(store: Store, layout: Layout, columns: list[np.ndarray], row: int) -> Detail:
    read = transfer.read_values(store, layout, (columns, [row]))
    if layout.is_object:
        text, exact = _object_text(read[0]), [columns[0][row].tobytes()]
    else:
        value = layout.build({name: field.to_python(read[name][0]) for name, field in layout.fields.items()})
        text, exact = _record_text(layout, value), [items[0].tobytes() for items in read.values()]
    if layout.enableable and not columns[-1][row]:
        text += " (off)"
    return Detail(text, b"".join(exact))


def _links(store: Store, layout: Layout, entity: int, side: int) -> Detail | None:
    storage = store.relations[layout]
    links = storage.links_of(entity, side)
    if not len(links):
        return None
    ends, data = storage.ends[links, 1 - side], storage.data[links]

    def text(place: int) -> str:
        held = f" with {_record_text(layout, layout.unpack(data[place]))}" if layout.size else ""
        return repr(Entity(ends[place])) + held

    arrow = "<->" if storage.symmetric else "->" if side == OUT else "<-"
    return Detail(f"{layout} {arrow} {_listed(range(len(links)), text)}", ends.tobytes() + data.tobytes())


class Inspection:
    """An entity as it was when asked for."""

    def __init__(self, store: Store, entity: int) -> None:
        state, details = entity_details(store, entity)
        self._title = f"{Entity(entity)!r}: {state}"
        self._lines = [detail.text for detail in details.values()]

    def __repr__(self) -> str:
        return "\n  ".join([self._title, *self._lines])

    def _repr_html_(self) -> str:
        return _html_table(self._title, [[line] for line in self._lines])


def entity_details(store: Store, entity: int) -> tuple[str, dict[tuple[Layout, int], Detail]]:
    """Its state in words, and its details by class and, for links, side."""
    place = store.place(entity)
    if place is None:
        return "not alive", {}
    details: dict[tuple[Layout, int], Detail] = {}
    for layout in sorted([*place[0].layouts, *store.sparse], key=lambda layout: layout.name):
        if found := store.locate(layout, entity, *place):
            details[layout, OUT] = _component(store, layout, *found)
    for layout in sorted(store.relations, key=lambda layout: layout.name):
        for side in (OUT,) if layout.declaration.symmetric else (OUT, IN):
            if detail := _links(store, layout, entity, side):
                details[layout, side] = detail
    return "despawned, awaiting cleanup" if place[0].dead else "alive", details


# A world


def _table_text(table: Table) -> str:
    names = [
        _record_text(layout, layout.unpack(np.frombuffer(table.values[layout], layout.dtype, 1)[0]))
        if layout in table.values and layout.size
        else layout.name
        for layout in table.layouts
    ]
    return (", ".join(names) or "no table components") + " (despawned)" * table.dead


def _holdings(store: Store) -> Iterator[tuple[int, int, str]]:
    """Rows, the bytes that they take, and what they hold."""
    tables = sorted((table for table in store.tables if len(table)), key=len, reverse=True)
    for table in tables[:SHOWN_TABLES]:
        yield len(table), len(table) * table.row_bytes, _table_text(table)
    if rest := tables[SHOWN_TABLES:]:
        size = sum(len(table) * table.row_bytes for table in rest)
        yield sum(map(len, rest)), size, f"... {_count(len(rest), 'more table')}"
    for layout, storage in store.sparse.items():
        if rows := len(storage.dense):
            yield rows, rows * storage.dense.row_bytes, f"{layout} (sparse)"
    for layout, links in store.made_relations().items():
        if rows := links.native.count:
            link_bytes = links.ends[0].nbytes + links.rings[0].nbytes + layout.size
            ends = links.ends[links.live_links()] if links.symmetric else None
            count = rows if ends is None else np.count_nonzero(ends[:, OUT] <= ends[:, IN])
            yield int(count), rows * link_bytes, f"{layout} (links)"


def _state_text(layout: StateLayout, columns: list[np.ndarray]) -> str:
    present, asked = (layout.members(column.item(0)) for column in columns)
    return f"{layout}.{present.name}" + f" (next {asked.name})" * (asked != present)


def _summary(store: Store) -> tuple[str, list[list[str]], list[str]]:
    tables = sum(1 for table in store.tables if len(table))
    title = f"World: {_count(store.state.alive, 'entity', 'entities')} in {_count(tables, 'table')}"
    rows = [[f"{count:,}", f"{size:,}", text] for count, size, text in _holdings(store)]
    listed = {
        "Resources": [layout.name for layout in store.resources if layout not in store.states.held],
        "States": [_state_text(layout, columns) for layout, columns in store.states.held.items()],
    }
    return title, rows, [f"{kind}: {', '.join(sorted(names))}" for kind, names in listed.items() if names]


_HEADER = ["rows", "bytes", "holding"]


def world_text(store: Store) -> str:
    title, rows, notes = _summary(store)
    rows = [_HEADER, *rows] if rows else []
    wide = [max((len(row[column]) for row in rows), default=0) for column in range(2)]
    lines = [f"  {count:>{wide[0]}}  {size:>{wide[1]}}  {text}" for count, size, text in rows]
    return "\n".join([title, *lines, *notes])


def world_html(store: Store) -> str:
    title, rows, notes = _summary(store)
    return _html_table(title, rows, _HEADER) + "".join(f"<p>{html.escape(note)}</p>" for note in notes)
