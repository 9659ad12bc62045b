"""A relation's links as a networkx graph."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import networkx as nx
import numpy as np

from ecsjobs.schema.entity import Entity
from ecsjobs.schema.fields import Field
from ecsjobs.schema.fieldtypes import Shape
from ecsjobs.schema.layout import layout_of
from ecsjobs.storage.relations.records import IN, OUT
from ecsjobs.storage.store import Store


def to_networkx(store: Store, relation: type) -> Any:
    """Nodes and edges are in the order of ids, so equal worlds give equal graphs."""
    layout = layout_of(relation, "relation")
    graph = nx.Graph() if layout.declaration.symmetric else nx.DiGraph()
    if (storage := store.relations.get(layout)) is None:
        return graph
    links = storage.live_links()
    if storage.symmetric:
        links = links[storage.ends[links, OUT] <= storage.ends[links, IN]]
    links = links[np.lexsort((storage.ends[links, IN], storage.ends[links, OUT]))]
    ids, ends = np.unique(storage.ends[links].T.ravel(), return_inverse=True)
    nodes = np.fromiter(map(Entity, ids.tolist()), object, len(ids))
    edges: list[Iterable[Any]] = list(nodes[ends].reshape(2, -1))
    if layout.fields:
        columns = [_to_python(field, storage.data[name][links]) for name, field in layout.fields.items()]
        edges.append(dict(zip(layout.fields, row, strict=True)) for row in zip(*columns, strict=True))
    graph.add_nodes_from(nodes)
    graph.add_edges_from(zip(*edges, strict=True))
    return graph


def _to_python(field: Field, stored: np.ndarray) -> list[Any]:
    """Numbers are Python's own, which networkx can write to any of its formats."""
    kind = field.type
    if kind.shape is Shape.SCALAR and not (kind.enum or kind.holds_entities):
        return stored.tolist()
    return list(map(field.to_python, stored))
