"""The selected entity or resource, field by field; and the list of resources."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, Protocol

import numpy as np

from ecsjobs.explorer.reading import objects
from ecsjobs.explorer.reading.selection import Selected, entity_label, holdings
from ecsjobs.explorer.reading.values import brief_text, item_text, items_of, summary
from ecsjobs.schema.builtin import TIME
from ecsjobs.schema.fields import Field
from ecsjobs.schema.fieldtypes import Shape
from ecsjobs.schema.layout import Layout
from ecsjobs.schema.states import PRESENT
from ecsjobs.storage.relations.records import IN, OUT
from ecsjobs.storage.store import Store

MOST_EDITED_ITEMS, MOST_LINKS = 64, 50


class Culprits(Protocol):
    since: int | None

    def describe(self, layout: Layout, name: Any) -> dict[str, Any] | None: ...


def resources(store: Store) -> list[dict[str, Any]]:
    return [
        {
            "selected": f"r{layout.key}",
            "name": layout.name,
            "text": summary(store, layout, each.columns, 0),
            "is_state": layout in store.states.held,
        }
        for layout, each in sorted(store.resources.items(), key=lambda pair: (pair[0] is TIME, pair[0].name))
    ]


def describe(store: Store, selected: Selected | None, watch: Culprits | None, is_live: bool) -> Any:
    if selected is None:
        return None
    sections = [_section(store, *each, is_live) for each in holdings(store, selected)]
    sections.sort(key=lambda section: section["layout"].name)
    if isinstance(selected, Layout):
        name, title, note = (
            f"r{selected.key}",
            selected.name,
            "state" if selected in store.states.held else "resource",
        )
    else:
        place = store.place(selected)
        note = "not alive" if place is None else "despawned, awaiting cleanup" if place[0].dead else ""
        name, title = f"e{selected}", f"Entity {entity_label(selected)}"
        sections += _links(store, selected) if not note else []
    for section in sections:
        layout = section.pop("layout")
        section |= {
            "owner": str(layout.key),
            "changed": watch and watch.describe(layout, section.get("side")),
        }
        for row in section["fields"]:
            row["changed"] = watch and watch.describe(layout, row["name"])
    return {
        "selected": name,
        "title": title,
        "note": note,
        "sections": sections,
        "since": watch and watch.since,
    }


def _section(store: Store, layout: Layout, columns: list[np.ndarray], row: int, is_live: bool) -> Any:
    note = "" if layout.storage == "table" else layout.storage
    if not layout.is_object:
        fields = [
            _field(each, items_of(store, layout, each, columns, row)) for each in layout.fields.values()
        ]
    elif (value := objects.held(store, layout, columns, row)) is objects.ABSENT:
        fields, note = [], "object, not made yet" if is_live else "object, not kept for earlier frames"
    else:
        fields = [_attribute(name, item) for name, item in objects.attributes(value).items()]
    for each in fields:
        each["editable"] = each["editable"] and is_live and not layout.shared
    if layout in store.states.held:
        fields[PRESENT]["editable"], note = False, "the member asked for is present from the next frame"
    switch = {"enabled": bool(columns[-1][row]), "editable": is_live} if layout.enableable else None
    return {"layout": layout, "name": layout.name, "note": note, "switch": switch, "fields": fields}


def _field(field: Field, items: np.ndarray) -> dict[str, Any]:
    """`parts` has the text of each input."""
    kind, shown = field.type, items.reshape(-1)[:MOST_EDITED_ITEMS]
    texts = [item_text(field, item) for item in shown]
    found = {"name": field.name, "type": str(kind), "parts": texts, "editable": len(shown) == items.size}
    if kind.axes:
        found["axes"] = kind.axes
    elif kind.shape is not Shape.SCALAR:
        found["parts"] = [", ".join(texts) if found["editable"] else _overview(items)]
    elif kind.enum:
        found["options"] = list(dict.fromkeys([*(member.name for member in kind.enum), *texts]))
    elif kind.dtype.kind == "b":
        found["options"] = ["False", "True"]
    if kind.holds_entities:
        found["links"] = [_link(entity) for entity in dict.fromkeys(shown.tolist()) if entity > 0]
    return found


def _overview(items: np.ndarray) -> str:
    with np.errstate(all="ignore"):
        least, mean, most = float(items.min()), items.mean(dtype=np.float64), float(items.max())
    return f"{' x '.join(map(str, items.shape))} items from {least:.4g} to {most:.4g}, mean {mean:.4g}"


def _attribute(name: str, item: Any) -> dict[str, Any]:
    is_text = type(item) is str and len(item) <= objects.MOST_CHARACTERS and item.isprintable()
    found = {"name": name, "type": type(item).__name__, "parts": [item if is_text else objects.text(item)]}
    options = {"options": ["False", "True"]} if type(item) is bool else {}
    return found | options | {"editable": is_text or type(item) in (bool, int, float)}


def _link(entity: int, text: str = "") -> dict[str, str]:
    return {"selected": f"e{entity}", "label": entity_label(entity), "text": text}


def _links(store: Store, entity: int) -> Iterator[dict[str, Any]]:
    for layout, storage in sorted(store.relations.items(), key=lambda pair: pair[0].name):
        for side in (OUT,) if storage.symmetric else (OUT, IN):
            if not len(links := storage.links_of(entity, side)):
                continue
            listed = []
            for link in links[:MOST_LINKS].tolist():
                record = storage.data[link]
                data = [
                    f"{name}={brief_text(each, np.ravel(record[name]))}"
                    for name, each in layout.fields.items()
                ]
                listed.append(_link(storage.ends.item(link, 1 - side), ", ".join(data)))
            yield {
                "layout": layout,
                "side": side,
                "name": layout.name,
                "note": "with" if storage.symmetric else "to" if side == OUT else "from",
                "fields": [],
                "links": listed,
                "more": len(links) - len(listed),
            }
