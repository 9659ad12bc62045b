"""Entity ids: a generation in the high half of an int64, a slot index in the low half."""

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any, Self, SupportsIndex

INDEX_BITS = 32
INDEX_MASK = 2**INDEX_BITS - 1


class Entity(int):
    """An entity's id. Generations start at 1, so no live id is 0; provisional ids are negative."""

    __slots__ = ()

    if TYPE_CHECKING:
        # To a type checker, `__set__` says what a field of this type takes: an id, or a batch of them.
        def __get__(self, owner: object, kind: object = None, /) -> Self: ...
        def __set__(self, owner: object, ids: SupportsIndex | Iterable[SupportsIndex], /) -> None: ...

        # In a chunk system it is an array.
        def __len__(self) -> int: ...
        def __iter__(self) -> Iterator[Any]: ...
        def __getitem__(self, index: Any, /) -> Any: ...
        def __setitem__(self, index: Any, ids: Any, /) -> None: ...

    @property
    def index(self) -> int:
        return self & INDEX_MASK

    @property
    def generation(self) -> int:
        return self >> INDEX_BITS

    def __repr__(self) -> str:
        if self <= 0:
            return "Entity(provisional)" if self else "NO_ENTITY"
        return f"Entity(index={self.index}, generation={self.generation})"


NO_ENTITY = Entity(0)
