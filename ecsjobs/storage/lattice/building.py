"""Fills a lattice as its system begins, and moves members between its cells."""

from __future__ import annotations

from ecsjobs.jobs.graph import FINISH, PREPARE
from ecsjobs.native.compiler import inline, native
from ecsjobs.native.entry import entry
from ecsjobs.native.log import reserve
from ecsjobs.native.structs import Many, at, int32s_at, size_of, words_at
from ecsjobs.native.system import zero_bytes
from ecsjobs.schema.entity import INDEX_MASK
from ecsjobs.storage.lattice.records import (
    BLOCK_SHIFT,
    OUTSIDE,
    Cell,
    Coordinate,
    Lattice,
    LatticeMember,
    cell_at,
    cell_number,
    first_in,
    member_at,
    place_of,
    set_first,
)
from ecsjobs.storage.query.blocks import signed_at
from ecsjobs.storage.query.views import match_at, own_row, row_matches
from ecsjobs.storage.records import Column, Component, TableRecord

_DENSE_CELLS, _CELLS_A_MEMBER, _MOST_PLACES = 1 << 14, 16, 2**31 - 1
_SORTED_AT_ONCE = 8  # a member that belongs further back in its cell waits for a search to sort it


@inline
def _coordinate(coordinate: Coordinate, columns: Many[Column], row: int) -> int:
    column = columns[coordinate.column]
    return signed_at(column.data + row * column.size, coordinate.size) & coordinate.mask


@inline
def _cell_of(lattice: Lattice, match: Many[int], row: int) -> int:
    row, columns = (
        own_row(lattice.view, match, lattice.component, row, 0),
        at(Column, match[1 + lattice.component]),
    )
    if row < 0:
        return OUTSIDE
    x, y = (
        _coordinate(lattice.coordinates[0], columns, row),
        _coordinate(lattice.coordinates[1], columns, row),
    )
    return cell_number(
        lattice, x, y, _coordinate(lattice.coordinates[2], columns, row) if lattice.axis_count == 3 else 0
    )


@inline
def _claim(lattice: Lattice, number: int) -> int:
    if number == OUTSIDE:
        return OUTSIDE
    place = place_of(lattice, number)
    if lattice.mask and words_at(lattice.keys.data)[place] == 0:
        words_at(lattice.keys.data)[place] = number + 1
        lattice.key_count += 1
    return place


@inline
def _make_room(lattice: Lattice, rows: int) -> bool:
    places, lattice.mask = lattice.cell_count, 0
    if places > min(max(_CELLS_A_MEMBER * rows, _DENSE_CELLS), _MOST_PLACES):
        places = 16
        while places < 4 * rows:
            places *= 2
        lattice.mask = places - 1
    lattice.blocks = (places - 1 >> BLOCK_SHIFT) + 1 if 2 * rows > lattice.cell_count else 0
    keys = 8 * places if lattice.mask else 0
    if not (
        reserve(lattice.members, (rows + 1) * size_of(LatticeMember))
        and reserve(lattice.heads, 4 * places)
        and reserve(lattice.cells, places * size_of(Cell))
        and reserve(lattice.keys, keys)
        and reserve(lattice.vacancies, 4 * (lattice.blocks + 1))
        and reserve(lattice.scratch, 4 * rows if lattice.moves else 0)
    ):
        return False
    zero_bytes(lattice.heads.data, 4 * places)
    zero_bytes(lattice.cells.data, places * size_of(Cell))
    zero_bytes(lattice.keys.data, keys)
    lattice.member_count, lattice.key_count, lattice.occupied = rows, 0, 0
    member_at(lattice, 0).following = 0
    return True


@inline
def _count_vacancies(lattice: Lattice) -> None:
    tree, blocks = int32s_at(lattice.vacancies.data), lattice.blocks
    zero_bytes(lattice.vacancies.data, 4 * (blocks + 1))
    for block in range(1, blocks + 1):
        empty = tree[block]
        for place in range(block - 1 << BLOCK_SHIFT, min(block << BLOCK_SHIFT, lattice.cell_count)):
            empty += cell_at(lattice, place).count == 0
        tree[block], above = empty, block + (block & -block)
        if above <= blocks:
            tree[above] += empty


@inline
def _find_places_quickly(lattice: Lattice, match: Many[int], first: int, count: int) -> bool:
    """Sets each row's `place` in a tight loop. False unless all lie in an unhashed plane, by `i32` fields."""
    across, down = lattice.coordinates[0], lattice.coordinates[1]
    is_sparse = bool(at(Component, lattice.view.components[lattice.component]).positions)
    if lattice.mask or lattice.axis_count == 3 or is_sparse or match[1 + lattice.component] == 0:
        return False
    columns = at(Column, match[1 + lattice.component])
    is_signed = across.mask == down.mask == -1
    if not (is_signed and columns[across.column].size == columns[down.column].size == 4):
        return False
    xs, ys = int32s_at(columns[across.column].data), int32s_at(columns[down.column].data)
    members, width, height, is_inside = (
        at(LatticeMember, lattice.members.data),
        lattice.x_side,
        lattice.y_side,
        True,
    )
    for row in range(count):
        is_inside &= (0 <= xs[row] < width) & (0 <= ys[row] < height)
        members[first + row].place = ys[row] * width + xs[row]
    return is_inside


@entry
def fill(lattice: Lattice) -> int:
    """Negative if memory ran out."""
    view, number = lattice.view, 0
    for each in range(view.count):
        table = at(TableRecord, match_at(view, each)[0])
        if not reserve(lattice.firsts, 8 * (table.number + 1)):
            return -1
        words_at(lattice.firsts.data)[table.number], number = number + 1, number + table.count
    if not _make_room(lattice, number):
        return -1
    takes_all = view.changed_words == 0 and view.test_words == 0
    for each in range(view.count - 1, -1, -1):  # backwards, since each goes to the front of its cell
        match = match_at(view, each)
        count = at(TableRecord, match[0]).count
        has_places = _find_places_quickly(lattice, match, number - count + 1, count)
        for row in range(count - 1, -1, -1):
            member, counts = member_at(lattice, number), takes_all or row_matches(view, match, row)
            place = OUTSIDE
            if counts or lattice.moves:
                place = member.place if has_places else _claim(lattice, _cell_of(lattice, match, row))
            member.match, member.row, member.place, member.counts = match, row, place, counts
            if place != OUTSIDE:
                cell, first = cell_at(lattice, place), first_in(lattice, place)
                member.following, member.previous, member_at(lattice, first).previous = first, 0, number
                set_first(lattice, place, number)
                lattice.occupied += counts & (cell.count == 0)
                cell.count += counts
            number -= 1
    _count_vacancies(lattice)
    return 0


@entry
def build_lattice(lattice: Lattice, worker: int, begin: int, end: int) -> int:
    """The job that precedes the system."""
    return 1 if worker == PREPARE else 0 if worker == FINISH else fill(lattice)


@native
def _add_to_count(lattice: Lattice, place: int, change: int) -> None:
    if place == OUTSIDE or change == 0:
        return
    cell = cell_at(lattice, place)
    cell.count += change
    if cell.count == max(change, 0):  # it has just become empty, or stopped being so
        lattice.occupied += change
        block = (place >> BLOCK_SHIFT) + 1
        while block <= lattice.blocks:
            int32s_at(lattice.vacancies.data)[block] -= change
            block += block & -block


@native
def recount(lattice: Lattice, member: LatticeMember) -> None:
    """After its switches may have changed."""
    counts = int(row_matches(lattice.view, member.match, member.row))
    _add_to_count(lattice, member.place, counts - member.counts)
    member.counts = counts


@inline
def _leave(lattice: Lattice, member: LatticeMember) -> None:
    if member.previous:
        member_at(lattice, member.previous).following = member.following
    member_at(lattice, member.following).previous = member.previous
    set_first(lattice, member.place, first_in(lattice, member.place) if member.previous else member.following)


@inline
def _join(lattice: Lattice, number: int, place: int) -> None:
    previous, following, steps = 0, first_in(lattice, place), 0
    while 0 < following < number and steps < _SORTED_AT_ONCE:
        previous, following, steps = following, member_at(lattice, following).following, steps + 1
    cell_at(lattice, place).is_unsorted |= 0 < following < number
    member_at(lattice, number).previous, member_at(lattice, number).following = previous, following
    member_at(lattice, following).previous = number
    if previous:
        member_at(lattice, previous).following = number
    set_first(lattice, place, first_in(lattice, place) if previous else number)


@inline
def number_of(lattice: Lattice, entity: int) -> int:
    """A placed entity's member, or 0."""
    slot = lattice.view.state.slots[entity & INDEX_MASK]
    return words_at(lattice.firsts.data)[slot.table] + slot.row if lattice.view.by_table[slot.table] else 0


@entry
def follow_member(lattice: Lattice, entity: int) -> int:
    number = number_of(lattice, entity)
    if number == 0:
        return 0
    member = member_at(lattice, number)
    if lattice.filters:
        recount(lattice, member)
    place = _claim(lattice, _cell_of(lattice, member.match, member.row))
    if place != member.place:
        if member.place != OUTSIDE:
            _leave(lattice, member)
        if place != OUTSIDE:
            _join(lattice, number, place)
        _add_to_count(lattice, member.place, -member.counts)
        _add_to_count(lattice, place, member.counts)
        member.place = place
    is_full = 2 * lattice.key_count > lattice.mask + 1  # cells left behind keep their keys
    return fill(lattice) if is_full else 0
