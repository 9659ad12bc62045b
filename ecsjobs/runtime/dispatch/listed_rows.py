"""The job of a system that visits listed rows: the holders of a sparse component, or a hierarchy by depth.

The list is sorted by (depth, table, row) and kept until the world's structure changes. A unit is the listed
rows of one depth in one chunk, and each depth is a round of the job.
"""

from __future__ import annotations

from ecsjobs.jobs.graph import FINISH, PREPARE
from ecsjobs.native.compiler import inline, native
from ecsjobs.native.entry import entry
from ecsjobs.native.log import Log, push, reserve
from ecsjobs.native.structs import Many, Struct, address, at, int32s_at, size_of, words_at
from ecsjobs.native.system import copy_bytes, zero_bytes
from ecsjobs.runtime.dispatch.table_jobs import STAMP, SystemJob, TableWork, run_hooks, visit
from ecsjobs.schema.entity import INDEX_MASK
from ecsjobs.storage.query.views import View
from ecsjobs.storage.records import AHEAD, Component, TableRecord, prefetch_slot
from ecsjobs.storage.relations.records import IN, OUT, Relation, first_link

_DIGIT_BITS = 11
_DIGITS = 1 << _DIGIT_BITS


class RowRange(Struct):
    """The rows of one table that a unit's listed rows lie between."""

    work: TableWork
    begin: int
    end: int


class RowList(Struct):
    view: View
    needed: Many[int]  # the sparse components that a row must have
    needed_count: int
    parents: Relation  # null unless it goes by depth
    firsts: Log  # by table number, how many rows the matches before it have
    keys: Log  # depth << 32 | a row's number among all the matches' rows; after `_cut`, its row in its table
    spare: Log  # scratch, for depths and then for sorting
    ranges: Log  # a `RowRange` for each unit
    units: Log  # each unit's first key, and one more
    rounds: Log  # each round's first unit, and one more
    round: int


@inline
def _has_all(row_list: RowList, entity: int) -> bool:
    for number in range(row_list.needed_count):
        if at(Component, row_list.needed[number]).positions[entity & INDEX_MASK] == 0:
            return False
    return True


@inline
def _parent(parents: Relation, entity: int) -> int:
    return parents.ends[2 * first_link(parents, entity, OUT) + IN]


@native
def _depth(row_list: RowList, entity: int) -> int:
    """How many ancestors it has. `spare` keeps each depth found, plus one, so all take linear time."""
    known, above, climbed = int32s_at(row_list.spare.data), entity, 0
    while above and known[above & INDEX_MASK] == 0:
        above, climbed = _parent(row_list.parents, above), climbed + 1
    found = climbed + (known[above & INDEX_MASK] if above else 0)
    for level in range(climbed):
        known[entity & INDEX_MASK] = found - level
        entity = _parent(row_list.parents, entity)
    return found - 1


@inline
def _key(row_list: RowList, entity: int, table: int, row: int) -> int:
    depth = _depth(row_list, entity) if row_list.parents else 0
    return depth << 32 | words_at(row_list.firsts.data)[table] + row


@native
def _number_rows(job: SystemJob, row_list: RowList) -> int:
    """Fill `firsts`. Returns how many rows there are, or -1 if memory ran out."""
    total = 0
    for number in range(job.work_count):
        table = at(TableWork, job.works[number]).table
        if not reserve(row_list.firsts, 8 * (table.number + 1)):
            return -1
        words_at(row_list.firsts.data)[table.number] = total
        total += table.count
    return total


@inline
def _collect_holders(row_list: RowList, holders: TableRecord, keys: Many[int]) -> int:
    ids, slots, matched = holders.ids, row_list.view.state.slots, row_list.view.by_table
    count, others = 0, row_list.needed_count > 1
    for row in range(holders.count):
        prefetch_slot(slots, ids[min(row + AHEAD, holders.count - 1)])
        slot = slots[ids[row] & INDEX_MASK]
        if matched[slot.table] and (not others or _has_all(row_list, ids[row])):
            keys[count] = _key(row_list, ids[row], slot.table, slot.row)
            count += 1
    return count


@inline
def _collect_tables(job: SystemJob, row_list: RowList, keys: Many[int]) -> int:
    count = 0
    for number in range(job.work_count):
        table = at(TableWork, job.works[number]).table
        for row in range(table.count):
            if _has_all(row_list, table.ids[row]):
                keys[count] = _key(row_list, table.ids[row], table.number, row)
                count += 1
    return count


@native
def _collect(job: SystemJob, row_list: RowList) -> bool:
    total, rarest = _number_rows(job, row_list), at(TableRecord, 0)
    if total < 0:
        return False
    for number in range(row_list.needed_count):
        dense = at(Component, row_list.needed[number]).dense
        rarest = dense if 4 * dense.count < total and (not rarest or dense.count < rarest.count) else rarest
    depths = 4 * row_list.view.state.slot_count if row_list.parents else 0
    row_list.keys.size = row_list.spare.size = 0
    if not (
        reserve(row_list.keys, 8 * (rarest.count if rarest else total)) and reserve(row_list.spare, depths)
    ):
        return False
    zero_bytes(row_list.spare.data, depths)
    keys = words_at(row_list.keys.data)
    count = _collect_holders(row_list, rarest, keys) if rarest else _collect_tables(job, row_list, keys)
    row_list.keys.size = 8 * count
    return True


@native
def _sort(row_list: RowList) -> bool:
    """A radix sort that skips the digits which are already in order, or the same in every key."""
    count, keys, varying, lowest = row_list.keys.size >> 3, words_at(row_list.keys.data), 0, 32
    for number in range(1, count):
        varying |= keys[number] ^ keys[0]
        lowest = 0 if keys[number] & INDEX_MASK < keys[number - 1] & INDEX_MASK else lowest
    if not reserve(row_list.spare, 8 * (_DIGITS + count)):
        return False
    starts, other = words_at(row_list.spare.data), words_at(row_list.spare.data + 8 * _DIGITS)
    for shift in range(lowest, 63, _DIGIT_BITS):
        if varying >> shift & (_DIGITS - 1):
            zero_bytes(address(starts), 8 * _DIGITS)
            for number in range(count):
                starts[keys[number] >> shift & (_DIGITS - 1)] += 1
            total = 0
            for digit in range(_DIGITS):
                starts[digit], total = total, total + starts[digit]
            for number in range(count):
                digit = keys[number] >> shift & (_DIGITS - 1)
                other[starts[digit]] = keys[number]
                starts[digit] += 1
            keys, other = other, keys
    copy_bytes(row_list.keys.data, address(keys), 8 * count)
    return True


@native
def _cut(job: SystemJob, row_list: RowList) -> bool:
    """Divide the sorted keys into units and rounds. False if memory ran out."""
    keys, count = words_at(row_list.keys.data), row_list.keys.size >> 3
    row_list.ranges.size = row_list.units.size = row_list.rounds.size = 0
    if not reserve(row_list.ranges, size_of(RowRange) * count):
        return False
    if not (reserve(row_list.units, 8 * (count + 1)) and reserve(row_list.rounds, 8 * (count + 2))):
        return False
    ranges, units, number, depth, match, origin = at(RowRange, row_list.ranges.data), 0, 0, -1, 0, 0
    while number < count:
        if keys[number] >> 32 != depth:
            depth, match, origin = keys[number] >> 32, 0, keys[number] & ~INDEX_MASK
            push(row_list.rounds, units)
        table = at(TableWork, job.works[match]).table
        while keys[number] >= origin + table.count:
            match, origin = match + 1, origin + table.count
            table = at(TableWork, job.works[match]).table
        rows = ranges[units]
        rows.work, rows.begin = at(TableWork, job.works[match]), keys[number] - origin
        past_chunk = origin + min((rows.begin >> table.chunk_shift) + 1 << table.chunk_shift, table.count)
        push(row_list.units, number)
        while number < count and keys[number] < past_chunk:
            keys[number] -= origin
            number += 1
        rows.end, units = keys[number - 1] + 1, units + 1
    job.units = units
    push(row_list.units, count)
    push(row_list.rounds, units)
    push(row_list.rounds, units)
    return True


@native
def _walk(job: SystemJob, row_list: RowList, worker: int, begin: int, end: int, actions: int) -> int:
    ranges, units, visited = at(RowRange, row_list.ranges.data), words_at(row_list.units.data), 0
    for unit in range(begin, end):
        count = visit(job, ranges[unit].work, worker, ranges[unit].begin, ranges[unit].end, unit, actions)
        if count < 0:
            return -1
        visited += units[unit + 1] - units[unit] if count else 0
    return visited


@entry
def over_listed(job: SystemJob, worker: int, begin: int, end: int) -> int:
    row_list = at(RowList, job.row_list)
    if worker == PREPARE:
        if job.epoch != job.state.epoch and not (
            _collect(job, row_list) and _sort(row_list) and _cut(job, row_list)
        ):
            return -1
        job.epoch, row_list.round = job.state.epoch, 0
        if run_hooks(job.before, job.before_count, job.units) < 0:
            return -1
        return words_at(row_list.rounds.data)[1]
    rounds = words_at(row_list.rounds.data)
    if worker != FINISH:
        return _walk(
            job, row_list, worker, rounds[row_list.round] + begin, rounds[row_list.round] + end, job.actions
        )
    row_list.round += 1
    if rounds[row_list.round] < job.units:
        return rounds[row_list.round + 1] - rounds[row_list.round]
    _walk(job, row_list, 0, 0, 0 if job.actions & STAMP else job.units, STAMP)
    return run_hooks(job.after, job.after_count, job.units)
