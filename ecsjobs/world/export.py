"""A query's matches as a table for other tools. Every column is a copy."""

from __future__ import annotations

import collections
import importlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from ecsjobs.schema.errors import DeclarationError
from ecsjobs.schema.layout import Layout
from ecsjobs.storage.query.matching import Matcher
from ecsjobs.storage.table import Table
from ecsjobs.storage.transfer import read_values

Matches = list[tuple[Table, np.ndarray]]


@dataclass
class Series:
    name: str
    values: Any  # of the rows that have one: an array, or a list of buffers or of objects
    dtype: np.dtype | None  # of a number; None for objects
    present: np.ndarray | None = None  # by row, if the component is optional
    dimensions: int = 1  # of each array in a list


def _library(name: str, call: str) -> Any:
    try:
        return importlib.import_module(name)
    except ImportError as error:
        raise ImportError(f"`{call}` needs {name}. Install it with `pip install {name}`.") from error


def titles(layouts: list[Layout]) -> dict[Layout, str]:
    """Each class's name; with its module, and then a number, where that is needed to tell two apart."""
    names, used, found = collections.Counter(c.name for c in layouts), collections.Counter[str](), {}
    for layout in layouts:
        title = layout.name if names[layout.name] == 1 else f"{layout.cls.__module__}.{layout.name}"
        used[title] += 1
        found[layout] = title if used[title] == 1 else f"{title}#{used[title]}"
    return found


def columns_of(matcher: Matcher, matches: Matches) -> Iterator[Series]:
    ids = np.concatenate([np.zeros(0, np.int64), *(table.ids[rows] for table, rows in matches)])
    yield Series("entity", ids, ids.dtype)
    wanted = {term.layout: term for term in matcher.selection.components}
    for layout, title in titles(list(wanted)).items():
        own = [(table, matcher.rows_of(layout, table, rows)) for table, rows in matches]
        held = np.concatenate([np.zeros(0, bool), *(rows >= 0 for _, rows in own)])
        present = held if wanted[layout].optional else None
        pieces = [(matcher.columns(layout, t), found) for t, rows in own if len(found := rows[rows >= 0])]
        yield from series_of(layout, title, read_values(matcher.store, layout, *pieces), present)


def series_of(layout: Layout, title: str, values: Any, present: np.ndarray | None) -> Iterator[Series]:
    """`values` are as `read_values` gives them."""
    if layout.is_object:
        yield Series(title, values, None, present)
    elif not layout.fields and present is not None:
        yield Series(title, present, present.dtype)
    for name, field in layout.fields.items():
        if field.type.axes:
            for axis, array in zip(field.type.axes, values[name].T, strict=True):
                yield Series(f"{title}.{name}.{axis}", array.copy(), field.type.dtype, present)
        else:
            yield Series(f"{title}.{name}", values[name], field.type.dtype, present, field.type.length)


def to_arrow(columns: Iterable[Series]) -> Any:
    arrow = _library("pyarrow", "to_arrow")
    return arrow.table({column.name: _arrow_array(arrow, column) for column in columns})


def _arrow_array(arrow: Any, column: Series) -> Any:
    values, present = column.values, column.present
    if column.dtype is None:
        raise DeclarationError(
            f"{column.name} holds Python objects, which Arrow cannot. "
            f"Use `to_pandas`, or `With[{column.name}]`."
        )
    if isinstance(values, list):
        array = np.concatenate([np.zeros(0, column.dtype), *map(np.ravel, values)])
        shapes = np.array([each.shape for each in values], np.int64).reshape(-1, column.dimensions)
        for axis in reversed(range(column.dimensions)):  # lists of lists, from the inside out
            lengths = np.repeat(shapes[:, axis], shapes[:, :axis].prod(axis=1))
            array = arrow.LargeListArray.from_arrays(np.cumsum(np.append(0, lengths)), array)
    elif values.ndim == 2:
        array = arrow.FixedSizeListArray.from_arrays(values.reshape(-1), values.shape[1])
    else:
        array = arrow.array(values)
    return array if present is None else array.take(arrow.array(np.cumsum(present) - 1, mask=~present))


def to_pandas(columns: Iterable[Series]) -> Any:
    pandas = _library("pandas", "to_pandas")
    return pandas.DataFrame({column.name: _pandas_array(pandas, column) for column in columns}, copy=False)


def _pandas_array(pandas: Any, column: Series) -> Any:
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
