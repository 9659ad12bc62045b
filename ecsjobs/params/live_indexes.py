"""Makes the indexes of a system with `order="random"` follow its writes (`storage.query.moves`)."""

from __future__ import annotations

import functools
from collections.abc import Iterable
from typing import Any

from llvmlite import ir
from numba.core import types

from ecsjobs.kernels.addressing import word
from ecsjobs.kernels.convention import Context
from ecsjobs.kernels.loops import LoopScope, out_of_memory_if
from ecsjobs.native.compiler import inline, invoke
from ecsjobs.native.extension import BYTES, I64
from ecsjobs.native.log import OwnedLog
from ecsjobs.native.structs import Pointer, address_of, at, fetch, run_of
from ecsjobs.params.protocol import ExtraJob, SystemSetup
from ecsjobs.schema.layout import Layout
from ecsjobs.schema.selection import QueryTerm
from ecsjobs.storage.grid import GridIndex, following
from ecsjobs.storage.lattice import LatticeIndex, building
from ecsjobs.storage.query.moves import Follower, Moves, follow_moves, note_move, open_moves
from ecsjobs.storage.query.views import BoundView, View
from ecsjobs.storage.records import TableRecord
from ecsjobs.systems.system import System


def can_move(system: System, written: Iterable[Layout]) -> bool:
    """Whether writing these components can change what an index of the system holds."""
    return any(isinstance(term, QueryTerm) and term.is_moved_by(written) for term in system.terms)


def bind(setup: SystemSetup, view: BoundView, index: GridIndex | LatticeIndex | None) -> None:
    """For each of the system's queries."""
    if setup.moves is None:
        setup.moves = Moves(state=setup.store.address, noted=OwnedLog())
        setup.before.append((open_moves.address, address_of(setup.moves)))
    moves = setup.moves
    if can_move(setup.system, view.selection.written):
        view.moves = moves
        view.native.link(moves=moves)
    if isinstance(index, GridIndex):
        index.native.link(is_live=1, next_batch=following.live_batch.address)
        setup.preparing_jobs.append(ExtraJob("grid", following.open_buckets.address, index.address))
        one, every = following.follow_point, following.follow_points
    elif index is not None:
        index.native.link(moves=moves, filters=int(bool(view.selection.row_clauses)))
        one, every = building.follow_member, building.fill
    else:
        return
    setup.followers.append(
        Follower(index=index.address, view=view.address, follow=one.address, follow_all=every.address)
    )
    moves.link(followers=run_of(Follower, setup.followers), follower_count=len(setup.followers))


@inline
def _is_indexed(moves: Moves, table: TableRecord) -> bool:
    for number in range(moves.follower_count):
        view = at(View, moves.followers[number].view)
        if view.by_table[table.number]:
            return True
    return False


def enter(scope: LoopScope) -> None:
    if scope.follows_moves:
        return
    context, builder, scope.follows_moves = scope.context, scope.builder, True
    moves = fetch(builder, scope.bound, Context, "moves", BYTES)

    def note_own() -> None:
        invoke(context, builder, note_move, [Pointer(Moves), types.int64], [moves, scope.entity()])

    def follow() -> None:
        status = invoke(context, builder, follow_moves, [Pointer(Moves)], [moves])
        out_of_memory_if(builder, builder.icmp_signed("<", status, I64(0)))

    def read_coordinates() -> list[Any]:
        places = ((scope.place(*key), ir.IntType(8 * key[0].columns[key[1]].itemsize)) for key in columns)
        return [builder.load(builder.bitcast(place, bits.as_pointer()), align=1) for place, bits in places]

    def note_if_moved() -> None:
        pairs = zip(before, read_coordinates(), strict=True)
        moved = functools.reduce(builder.or_, (builder.icmp_unsigned("!=", *pair) for pair in pairs))
        with builder.if_then(builder.and_(is_indexed, moved)):
            note_own()

    selection, before = scope.selection, list[Any]()
    indexes = [term.index for term in scope.system.terms if isinstance(term, QueryTerm) and term.index]
    written = [index for index in indexes if index.layout in selection.written]
    columns = list(dict.fromkeys((index.layout, column) for index in written for _, column in index.axes))
    # A switch counts at once, and a component that may be absent has no coordinates to compare.
    if can_move(scope.system, selection.switched) or any(key[0] not in selection.required for key in columns):
        scope.before_call.append(note_own)
    elif columns:
        table = word(builder, scope.match, 0)
        is_indexed = invoke(
            context, builder, _is_indexed, [Pointer(Moves), Pointer(TableRecord)], [moves, table]
        )
        scope.before_call.append(lambda: before.extend(read_coordinates()))
        scope.after_call.append(note_if_moved)
    scope.after_call.append(follow)
