"""The job that sorts a query: a sample sort in four parallel rounds, or one if nothing has changed.

The rows are cut into blocks, and a sample cuts the order into strips of about one size. Each block reads its
keys, then finds their strips, then deals them out; and each strip sorts its own. No two entities compare
equal, so the result depends on neither the sample nor the workers.
"""

from __future__ import annotations

from ecsjobs.jobs.graph import FINISH, PREPARE
from ecsjobs.native.compiler import inline, native
from ecsjobs.native.entry import entry
from ecsjobs.native.log import reserve
from ecsjobs.native.structs import Int32, Many, address, at, int32s_at, size_of, words_at
from ecsjobs.native.system import prefetch, zero_bytes
from ecsjobs.storage.query.blocks import RowBlock, rows_in
from ecsjobs.storage.query.views import match_at
from ecsjobs.storage.records import TableRecord
from ecsjobs.storage.sorting.keys import Keyed, Sorting, read_keys
from ecsjobs.storage.sorting.strips import precedes, sort_keyed

READ, FIND, DEAL, SORT = range(4)
_BLOCK_ROWS, _MOST_BLOCKS = 4096, 256  # beside a last, short block for each table
_STRIP_ROWS, _MOST_STRIPS = 4096, 256
_SAMPLES = 16  # for each strip
_AHEAD = 12


@inline
def _block(sorting: Sorting, number: int) -> RowBlock:
    return at(RowBlock, sorting.blocks.data)[number]


@inline
def _tallies(sorting: Sorting, block: int) -> Many[Int32]:
    return int32s_at(sorting.tallies.data + 4 * block * sorting.strip_count)


@native
def _cut_blocks(sorting: Sorting) -> int:
    view, rows, count, first = sorting.view, rows_in(sorting.view), 0, 0
    size = max(_BLOCK_ROWS, rows // _MOST_BLOCKS + 1)
    has_room = reserve(sorting.blocks, (rows // size + view.count) * size_of(RowBlock))
    if not (has_room and reserve(sorting.keys, 8 * rows) and reserve(sorting.ids, 8 * rows)):
        return -1
    for number in range(view.count):
        rows = at(TableRecord, match_at(view, number)[0]).count
        for begin in range(0, rows, size):
            block = _block(sorting, count)
            if count >= sorting.block_count or block.first != first + begin:
                sorting.is_stale = 1
            block.match, block.begin, block.end = number, begin, min(begin + size, rows)
            block.first, count = first + begin, count + 1
        first += rows
    sorting.is_stale |= count != sorting.block_count
    sorting.block_count, sorting.rows = count, first
    return count


@inline
def _choose_splitters(sorting: Sorting) -> None:
    """From one entity, at an uneven place, in each of some equal stretches of them."""
    samples, count = at(Keyed, sorting.dealt.data), _SAMPLES * sorting.strip_count
    stretch, block, passed = sorting.count // count, 0, 0
    for number in range(count):
        wanted = number * stretch + (number * number * 2654435761 >> 8) % stretch
        while wanted >= passed + _block(sorting, block).count:
            passed, block = passed + _block(sorting, block).count, block + 1
        place = _block(sorting, block).first + wanted - passed
        samples[number].key = words_at(sorting.keys.data)[place]
        samples[number].entity = words_at(sorting.ids.data)[place]
    sort_keyed(samples, at(Keyed, sorting.spare.data), int32s_at(sorting.strips.data), count)
    for strip in range(sorting.strip_count):
        splitter, sample = at(Keyed, sorting.splitters.data)[strip], samples[strip * _SAMPLES]
        splitter.key, splitter.entity = sample.key, sample.entity


@native
def _lay_out_strips(sorting: Sorting) -> int:
    blocks, count, strips = sorting.block_count, 0, 1
    for number in range(blocks):
        count += _block(sorting, number).count
    while strips < _MOST_STRIPS and strips * max(_STRIP_ROWS, 8 * blocks) < count:
        strips *= 2
    sorting.count, sorting.strip_count, sorting.order.size = count, strips, 0
    if not (
        reserve(sorting.order, 8 * count)
        and reserve(sorting.splitters, strips * size_of(Keyed))
        and reserve(sorting.tallies, 4 * blocks * strips)
        and reserve(sorting.strips, 4 * sorting.rows)
        and reserve(sorting.dealt, count * size_of(Keyed))
        and reserve(sorting.spare, count * size_of(Keyed))
    ):
        return -1
    if strips > 1:
        _choose_splitters(sorting)
    return blocks


@native
def _find_strips(sorting: Sorting, number: int) -> None:
    """A binary search, a step at a time for the whole block, so that no step waits for the last."""
    block, splitters, tallies = (
        _block(sorting, number),
        at(Keyed, sorting.splitters.data),
        _tallies(sorting, number),
    )
    keys, ids = words_at(sorting.keys.data + 8 * block.first), words_at(sorting.ids.data + 8 * block.first)
    strips, count, step = (
        int32s_at(sorting.strips.data + 4 * block.first),
        block.count,
        sorting.strip_count >> 1,
    )
    zero_bytes(sorting.strips.data + 4 * block.first, 4 * count)
    while step:
        for place in range(count):
            strips[place] += step & precedes(keys[place], ids[place], splitters[strips[place] + step]) - 1
        step >>= 1
    zero_bytes(sorting.tallies.data + 4 * number * sorting.strip_count, 4 * sorting.strip_count)
    for place in range(count):
        tallies[strips[place]] += 1


@native
def _add_up_tallies(sorting: Sorting) -> int:
    total = 0
    for strip in range(sorting.strip_count):
        for number in range(sorting.block_count):
            tallies = _tallies(sorting, number)
            tallies[strip], total = total, total + tallies[strip]
    return sorting.block_count


@native
def _deal_block(sorting: Sorting, number: int) -> None:
    block, tallies, dealt = _block(sorting, number), _tallies(sorting, number), at(Keyed, sorting.dealt.data)
    keys, ids, strips = (
        words_at(sorting.keys.data),
        words_at(sorting.ids.data),
        int32s_at(sorting.strips.data),
    )
    for place in range(block.first, block.first + block.count):
        strip, key, entity = strips[place], keys[place], ids[place]
        target = tallies[strip]
        prefetch(address(dealt[target + _AHEAD]))  # the processor follows too few streams by itself
        tallies[strip], dealt[target].key, dealt[target].entity = target + 1, key, entity


@native
def _sort_strip(sorting: Sorting, strip: int) -> None:
    last = _tallies(sorting, sorting.block_count - 1)  # each strip ends where the last block's tally now says
    begin, end = last[strip - 1] if strip else 0, last[strip]
    items, order = at(Keyed, sorting.dealt.data), words_at(sorting.order.data)
    counts = int32s_at(sorting.strips.data + 4 * begin)
    sort_keyed(items[begin], at(Keyed, sorting.spare.data)[begin], counts, end - begin)
    for place in range(begin, end):
        order[place] = items[place].entity


@inline
def _end_round(sorting: Sorting) -> int:
    sorting.round += 1
    if not sorting.is_stale:
        return 0
    if sorting.round == FIND:
        return _lay_out_strips(sorting)
    if sorting.round <= SORT:
        return _add_up_tallies(sorting) if sorting.round == DEAL else sorting.strip_count
    sorting.is_stale, sorting.order.size = 0, 8 * sorting.count
    return 0


@entry
def sort(sorting: Sorting, worker: int, begin: int, end: int) -> int:
    if worker == PREPARE:
        sorting.round = READ
        return _cut_blocks(sorting)
    if worker == FINISH:
        return _end_round(sorting)
    for unit in range(begin, end):
        if sorting.round == READ:
            read_keys(sorting, _block(sorting, unit))
        elif sorting.round == FIND:
            _find_strips(sorting, unit)
        elif sorting.round == DEAL:
            _deal_block(sorting, unit)
        else:
            _sort_strip(sorting, unit)
    return 0
