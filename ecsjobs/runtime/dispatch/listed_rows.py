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
from ecsjobs.runtime.dispatch.table_jobs import STAMP, Pass, Station, run_hooks, visit
from ecsjobs.schema.entity import INDEX_MASK
from ecsjobs.storage.query.views import View, match_at
from ecsjobs.storage.records import AHEAD, Component, TableRecord, prefetch_slot
from ecsjobs.storage.relations.linking import IN, OUT, first_link
from ecsjobs.storage.relations.records import Relation

_DIGIT_BITS = 11
_DIGITS = 1 << _DIGIT_BITS


class Run(Struct):
    """A unit's first row, and one past its last."""

    station: Station
    begin: int
    end: int


class Listing(Struct):
    view: View
    needed: Many[int]  # the sparse components that a row must have
    needed_count: int
    parents: Relation  # null unless it goes by depth
    firsts: Log  # for each match, how many rows the matches before it have
    table_firsts: Log  # the same, by table number
    keys: Log  # depth << 32 | a row's number among all the matches' rows; once cut, its row in its table
    spare: Log
    runs: Log
    units: Log  # each unit's first key, and one more
    rounds: Log  # each round's first unit, and one more
    round: int


@inline
def _has_all(listing: Listing, entity: int) -> bool:
    for number in range(listing.needed_count):
        if at(Component, listing.needed[number]).positions[entity & INDEX_MASK] == 0:
            return False
    return True


@inline
def _parent(parents: Relation, entity: int) -> int:
    return parents.ends[2 * first_link(parents, entity, OUT) + IN]


@native
def _depth(listing: Listing, entity: int) -> int:
    """Depths found on the way are kept, plus one, in `spare`, so that a whole hierarchy is linear."""
    if not listing.parents:
        return 0
    known, above, steps = int32s_at(listing.spare.data), entity, 0
    while above and known[above & INDEX_MASK] == 0:
        above, steps = _parent(listing.parents, above), steps + 1
    found = steps + (known[above & INDEX_MASK] if above else 0)
    for step in range(steps):
        known[entity & INDEX_MASK] = found - step
        entity = _parent(listing.parents, entity)
    return found - 1


@native
def _number_rows(listing: Listing) -> bool:
    view, total, tables = listing.view, 0, 0
    for number in range(view.count):
        tables = max(tables, at(TableRecord, match_at(view, number)[0]).number + 1)
    listing.firsts.size = listing.table_firsts.size = 0
    if not (reserve(listing.firsts, 8 * (view.count + 1)) and reserve(listing.table_firsts, 8 * tables)):
        return False
    for number in range(view.count):
        table = at(TableRecord, match_at(view, number)[0])
        push(listing.firsts, total)
        words_at(listing.table_firsts.data)[table.number] = total
        total += table.count
    push(listing.firsts, total)
    return True


@inline
def _collect_holders(listing: Listing, holders: TableRecord, keys: Many[int]) -> int:
    ids, slots, matched = holders.ids, listing.view.state.slots, listing.view.by_table
    firsts, count, others = words_at(listing.table_firsts.data), 0, listing.needed_count > 1
    for row in range(holders.count):
        prefetch_slot(slots, ids[min(row + AHEAD, holders.count - 1)])
        slot = slots[ids[row] & INDEX_MASK]
        if matched[slot.table] and (not others or _has_all(listing, ids[row])):
            depth = _depth(listing, ids[row]) if listing.parents else 0
            keys[count] = depth << 32 | firsts[slot.table] + slot.row
            count += 1
    return count


@inline
def _collect_tables(listing: Listing, keys: Many[int]) -> int:
    place = count = 0
    for number in range(listing.view.count):
        table = at(TableRecord, match_at(listing.view, number)[0])
        for row in range(table.count):
            if _has_all(listing, table.ids[row]):
                depth = _depth(listing, table.ids[row]) if listing.parents else 0
                keys[count] = depth << 32 | place + row
                count += 1
        place += table.count
    return count


@native
def _collect(listing: Listing) -> bool:
    if not _number_rows(listing):
        return False
    total, rarest = words_at(listing.firsts.data)[listing.view.count], at(TableRecord, 0)
    for number in range(listing.needed_count):
        dense = at(Component, listing.needed[number]).dense
        rarest = dense if 4 * dense.count < total and (not rarest or dense.count < rarest.count) else rarest
    depths = 4 * listing.view.state.slot_count if listing.parents else 0
    listing.keys.size = listing.spare.size = 0
    if not (
        reserve(listing.keys, 8 * (rarest.count if rarest else total)) and reserve(listing.spare, depths)
    ):
        return False
    zero_bytes(listing.spare.data, depths)
    keys = words_at(listing.keys.data)
    count = _collect_holders(listing, rarest, keys) if rarest else _collect_tables(listing, keys)
    listing.keys.size = 8 * count
    return True


@native
def _sort(listing: Listing) -> bool:
    """A radix sort that skips the digits which are already in order, or the same in every key."""
    count, keys, varying, lowest = listing.keys.size >> 3, words_at(listing.keys.data), 0, 32
    for number in range(1, count):
        varying |= keys[number] ^ keys[0]
        lowest = 0 if keys[number] & INDEX_MASK < keys[number - 1] & INDEX_MASK else lowest
    if not reserve(listing.spare, 8 * (_DIGITS + count)):
        return False
    starts, other = words_at(listing.spare.data), words_at(listing.spare.data + 8 * _DIGITS)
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
    copy_bytes(listing.keys.data, address(keys), 8 * count)
    return True


@native
def _cut(job: Pass, listing: Listing) -> bool:
    keys, count, firsts = words_at(listing.keys.data), listing.keys.size >> 3, words_at(listing.firsts.data)
    listing.runs.size = listing.units.size = listing.rounds.size = 0
    if not reserve(listing.runs, size_of(Run) * count):
        return False
    if not (reserve(listing.units, 8 * (count + 1)) and reserve(listing.rounds, 8 * (count + 2))):
        return False
    runs, units, number, depth, match = at(Run, listing.runs.data), 0, 0, -1, 0
    while number < count:
        if keys[number] >> 32 != depth:
            depth, match = keys[number] >> 32, 0
            push(listing.rounds, units)
        while keys[number] & INDEX_MASK >= firsts[match + 1]:
            match += 1
        run, origin = runs[units], depth << 32 | firsts[match]
        run.station, run.begin = at(Station, job.stations[match]), keys[number] - origin
        table = run.station.table
        past_chunk = origin + min((run.begin >> table.chunk_shift) + 1 << table.chunk_shift, table.count)
        push(listing.units, number)
        while number < count and keys[number] < past_chunk:
            keys[number] -= origin
            number += 1
        run.end, units = keys[number - 1] + 1, units + 1
    job.units = units
    push(listing.units, count)
    push(listing.rounds, units)
    push(listing.rounds, units)
    return True


@native
def _walk(job: Pass, listing: Listing, worker: int, begin: int, end: int, duties: int) -> int:
    runs, units, visited = at(Run, listing.runs.data), words_at(listing.units.data), 0
    for unit in range(begin, end):
        count = visit(job, runs[unit].station, worker, runs[unit].begin, runs[unit].end, unit, duties)
        if count < 0:
            return -1
        visited += units[unit + 1] - units[unit] if count else 0
    return visited


@entry
def over_listed(job: Pass, worker: int, begin: int, end: int) -> int:
    listing = at(Listing, job.listing)
    if worker == PREPARE:
        if job.epoch != job.state.epoch and not (_collect(listing) and _sort(listing) and _cut(job, listing)):
            return -1
        job.epoch, listing.round = job.state.epoch, 0
        return (
            words_at(listing.rounds.data)[1]
            if run_hooks(job.before, job.before_count, job.units) == 0
            else -1
        )
    rounds = words_at(listing.rounds.data)
    if worker != FINISH:
        return _walk(
            job, listing, worker, rounds[listing.round] + begin, rounds[listing.round] + end, job.duties
        )
    listing.round += 1
    if rounds[listing.round] < job.units:
        return rounds[listing.round + 1] - rounds[listing.round]
    _walk(job, listing, 0, 0, 0 if job.duties & STAMP else job.units, STAMP)
    return run_hooks(job.after, job.after_count, job.units)
