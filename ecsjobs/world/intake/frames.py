"""`spawn_table`: an entity for each row of a pandas or Polars frame or an Arrow table, read by narwhals."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from ecsjobs.schema.errors import DeclarationError
from ecsjobs.schema.fields import Field
from ecsjobs.storage.commands import changes, shapes
from ecsjobs.storage.store import Store
from ecsjobs.world.intake.sources import ColumnValues, missing
from ecsjobs.world.intake.values import values_from


def spawn_table(store: Store, table: Any, components: tuple[Any, ...]) -> np.ndarray:
    shape, source = shapes.shape_of(shapes.SPAWN, components), FrameColumns(table)
    store.entities.check_room(source.count)
    values = values_from(store, source, shape.layouts, components, bool(source.count or source.names))
    return changes.spawn_many(store, shape, source.count, values)


def _eager(table: Any) -> Any:
    """A pandas or Polars frame, or an Arrow table."""
    if nw.dependencies.is_pandas_like_dataframe(table) or nw.dependencies.is_pyarrow_table(table):
        return table  # narwhals would refuse these for a repeated name, even of a column that is not used
    frame = nw.from_native(table, pass_through=True)
    if isinstance(frame, nw.LazyFrame):
        return frame.collect().to_native()
    if isinstance(frame, nw.DataFrame):
        return frame.to_native()
    if hasattr(table, "__arrow_c_stream__") and hasattr(table, "schema"):
        import pyarrow  # for a record batch or a stream of them

        return pyarrow.table(table)
    fix = "Read a file with `pandas.read_csv` or the like."
    if isinstance(table, Mapping | list | np.ndarray):
        fix = "Pass `pandas.DataFrame(table)`, or give arrays to `spawn_batch`."
    raise DeclarationError(
        f"`spawn_table` takes a pandas or Polars frame or an Arrow table first, not a "
        f"{type(table).__name__}. {fix}"
    )


def _fits_a_float(decimal: nw.Decimal) -> bool:
    return (getattr(decimal, "precision", None) or 38) <= 15


class FrameColumns:
    """Only the columns that fields take are looked at, so the others may hold anything."""

    noun = "column"

    def __init__(self, table: Any) -> None:
        self._table = table = _eager(table)
        self._is_pandas = nw.dependencies.is_pandas_like_dataframe(table)
        labels = table.column_names if nw.dependencies.is_pyarrow_table(table) else table.columns
        names = [label for label in labels if isinstance(label, str)]
        # `read_csv(index_col=...)` and `groupby` move columns into the index.
        levels = table.index.names if self._is_pandas else ()
        self._levels = [level for level in levels if isinstance(level, str) and level not in names]
        self.names: Sequence[str] = names + self._levels
        self.count = len(table)

    def _series(self, name: str) -> nw.Series[Any]:
        table = self._table
        native = table.index.get_level_values(name).to_series() if name in self._levels else table[name]
        return nw.from_native(native, series_only=True)

    def cells(self, name: str, field: Field | None) -> ColumnValues:
        series = self._series(name)
        if series.null_count() and not (field and self._holds_exported_floats(name, field)):
            raise missing(self, name, int(np.argmax(series.is_null().to_numpy())))
        if field is None or series.dtype in (nw.Int128, nw.UInt128, nw.Struct):
            return series.to_list()
        kind = series.dtype
        if isinstance(kind, nw.Decimal) and (field.type.dtype.kind == "f" or _fits_a_float(kind)):
            series = series.cast(nw.Float64)
        array = series.to_numpy()
        return array.tolist() if array.dtype.kind in "OUT" else array

    def _is_exported(self, name: str, field: Field) -> bool:
        return "entity" in self.names and str(field) in name

    def _holds_exported_floats(self, name: str, field: Field) -> bool:
        """pandas marks a gap with NaN. Only in what `to_pandas` gave is a NaN known to be a value."""
        is_column = self._is_pandas and name not in self._levels
        return is_column and self._is_exported(name, field) and self._table[name].dtype == field.type.dtype

    def keeps_nan(self, name: str, field: Field, in_lists: bool) -> bool:
        # A null inside a list reaches NumPy as NaN. One outside was seen by `cells`.
        return not in_lists or self._is_exported(name, field)

    def place(self, name: str, row: int) -> str:
        label = self._table.index[row : row + 1].tolist()[0] if self._is_pandas else row
        index = "" if type(label) is int and label == row else f" (index {label!r:.40})"
        return f"Column `{name}`, row {row}{index},"
