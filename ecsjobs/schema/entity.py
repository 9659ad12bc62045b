"""Entity ids: a generation in the high half of an int64, a slot index in the low half."""

INDEX_BITS = 32
INDEX_MASK = 2**INDEX_BITS - 1


class Entity(int):
    """An entity's id. Generations start at 1, so no live id is 0; provisional ids are negative."""

    __slots__ = ()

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
