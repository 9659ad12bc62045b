"""Resources' values over time, for the chart."""

from __future__ import annotations

import bisect
from typing import Any

import numpy as np

from ecsjobs.explorer.messages import Attachments
from ecsjobs.explorer.reading.numbers import NumberColumn, number_columns
from ecsjobs.schema.builtin import TIME
from ecsjobs.schema.fields import Field
from ecsjobs.schema.fieldtypes import Shape
from ecsjobs.schema.layout import Layout
from ecsjobs.storage.store import Store

MOST_SAMPLES = 2000
_ALIVE = "alive"


class _Curve:
    """As it fills, every other sample of its older half goes, so that it always spans the whole run."""

    def __init__(self) -> None:
        self.frames: list[int] = []
        self.values: list[Any] = []

    def add(self, frame: int, value: Any) -> None:
        frames, values = self.frames, self.values
        if frames and frames[-1] >= frame:  # the program has put its world back, or this frame took no time
            kept = bisect.bisect_left(frames, frame)
            del frames[kept:], values[kept:]
        elif len(frames) >= MOST_SAMPLES:
            del frames[1 : MOST_SAMPLES // 2 : 2], values[1 : MOST_SAMPLES // 2 : 2]
        frames.append(frame)
        values.append(value)


def _mean(store: Store, layout: Layout, field: Field) -> float:
    items = store.resources[layout].read(field)
    with np.errstate(all="ignore"):
        return float(items.mean(dtype=np.float64)) if items.size else np.nan


class Samples:
    """Numbers are sampled from the start. The mean of an array is dear, so only the one being charted is."""

    def __init__(self) -> None:
        self._curves: dict[Any, _Curve] = {}  # by layout, with a value for each of its numbers; or by field
        self._averaged: tuple[Layout, Field] | None = None

    def take(self, store: Store) -> None:
        frame = store.frame
        found: list[tuple[Any, Any]] = [(_ALIVE, store.state.alive)]
        for layout, storage in store.resources.items():
            found.append((layout, [storage.columns[each.column].item(0) for each in number_columns(layout)]))
        if self._averaged:
            found.append((self._averaged[1], _mean(store, *self._averaged)))
        for key, value in found:
            (self._curves.get(key) or self._curves.setdefault(key, _Curve())).add(frame, value)

    def describe(self, store: Store, wanted: str, attachments: Attachments) -> dict[str, Any]:
        choices: dict[str, tuple[str, Any]] = {_ALIVE: ("Entities alive", None)}
        for layout in sorted(store.resources, key=lambda layout: (layout is TIME, layout.name)):
            choices |= {each.key: (each.name, each) for each in number_columns(layout)}
            for field in layout.fields.values():
                if field.type.shape is not Shape.SCALAR and not field.type.axes:
                    choices[f"{layout.key}.{field.name}"] = f"{field}, mean", (layout, field)
        own = (
            key
            for key, (_, each) in choices.items()
            if isinstance(each, NumberColumn) and each.layout is not TIME
        )
        key = wanted if wanted in choices else next(own, _ALIVE)
        source = choices[key][1]
        self._averaged = source if isinstance(source, tuple) else None
        if not store.turn.in_frame:
            self.take(store)
        if isinstance(source, NumberColumn):
            curve, place = (
                self._curves.get(source.layout, _Curve()),
                number_columns(source.layout).index(source),
            )
            values, names = [row[place] for row in curve.values], source.names
        else:
            curve = self._curves.get(source[1] if source else _ALIVE, _Curve())
            values, names = curve.values, None
        return {
            "choices": [[key, name] for key, (name, _) in choices.items()],
            "series": key,
            "names": names,
            "frames": attachments.add([np.array(curve.frames, np.float64)], np.float64),
            "values": attachments.add([np.array(values, np.float64)], np.float64),
        }
