"""Lists the members in or around a cell, counts them, and finds empty cells.

Only a live lattice has unsorted cells or counts that are out of date, so a parallel system writes nothing.
"""

from __future__ import annotations

import ctypes

from ecsjobs.native.compiler import inline, native, outlined, prebuilt
from ecsjobs.native.entry import entry
from ecsjobs.native.log import Log, push, reserve
from ecsjobs.native.structs import Many, Struct, address, at, int32s_at, size_of, words_at
from ecsjobs.native.system import rarely
from ecsjobs.storage.lattice.building import number_of, recount
from ecsjobs.storage.lattice.records import (
    BLOCK_SHIFT,
    OUTSIDE,
    Lattice,
    cell_at,
    cell_number,
    first_in,
    member_at,
    onto,
    place_of,
    set_first,
)
from ecsjobs.storage.query.views import row_matches
from ecsjobs.storage.records import TableRecord

ONE_CELL, MOORE, VON_NEUMANN = range(3)  # the forms of a region
_BATCH, _FAR = 64, 2**61
_SMALL_RADIUS = 3  # a square of it has fewer cells than a batch has room for


class Region(Struct):
    """Some cells, and a cursor over them a line at a time. Room for a batch of members follows it."""

    x: int
    y: int
    z: int
    radius: int
    form: int
    dx: int  # the offsets from the centre that it is at, and the last of each
    dy: int
    dz: int
    last_dx: int
    last_dy: int
    last_dz: int
    line: int  # the number of the line's first cell
    skipped: int  # the `dx` of the centre, if that is in the line and left out
    member: int  # the next, of a cell that is partly listed


class Listed(Struct):
    """The unread part of a region's batch. It stands apart, so that a loop can keep it in registers."""

    region: Region
    next: int  # the address of an int32
    end: int


REGION_BYTES = ctypes.sizeof(Region) + 4 * _BATCH


@inline
def _offsets(lattice: Lattice, centre: int, side: int, reach: int) -> tuple[int, int]:
    """The first and the last along an axis. Where it wraps, each cell has its shortest."""
    if lattice.wraps:
        return max(-reach, -(side - 1 >> 1)), min(reach, side >> 1)
    return max(-reach, -centre), min(reach, side - 1 - centre)


@inline
def aim(lattice: Lattice, region: Region, x: int, y: int, z: int, radius: int, form: int) -> None:
    if lattice.wraps:
        x, y, z = onto(x, lattice.x_side), onto(y, lattice.y_side), onto(z, lattice.z_side)
    region.x, region.y, region.z = (
        min(max(x, -_FAR), _FAR),
        min(max(y, -_FAR), _FAR),
        min(max(z, -_FAR), _FAR),
    )
    region.radius, region.form = min(max(radius, -1), _FAR), form
    first, region.last_dz = _offsets(lattice, region.z, lattice.z_side, region.radius)
    region.dz, region.dy, region.last_dy, region.dx, region.last_dx, region.member = first - 1, 0, 0, 1, 0, 0


@inline
def _near(coordinate: int, side: int) -> int:
    return coordinate + side if coordinate < 0 else coordinate - side if coordinate >= side else coordinate


@inline
def _next_line(lattice: Lattice, region: Region) -> bool:
    narrows = region.form == VON_NEUMANN
    region.dy += 1
    while region.dy > region.last_dy:
        if region.dz >= region.last_dz:
            return False
        region.dz += 1
        reach = region.radius - narrows * abs(region.dz)
        region.dy, region.last_dy = _offsets(lattice, region.y, lattice.y_side, reach)
    reach = region.radius - narrows * (abs(region.dz) + abs(region.dy))
    region.dx, region.last_dx = _offsets(lattice, region.x, lattice.x_side, reach)
    y, z = _near(region.y + region.dy, lattice.y_side), _near(region.z + region.dz, lattice.z_side)
    region.line = (z * lattice.y_side + y) * lattice.x_side
    region.skipped = 0 if region.dy | region.dz == 0 and region.form != ONE_CELL else 2 * _FAR
    return True


@outlined
def _sort(lattice: Lattice, place: int) -> None:
    """Newcomers lie near the front. They are sorted by Shell's method, and merged with the rest."""
    numbers, count, unsorted, number = int32s_at(lattice.scratch.data), 0, 0, first_in(lattice, place)
    while number:
        unsorted = count if count and number < numbers[count - 1] else unsorted
        numbers[count], count, number = number, count + 1, member_at(lattice, number).following
    gap = unsorted
    while gap > 1:
        gap = gap // 3 + 1
        for start in range(gap, unsorted):
            index = start
            while index >= gap and numbers[index - gap] > numbers[index]:
                numbers[index - gap], numbers[index] = numbers[index], numbers[index - gap]
                index -= gap
    front, back, following = unsorted, count, 0
    while front or back > unsorted:
        if back == unsorted or (front and numbers[front - 1] > numbers[back - 1]):
            front -= 1
            number = numbers[front]
        else:
            back -= 1
            number = numbers[back]
        member_at(lattice, number).following, member_at(lattice, following).previous = following, number
        following = number
    cell_at(lattice, place).is_unsorted = member_at(lattice, following).previous = 0
    set_first(lattice, place, following)


@native
def _next_batch(lattice: Lattice, region: Region) -> int:
    """A cell of at most one member is listed without a branch, which no processor could predict."""
    batch, heads = int32s_at(address(region) + size_of(Region)), int32s_at(lattice.heads.data)
    found, number, side = 0, region.member, lattice.x_side
    while found < _BATCH:
        if number:
            batch[found], found, number = number, found + 1, member_at(lattice, number).following
            continue
        if region.dx > region.last_dx and not _next_line(lattice, region):
            break
        dx, x, line, skipped = region.dx, region.x, region.line, region.skipped
        last = min(region.last_dx, dx + _BATCH - found - 1)
        while dx <= last:
            place = place_of(lattice, line + _near(x + dx, side))
            first, dx = heads[place] * (dx != skipped), dx + 1
            if rarely(first < 0):
                if cell_at(lattice, place).is_unsorted:
                    _sort(lattice, place)
                number = first_in(lattice, place)
                break
            batch[found] = first
            found += first != 0
        region.dx = dx
    region.member = number
    return found


@inline
def _refill(lattice: Lattice, listed: Listed) -> bool:
    listed.next = address(listed.region) + size_of(Region)
    listed.end = listed.next + 4 * _next_batch(lattice, listed.region)
    return listed.next != listed.end


@inline
def _list_small(lattice: Lattice, batch: Many[int], x: int, y: int, radius: int, form: int) -> int:
    """The usual search, which unrolls: in a plane, clear of its edges, with no cell crowded. Or else -1."""
    if not (0 <= radius <= _SMALL_RADIUS and lattice.mask == 0 and lattice.axis_count == 2):
        return -1
    if not (radius <= x < lattice.x_side - radius and radius <= y < lattice.y_side - radius):
        return -1
    heads, side, found, signs = int32s_at(lattice.heads.data), lattice.x_side, 0, 0
    for dy in range(-radius, radius + 1):
        for dx in range(-radius, radius + 1):
            if form == ONE_CELL or (dx | dy and (form == MOORE or abs(dx) + abs(dy) <= radius)):
                first = batch[found] = heads[(y + dy) * side + x + dx]
                found, signs = found + (first != 0), signs | first
    return found if signs >= 0 else -1


@prebuilt
@inline
def start_listing(
    lattice: Lattice, listed: Listed, region: Region, x: int, y: int, z: int, radius: int, form: int
) -> None:
    listed.region, listed.next = region, address(region) + size_of(Region)
    found = _list_small(lattice, int32s_at(listed.next), x, y, radius, form)
    if found < 0:
        aim(lattice, region, x, y, z, radius, form)
        found = _next_batch(lattice, region)
    listed.end = listed.next + 4 * found


@prebuilt
@inline
def next_member(lattice: Lattice, listed: Listed, filters: bool) -> int:
    """0 after the last. A batch that is not full was the last."""
    while True:
        if rarely(listed.next == listed.end) and not (
            listed.end == address(listed.region) + size_of(Region) + 4 * _BATCH and _refill(lattice, listed)
        ):
            return 0
        number = int32s_at(listed.next)[0]
        member, listed.next = member_at(lattice, number), listed.next + 4
        if not filters or row_matches(lattice.view, member.match, member.row):
            return number


@native
def _recount_noted(lattice: Lattice) -> None:
    """A switch takes effect at once, though a move waits for the turn to end."""
    moves = lattice.moves
    for place in range(lattice.member_count if moves.overflowed else moves.noted.size >> 3):
        number = place + 1 if moves.overflowed else number_of(lattice, words_at(moves.noted.data)[place])
        if number:
            recount(lattice, member_at(lattice, number))


@prebuilt
@inline
def count_members(
    lattice: Lattice, region: Region, x: int, y: int, z: int, radius: int, form: int, filters: bool
) -> int:
    if filters:
        _recount_noted(lattice)
    if form == ONE_CELL:
        number = cell_number(lattice, x, y, z)
        return 0 if number == OUTSIDE else cell_at(lattice, place_of(lattice, number)).count
    aim(lattice, region, x, y, z, radius, form)
    count = 0
    while _next_line(lattice, region):
        for dx in range(region.dx, region.last_dx + 1):
            place = place_of(lattice, region.line + _near(region.x + dx, lattice.x_side))
            count += cell_at(lattice, place).count * (dx != region.skipped)
    return count


@prebuilt
@inline
def empty_choices(lattice: Lattice, filters: bool) -> int:
    """How many numbers `empty_cell` takes; 0 if the lattice is full."""
    if filters:
        _recount_noted(lattice)
    return lattice.cell_count - lattice.occupied if lattice.blocks else lattice.cell_count


@prebuilt
@native
def empty_cell(lattice: Lattice, choice: int) -> int:
    """The empty cell of this rank. Or, where most are empty: this cell, or OUTSIDE to have another drawn."""
    if lattice.blocks == 0:
        return OUTSIDE if cell_at(lattice, place_of(lattice, choice)).count else choice
    tree, block, step = int32s_at(lattice.vacancies.data), 0, 1
    while 2 * step <= lattice.blocks:
        step *= 2
    while step:
        passed = tree[block + step] if block + step <= lattice.blocks else choice + 1
        block, choice, step = (
            block + step * (passed <= choice),
            choice - passed * (passed <= choice),
            step >> 1,
        )
    place = (block << BLOCK_SHIFT) - 1
    while choice >= 0:
        place += 1
        choice -= cell_at(lattice, place).count == 0
    return place


@entry
def ask_lattice(lattice: Lattice, listed: Listed, found: Log) -> int:
    """For Python, which leaves its arguments in the region: the count; or with `found`, all the ids."""
    region = listed.region
    if not found:
        return count_members(
            lattice, region, region.x, region.y, region.z, region.radius, region.form, lattice.filters != 0
        )
    start_listing(lattice, listed, region, region.x, region.y, region.z, region.radius, region.form)
    number = next_member(lattice, listed, False)
    while number:
        if not reserve(found, 8):
            return -1
        member = member_at(lattice, number)
        push(found, at(TableRecord, member.match[0]).ids[member.row])
        number = next_member(lattice, listed, False)
    return 0


@entry
def ask_for_empty(lattice: Lattice, choice: int) -> int:
    """For Python: `empty_cell`, or given a negative number, `empty_choices`."""
    return empty_choices(lattice, lattice.filters != 0) if choice < 0 else empty_cell(lattice, choice)
