"""Finds a grid's nearest points, at a cost that follows how many are wanted.

A search starts with one cell's width, and widens until it has them. When such searches have been dear, the
rest use `tree`. Either way `ranking` decides, so the answer does not depend on which was used.
"""

from __future__ import annotations

import math

from ecsjobs.native.compiler import inline, outlined
from ecsjobs.native.entry import entry
from ecsjobs.native.structs import address, at, size_of, words_at
from ecsjobs.native.system import free, reallocate
from ecsjobs.storage.grid.cells import GridRecord, coordinate, entity_of, is_a_place, wrapped
from ecsjobs.storage.grid.ranking import (
    MOST_SORTED,
    SCRATCH,
    Nearest,
    admits,
    end_offers,
    end_ranking,
    needs_a_look,
    offer,
    own_room,
    square_to,
    start_ranking,
    use_room,
)
from ecsjobs.storage.grid.search import (
    LARGEST_SQUARE,
    RESCALE,
    SINGLE_ERROR,
    SINGLE_GAPS,
    SMALLEST_SQUARE,
    Hits,
    Search,
    has_next,
    narrowed,
    start_search,
    take_next,
)
from ecsjobs.storage.grid.tree import Tree, build_tree, is_worth_building, note_waste
from ecsjobs.storage.grid.tree_search import HIT_COST, search_tree

NEGATIVE_K = "`k_nearest` needs a `k` of 0 or more"
_RUN_COST, _ROUND_COST = 16, 128  # in distances tested
_FAIR_COST, _FAIR_COST_EACH = 1024, 64  # about what the tree takes: for a search, and for each point found
_FAIR_COST_LIVE = 2048  # and to follow a move
_SHORTEST, _LONGEST = 2.0**-449, 2.0**499  # lengths whose squares keep their digits


@inline
def _scan(index: GridRecord, found: Nearest, search: Search, reach: float, low: float, high: float) -> int:
    """Offer the points within `reach` whose squares are above `low`, up to `high`. Returns the cost."""
    hits, cost = at(Hits, address(search) - size_of(Hits)), _ROUND_COST
    start_search(index, hits, search, found.given_x, found.given_y, found.given_z, reach, 0)
    while has_next(index, hits):
        point, cost = take_next(hits), cost + HIT_COST
        x, y, z = coordinate(index, point, 0), coordinate(index, point, 1), coordinate(index, point, 2)
        square, entity = square_to(index, found, x, y, z, found.scale), entity_of(index, point)
        is_new = low < square <= high and entity != found.exclude
        if is_new and (not needs_a_look(found, square) or admits(index, found, x, y, z, square)):
            offer(found, square, entity)
    end_offers(found)
    runs = search.y_count * search.z_count * (search.x_count if index.is_live else 1)
    return cost + search.tested + _RUN_COST * runs


@inline
def _search_cells(index: GridRecord, found: Nearest, farthest: float, fair: int) -> bool:
    """In ever wider rings. False if it gives up, since the tree has become worth its cost."""
    search, scale = at(Search, address(found) + SCRATCH + size_of(Hits)), found.scale
    reach, low, cost = max(index.cell, _SHORTEST / scale), -1.0, -fair
    while not is_worth_building(index):
        is_last = 1.5 * reach >= farthest or reach * scale > _LONGEST
        high = math.inf if is_last else (reach * scale) * (reach * scale)
        cost += _scan(index, found, search, farthest if is_last else reach, low, high)
        if cost > 0:
            note_waste(index, cost)
            cost = 0
        if found.last_square <= high:
            return True
        is_widest = search.x_count * search.y_count * search.z_count == index.bucket_count
        reach, low = farthest if is_widest else 2 * reach, high
    return False


@inline
def _rounding(index: GridRecord, found: Nearest) -> float:
    """More than a search's precision can move the edge of its radius."""
    widest = 0.0
    for number in range(index.axis_count if found.precision & SINGLE_GAPS else 0):
        widest = max(widest, index.axes[number].wrap if index.axes[number].wrap < math.inf else 0.0)
    return 2 * SINGLE_ERROR * (found.radius + widest) if found.radius < math.inf else 0.0


@outlined
def _rank(index: GridRecord, found: Nearest, scale: float) -> int:
    """One whole search, with gaps multiplied by `scale`. Returns how many points it found."""
    rounding, fair = _rounding(index, found), _FAIR_COST + _FAIR_COST_EACH * found.k
    fair += _FAIR_COST_LIVE if index.is_live else 0
    inner = min((found.radius - rounding) * scale, _LONGEST if rounding else math.inf)
    farthest = min(found.radius + rounding, 2 * _SHORTEST if scale > 1 else math.inf)
    outer = max(farthest * scale, _SHORTEST)
    found.scale, found.sure = scale, inner * inner if inner > _SHORTEST else -1.0
    start_ranking(found, outer * outer)
    if not _search_cells(index, found, farthest, fair):
        if not at(Tree, index.tree).is_built.load():
            build_tree(index)
        start_ranking(found, outer * outer)
        cost = search_tree(index, found) - fair
        if index.is_live and cost > 0:
            note_waste(index, cost)
    return end_ranking(found)


@inline
def _rank_again(
    index: GridRecord, found: Nearest, target: int, scale: float, low: float, high: float
) -> None:
    """For the points whose squares float64 did not hold. The others keep their places, if not their order."""
    for number in range(_rank(index, found, scale)):
        if low <= found.squares[number] <= high:
            words_at(target)[number] = found.ids[number]


@entry
def find_nearest(index: GridRecord, found: Nearest, target: int, k: int) -> int:
    """Writes at most `k` ids at `target`. Returns how many, or -1 if memory ran out."""
    x, y, z, axes = found.given_x, found.given_y, found.given_z, index.axes
    if not (k and found.radius >= 0 and is_a_place(x, y, z)):
        return 0
    if found.precision & SINGLE_GAPS:
        x, y, z = found.given_x, found.given_y, found.given_z = narrowed(x), narrowed(y), narrowed(z)
    found.x, found.y, found.z = wrapped(x, axes[0].wrap), wrapped(y, axes[1].wrap), wrapped(z, axes[2].wrap)
    found.k, found.has_underflowed = k, 0
    room = own_room(found) if k <= MOST_SORTED else reallocate(0, 16 * k)
    if room == 0:
        return -1
    use_room(found, room, max(k, MOST_SORTED))
    count = _rank(index, found, 1.0)
    for number in range(count):
        words_at(target)[number] = found.ids[number]
    has_overflowed = count > 0 and found.squares[count - 1] == math.inf
    if found.has_underflowed:
        _rank_again(index, found, target, RESCALE, 0.0, SMALLEST_SQUARE * RESCALE * RESCALE)
    if has_overflowed:
        _rank_again(index, found, target, 1 / RESCALE, LARGEST_SQUARE / RESCALE / RESCALE, math.inf)
    if k > MOST_SORTED:
        free(room)
    return count
