"""`History`: a resource or a query as it was at the end of each frame."""

from __future__ import annotations

import math
import weakref
from collections.abc import Iterator
from typing import Any

import numpy as np

from ecsjobs.native.log import OwnedLog
from ecsjobs.native.structs import run_of
from ecsjobs.schema.arguments import whole_number
from ecsjobs.schema.errors import DeclarationError, EcsError
from ecsjobs.schema.fields import Field
from ecsjobs.schema.fieldtypes import Shape
from ecsjobs.schema.layout import Layout, layout_of
from ecsjobs.storage import collecting
from ecsjobs.storage.collecting import ARRAY, LIST, PRESENCE, VALUE, Collector, Track
from ecsjobs.storage.memories import SystemState
from ecsjobs.storage.query.views import BoundView, sort_matches
from ecsjobs.storage.sorting import SortIndex
from ecsjobs.storage.store import Store
from ecsjobs.storage.turns import reads, writes
from ecsjobs.world import export
from ecsjobs.world.export import Series
from ecsjobs.world.query import Query
from ecsjobs.world.sorted_query import SortedQuery, reordered


class _Recorder:
    """Owns a `Collector`, and reads its logs back."""

    def __init__(self, store: Store, source: Any, every: int) -> None:
        self.store, self._view, self._sorting = store, None, None
        self._frames, self._ids, self._keys = OwnedLog(), OwnedLog(), OwnedLog()
        self.native = Collector(every=min(every, 2**62), frames=self._frames, ids=self._ids)
        if isinstance(source, Query):
            if source._store is not store:
                raise EcsError("`collect` got a query of another world. Call `collect` on that world.")
            if source._selection.changed:
                raise DeclarationError("`collect` takes a query from `world.query`, without `Changed`.")
            self._view = BoundView(store, source._selection, SystemState(seen=-1), 0)
            self._optional = {term.layout: term.optional for term in source._selection.components}
            if isinstance(source, SortedQuery):
                self._sorting = SortIndex(self._view, source._term)
            record = collecting.record_sorted_query if self._sorting else collecting.record_query
            self.native.link(view=self._view.address, record=record.address, keys=self._keys)
        elif isinstance(source, type) and layout_of(source).role == "resource":
            self._optional = {layout_of(source): False}
            self.native.link(resource=store.resource(layout_of(source)).address)
            self.native.record = collecting.record_resource.address
        else:
            raise DeclarationError(
                "`collect` takes a resource's class, or a query such as `world.query(Position)`, "
                f"not {store.turn.lend(repr, source):.80}."
            )
        self._tracks = {key: track for layout in self._optional for key, track in self._tracks_of(layout)}
        self.native.link(tracks=run_of(Track, list(self._tracks.values())), track_count=len(self._tracks))

    def _tracks_of(self, layout: Layout) -> Iterator[tuple[tuple[Layout, int], Track]]:
        """By column; and under -1, that of an optional component's presence."""
        if layout.is_object:
            raise DeclarationError(
                f"`collect` cannot record {layout}, which is a Python object. Copy what you need into a "
                "component or resource with fields, or read it from a `python=True` job."
            )
        place = {}
        if self._view is not None:
            selection = self._view.selection
            tests_switch = self._optional[layout] and selection.tests_switch(layout)
            place = {"component": selection.mentioned.index(layout), "tests_switch": int(tests_switch)}
        tracks = {-1: Track(kind=PRESENCE, size=1)} if self._optional[layout] else {}
        for field in layout.fields.values():
            kind = {Shape.BUFFER: LIST, Shape.NDARRAY: ARRAY}.get(field.type.shape, VALUE)
            for column, dtype in enumerate(field.column_dtypes, field.column):
                size = (dtype if kind == VALUE else field.type.dtype).itemsize
                tracks[column] = Track(
                    kind=kind, column=column, size=size, dimensions=field.type.length * (kind == ARRAY)
                )
        for column, track in tracks.items():
            track.link(values=OwnedLog(), shapes=OwnedLog(), **place)
            yield (layout, column), track

    def refresh(self) -> None:
        if self._view is not None:
            self._view.refresh(random_access=True)
            self.native.link(sort=sort_matches.address if self.store.reorders else 0, order=-1)

    def _log(self, layout: Layout, column: int, name: str, dtype: Any) -> np.ndarray:
        return vars(self._tracks[layout, column])[name].items(dtype)

    def _values(self, layout: Layout, field: Field, count: int) -> Any:
        """As `transfer.read_field` gives them."""
        columns = range(field.column, field.column + len(field.column_dtypes))
        parts = [self._log(layout, column, "values", field.type.dtype) for column in columns]
        if field.type.axes:
            return np.stack([part[:count] for part in parts], axis=1)
        if field.type.shape not in (Shape.BUFFER, Shape.NDARRAY):
            return parts[0][: count * math.prod(field.item_shape)].reshape(count, *field.item_shape)
        shapes = self._log(layout, field.column, "shapes", np.int64)[: count * field.type.length]
        shapes = shapes.reshape(count, field.type.length)
        pieces = np.split(parts[0], np.cumsum(shapes.prod(axis=1)))
        return [piece.reshape(shape) for piece, shape in zip(pieces, shapes.tolist(), strict=False)]

    def rows(self) -> int:
        return int(self._frames.items(np.int64)[1::2].sum())

    def series(self) -> list[Series]:
        frames = np.repeat(*self._frames.items(np.int64).reshape(-1, 2).T)
        found = [Series("frame", frames, frames.dtype)]
        if self._view is not None:
            found.append(Series("entity", self._ids.items(np.int64)[: len(frames)], frames.dtype))
        for layout, title in export.titles(list(self._optional)).items():
            present = self._log(layout, -1, "values", bool)[: len(frames)] if self._optional[layout] else None
            count = len(frames) if present is None else int(present.sum())
            values = {name: self._values(layout, field, count) for name, field in layout.fields.items()}
            found += export.series_of(layout, title, values, present)
        if self._sorting is None:
            return found
        counts = self._frames.items(np.int64)[1::2]  # by record, since a restore can repeat a frame's number
        records = np.repeat(np.arange(len(counts)), counts)
        order = np.lexsort((found[1].values, self._keys.items(np.int64)[: len(frames)], records))
        return [reordered(series, order) for series in found]


class History:
    """What `world.collect` records: a row for each frame, or each entity in each. It pickles as its rows."""

    _recorder: _Recorder | None  # until it is closed
    _series: list[Series]

    def __init__(self) -> None:
        raise DeclarationError("A History comes from `world.collect(...)`.")

    def _read(self) -> list[Series]:
        return _series_now(recorder) if (recorder := self._recorder) else self._series

    def __len__(self) -> int:
        return _rows_now(recorder) if (recorder := self._recorder) else len(self._series[0].values)

    def __repr__(self) -> str:
        return f"<History of {len(self):,} rows{'' if self._recorder else ', closed'}>"

    def __getstate__(self) -> dict[str, Any]:
        """Pickles hold these fields, as plain tuples."""
        return {
            "series": [
                (each.name, each.values, each.dtype, each.present, each.dimensions) for each in self._read()
            ]
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._recorder, self._series = None, [Series(*fields) for fields in state["series"]]

    def close(self) -> None:
        """Stop recording. What has been recorded stays."""
        if recorder := self._recorder:
            _close(recorder, self)

    def to_pandas(self) -> Any:
        """A `pandas.DataFrame` with the columns `frame`, for a query `entity`, and `Position.x`, ..."""
        return export.to_pandas(self._read()).copy()

    def to_arrow(self) -> Any:
        """A `pyarrow.Table` with the columns `frame`, for a query `entity`, and `Position.x`, ..."""
        return export.to_arrow(self._read())


@reads("recorder.store")
def _series_now(recorder: _Recorder) -> list[Series]:
    return recorder.series()


@reads("recorder.store")
def _rows_now(recorder: _Recorder) -> int:
    return recorder.rows()


@writes("recorder.store")
def _close(recorder: _Recorder, history: History) -> None:
    history._series = recorder.series()
    recorder.native.is_closed, history._recorder = 1, None
    recorder.store.turn.change(recorder.store.collectors.update)


def open_history(store: Store, source: Any, every: Any) -> History:
    history, recorder = History.__new__(History), _Recorder(store, source, whole_number("every", every, 1))
    history._recorder = recorder
    store.collectors.native.collect = collecting.collect.address
    # One that nobody holds stops by itself. A finalizer may run in mid-frame, so it sets one word.
    weakref.finalize(history, _abandon, weakref.ref(recorder)).atexit = False
    store.tables_epoch += 1
    store.turn.change(store.collectors.update, recorder)
    return history


def _abandon(held: weakref.ref[_Recorder]) -> None:
    if recorder := held():
        recorder.native.is_closed = 1
