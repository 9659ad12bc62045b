"""The tables with their counts, and a page of the entities that pass a filter."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

import numpy as np

from ecsjobs.explorer.reading.selection import entity_label, holdings
from ecsjobs.explorer.reading.values import summary
from ecsjobs.schema.entity import INDEX_MASK
from ecsjobs.schema.layout import Layout
from ecsjobs.storage.store import Store
from ecsjobs.storage.table import Table

MOST_TABLES, PAGE_ROWS = 100, 15


def component_names(store: Store, table: Table, without: Collection[Layout] = ()) -> list[str]:
    """A shared component's name has its value, which is what sets its table apart."""
    return [
        f"{layout}({summary(store, layout, table.columns[layout], 0)})"
        if layout.shared and layout.fields
        else layout.name
        for layout in table.layouts
        if layout not in without
    ]


def tables(store: Store) -> dict[str, Any]:
    """The largest, in the order they were made, so that rows stay put as the counts change."""
    filled = [table for table in store.tables if len(table)]
    largest = set(sorted(filled, key=len, reverse=True)[:MOST_TABLES])
    sparse = [each.dense for each in store.sparse.values() if len(each.dense)]
    rows = [
        {
            "components": component_names(store, table),
            "having": [str(layout.key) for layout in table.layouts],
            "note": "despawned" if table.dead else "sparse" if table in sparse else "",
            "count": len(table),
            "bytes": len(table) * table.row_bytes,
        }
        for table in (*filter(largest.__contains__, filled), *sparse)
    ]
    links = [
        {"name": layout.name, "count": storage.native.count, "symmetric": storage.symmetric}
        for layout, storage in store.relations.items()
        if storage.native.count
    ]
    return {"rows": rows, "more": len(filled) - len(largest), "links": links}


def _matching(store: Store, table: Table, having: set[Layout], lacking: set[Layout]) -> np.ndarray:
    ids, own = table.ids[: len(table)], table.key[0]
    if not own.isdisjoint(lacking) or not all(layout.sparse or layout in own for layout in having):
        return ids[:0]
    for layout, storage in store.sparse.items():
        for wanted, has in ((having, True), (lacking, False)):
            if layout in wanted:
                ids = ids[(storage.positions[ids & INDEX_MASK] > 0) == has]
    return ids


def entities(store: Store, having: list[str], lacking: list[str], page: int) -> dict[str, Any]:
    known = {str(layout.key): layout for layout in sorted(store.components, key=lambda layout: layout.name)}
    wanted, unwanted = ({known[key] for key in keys if key in known} for keys in (having, lacking))
    matches = [_matching(store, table, wanted, unwanted) for table in store.tables if len(table)]
    total = sum(map(len, matches))
    page = min(page, max(total - 1, 0) // PAGE_ROWS)
    shown: list[int] = []
    skipped = page * PAGE_ROWS
    for ids in matches:
        shown += ids[skipped : skipped + PAGE_ROWS - len(shown)].tolist()
        skipped = max(skipped - len(ids), 0)
    rows = [
        {
            "selected": f"e{entity}",
            "label": entity_label(entity),
            "components": [[each[0].name, summary(store, *each)] for each in holdings(store, entity)],
        }
        for entity in shown
    ]
    choices = [[key, layout.name, layout.sparse] for key, layout in known.items()]
    return {"choices": choices, "rows": rows, "total": total, "page": page, "page_rows": PAGE_ROWS}
