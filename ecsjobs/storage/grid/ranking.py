"""One search for the nearest points: what it asks, and the best that it has been offered.

Points rank by their squared distance in float64, and then by id. A few are kept sorted, and many in a heap.
"""

from __future__ import annotations

import ctypes

from ecsjobs.native.compiler import inline, outlined
from ecsjobs.native.simd import LANES, insert_pair
from ecsjobs.native.structs import Many, Struct, address, at, float64s_at, size_of, words_at
from ecsjobs.native.system import rarely
from ecsjobs.storage.grid.cells import GridRecord
from ecsjobs.storage.grid.search import (
    RESCALE,
    SEARCH_BYTES,
    SMALLEST_SQUARE,
    Search,
    aim,
    is_within,
    squared_gap,
)

MOST_SORTED = 8 * LANES
NOBODY = 2**63 - 1  # it ranks after every id


class Nearest(Struct):
    """The caller sets the first six fields. Working memory follows it, up to `NEAREST_BYTES`."""

    given_x: float
    given_y: float
    given_z: float
    radius: float
    precision: int
    exclude: int
    k: int
    x: float  # the place, rounded and wrapped
    y: float
    z: float
    scale: float  # of every gap, before it is squared
    sure: float  # a square up to this is within the radius, however that rounds
    last_square: float  # a point must rank before these two
    last_id: int
    squares: Many[float]
    ids: Many[int]
    count: int  # in the heap
    has_underflowed: int


_EDGE = ctypes.sizeof(Nearest)  # where each part of the working memory starts
_SORTED = _EDGE + ctypes.sizeof(Search)
SCRATCH = _SORTED + 16 * MOST_SORTED + 64  # for the search of the grid or of the tree
NEAREST_BYTES = SCRATCH + SEARCH_BYTES + 512


@inline
def own_room(found: Nearest) -> int:
    """For `MOST_SORTED` squares and ids, on whole cache lines."""
    return address(found) + _SORTED + 63 & -64


@inline
def start_ranking(found: Nearest, bound: float) -> None:
    found.last_square, found.last_id, found.count = bound, NOBODY, 0
    squares, ids = found.squares, found.ids
    for first in range(0, found.k if found.k <= MOST_SORTED else 0, LANES):
        for lane in range(LANES):
            squares[first + lane], ids[first + lane] = bound, NOBODY


@inline
def square_to(index: GridRecord, found: Nearest, x: float, y: float, z: float, scale: float) -> float:
    axes = index.axes
    square = squared_gap(x, found.x, axes[0].wrap, scale) + squared_gap(y, found.y, axes[1].wrap, scale)
    return square + squared_gap(z, found.z, axes[2].wrap, scale) if index.axis_count == 3 else square


@inline
def needs_a_look(found: Nearest, square: float) -> bool:
    """Whether rounding may decide, so that `admits` must."""
    return rarely((square < SMALLEST_SQUARE) | (square > found.sure))


@outlined
def admits(index: GridRecord, found: Nearest, x: float, y: float, z: float, square: float) -> bool:
    """Whether a point is within the radius, as `within` has it. Also notes a square that has lost digits."""
    if square < SMALLEST_SQUARE and square_to(index, found, x, y, z, RESCALE) > 0:
        found.has_underflowed = 1
    if square <= found.sure:
        return True
    edge = at(Search, address(found) + size_of(Nearest))
    aim(index, edge, found.given_x, found.given_y, found.given_z, found.radius, found.precision)
    return is_within(index, edge, x, y, z)


@inline
def ranks_before(square: float, entity: int, other_square: float, other: int) -> bool:
    return (square < other_square) | ((square == other_square) & (entity < other))


@outlined
def _sink(found: Nearest, place: int, count: int, square: float, entity: int) -> None:
    """Put a point at `place` in the heap or below it. The root ranks last."""
    squares, ids = found.squares, found.ids
    while 2 * place + 1 < count:
        child, other = 2 * place + 1, min(2 * place + 2, count - 1)
        child += ranks_before(squares[child], ids[child], squares[other], ids[other])
        if not ranks_before(square, entity, squares[child], ids[child]):
            break
        squares[place], ids[place], place = squares[child], ids[child], child
    squares[place], ids[place] = square, entity


@inline
def _make_heap(found: Nearest) -> None:
    for place in range((found.count >> 1) - 1, -1, -1):
        _sink(found, place, found.count, found.squares[place], found.ids[place])


@outlined
def _offer_to_heap(found: Nearest, square: float, entity: int) -> None:
    if not ranks_before(square, entity, found.last_square, found.last_id):
        return
    if found.count == found.k:
        _sink(found, 0, found.k, square, entity)
    else:
        found.squares[found.count], found.ids[found.count] = square, entity
        found.count += 1
        if found.count < found.k:
            return
        _make_heap(found)
    found.last_square, found.last_id = found.squares[0], found.ids[0]


@inline
def offer(found: Nearest, square: float, entity: int) -> None:
    """The sorted ones take it without a branch on its rank, which no processor could predict."""
    k, squares, ids = found.k, found.squares, found.ids
    if rarely(k > MOST_SORTED):
        _offer_to_heap(found, square, entity)
        return
    first = k - 1 & -LANES
    while first:  # from the back: each eight take the later of this point and the last before them
        stays = ranks_before(squares[first - 1], ids[first - 1], square, entity)
        next_square, next_id = square if stays else squares[first - 1], entity if stays else ids[first - 1]
        insert_pair(address(squares) + 8 * first, address(ids) + 8 * first, next_square, next_id)
        first -= LANES
    insert_pair(address(squares), address(ids), square, entity)


@inline
def end_offers(found: Nearest) -> None:
    """Bring `last_square` and `last_id` up to date. After each offer, that would make the next one wait."""
    if found.k <= MOST_SORTED:
        found.last_square, found.last_id = found.squares[found.k - 1], found.ids[found.k - 1]


@inline
def end_ranking(found: Nearest) -> int:
    """Leaves them in order, and returns how many there are."""
    squares, ids, count = found.squares, found.ids, found.count
    if found.k <= MOST_SORTED:
        count = found.k
        while count and ids[count - 1] == NOBODY:
            count -= 1
        return count
    _make_heap(found)
    for end in range(count - 1, 0, -1):
        square, entity, squares[end], ids[end] = squares[end], ids[end], squares[0], ids[0]
        _sink(found, 0, end, square, entity)
    return count


@inline
def use_room(found: Nearest, room: int, count: int) -> None:
    found.squares, found.ids = float64s_at(room), words_at(room + 8 * count)
