"""The words that users write in annotations and filters.

To a type checker `Read[Position]` is `Position`, so that an editor completes its fields.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import (
    TYPE_CHECKING,
    Annotated,
    Any,
    Generic,
    NoReturn,
    Protocol,
    TypeAlias,
    TypeVar,
    TypeVarTuple,
)

import numpy as np

from ecsjobs.schema import indexes, terms
from ecsjobs.schema.builtin import TIME
from ecsjobs.schema.cells import CellIndex, EachCell
from ecsjobs.schema.entity import Entity
from ecsjobs.schema.errors import DeclarationError
from ecsjobs.schema.folds import fold_term
from ecsjobs.schema.layout import Layout, find_layout, layout_of
from ecsjobs.schema.states import can_be_state, state_term


def _layout(word: str, given: Any, *roles: str) -> Layout:
    if isinstance(given, tuple):
        raise DeclarationError(f"{word} takes one class. Use one `{word}[...]` for each.")
    layout = layout_of(given, *roles)
    if not isinstance(given, type):
        raise DeclarationError(f"{word} takes a class, as in `{word}[{layout.name}]`, not a value.")
    if layout is TIME and word != "Read":
        raise DeclarationError(
            "Time is set by the schedule. Use `Read[Time]`, and `run(dt=...)` to change it."
        )
    return layout


def _data(word: str, given: Any) -> terms.Term:
    if can_be_state(given) and not find_layout(given):
        return state_term(word, given)
    layout = _layout(word, given, "component", "resource")
    return terms.Resource(word, layout) if layout.role == "resource" else terms.Data(layout, word == "Write")


def _filter(word: str, given: Any) -> terms.Term:
    classes = given if isinstance(given, tuple) else (given,)
    if not classes:
        raise DeclarationError(f"{word} needs at least one component.")
    return terms.Filter(word, tuple(_layout(word, cls, "component") for cls in classes))


def _fold(word: str, given: Any) -> terms.Term:
    return fold_term(word, _layout(word, given, "resource", "component"))


def _each(word: str, given: Any) -> terms.Term:
    layout = _layout(word, given, "resource")
    if not layout.arrays:
        raise DeclarationError(
            f"Each runs over a resource's NDArray fields, and {layout} has none. Declare one, as in "
            "`cells: Annotated[NDArray[np.float32], 2]`."
        )
    return EachCell(word, layout)


def _switch(word: str, given: Any) -> terms.Term:
    layout = _layout(word, given, "component")
    require_enableable(layout)
    return terms.Switch(word, layout)


def require_enableable(layout: Layout) -> None:
    if not layout.enableable:
        raise DeclarationError(f"{layout.name} has no switch. Declare it with `@component(enableable=True)`.")


def _of(term: type[terms.Subscripted], role: str) -> Callable[[str, Any], terms.Term]:
    return lambda word, given: term(word, _layout(word, given, role))


def _word(name: str, meaning: Callable[[str, Any], terms.Term], doc: str) -> type:
    subscript: Any = classmethod(lambda cls, given: meaning(name, given))

    def call(cls: type, *given: Any) -> NoReturn:
        inside = ", ".join(getattr(each, "__name__", "...") for each in given) or "..."
        raise DeclarationError(f"{name} takes square brackets. Write `{name}[{inside}]`.")

    members = {"__class_getitem__": subscript, "__new__": call, "__doc__": doc, "__module__": "ecsjobs"}
    return type(name, (), members)


class _IndexNote:
    __ecs_term__: indexes.IndexTerm

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _IndexNote) and self.__ecs_term__ == other.__ecs_term__

    def __hash__(self) -> int:
        return hash(self.__ecs_term__)

    def __repr__(self) -> str:
        return repr(self.__ecs_term__)


class Grid(_IndexNote):
    """Indexes a query by a component's position: `Annotated[Query[...], Grid(Position, cell=5.0)]`.

    `cell` is best near the usual search radius. `wrap` gives the extents of a field whose edges meet.
    `field` names the vector to index, where the component has several.
    """

    def __init__(
        self, component: type, cell: float, wrap: Sequence[float] | None = None, field: str | None = None
    ) -> None:
        self.__ecs_term__ = indexes.GridTerm(component, cell, wrap, field)


class Cells(_IndexNote):
    """Indexes a query on a lattice: `Annotated[Query[...], Cells(Position, shape=(50, 50))]`.

    The component has integer fields `x` and `y`, and `z` for a third side. With `wrap`, the edges meet.
    """

    def __init__(self, component: type, shape: Sequence[int], wrap: bool = False) -> None:
        self.__ecs_term__ = indexes.LatticeTerm(component, shape, wrap)


class SortedBy(_IndexNote):
    """Orders a query by a field, or by an axis of one: `Annotated[Query[...], SortedBy(Body, "place.y")]`.

    Ties go to the lowest id, and NaN is last in either direction.
    """

    def __init__(self, component: type, field: str, descending: bool = False) -> None:
        self.__ecs_term__ = indexes.SortTerm(component, field, descending)


T = TypeVar("T")


class _SameClass(Protocol):
    """Tells Jedi, which does not expand generic aliases, that `Read[C]` is `C`."""

    def __getitem__(self, cls: type[T]) -> type[T]: ...


if TYPE_CHECKING:
    from typing_extensions import TypeAliasType

    Ts = TypeVarTuple("Ts")
    Each = TypeAliasType("Each", Any, type_params=(T,))
    Index: TypeAlias = tuple[int, ...]
    Read: TypeAlias = Annotated[T, "Read"]
    Write: TypeAlias = Annotated[T, "Write"]
    Sum: TypeAlias = Annotated[T, "Sum"]
    Min: TypeAlias = Annotated[T, "Min"]
    Max: TypeAlias = Annotated[T, "Max"]
    AddTo: TypeAlias = Annotated[T, "AddTo"]
    ArgMin: TypeAlias = Annotated[T, "ArgMin"]
    ArgMax: TypeAlias = Annotated[T, "ArgMax"]
    Parent: TypeAlias = Annotated[T, "Parent"]

    class FilterWord:
        """A term that adds nothing to a query's items."""

    class With(FilterWord, Generic[*Ts]): ...

    class Without(FilterWord, Generic[*Ts]): ...

    class AnyOf(FilterWord, Generic[*Ts]): ...

    class Changed(FilterWord, Generic[*Ts]): ...

    class Enabled(Generic[T]):
        value: Any

    class Send(Generic[T]):
        def send(self, event: T | type[T]) -> None: ...

    class Receive(Generic[T]):
        def __iter__(self) -> Iterator[T]: ...
        def __len__(self) -> int: ...
        def __getitem__(self, index: int) -> T: ...

    class Added(Receive[Entity], Generic[T]): ...

    class Removed(Receive[Entity], Generic[T]): ...

    class Links(Generic[T]):
        def targets(self, entity: int) -> np.ndarray: ...
        def sources(self, entity: int) -> np.ndarray: ...
        def outgoing(self, entity: int) -> Sequence[tuple[Entity, T]]: ...
        def incoming(self, entity: int) -> Sequence[tuple[Entity, T]]: ...
else:
    Read: _SameClass = _word("Read", _data, "`Read[C]`: a component, resource or state that is only read.")
    Write: _SameClass = _word("Write", _data, "`Write[C]`: a component or resource that may be written.")
    With = _word("With", _filter, "`With[A, ...]`: only entities that have all of these.")
    Without = _word("Without", _filter, "`Without[A, ...]`: only entities that have none of these.")
    AnyOf = _word("AnyOf", _filter, "`AnyOf[A, ...]`: only entities that have one of these.")
    Changed = _word("Changed", _filter, "`Changed[A, ...]`: only chunks written since this system last ran.")
    Sum: _SameClass = _word("Sum", _fold, "`Sum[R]`: a value to add into. The total replaces it.")
    AddTo: _SameClass = _word("AddTo", _fold, "`AddTo[R]`: a value to add into. The total is added to it.")
    Min: _SameClass = _word("Min", _fold, "`Min[R]`: each field takes the lowest that it is given.")
    Max: _SameClass = _word("Max", _fold, "`Max[R]`: each field takes the highest that it is given.")
    ArgMin: _SameClass = _word("ArgMin", _fold, "`ArgMin[R]`: the whole value whose first field is lowest.")
    ArgMax: _SameClass = _word("ArgMax", _fold, "`ArgMax[R]`: the whole value whose first field is highest.")
    Each = _word("Each", _each, "`Each[R]`: one cell of a resource's arrays. The system runs once for each.")

    class Index(tuple):
        """As a parameter beside `Each`, the cell's position: a tuple with an integer for each dimension."""

        __ecs_term__ = CellIndex()
        __module__ = "ecsjobs"

    Enabled = _word("Enabled", _switch, "`Enabled[C]`: the entity's switch, as `.value`.")
    Send = _word("Send", _of(terms.Sender, "event"), "`Send[E]`: sends events with `.send(event)`.")
    Receive = _word("Receive", _of(terms.Receiver, "event"), "`Receive[E]`: the events not yet seen.")
    Added = _word("Added", _of(terms.AddedOrRemoved, "component"), "`Added[C]`: the ids that gained C.")
    Removed = _word("Removed", _of(terms.AddedOrRemoved, "component"), "`Removed[C]`: the ids that lost C.")
    Links = _word("Links", _of(terms.LinkReader, "relation"), "`Links[R]`: `.targets(e)` and `.sources(e)`.")
    Parent: _SameClass = _word(
        "Parent",
        lambda word, given: terms.ParentData(_layout(word, given, "component")),
        "`Parent[C]`: the parent's C. Parents run first.",
    )
