"""What `sweep` returns: a list, which can also be joined to the runs' parameters as a table."""

from __future__ import annotations

import dataclasses
import itertools
import operator
import pickle
from collections.abc import Iterable, Mapping
from typing import Any, TypeVar

import numpy as np

from ecsjobs.schema.errors import EcsError

T = TypeVar("T")
Row = dict[Any, Any]


class Results(list[T]):
    """Each run's result, in the order of the parameters."""

    def __init__(self, results: Iterable[T] = (), parameters: list[Row] | bytes | None = None) -> None:
        super().__init__(results)
        self._parameters = parameters  # as bytes if it was unpickled; None if they do not match
        self._returned = list(self)  # by run, whatever is done to the list

    def __reduce__(self) -> tuple[Any, ...]:
        """It pickles and unpickles wherever a plain list would, whatever the parameters are."""
        parameters = self._matching_parameters()
        return type(self), (list(self), _pickled(parameters) if isinstance(parameters, list) else parameters)

    def _matching_parameters(self) -> list[Row] | bytes | None:
        is_moved = len(self) != len(self._returned) or _is_reordered(self, self._returned)
        return None if is_moved else self._parameters

    def _set(self, position: int, result: T) -> None:
        self[position] = self._returned[position] = result

    def to_pandas(self) -> Any:
        """Each run's parameters beside its result: a row for a number or a dict, and many for a table.

        A result's column that is named like a parameter, and differs from it, becomes `result.name`.
        """
        try:
            import pandas
        except ImportError as error:
            raise ImportError("`to_pandas` needs pandas. Install it with `pip install pandas`.") from error
        if (runs := self._matching_parameters()) is None:
            raise EcsError(
                "These results were sorted, added to or cut, so they no longer match their parameters. "
                "Call `to_pandas` first, and change the table."
            )
        pieces = [_piece(pandas, result) for result in self]
        lengths = [1 if isinstance(piece, dict) else len(piece) for piece in pieces]
        runs = pickle.loads(runs) if isinstance(runs, bytes) else runs
        parameters = _table(pandas, runs).take(np.repeat(np.arange(len(self)), lengths))
        return _beside(pandas, parameters.reset_index(drop=True), _stacked(pandas, pieces, lengths))


def _is_reordered(now: list[Any], returned: list[Any]) -> bool:
    """A result may be replaced, as a failed run's is by a second try, but not moved."""
    moved = list(itertools.compress(range(len(now)), map(operator.is_not, now, returned)))
    displaced = {id(returned[at]) for at in moved if returned[at] is not None}
    return any(id(now[at]) in displaced for at in moved)


def _pickled(runs: list[Row]) -> bytes:
    """A value that cannot be pickled, such as a lock given to threads, is kept as its `repr`."""
    import cloudpickle

    def kept(value: Any) -> Any:
        try:
            cloudpickle.dumps(value)
        except Exception:
            return repr(value)
        return value

    try:
        return cloudpickle.dumps(runs)
    except Exception:
        return cloudpickle.dumps([{name: kept(value) for name, value in run.items()} for run in runs])


def _piece(pandas: Any, result: Any) -> Any:
    """One run's part of the table: a dict for one row, or a frame that has rows."""
    if result is None:
        return {}
    if isinstance(result, Mapping):
        return dict(result)
    if isinstance(result, tuple) and hasattr(result, "_fields"):
        return dict(zip(result._fields, result, strict=True))
    if isinstance(result, type):
        return {"result": result}
    if (frame := _frame(pandas, result)) is not None:
        return frame if len(frame) else dict.fromkeys(frame.columns)  # the run still has its row
    if dataclasses.is_dataclass(result):
        return {field.name: getattr(result, field.name) for field in dataclasses.fields(result)}
    return {"result": result}


def _frame(pandas: Any, result: Any) -> Any:
    if type(result).__module__.startswith("polars"):
        result = result.collect() if hasattr(result, "collect") else result
        try:
            result = result.to_pandas() if hasattr(result, "to_pandas") else result
        except ImportError:  # it goes by way of Arrow
            result = pandas.DataFrame(
                result.to_dict(as_series=False)
                if hasattr(result, "columns")
                else {"result": result.to_list()}
            )
    elif hasattr(result, "to_pandas"):
        result = result.to_pandas()
    if isinstance(result, pandas.Series):
        if result.name in ("count", "proportion") and result.index.names == [None]:  # from `value_counts`
            result = result.rename_axis("value")
        result = result.to_frame("result" if result.name in (None, "") else result.name)
    if not isinstance(result, pandas.DataFrame):
        return None
    names = [
        ".".join(str(part) for part in name if part != "") if isinstance(name, tuple) else name
        for name in result.columns
    ]
    frame, index = result.set_axis(names, axis=1), result.index
    is_row_numbers = index.names == [None] and index.dtype.kind in "iu" and result.shape[1] > 0
    frame = frame.reset_index(drop=is_row_numbers, allow_duplicates=True)
    taken: list[Any] = []
    for name in frame.columns:
        taken.append(_unused(name, taken))
    return frame.set_axis(taken, axis=1)


def _unused(name: Any, taken: Any) -> Any:
    numbered = (f"{name}#{number}" for number in itertools.count(2))
    return next(each for each in itertools.chain([name], numbered) if each not in taken)


def _column(pandas: Any, cells: list[Any]) -> Any:
    """Integers beside gaps stay whole: as floats, ids and seeds would be rounded."""
    held = [cell for cell in cells if cell is not None]
    column = pandas.Series(np.fromiter(cells, object, len(cells)), dtype=object)
    if 0 < len(held) < len(cells) and all(isinstance(cell, int | np.integer | np.bool_) for cell in held):
        return column.dropna().infer_objects().convert_dtypes().reindex(column.index)
    return column.infer_objects()


def _table(pandas: Any, rows: list[Row]) -> Any:
    names = dict.fromkeys(name for row in rows for name in row)
    columns = [_column(pandas, [row.get(name) for row in rows]) for name in names]
    table = pandas.DataFrame(dict(enumerate(columns)), index=pandas.RangeIndex(len(rows)))
    return table.set_axis(pandas.Index(list(names), tupleize_cols=False), axis=1)


def _stacked(pandas: Any, pieces: list[Any], lengths: list[int]) -> Any:
    """The pieces one under another. Each column is stacked alone, so that gaps decide nothing of its type."""
    if all(isinstance(piece, dict) for piece in pieces):
        return _table(pandas, pieces)
    parts: dict[Any, list[Any]] = {}
    places: dict[Any, list[np.ndarray]] = {}
    for piece, end, length in zip(pieces, itertools.accumulate(lengths), lengths, strict=True):
        for name, held in piece.items():
            parts.setdefault(name, [])
            if held is not None:
                parts[name].append(_column(pandas, [held]) if isinstance(piece, dict) else held)
                places.setdefault(name, []).append(np.arange(end - length, end))
    rows, columns = pandas.RangeIndex(sum(lengths)), {}
    for name, own in parts.items():
        column = (
            pandas.concat(own).set_axis(np.concatenate(places[name])) if own else pandas.Series(dtype=object)
        )
        if len(column) < len(rows) and column.dtype.kind in "biu":
            column = column.convert_dtypes()
        columns[name] = column.reindex(rows)
    return pandas.DataFrame(columns, index=rows)


def _repeats(result: Any, parameter: Any) -> bool:
    """Whether a result's column only gives a parameter back."""
    held = result.notna()
    try:
        return bool(held.any()) and result[held].tolist() == parameter[held].tolist()
    except (TypeError, ValueError):  # arrays, for one, are neither equal nor unequal
        return False


def _beside(pandas: Any, parameters: Any, results: Any) -> Any:
    taken, kept = {*parameters.columns, *results.columns}, {}
    for name, column in results.items():
        if name not in parameters.columns:
            kept[name] = column
        elif not _repeats(column, parameters[name]):
            kept[_unused(f"result.{name}", taken)] = column
    if not kept:
        return parameters
    table = pandas.concat([parameters, *kept.values()], axis=1)
    return table.set_axis(pandas.Index([*parameters.columns, *kept], tupleize_cols=False), axis=1)
