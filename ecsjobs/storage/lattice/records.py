"""A lattice's records, and how coordinates find their cell.

Each cell has a doubly linked list of its members, so a move takes constant time however crowded the cell is.
A search gives them in the order of the query. Where the entities are few for the lattice, the cells in use
lie in a hash table, so that memory and the time to build follow the entities.
"""

from __future__ import annotations

from ecsjobs.native.compiler import inline
from ecsjobs.native.log import Log
from ecsjobs.native.structs import Int32, Many, Struct, at, int32s_at, words_at
from ecsjobs.storage.query.moves import Moves
from ecsjobs.storage.query.views import View

OUTSIDE = -1
BLOCK_SHIFT = 4  # `Lattice.vacancies` counts the cells in blocks


class LatticeMember(Struct):
    """One row of a matched table. They are numbered from 1 in the order of the query, and 0 is none."""

    match: Many[int]
    row: Int32
    following: Int32
    previous: Int32
    place: Int32  # of its `Cell`, or OUTSIDE
    counts: Int32  # whether it passed the query's filters when last looked at


class Cell(Struct):
    count: Int32  # of its members that count
    is_unsorted: Int32


class Coordinate(Struct):
    column: int
    size: int
    mask: int  # that makes an unsigned number of it, or -1


class Lattice(Struct):
    view: View
    component: int
    coordinates: Many[Coordinate]
    axis_count: int
    x_side: int
    y_side: int
    z_side: int
    cell_count: int
    wraps: int
    moves: Moves  # if it is live. It then holds every row that has a place, and searches apply the filters
    filters: int  # it is live, and the query has filters that a table does not settle
    members: Log
    member_count: int
    firsts: Log  # by table number, the member of its first row
    heads: Log  # int32, for each `Cell`: its first member, negated if more follow
    cells: Log
    keys: Log  # if hashed: for each `Cell`, its number plus one, or 0
    mask: int  # if hashed: their count minus one
    key_count: int
    occupied: int  # cells
    blocks: int  # 0 if over half of the cells are sure to be empty
    vacancies: Log  # a Fenwick tree of each block's empty cells, as int32s
    scratch: Log


@inline
def member_at(lattice: Lattice, number: int) -> LatticeMember:
    return at(LatticeMember, lattice.members.data)[number]


@inline
def cell_at(lattice: Lattice, place: int) -> Cell:
    return at(Cell, lattice.cells.data)[place]


@inline
def first_in(lattice: Lattice, place: int) -> int:
    return abs(int32s_at(lattice.heads.data)[place])


@inline
def set_first(lattice: Lattice, place: int, number: int) -> None:
    """After any change to a cell's list."""
    int32s_at(lattice.heads.data)[place] = -number if member_at(lattice, number).following else number


@inline
def onto(coordinate: int, side: int) -> int:
    return coordinate if 0 <= coordinate < side else coordinate % side


@inline
def cell_number(lattice: Lattice, x: int, y: int, z: int) -> int:
    if lattice.wraps:
        x, y, z = onto(x, lattice.x_side), onto(y, lattice.y_side), onto(z, lattice.z_side)
    elif not (0 <= x < lattice.x_side and 0 <= y < lattice.y_side and 0 <= z < lattice.z_side):
        return OUTSIDE
    return (z * lattice.y_side + y) * lattice.x_side + x


@inline
def place_of(lattice: Lattice, number: int) -> int:
    """Where a cell's record lies. One that a hash table lacks gets an unused, and so empty, record."""
    if lattice.mask == 0:
        return number
    keys, place = words_at(lattice.keys.data), number * 0x2545F4914F6CDD1D >> 32 & lattice.mask
    while keys[place] and keys[place] != number + 1:
        place = place + 1 & lattice.mask
    return place
