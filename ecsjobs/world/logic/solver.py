"""Solves a conjunction. Linked variables are joined outward from the one with the fewest candidates.

Groups of variables that no link connects are multiplied last, and only if the answer needs it.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from ecsjobs.schema import limits
from ecsjobs.schema.errors import DeclarationError
from ecsjobs.storage.relations.records import IN, OUT
from ecsjobs.storage.relations.walks import Walker
from ecsjobs.storage.store import Store
from ecsjobs.world.logic.bindings import Bindings, within_limit
from ecsjobs.world.logic.clauses import Conjunction, Link, Place, Variable, parse
from ecsjobs.world.logic.facts import NOTHING, Domain, distinct, holds, ids_of

SAMPLE = 32  # entities followed to estimate what a link multiplies the rows by


def solve(store: Store, clauses: Iterable[Any]) -> dict[str, np.ndarray]:
    """Each distinct binding once, sorted by id, with the variable first mentioned as the first key."""
    conjunction = parse(clauses)
    wanted = [place for place in conjunction.places if isinstance(place, Variable)]
    if not wanted:
        raise DeclarationError(
            "`solve` needs a clause with a variable outside `Not`, as in `(x, Dwarf)`. "
            "To ask about one entity, use `world.has` or `world.targets`."
        )
    parts = _Solver(store, conjunction, Bindings({}, 1)).parts()
    if not parts:
        return {variable.name: NOTHING.copy() for variable in wanted}
    within_limit(math.prod(part.count for part in parts))
    found = functools.reduce(Bindings.times, parts)
    columns = [ids_of(store, found.columns[variable]) for variable in wanted]
    order = np.lexsort(columns[::-1])
    return {variable.name: column[order] for variable, column in zip(wanted, columns, strict=True)}


class _Solver:
    def __init__(self, store: Store, conjunction: Conjunction, given: Bindings) -> None:
        """`given` binds the variables that a negation shares with the clauses around it."""
        self.store, self.given = store, given
        self.links, self.negations = list(conjunction.links), list(conjunction.negations)  # still to apply
        self.places = {*given.columns, *conjunction.places}
        self.domains: dict[Place, Domain] = {}  # of the places still to bind
        for place, needs in conjunction.places.items():
            if place not in given.columns:
                self.domains[place] = Domain(store, place, needs, self.links)
                continue
            for has in needs:
                self.given = self.given.where(holds(store, has, self.given.columns[place]))

    def parts(self) -> list[Bindings]:
        """Tables whose product is the answer, the one that extends `given` first; or none, if it is empty."""
        if any(link.layout not in self.store.relations for link in self.links):
            return []
        if any(not domain.size for domain in self.domains.values()):
            return []
        parts = [self._grow(self.given)]
        while self.domains and parts[-1].count:
            place = min(self.domains, key=lambda place: self.domains[place].size)
            members = self.domains.pop(place).members()
            parts.append(self._grow(Bindings({place: members}, len(members))))
        while self.negations and all(part.count for part in parts):  # those that span several parts
            shared = self._shared(self.negations[0])
            first, *others = (part for part in parts if not part.columns.keys().isdisjoint(shared))
            merged = self._narrow(functools.reduce(Bindings.times, others, first))
            parts = [merged if part is first else part for part in parts if part not in others]
        return parts if all(part.count for part in parts) else []

    def _grow(self, found: Bindings) -> Bindings:
        """Bind every place that links lead to."""
        while (found := self._narrow(found)).count:
            steps = [
                (link, side) for link in self.links for side in (OUT, IN) if link.ends[side] in found.columns
            ]
            if not steps:
                break
            growth = functools.partial(self._growth, found)
            link, side = steps[0] if len(steps) == 1 else min(steps, key=lambda step: growth(*step))
            self.links.remove(link)
            found = self._follow(found, link, side)
        return found

    def _narrow(self, found: Bindings) -> Bindings:
        """Apply the clauses whose places are all bound."""
        for link in [link for link in self.links if found.columns.keys() >= set(link.ends)]:
            self.links.remove(link)
            found = found.where(self._connects(link, *(found.columns[end] for end in link.ends)))
        for negation in [each for each in self.negations if found.columns.keys() >= set(self._shared(each))]:
            self.negations.remove(negation)
            shared = self._shared(negation)
            if found.count and (parts := _Solver(self.store, negation, found.project(shared)).parts()):
                found = found.without(parts[0], shared)
        return found

    def _shared(self, negation: Conjunction) -> list[Place]:
        return [place for place in negation.mentioned() if place in self.places]

    def _walker(self, link: Link) -> Walker:
        return Walker(self.store.relations[link.layout], link.transitive)

    def _connects(self, link: Link, sources: np.ndarray, targets: np.ndarray) -> np.ndarray:
        if link.ends[OUT] == link.ends[IN] and link.layout.declaration.acyclic:
            return np.zeros(len(sources), bool)
        if len(distinct(sources)) <= len(distinct(targets)):
            return self._walker(link).connects(OUT, sources, targets)
        return self._walker(link).connects(IN, targets, sources)

    def _growth(self, found: Bindings, link: Link, side: int) -> float:
        """About how many rows each row would become."""
        sample = found.columns[link.ends[side]][:: -(-found.count // SAMPLE)]
        reached = self._walker(link).count(side, sample, limits.SOLVE_ROWS) / len(sample)
        return reached * self.domains[link.ends[1 - side]].size

    def _follow(self, found: Bindings, link: Link, side: int) -> Bindings:
        """Bind the far end of a link, walking from whichever end has fewer entities."""
        known, new = link.ends[side], link.ends[1 - side]
        starts, domain = distinct(found.columns[known]), self.domains.pop(new)
        if domain.size < len(starts):
            values, keys = self._reach(link, 1 - side, domain.members())
            return found.extend(known, keys, new, values)
        keys, values = self._reach(link, side, starts)
        admitted = domain.admits(values)
        return found.extend(known, keys[admitted], new, values[admitted])

    def _reach(self, link: Link, side: int, starts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        walker = self._walker(link)
        return walker.reach(side, starts, within_limit(walker.count(side, starts, limits.SOLVE_ROWS)))
