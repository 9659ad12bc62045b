"""The terms that fold: `Sum`, `AddTo`, `Min`, `Max`, `ArgMin` and `ArgMax`, of a resource or a component."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from ecsjobs.schema import terms
from ecsjobs.schema.access import Access, Mode, Scope
from ecsjobs.schema.errors import DeclarationError
from ecsjobs.schema.fieldtypes import Shape
from ecsjobs.schema.layout import Layout
from ecsjobs.schema.selection import Selection

WHOLE_VALUE = ("ArgMin", "ArgMax")  # these pick one value by its first field; the others fold field by field


class Fold(terms.Subscripted):
    """A fold of a resource."""

    order_matters = True

    @property
    def fuses(self) -> bool:  # type: ignore[override]
        return not self.layout.arrays  # they are written by a job of their own

    @property
    def writes_late(self) -> bool:  # type: ignore[override]
        return self.word == "AddTo" or bool(self.layout.arrays)

    def accesses(self, scope: Scope) -> Iterable[Access]:
        return [Access(self.layout, Mode.WRITE)]

    def reached(self) -> dict[Layout, bool]:
        return {self.layout: True}


class ComponentFold(terms.Subscripted):
    """A fold of a component, which stands only in a `FoldQuery`."""

    kinds, in_queries = (), True

    def misplaced(self, kind: str) -> str:
        return f"`{self}` folds into other entities, as {self.layout} is a component. Write `Query[{self}]`."


def fold_term(word: str, layout: Layout) -> terms.Term:
    fields, is_resource = list(layout.fields.values()), layout.role == "resource"
    instead = f"`Write[{layout}]`" if is_resource else f"`Query[Write[{layout}]]`"
    fix = f"Fold into a {layout.role} of its own, or use {instead} on one worker."
    if layout.is_object or layout.shared:
        raise DeclarationError(f"{word} cannot fold {layout}, whose storage is {layout.storage!r}. {fix}")
    if not fields and (word in WHOLE_VALUE or not is_resource):
        raise DeclarationError(
            f"{layout} has no field for {word} to fold. Give it one, such as `count: i32`."
        )
    for field in fields:
        kind = field.type
        if word in WHOLE_VALUE and field is fields[0] and (kind.shape is not Shape.SCALAR or kind.enum):
            raise DeclarationError(
                f"{word} compares the first field, and {field} is {kind}. Put the number to compare first."
            )
        if kind.shape is Shape.QUAT and word not in WHOLE_VALUE:
            raise DeclarationError(
                f"{word} cannot fold {field}, since folding each part of a Quat gives no rotation. Fold a "
                "Vec3 such as a torque, or pick one whole value with `ArgMax` or `ArgMin`."
            )
        unfit = kind.shape is Shape.NDARRAY if word in WHOLE_VALUE else kind.enum
        if unfit or kind.shape is Shape.BUFFER:
            raise DeclarationError(f"{word} cannot fold {field}, which is {kind}. {fix}")
    return Fold(word, layout) if is_resource else ComponentFold(word, layout)


@dataclass(frozen=True, repr=False)
class FoldQuery(terms.Term):
    """`Query[Sum[C], ...]`: a partial result for each matching entity, reached by its id."""

    fuses, order_matters = False, True
    written: tuple[terms.Term, ...]

    def __post_init__(self) -> None:
        for term in self.written:
            if not isinstance(term, ComponentFold | terms.Filter | terms.SharedValue):
                self._refuse(term)
        for fold in self.folds:
            if sum(other.layout is fold.layout for other in self.folds) > 1:
                raise DeclarationError(f"{fold.layout} is folded twice in one query. Keep one.")
        self.selection  # noqa: B018 - raises now if the terms contradict each other

    def _refuse(self, term: terms.Term) -> None:
        raise DeclarationError(
            f"A query with `{self.folds[0]}` takes only folds and filters, not `{term}`. Take a second Query "
            "parameter for that."
        )

    def __repr__(self) -> str:
        return f"Query[{', '.join(map(repr, self.written))}]"

    @cached_property
    def folds(self) -> tuple[ComponentFold, ...]:
        return tuple(term for term in self.written if isinstance(term, ComponentFold))

    @cached_property
    def selection(self) -> Selection:
        return Selection(
            tuple(
                terms.Filter("With", (t.layout,)) if isinstance(t, ComponentFold) else t for t in self.written
            )
        )

    def annotated(self, notes: Iterable[Any]) -> terms.Term:
        return FoldQuery((*self.written, *filter(None, map(terms.as_term, notes))))

    def accesses(self, scope: Scope) -> Iterable[Access]:
        yield from self.selection.accesses()
        yield from (Access(fold.layout, Mode.WRITE, self.selection.scope, late=True) for fold in self.folds)

    def reached(self) -> dict[Layout, bool]:
        return {fold.layout: True for fold in self.folds}

    def named(self) -> list[Layout]:
        return [layout for term in self.written for layout in term.named()]

    def misuse(self) -> tuple[str, str]:
        """The problem and the fix, for a body that does more with it than look entities up."""
        return (
            f"uses {self} as a whole, but a query of folds has only `query[entity]` and `entity in query`",
            "Take a second Query parameter to loop over, count or search.",
        )
