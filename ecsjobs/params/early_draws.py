"""Makes the first two draws of several turns at once, in a system with `order="random"`.

A draw is a long chain of multiplications, and a body that branches on it waits for all of them. Draws depend
only on the entity, so those of the coming turns can be made in vectors. The values are the same.
"""

from __future__ import annotations

from typing import Any

from numba.core import types

from ecsjobs.kernels.addressing import stack_struct
from ecsjobs.kernels.loops import KernelLoop
from ecsjobs.native.compiler import inline, invoke, outlined, prebuilt
from ecsjobs.native.extension import I64
from ecsjobs.native.structs import Items, Many, Pointer, Struct, address, put, size_of, words_at
from ecsjobs.params import philox
from ecsjobs.params.philox import LOW, Stream
from ecsjobs.schema.entity import INDEX_MASK

_TURNS = 16
_block = inline(philox.block)


class _Batch(Struct):
    """A word for each of its turns follows it, three times: the entity, its first draw and its second."""

    start: int  # the place in the list of its first turn
    ready: int  # draws for each turn: 0, 1 or 2
    used: int  # how many of those two its turns have made, which decides the next batch's `ready`


@outlined
def _draw_batch(words: Many[int], key: int, run: int, draws: int) -> None:
    key0, key1 = (key ^ run >> 32) & LOW, key >> 32 & LOW
    for draw in range(draws & 3):
        found = words_at(address(words) + 8 * _TURNS * (1 + draw))
        for place in range(_TURNS):
            a, b, _, _ = _block(draw, run & LOW, words[place] & LOW, words[place] >> 32 & LOW, key0, key1)
            found[place] = a << 31 | b >> 1


@prebuilt
@inline
def _begin_turn(batch: _Batch, stream: Stream, ids: Many[int], rows: Many[int], turn: int, end: int) -> None:
    """`stream.draws` is still the last turn's."""
    words = words_at(address(batch) + size_of(_Batch))
    batch.used += min(stream.draws, 2)
    if turn - batch.start >= _TURNS:
        batch.start, batch.ready, batch.used = turn, (batch.used + _TURNS // 2) // _TURNS, 0
        if batch.ready:
            for place in range(_TURNS):
                words[place] = ids[rows[min(turn + place, end - 1)] & INDEX_MASK]
            _draw_batch(words, stream.key, stream.run, batch.ready)
    place = turn - batch.start
    stream.ready, stream.first, stream.second = batch.ready, words[_TURNS + place], words[2 * _TURNS + place]


def new_batch(loop: KernelLoop) -> Any:
    builder, words = loop.builder, len(_Batch.__annotations__) + 3 * _TURNS
    batch = stack_struct(builder, words)
    for name, value in (("start", loop.begin), ("ready", I64(0)), ("used", I64(0))):
        put(builder, batch, _Batch, name, value)
    return batch


def begin_turn(loop: KernelLoop, batch: Any, stream: Any) -> None:
    kinds = [Pointer(_Batch), Pointer(Stream), *[Items(types.int64)] * 2, types.int64, types.int64]
    values = [batch, stream, loop.ids, loop.shuffled, loop.turn, loop.end]
    invoke(loop.context, loop.builder, _begin_turn, kinds, values)
