"""What an annotation or a filter means, and the access that it implies.

`vocabulary` holds the names that users write; subscripting one gives a term of this module.
"""

from __future__ import annotations

import types
import typing
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Annotated, Any, ClassVar

import numpy as np

from ecsjobs.schema.access import Access, Mode, Scope
from ecsjobs.schema.entity import Entity
from ecsjobs.schema.errors import DeclarationError, warn
from ecsjobs.schema.layout import Layout, find_layout, layout_of, shared_value

TERM = "__ecs_term__"  # on what stands for a term by itself: the class Commands, or a Grid


class Term:
    """A parameter or a filter. Planning and compiling ask it these questions, and not its type."""

    kinds: ClassVar[tuple[str, ...]] = ("system", "chunk_system", "job")  # who may take it; a filter has none
    selects: ClassVar[bool] = False  # it helps to decide which entities its system visits
    in_queries: ClassVar[bool] = False  # it may stand inside `Query[...]`
    only_once: ClassVar[bool] = False  # a system may take one: two would share an order or a random stream
    fuses: ClassVar[bool] = True  # its system may pass over rows together with its neighbours
    vectorizes: ClassVar[bool] = False  # its value is plain loads, so that fused systems may share one loop
    is_record: ClassVar[bool] = False  # a body uses its class's fields as the parameter's attributes
    order_matters: ClassVar[bool] = False  # its system's rows must be visited in their stored order
    gives_commands: ClassVar[bool] = False  # a sync point must follow its system
    runs_alone: ClassVar[bool] = False  # its system is a Python job between two sync points
    parents_first: ClassVar[bool] = False  # its system visits a hierarchy depth by depth
    writes_late: ClassVar[bool] = False  # `Read` of its resource may stand beside it, and sees the old value
    receives_events: ClassVar[bool] = False  # events must be delivered before its system runs
    sorts: ClassVar[bool] = False  # it orders a query. Anywhere else it is refused

    def accesses(self, scope: Scope) -> Iterable[Access]:
        """What it touches in a system whose own entities lie in `scope`."""
        return ()

    def further_accesses(self, own: Iterable[Access]) -> Iterable[Access]:
        """What else it touches, given all of its system's accesses."""
        return ()

    def check_beside(self, others: Iterable[Term]) -> None:
        """Raise if it cannot be among these, which are all of its system's parameters."""

    def reached(self) -> dict[Layout, bool]:
        """The classes whose fields a body reaches through it, each with whether it may write them."""
        return {}

    def named(self) -> list[Layout]:
        """Every class that it names."""
        return [self.layout] if hasattr(self, "layout") else []

    def cache_text(self) -> str:
        """As much of it as machine code depends on."""
        return repr(self)

    def writes_other_entities(self) -> bool:
        return False

    def serial_reason(self) -> str | None:
        """Why it keeps its system on one worker, if it does."""
        return None

    def parallel_advice(self) -> str:
        """How to do without it, if it has a `serial_reason`."""
        raise NotImplementedError

    def as_reads(self) -> Iterable[tuple[Term, Layout]]:
        """The term with each of its writes in turn made a read, and what that one wrote."""
        return ()

    def misplaced(self, kind: str) -> str:
        """Where it belongs, if it has no `kinds`."""
        return f"`{self}` is a filter. Give it to the decorator, as in `@{kind}({self})`."

    def as_optional(self) -> Term:
        raise DeclarationError(f"`{self}` cannot be optional. `| None` goes on Read, Write or Parent.")

    def in_random_order(self) -> Term:
        """What it is in a system with `order="random"`."""
        return self

    def annotated(self, notes: Iterable[Any]) -> Term:
        for term in filter(None, map(as_term, notes)):
            if term.sorts:
                raise DeclarationError(term.misplaced("system"))
            if not term.kinds:  # a filter or an index
                warn(f"`{term}` does nothing beside `{self}`. {term.misplaced('system')}")
        return self

    def __or__(self, other: Any) -> Any:
        return self.as_optional() if other is None or other is types.NoneType else NotImplemented

    __ror__ = __or__


@dataclass(frozen=True, repr=False)
class Id(Term):
    kinds = ("system", "chunk_system")
    selects = in_queries = vectorizes = True

    def __repr__(self) -> str:
        return "Entity"


@dataclass(frozen=True, repr=False)
class Data(Term):
    """`Read[C]` or `Write[C]` of a component."""

    kinds = ("system", "chunk_system")
    selects = in_queries = vectorizes = is_record = True
    layout: Layout
    writes: bool
    optional: bool = False

    def __post_init__(self) -> None:
        if self.writes and self.layout.shared:
            name = self.layout.name
            raise DeclarationError(
                f"{name} is shared, so use `Read[{name}]`, and `add` to give another value."
            )

    def __repr__(self) -> str:
        return f"{'Write' if self.writes else 'Read'}[{self.layout.name}]{' | None' * self.optional}"

    def as_optional(self) -> Term:
        return replace(self, optional=True)

    def accesses(self, scope: Scope) -> Iterable[Access]:
        return [Access(self.layout, Mode.WRITE if self.writes else Mode.READ, scope)]

    def reached(self) -> dict[Layout, bool]:
        return {self.layout: self.writes}

    def as_reads(self) -> Iterable[tuple[Term, Layout]]:
        return [(replace(self, writes=False), self.layout)] if self.writes else []


@dataclass(frozen=True, repr=False)
class Filter(Term):
    kinds = ()
    selects = in_queries = True
    word: str  # "With", "Without", "AnyOf" or "Changed"
    layouts: tuple[Layout, ...]

    def __repr__(self) -> str:
        return f"{self.word}[{', '.join(layout.name for layout in self.layouts)}]"

    def named(self) -> list[Layout]:
        return list(self.layouts)


@dataclass(frozen=True, repr=False)
class SharedValue(Term):
    """A filter on the value of a shared component."""

    kinds = ()
    selects = in_queries = True
    layout: Layout
    packed: bytes

    def __repr__(self) -> str:
        return repr(self.layout.unpack(np.frombuffer(self.packed, self.layout.dtype, 1)[0]))

    def cache_text(self) -> str:
        return "value"  # it picks tables, and the kernel never sees it


@dataclass(frozen=True, repr=False)
class Subscripted(Term):
    """A word with one class in brackets."""

    word: str
    layout: Layout

    def __repr__(self) -> str:
        return f"{self.word}[{self.layout.name}]"


class Resource(Subscripted):
    vectorizes = is_record = True

    @property
    def writes(self) -> bool:
        return self.word == "Write"

    def accesses(self, scope: Scope) -> Iterable[Access]:
        return [Access(self.layout, Mode.WRITE if self.writes else Mode.READ)]

    def reached(self) -> dict[Layout, bool]:
        return {self.layout: self.writes}

    def serial_reason(self) -> str | None:
        return "writes a resource" if self.writes else None

    def parallel_advice(self) -> str:
        name = self.layout.name
        if self.layout.arrays:
            return (
                f"If it adds to cells, take `AddTo[{name}]`. If it computes each cell, take `Each[{name}]`."
            )
        return (
            f"If it adds up or keeps an extreme, take `Sum[{name}]`, `AddTo[{name}]`, `Min[{name}]` or "
            f"`Max[{name}]`; to keep the best value whole, `ArgMin[{name}]` or `ArgMax[{name}]`."
        )

    def as_reads(self) -> Iterable[tuple[Term, Layout]]:
        return [(replace(self, word="Read"), self.layout)] if self.writes else []

    def as_optional(self) -> Term:
        raise DeclarationError(f"A resource is always there, with its defaults at first. Write `{self}`.")


class Sender(Subscripted):
    order_matters = only_once = True

    def accesses(self, scope: Scope) -> Iterable[Access]:
        return [Access(self.layout, Mode.APPEND)]


class Receiver(Subscripted):
    kinds = ("job",)
    receives_events = True

    def accesses(self, scope: Scope) -> Iterable[Access]:
        return [Access(self.layout, Mode.READ)]

    def reached(self) -> dict[Layout, bool]:
        return {self.layout: False}


class AddedOrRemoved(Subscripted):
    """`Added[C]` or `Removed[C]`. They change only at sync points, so they conflict with nothing."""

    kinds = ("job",)


class Switch(Subscripted):
    """`Enabled[C]`."""

    kinds = ("system", "chunk_system")
    selects = only_once = in_queries = True

    def accesses(self, scope: Scope) -> Iterable[Access]:
        # Switching counts as a change of the component, hence the second write.
        return [Access(self.layout, Mode.WRITE, scope, switch=True), Access(self.layout, Mode.WRITE, scope)]


class LinkReader(Subscripted):
    """`Links[R]`. Links change only at sync points."""


@dataclass(frozen=True, repr=False)
class ParentData(Term):
    kinds = ("system",)
    fuses, parents_first = False, True
    layout: Layout
    optional: bool = False

    def __repr__(self) -> str:
        return f"Parent[{self.layout.name}]{' | None' * self.optional}"

    def as_optional(self) -> Term:
        return replace(self, optional=True)

    def accesses(self, scope: Scope) -> Iterable[Access]:
        yield Access(self.layout, Mode.READ)
        if self.layout.enableable:
            yield Access(self.layout, Mode.READ, switch=True)

    def reached(self) -> dict[Layout, bool]:
        return {self.layout: False}


@dataclass(frozen=True)
class CommandBuffer(Term):
    gives_commands = order_matters = only_once = True

    def __repr__(self) -> str:
        return "Commands"


@dataclass(frozen=True)
class RandomStream(Term):
    only_once = True

    def __repr__(self) -> str:
        return "Rng"


@dataclass(frozen=True)
class WholeWorld(Term):
    kinds = ("job",)
    runs_alone = True

    def __repr__(self) -> str:
        return "World"


def as_term(written: Any) -> Term | None:
    """The term that an annotation or a filter stands for, if it stands for one."""
    origin, arguments = typing.get_origin(written), typing.get_args(written)
    if origin is Annotated:
        inner = as_term(arguments[0])
        return inner and inner.annotated(arguments[1:])
    if origin in (typing.Union, types.UnionType) and len(arguments) == 2 and types.NoneType in arguments:
        inner = as_term(arguments[arguments[0] is types.NoneType])
        return inner and inner.as_optional()
    if isinstance(written, Term):
        return written
    if written is Entity:
        return Id()
    if isinstance(written, type):
        return getattr(written, TERM, None)
    if TERM in getattr(written, "__dict__", ()):
        return getattr(written, TERM)
    if find_layout(type(written)):
        layout = layout_of(written, "component")
        if not layout.shared:
            raise DeclarationError(
                f"Only a shared component's value is a filter. Use `With[{layout.name}]`, or declare "
                f'{layout.name} with `storage="shared"`.'
            )
        return SharedValue(layout, shared_value(layout, layout.pack(written)))
    return None
