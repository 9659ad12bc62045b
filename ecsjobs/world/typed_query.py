"""`Query` as a user's type checker sees it, with the types of its items. At run time it is `query.Query`.

Items are known for up to four data terms, followed by any filters. Otherwise they are `Any`.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, Protocol, TypeVar, TypeVarTuple, Unpack, overload

from ecsjobs.world import query

if TYPE_CHECKING:
    from ecsjobs.schema.vocabulary import FilterWord as F

    Ts = TypeVarTuple("Ts")
    A = TypeVar("A")
    B = TypeVar("B")
    C = TypeVar("C")
    D = TypeVar("D")
    Out = TypeVar("Out", covariant=True)

    class _Has(Protocol[Out]):
        """A query by its terms. `Query[A, F]` itself would not match `Query[A, With[B]]`."""

        def _terms(self) -> Out: ...

    class _Gives(Protocol[Out]):
        def _item(self) -> Out: ...

    class Query(query.Query[Unpack[Ts]]):  # noqa: UP044 - Jedi completes nothing behind `*Ts`
        """The entities that match some terms, as in `Query[Entity, Read[Position], With[Enemy]]`."""

        def __iter__(self: _Gives[A]) -> Iterator[A]: ...
        def __getitem__(self: _Gives[A], entity: int) -> A: ...
        def single(self: _Gives[A]) -> A: ...
        def within(self: _Gives[A], *place_and_radius: float, **named: float) -> Iterator[A]: ...
        def at(self: _Gives[A], *place: int, **named: int) -> Sequence[A]: ...
        def around(self: _Gives[A], *place: int, **named: int) -> Sequence[A]: ...

        def _terms(self) -> tuple[*Ts]: ...

        # The first that matches wins. Every other one keeps a filter from being taken for data.
        @overload
        def _item(self: _Has[tuple[F, *tuple[object, ...]]]) -> Any: ...
        @overload
        def _item(self: _Has[tuple[A, *tuple[F, ...]]]) -> A: ...  # type: ignore[overload-overlap]
        @overload
        def _item(self: _Has[tuple[object, F, *tuple[object, ...]]]) -> Any: ...
        @overload
        def _item(self: _Has[tuple[A, B, *tuple[F, ...]]]) -> tuple[A, B]: ...  # type: ignore[overload-overlap]
        @overload
        def _item(self: _Has[tuple[object, object, F, *tuple[object, ...]]]) -> Any: ...
        @overload
        def _item(self: _Has[tuple[A, B, C, *tuple[F, ...]]]) -> tuple[A, B, C]: ...  # type: ignore[overload-overlap]
        @overload
        def _item(self: _Has[tuple[object, object, object, F, *tuple[object, ...]]]) -> Any: ...
        @overload
        def _item(self: _Has[tuple[A, B, C, D, *tuple[F, ...]]]) -> tuple[A, B, C, D]: ...
        @overload
        def _item(self) -> Any: ...
        def _item(self) -> Any: ...
else:
    Query = query.Query
