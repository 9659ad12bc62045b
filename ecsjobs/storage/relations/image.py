"""Relations as plain data, and the invariants of their rings."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

import networkx as nx
import numpy as np

from ecsjobs.schema.entity import INDEX_BITS, INDEX_MASK
from ecsjobs.schema.layout import Layout
from ecsjobs.storage.files.checks import whole
from ecsjobs.storage.files.reading import Input
from ecsjobs.storage.files.writing import Output
from ecsjobs.storage.images.protocol import Digest, Holding, StorageImage, hash_of, invariant
from ecsjobs.storage.relations.records import IN, OUT
from ecsjobs.storage.relations.storage import RelationStorage
from ecsjobs.storage.store import Store


@dataclass
class RelationImage:
    ends: np.ndarray
    rings: np.ndarray
    heads: np.ndarray
    data: np.ndarray
    free: int


@dataclass
class RelationsImage(StorageImage):
    relations: dict[Layout, RelationImage]

    @classmethod
    def capture(cls, store: Store) -> Self:
        relations = {}
        for layout, live in store.made_relations().items():
            ends, rings, data = (array[: live.native.used] for array in (live.ends, live.rings, live.data))
            heads = live.heads[: store.state.slot_count]
            relations[layout] = RelationImage(ends, rings, heads, data, live.native.free)
        return cls(relations)

    def restore(self, store: Store) -> None:
        for layout, links in self.relations.items():
            live, used = store.relation(layout), len(links.ends)
            live.reserve(used)
            live.ends[:used], live.rings[:used], live.data[:used] = links.ends, links.rings, links.data
            live.heads[: len(links.heads)] = links.heads
            live.native.link(used=used, free=links.free, count=int(np.count_nonzero(links.ends[:, 0])))
            live.restore_forest()

    def write(self, file: Output) -> dict[str, Any]:
        for layout, links in self.relations.items():
            file.array(layout, ".ends", np.int64, [links.ends], (2,))
            file.array(layout, ".rings", np.int32, [links.rings], (4,))
            file.array(layout, ".heads", np.int32, [links.heads], (2,))
            file.records(layout, [links.data])
        return {"relations": [{"class": file.numbers[c], "free": r.free} for c, r in self.relations.items()]}

    @classmethod
    def read(cls, file: Input) -> Self:
        free, relations = {links["class"]: links["free"] for links in file.manifest["relations"]}, {}
        for saved in file.wanted(list(free), "relation"):
            used = len(ends := saved.array(".ends", np.int64, None, 2))
            rings = saved.array(".rings", np.int32, used, 4)
            heads = saved.array(".heads", np.int32, file.slot_count, 2)
            first_free = whole(free[saved.number], 0, used - 1)
            relations[saved.layout] = RelationImage(ends, rings, heads, saved.records(used), first_free)
        return cls(relations)

    def holdings(self) -> Iterator[Holding]:
        for layout, links in self.relations.items():  # their order is that in which sources are despawned
            yield layout, links.ends.any(), len(links.ends) > 1 or layout.declaration.on_despawn == "despawn"

    @staticmethod
    def check(store: Store) -> None:
        for relation in store.relations.values():
            _check_links(store, relation)
            if relation.symmetric:
                _check_symmetry(relation)
            if relation.native.on_change:
                _check_adjacency(relation)

    @staticmethod
    def digest(store: Store, digest: Digest) -> None:
        for layout, relation in store.relations.items():
            if len(links := relation.live_links()):
                links = links[np.lexsort(relation.ends[links].T)]
                fields = (relation.data[name][links] for name in layout.fields)
                digest.hashes.append(hash_of(layout.name, relation.ends[links], *fields))


def _check_links(store: Store, relation: RelationStorage) -> None:
    name, links, used = relation.layout, relation.live_links(), relation.native.used
    invariant(len(links) == relation.native.count and 0 not in links[:1], f"{name} counts its links")
    rings, many, acyclic = relation.rings[:used], relation.native.many, name.declaration.acyclic
    invariant((rings >= 0) & (rings < used), f"the rings of {name} stay in bounds")
    invariant(np.count_nonzero(relation.ends[:used]) == 2 * len(links), f"a free {name} link has no ends")
    invariant((relation.heads >= 0) & (relation.heads < used), f"the heads of {name} stay in bounds")
    for side in (0, 1):
        ends, heads = relation.ends[:, side], relation.heads[:, side]
        invariant(store.entities.are_alive(ends[links]), f"the ends of each {name} link are alive")
        following = rings[links, 2 * side]
        invariant(ends[following] == ends[links], f"each ring of {name} belongs to one entity")
        invariant(rings[following, 2 * side + 1] == links, f"each ring of {name} runs both ways")
        owners = np.unique(ends[links])
        invariant(ends[heads[owners & INDEX_MASK]] == owners, f"each entity finds its {name} links")
        invariant(np.count_nonzero(heads) == len(owners), f"{name} has no stray heads")
        onward = rings[:, 2 * side].copy()
        onward[heads] = heads  # so that each ring ends at its head
        own_heads = heads[ends[links] & INDEX_MASK]
        invariant(_ends_of(onward)[links] == own_heads, f"an entity has one ring of {name}")
        invariant(side or many or len(owners) == len(links), f"each source has one {name} target")
    invariant(0 <= relation.native.free < used, f"the free links of {name} stay in bounds")
    free, link = 0, relation.native.free
    while link and free < used and not relation.ends[link, 0]:
        free, link = free + 1, relation.rings[link, 0]
    invariant(not link and free == used - 1 - len(links), f"each free {name} link is listed once")
    if acyclic and not many:
        parents = np.arange(len(relation.heads))
        parents[relation.ends[links, 0] & INDEX_MASK] = relation.ends[links, 1] & INDEX_MASK
        invariant(relation.heads[_ends_of(parents), 0] == 0, f"{name} has no cycle")
    if many:
        pairs = relation.ends[links] & INDEX_MASK
        keys = np.sort(pairs[:, 0] << INDEX_BITS | pairs[:, 1])
        invariant(keys[1:] != keys[:-1], f"no two {name} links join the same pair")
        graph = nx.from_edgelist(pairs.tolist() if acyclic else (), nx.DiGraph)
        invariant(nx.is_directed_acyclic_graph(graph), f"{name} has no cycle")


def _bytes_of(relation: RelationStorage, links: np.ndarray) -> np.ndarray:
    """Each link's data, as a row of bytes."""
    return np.ndarray((len(links), relation.layout.size), np.uint8, relation.data[links].tobytes())


def _check_symmetry(relation: RelationStorage) -> None:
    name, links, ends, rings = relation.layout, relation.live_links(), relation.ends, relation.rings
    mirrors = np.zeros(relation.native.used, np.int64)
    mirrors[links[np.lexsort(ends[links].T)]] = links[np.lexsort(ends[links].T[::-1])]
    invariant(ends[mirrors[links]] == ends[links, ::-1], f"each {name} link goes both ways")
    same = _bytes_of(relation, links) == _bytes_of(relation, mirrors[links])
    invariant(same, f"each {name} link has one value")
    starts_alike = mirrors[relation.heads[:, OUT]] == relation.heads[:, IN]
    goes_on_alike = mirrors[rings[links, 2 * OUT]] == rings[mirrors[links], 2 * IN]
    invariant(starts_alike.all() and goes_on_alike.all(), f"{name} has its targets and sources in one order")


def _check_adjacency(relation: RelationStorage) -> None:
    links, claim = relation.live_links(), f"the adjacency lists of {relation.layout} agree with its rings"
    entries = relation.entries.items([("other", np.int64), ("data", np.uint8, (relation.layout.size,))])
    for side in (OUT,) if relation.symmetric else (OUT, IN):
        extents, places = relation.extents[:, side], relation.places[:, side]
        owners, starts = relation.ends[links, side] & INDEX_MASK, extents["start"] // entries.itemsize
        invariant(extents["live"] == np.bincount(owners, minlength=len(extents)), claim)
        invariant((extents["used"] <= extents["room"]) & (starts + extents["room"] <= len(entries)), claim)
        filled = np.cumsum(np.append(0, entries["other"] != 0))
        invariant(filled[starts + extents["used"]] - filled[starts] == extents["live"], claim)
        invariant(places[links] < extents["used"][owners], claim)
        held, following = entries[starts[owners] + places[links]], relation.rings[links, 2 * side]
        invariant(held["other"] == relation.ends[links, 1 - side], claim)
        invariant(held["data"] == _bytes_of(relation, links), claim)
        invariant((places[following] > places[links]) | (following == relation.heads[owners, side]), claim)


def _ends_of(onward: np.ndarray) -> np.ndarray:
    """Where following `onward` from each place comes to rest, by doubling the step."""
    for _ in range(len(onward).bit_length()):
        further = onward[onward]
        if np.array_equal(further, onward):
            break
        onward = further
    return onward
