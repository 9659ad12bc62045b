"""Turns a source's cells into the checked values that a batch of commands takes."""

from __future__ import annotations

import copy
import itertools
import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ecsjobs.schema import columns
from ecsjobs.schema.errors import FieldError, suggestion
from ecsjobs.schema.fields import Field
from ecsjobs.schema.fieldtypes import Shape
from ecsjobs.schema.layout import Layout
from ecsjobs.storage.commands import encoding
from ecsjobs.storage.store import Store
from ecsjobs.world.intake.naming import WHOLE, Headings, Origins
from ecsjobs.world.intake.sources import ColumnValues, DataSource, missing

_NUMBER = re.compile(r"\s*[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?\s*")


def values_from(
    store: Store, source: DataSource, layouts: Sequence[Layout], given: Sequence[Any], required: bool
) -> encoding.Values:
    """Each of `given` is a class or an instance. If `required`, a class with fields needs a column."""
    headings, values = Headings(source, layouts), dict[Layout, Any]()
    origins = headings.origins()
    for layout, value in zip(layouts, given, strict=True):
        fields = layout.fields.values()
        if required and fields and isinstance(value, type) and not any(origins[field] for field in fields):
            raise _no_column(source, layout)
        own = None if fields else headings.of_class(layout)
        if layout.is_object and own is not None:
            values[layout] = _objects(store, source, own, layout)
        elif not fields:
            if own is not None:
                _require_tag_on_all(source, own, layout)
            values |= encoding.checked_values(store, [layout], [value], source.count)
        else:
            instance = layout.instance(value)
            values[layout] = {
                f.name: _field(source, f, origins[f], getattr(instance, f.name)) for f in fields
            }
    headings.warn_of_capitals(origins)
    return values


def _no_column(source: DataSource, layout: Layout) -> FieldError:
    wanted = [f"{field.name}.x" if field.type.axes else field.name for field in layout.fields.values()]
    has = ", ".join(f"`{name}`" for name in source.names[:20]) + ", ..." * (len(source.names) > 20)
    return FieldError(
        f"No field of {layout} has a column. It takes {', '.join(f'`{name}`' for name in wanted)}, alone "
        f"or after `{layout}.`, and the table has {has or 'no named column'}. Rename one, or pass "
        f"`{layout}()` for its defaults."
    )


def _objects(store: Store, source: DataSource, name: str, layout: Layout) -> list[Any]:
    cells = source.cells(name, None)
    for row, cell in enumerate(cells):
        if not isinstance(cell, layout.cls):
            raise FieldError(f"{source.place(name, row)} is {cell!r:.80}, not a {layout}.")
    return [copy.deepcopy(cell, encoding.copying_memo(store, store)) for cell in cells]


def _require_tag_on_all(source: DataSource, name: str, layout: Layout) -> None:
    """An export of `Tag | None` says which rows have the tag."""
    for row, cell in enumerate(source.cells(name, None)):
        if isinstance(cell, int | float | np.number | np.bool_) and not cell:
            raise FieldError(
                f"{source.place(name, row)} is {cell}, but each entity would get {layout}. Leave that out, "
                "and `add` it to those that have it."
            )


def _field(source: DataSource, field: Field, origins: Origins, default: Any) -> Any:
    if not source.count:
        return field.many(field.zero(), 0)
    if not origins:
        return field.many(default, source.count)
    if WHOLE not in origins:
        if field.type.shape is Shape.QUAT and (lacking := [a for a in field.type.axes if a not in origins]):
            raise FieldError(
                f"{field} is a Quat, and the {source.noun} `{field.name}.{lacking[0]}` is missing. Give all "
                "four parts, or none for its default."
            )
        vectors = np.empty((source.count, *field.item_shape), field.type.dtype)
        vectors[:] = field.many(default, source.count)
        for axis, name in origins.items():
            vectors[:, field.type.axes.index(axis)] = _numbers(source, name, field, source.cells(name, field))
        return vectors
    name = origins[WHOLE]
    cells = source.cells(name, field)
    if field.type.shape is not Shape.SCALAR:
        return _lists(source, name, field, cells)
    return _numbers(source, name, field, _members(source, name, field, cells) if field.type.enum else cells)


def _members(source: DataSource, name: str, field: Field, cells: ColumnValues) -> ColumnValues:
    """The cells, with the numbers of an enum's members in place of their names."""
    if isinstance(cells, np.ndarray):
        return cells
    assert field.type.enum is not None
    members = field.type.enum.__members__
    # A file's column of both names and numbers is read as text.
    known = {text: int(member) for label, member in members.items() for text in (label, str(int(member)))}
    try:
        texts = {cell: known.get(cell.strip()) for cell in dict.fromkeys(cells) if isinstance(cell, str)}
    except TypeError:  # a list, which the next check names
        return cells
    for text, number in texts.items():
        if number is None:
            raise FieldError(
                f"{source.place(name, cells.index(text))} is {text!r:.80}, but {field} is {field.type}, "
                f"which lacks that member. {suggestion(text.upper(), members, 'members')}"
            )
    return list(map(texts.get, cells, cells))


def _numbers(
    source: DataSource,
    name: str,
    field: Field,
    cells: ColumnValues,
    row_of: Callable[[int], int] | None = None,
) -> np.ndarray:
    """One number for each cell. With `row_of`, the cells are the items of the rows' lists, end to end."""
    if isinstance(cells, list) and set(map(type, cells)) == {float}:
        cells = np.array(cells)  # a list might hold large integers too, so its items are checked one by one
    stored = _stored(field, cells)
    if stored is None:
        at = _first_refused(field, cells)
        raise _refusal(source, name, field, cells[at], row_of(at) if row_of else at)
    if stored.dtype.kind == "f" and not source.keeps_nan(name, field, row_of is not None):
        for at in np.flatnonzero(np.isnan(stored))[:1].tolist():
            raise missing(source, name, row_of(at) if row_of else at)
    return stored


def _stored(field: Field, cells: ColumnValues) -> np.ndarray | None:
    try:
        stored = field.items(cells)
    except (FieldError, ArithmeticError):  # the second from a Decimal that is no number
        return None
    return stored if stored.ndim == 1 else None


def _first_refused(field: Field, cells: ColumnValues) -> int:
    """By halving, which takes as long as checking them all once."""
    if isinstance(cells[0], str):  # one word in a file makes text of all the numbers beside it
        return next((at for at, cell in enumerate(cells) if not _NUMBER.fullmatch(str(cell))), 0)
    low, high = 0, len(cells)
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (low, middle) if _stored(field, cells[low:middle]) is None else (middle, high)
    return low


def _refusal(source: DataSource, name: str, field: Field, cell: Any, row: int) -> FieldError:
    if not isinstance(cell, np.timedelta64) and columns.is_missing(cell):
        return missing(source, name, row)
    problem = f"{field} is {field.type}, and takes one number there, not {cell!r:.80}."
    try:
        field.items(cell)
    except FieldError as error:
        problem = str(error)
    except ArithmeticError:
        pass
    if isinstance(cell, str):
        problem += f" This {source.noun} holds text: convert it first."
    return FieldError(f"{source.place(name, row)} does not fit. {problem}")


def _lists(source: DataSource, name: str, field: Field, cells: ColumnValues) -> Any:
    """The values of a vector, an `Array` or a `Buffer`, from a list in each cell."""
    if isinstance(cells, np.ndarray) and cells.ndim == 2:
        lengths, items = np.full(len(cells), cells.shape[1]), cells.ravel()
    else:
        lengths, items = _end_to_end(source, name, field, cells)
    if field.item_shape:
        for row in np.flatnonzero(lengths != field.type.length)[:1].tolist():
            raise FieldError(
                f"{source.place(name, row)} has {lengths[row]} items, but {field} is {field.type}."
            )
    ends = np.cumsum(lengths)
    stored = _numbers(source, name, field, items, lambda at: int(np.searchsorted(ends, at, "right")))
    if field.item_shape:
        return stored.reshape(-1, *field.item_shape)
    return [stored[start:end] for start, end in itertools.pairwise([0, *ends.tolist()])]


def _end_to_end(source: DataSource, name: str, field: Field, cells: ColumnValues) -> tuple[np.ndarray, Any]:
    kinds = set(map(type, cells))
    for row, cell in enumerate(cells if not kinds <= {list, tuple} else ()):
        if not columns.is_list(cell) or isinstance(cell, dict | set):
            hint = f", or the {source.noun}s `{name}.x` and so on" if field.type.axes else ""
            raise FieldError(
                f"{source.place(name, row)} is {cell!r:.80}, but {field} is {field.type}. "
                f"Give it lists{hint}."
            )
    lengths = np.fromiter(map(len, cells), np.int64, len(cells))
    if kinds == {np.ndarray} and len({(cell.dtype, cell.ndim) for cell in cells}) == 1 and cells[0].ndim == 1:
        return lengths, np.concatenate(cells)
    return lengths, list(itertools.chain.from_iterable(cells))
