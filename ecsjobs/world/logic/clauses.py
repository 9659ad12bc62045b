"""The words of a logic query, and the checked form of its clauses."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from ecsjobs.schema import terms
from ecsjobs.schema.errors import DeclarationError
from ecsjobs.schema.layout import Layout, layout_of, shared_value
from ecsjobs.world.ids import is_one, one_id

R = TypeVar("R")


@dataclass(frozen=True)
class Variable:
    name: str

    def __repr__(self) -> str:
        return self.name

    def __iter__(self) -> Iterator[Variable]:
        """So that `(x,) = variables("x")` works as well as `x = variables("x")`."""
        yield self


@dataclass(frozen=True, eq=False)
class Constant:
    """A variable with one possible value. Each mention is its own, so that it joins no clauses together."""

    entity: int


Place = Variable | Constant  # what stands for an entity in a clause


def variables(names: str) -> Any:
    """Variables for `World.solve`, from names parted by spaces or commas. One name gives one variable."""
    parted = names.replace(",", " ").split() if isinstance(names, str) else []
    if not parted or len(set(parted)) < len(parted):
        raise DeclarationError(
            f'`variables` takes one string of distinct names, such as "dwarf weapon", not {names!r:.80}.'
        )
    return Variable(parted[0]) if len(parted) == 1 else tuple(map(Variable, parted))


@dataclass(frozen=True, repr=False)
class Transitive(Generic[R]):
    """`Transitive[R]` in a clause: a path of one or more `R` links."""

    _layout: Layout

    if not TYPE_CHECKING:

        def __class_getitem__(cls, relation: Any) -> Transitive[Any]:
            return cls(_relation(relation))

    def __post_init__(self) -> None:
        if not isinstance(self._layout, Layout):
            raise DeclarationError("Transitive takes brackets, as in `Transitive[ChildOf]`.")

    def __repr__(self) -> str:
        return f"Transitive[{self._layout}]"


class Not:
    """Holds when its clauses cannot all hold. A variable that appears only inside means "there is none"."""

    def __init__(self, *clauses: Any) -> None:
        if not clauses:
            raise DeclarationError("`Not` needs a clause, as in `Not((dwarf, Fears, goblin))`.")
        self._clauses = clauses

    def __repr__(self) -> str:
        return f"Not({', '.join(map(repr, self._clauses))})"


@dataclass(frozen=True)
class Has:
    layout: Layout
    value: bytes | None  # of a shared component


@dataclass(frozen=True, eq=False)
class Link:
    ends: tuple[Place, Place]  # by side: the source, then the target
    layout: Layout
    transitive: bool


@dataclass(eq=False)
class Conjunction:
    """Clauses that must all hold."""

    places: dict[Place, list[Has]] = field(default_factory=dict)  # in order of first mention, outside `Not`
    links: list[Link] = field(default_factory=list)
    negations: list[Conjunction] = field(default_factory=list)

    def mentioned(self) -> list[Place]:
        """Every place, those under `Not` included."""
        inner = (place for negation in self.negations for place in negation.mentioned())
        return list(dict.fromkeys([*self.places, *inner]))


def parse(clauses: Iterable[Any]) -> Conjunction:
    parsed = Conjunction()
    for clause in clauses:
        if isinstance(clause, Not):
            parsed.negations.append(parse(clause._clauses))
        elif not isinstance(clause, tuple) or len(clause) not in (2, 3):
            raise DeclarationError(
                "A clause is a tuple, `(x, Component)` or `(x, Relation, y)`, or `Not(clause)`; "
                f"not {clause!r:.80}. Pass each clause as its own argument."
            )
        elif len(clause) == 2:
            parsed.places.setdefault(_place(clause[0]), []).append(_has(clause[1]))
        else:
            source, middle, target = _place(clause[0]), clause[1], _place(clause[2])
            transitive = isinstance(middle, Transitive)
            layout = middle._layout if transitive else _relation(middle)
            parsed.links.append(Link((source, target), layout, transitive))
            parsed.places.setdefault(source, [])
            parsed.places.setdefault(target, [])
    return parsed


def _place(written: Any) -> Place:
    if isinstance(written, Variable):
        return written
    if is_one(written):
        return Constant(one_id(written))
    raise DeclarationError(
        f"A clause is about a variable or one entity's id, not {written!r:.80}. "
        'Make variables with `x, y = ecs.variables("x y")`.'
    )


def _has(written: Any) -> Has:
    if isinstance(written, terms.Term):
        raise DeclarationError(
            f"A clause takes a bare class, not `{written}`: `(x, C)`, or `Not((x, C))` for its absence."
        )
    layout = written._layout if isinstance(written, Transitive) else layout_of(written)
    if layout.role == "relation":
        raise DeclarationError(f"{layout} is a relation, so its clause has two ends: `(x, {layout}, y)`.")
    layout_of(written, "component")
    if isinstance(written, type):
        return Has(layout, None)
    if not layout.shared:
        raise DeclarationError(f"Only a shared component's value can be matched. Write `(x, {layout})`.")
    return Has(layout, shared_value(layout, layout.pack(written)))


def _relation(written: Any) -> Layout:
    layout = layout_of(written, "relation")
    if not isinstance(written, type):
        raise DeclarationError(f"A clause cannot match a link's data. Give it the class, `{layout}`.")
    return layout
