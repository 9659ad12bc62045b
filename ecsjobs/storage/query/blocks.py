"""How the indexes that sort a query read it: a block of rows at a time, and numbers of any type."""

from __future__ import annotations

import numpy as np

from ecsjobs.native.compiler import inline
from ecsjobs.native.structs import Struct, at, bytes_at, int16s_at, int32s_at, words_at
from ecsjobs.storage.query.views import View, match_at
from ecsjobs.storage.records import TableRecord

FLOAT, SIGNED, UNSIGNED = range(3)


def number_kind(dtype: np.dtype) -> int:
    return {"f": FLOAT, "i": SIGNED}.get(dtype.kind, UNSIGNED)


class RowBlock(Struct):
    """Consecutive rows of one table, which are one unit of a build."""

    match: int
    begin: int
    end: int
    first: int  # the number of its first row among those of all the matches
    count: int  # of its rows that match
    ordered: int  # scratch, for `GridRecord.order_cursors`


@inline
def signed_at(place: int, size: int) -> int:
    """The integer of 1, 2, 4 or 8 bytes at an address."""
    if size >= 4:
        return int32s_at(place)[0] if size == 4 else words_at(place)[0]
    return int16s_at(place)[0] if size == 2 else (bytes_at(place)[0] ^ 128) - 128


@inline
def rows_in(view: View) -> int:
    rows = 0
    for number in range(view.count):
        rows += at(TableRecord, match_at(view, number)[0]).count
    return rows
