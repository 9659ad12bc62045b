"""A query's matches as a table for other tools. Every column is a copy."""

from __future__ import annotations

import collections
import importlib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from ecsjobs.schema.errors import DeclarationError
from ecsjobs.schema.fieldtypes import Shape
from ecsjobs.schema.layout import Layout
from ecsjobs.storage.query.matching import Matcher
from ecsjobs.storage.table import Table
from ecsjobs.storage.transfer import read_values

Matches = list[tuple[Table, np.ndarray]]


@dataclass
class _Series:
    name: str
    values: Any  # of the rows that have one: an array, or a list of buffers or of objects
    dtype: np.dtype | None  # of a number; None for objects
    present: np.ndarray | None = None  # by row, if the component is optional


def _library(name: str, call: str) -> Any:
    try:
        return importlib.import_module(name)
    except ImportError as error:
        raise ImportError(f"`{call}` needs {name}. Install it with `pip install {name}`.") from error


def _titles(layouts: list[Layout]) -> dict[Layout, str]:
    """Each class's name; with its module, and then a number, where that is needed to tell two apart."""
    names, used, titles = collections.Counter(c.name for c in layouts), collections.Counter[str](), {}
    for layout in layouts:
        title = layout.name if names[layout.name] == 1 else f"{layout.cls.__module__}.{layout.name}"
        used[title] += 1
        titles[layout] = title if used[title] == 1 else f"{title}#{used[title]}"
    return titles


def _columns(matcher: Matcher, matches: Matches) -> Iterator[_Series]:
    ids = np.concatenate([np.zeros(0, np.int64), *(table.ids[rows] for table, rows in matches)])
    yield _Series("entity", ids, ids.dtype)
    wanted = {term.layout: term for term in matcher.selection.components}
    for layout, title in _titles(list(wanted)).items():
        own = [(table, matcher.rows_of(layout, table, rows)) for table, rows in matches]
        held = np.concatenate([np.zeros(0, bool), *(rows >= 0 for _, rows in own)])
        present = held if wanted[layout].optional else None
        pieces = [(matcher.columns(layout, t), found) for t, rows in own if len(found := rows[rows >= 0])]
        values = read_values(matcher.store, layout, *pieces)
        if layout.is_object:
            yield _Series(title, values, None, present)
        elif not layout.fields and present is not None:
            yield _Series(title, present, present.dtype)
        for name, field in layout.fields.items():
            if field.type.shape is Shape.VECTOR:
                for axis, array in zip("xyz", values[name].T, strict=False):
                    yield _Series(f"{title}.{name}.{axis}", array.copy(), field.type.dtype, present)
            else:
                yield _Series(f"{title}.{name}", values[name], field.type.dtype, present)


def to_arrow(matcher: Matcher, matches: Matches) -> Any:
    arrow = _library("pyarrow", "to_arrow")
    return arrow.table({column.name: _arrow_array(arrow, column) for column in _columns(matcher, matches)})


def _arrow_array(arrow: Any, column: _Series) -> Any:
    values, present = column.values, column.present
    if column.dtype is None:
        raise DeclarationError(
            f"{column.name} holds Python objects, which Arrow cannot. "
            f"Use `to_pandas`, or `With[{column.name}]`."
        )
    if isinstance(values, list):
        items = np.concatenate([np.zeros(0, column.dtype), *values])
        array = arrow.LargeListArray.from_arrays(np.cumsum([0, *map(len, values)], dtype=np.int64), items)
    elif values.ndim == 2:
        array = arrow.FixedSizeListArray.from_arrays(values.reshape(-1), values.shape[1])
    else:
        array = arrow.array(values)
    return array if present is None else array.take(arrow.array(np.cumsum(present) - 1, mask=~present))


def to_pandas(matcher: Matcher, matches: Matches) -> Any:
    pandas = _library("pandas", "to_pandas")
    columns = {column.name: _pandas_array(pandas, column) for column in _columns(matcher, matches)}
    return pandas.DataFrame(columns, copy=False)


def _pandas_array(pandas: Any, column: _Series) -> Any:
    values, present = column.values, column.present
    if isinstance(values, list) or values.ndim == 2:
        values = np.fromiter(values, object, len(values))
    if present is None:
        return values
    spread = np.full(len(present), None if values.dtype.kind == "O" else 0, values.dtype)
    spread[present] = values
    if values.dtype.kind == "O":
        return spread
    nullable = {"f": pandas.arrays.FloatingArray, "b": pandas.arrays.BooleanArray}
    return nullable.get(values.dtype.kind, pandas.arrays.IntegerArray)(spread, ~present)
