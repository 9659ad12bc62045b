"""`spawn_graph`: an entity for each node of a networkx graph, and a link for each edge."""

from __future__ import annotations

import itertools
import operator
import reprlib
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import networkx as nx
import numpy as np

from ecsjobs.schema.entity import Entity
from ecsjobs.schema.errors import CycleError, DeclarationError, FieldError
from ecsjobs.schema.fields import Field
from ecsjobs.schema.layout import Layout
from ecsjobs.storage.commands import changes, shapes
from ecsjobs.storage.relations.bulk import NewLinks
from ecsjobs.storage.store import Store
from ecsjobs.world.intake.sources import ColumnValues, missing
from ecsjobs.world.intake.values import values_from

_flat = itertools.chain.from_iterable


class GraphAttributes:
    """Those of all nodes, or of all edges."""

    noun = "attribute"

    def __init__(self, rows: list[dict[Any, Any]], describe: Callable[[int], str]) -> None:
        self._rows, self._describe, self.count = rows, describe, len(rows)
        self.names: Sequence[str] = [name for name in dict.fromkeys(_flat(rows)) if isinstance(name, str)]

    def cells(self, name: str, field: Field | None) -> ColumnValues:
        cells = [row.get(name) for row in self._rows]
        for row in itertools.compress(itertools.count(), map(operator.is_, cells, itertools.repeat(None))):
            raise missing(self, name, row)
        return cells

    def keeps_nan(self, name: str, field: Field, in_lists: bool) -> bool:
        return True

    def place(self, name: str, row: int) -> str:
        return f"Attribute `{name}` of {self._describe(row)}"


class _Edges:
    """A graph's edges in the order of `graph.edges`. An end is its node's place in `nodes`."""

    def __init__(self, graph: Any, nodes: list[Hashable]) -> None:
        self._nodes, number = nodes, dict(zip(nodes, itertools.count()))
        adjacency = dict(graph.adjacency())
        around = [adjacency[node] for node in nodes]
        sources = np.repeat(np.arange(len(nodes)), list(map(len, around)))
        targets = np.fromiter(map(number.__getitem__, _flat(around)), np.int64, len(sources))
        self.rows = list(_flat(each.values() for each in around))
        if not graph.is_directed():  # each edge is listed at both its ends
            self.rows = list(itertools.compress(self.rows, (first := sources <= targets).tolist()))
            sources, targets = sources[first], targets[first]
        self.sources, self.targets = sources, targets
        if graph.is_multigraph():
            for row in (row for row, parallel in enumerate(self.rows) if len(parallel) > 1):
                raise FieldError(
                    f"The graph has {self.describe(row)} {len(self.rows[row])} times, but a relation holds "
                    "one link between two entities. Merge them, or keep the last with "
                    "`networkx.Graph(graph)` or `DiGraph(graph)`."
                )
            self.rows = list(_flat(parallel.values() for parallel in self.rows))

    def describe(self, row: int) -> str:
        ends = self._nodes[self.sources[row]], self._nodes[self.targets[row]]
        return f"the edge ({', '.join(map(reprlib.repr, ends))})"


def spawn_graph(store: Store, graph: Any, relation: Any, components: tuple[Any, ...]) -> dict[Any, Entity]:
    if not isinstance(graph, nx.Graph):
        raise DeclarationError(f"`spawn_graph` takes a networkx graph first, not {reprlib.repr(graph)}.")
    (layout,) = shapes.shape_of(shapes.RELATE, (relation,)).layouts
    shape, nodes = shapes.shape_of(shapes.SPAWN, components), list(graph)
    store.entities.check_room(len(nodes))
    _require_fit(graph, layout)
    edges = _Edges(graph, nodes)
    attributes = GraphAttributes(
        list(graph.nodes.values()), lambda row: f"the node {reprlib.repr(nodes[row])}"
    )
    values = values_from(store, attributes, shape.layouts, components, required=False)
    fields = values_from(store, GraphAttributes(edges.rows, edges.describe), [layout], [relation], False)
    data = np.zeros(len(edges.rows), layout.dtype)
    for name, column in fields[layout].items():
        data[name] = column
    kept = (
        _one_way(edges, layout, data) if layout.declaration.symmetric and graph.is_directed() else slice(None)
    )
    links = NewLinks(layout, edges.sources[kept], edges.targets[kept], data[kept])

    def change() -> np.ndarray:
        storage = store.relation(layout)
        storage.reserve(len(data))
        ids = changes.spawn_many(store, shape, len(nodes), values)
        links.add_to(storage, ids)
        return ids

    return dict(zip(nodes, map(Entity, store.turn.change(change).tolist()), strict=True))


def _require_fit(graph: Any, layout: Layout) -> None:
    options = layout.declaration
    if not graph.is_directed() and not options.symmetric:
        raise DeclarationError(
            f"The graph is undirected, so {layout} must be declared with `many=True, symmetric=True`. For a "
            "link each way, pass `graph.to_directed()`."
        )
    for node, targets in graph.adjacency() if not options.many else ():
        if len(targets) > 1:
            raise FieldError(
                f"The node {reprlib.repr(node)} has edges to {len(targets)} others, but {layout} gives a "
                "source one target. Declare it with `many=True`; or, if edges lead from parent to child, "
                "pass `graph.reverse()`."
            )
    if options.acyclic and not nx.is_directed_acyclic_graph(graph):
        cyclic_groups = (group for group in nx.strongly_connected_components(graph) if len(group) > 1)
        nodes = list(nx.nodes_with_selfloops(graph))[:1] or next(cyclic_groups)
        cycle = [edge[0] for edge in nx.find_cycle(graph.subgraph(nodes))]
        raise CycleError(
            f"{layout} is acyclic, but the graph has a cycle through {reprlib.repr(cycle)}. "
            "Remove one of its edges."
        )


def _one_way(edges: _Edges, layout: Layout, data: np.ndarray) -> np.ndarray:
    """The rows to keep when opposite edges become one symmetric link: the first of each pair."""
    pairs = np.minimum(edges.sources, edges.targets) << 32 | np.maximum(edges.sources, edges.targets)
    _, first, pair = np.unique(pairs, return_index=True, return_inverse=True)
    for name, field in layout.fields.items():
        own, opposite = data[name], data[name][first[pair]]
        for row, *_ in np.argwhere((own != opposite) & ((own == own) | (opposite == opposite)))[:1].tolist():
            raise FieldError(
                f"{layout} is symmetric and has one value for both ways, but {edges.describe(row)} and its "
                f"opposite differ in {field}. Make them agree, or use a relation that is not symmetric."
            )
    return np.sort(first)
