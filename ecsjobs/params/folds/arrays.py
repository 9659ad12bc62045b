"""A fold into one `NDArray` field of a resource: a scatter whose keys are the cells, in C order."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np
from numba.core import cgutils, types

from ecsjobs.kernels import advice, operators
from ecsjobs.kernels.addressing import stack_struct, word
from ecsjobs.kernels.arithmetic import numbers
from ecsjobs.kernels.arithmetic.arrays import checked_index
from ecsjobs.kernels.loops import LoopScope
from ecsjobs.kernels.values import fields
from ecsjobs.native.entry import entry
from ecsjobs.native.extension import BYTES, I64, Emitter, Refusal, Value
from ecsjobs.native.structs import Struct, address_of, fetch, offset
from ecsjobs.params.folds.binding import BoundScatter, PythonScatter
from ecsjobs.params.folds.combining import Combiner
from ecsjobs.params.folds.partials import CALL_WORDS, ScatterCode, owner_of, partial_for
from ecsjobs.params.folds.scatter import Scatter, Segment
from ecsjobs.params.protocol import SystemSetup
from ecsjobs.schema.cells import cell_layout
from ecsjobs.schema.errors import DeclarationError
from ecsjobs.schema.fields import Field
from ecsjobs.schema.folds import Fold
from ecsjobs.storage.array_cells import size_of_array
from ecsjobs.storage.records import Column
from ecsjobs.storage.resource_arrays import ArrayRecord, ResourceArray
from ecsjobs.world.permissions import for_body


class ArrayKeys(Struct):
    scatter: Scatter
    array: ArrayRecord


@entry
def _number_cells(keys: ArrayKeys, units: int) -> None:
    segment = keys.scatter.segments[0]
    segment.columns[0].data = keys.array.header[0]
    keys.scatter.keys = segment.count = size_of_array(keys.array)


def misuse(term: Fold, field: Field) -> tuple[str, str]:
    """The problem and the fix, for any use of the array but the two that it has."""
    return f"uses {field} as a whole array", advice.FOLDED_ARRAY.format(field, term)


def _combiner(term: Fold, field: Field) -> Combiner:
    return Combiner(term.word, cell_layout(term.layout, (field,)))


class PartialArrayType(Value):
    """The value is the address of a `Call`, which the array's extents follow."""

    def __init__(self, term: Fold, field: Field) -> None:
        self.term, self.field, self.combiner = term, field, _combiner(term, field)
        (self.item,) = self.combiner.fields
        super().__init__(f"{field} of {term}", field)

    def _refuse(self, *given: Any, **named: Any) -> NoReturn:
        raise Refusal(*misuse(self.term, self.field))

    op_len = op_bool = op_contains = assign = _refuse

    def _extents(self, builder: Any, state: Any) -> list[Any]:
        return [word(builder, state, CALL_WORDS + axis, I64) for axis in range(self.field.type.length)]

    def attribute(self, name: str) -> Emitter:
        if name != "shape":
            self._refuse()
        shape = types.UniTuple(types.int64, self.field.type.length)
        return Emitter(shape, lambda c, b, state: c.make_tuple(b, shape, self._extents(b, state)))

    def _partial(self, index: Any) -> Callable[..., Any]:
        is_tuple = isinstance(index, types.BaseTuple)
        kinds = list(index) if is_tuple else [index]
        is_whole = (numbers.is_number(kind) and not isinstance(kind, types.Boolean) for kind in kinds)
        if len(kinds) != self.field.type.length or not all(is_whole):
            self._refuse()
        converters = [operators.as_index(kind) for kind in kinds]

        def emit(context: Any, builder: Any, state: Any, value: Any) -> Any:
            key, places = I64(0), cgutils.unpack_tuple(builder, value, len(kinds)) if is_tuple else [value]
            for convert, place, extent in zip(converters, places, self._extents(builder, state), strict=True):
                place = convert.emit(context, builder, place)
                place = checked_index(context, builder, place, convert.result, extent, str(self.field))
                key = builder.add(builder.mul(key, extent), place)
            builder.assume(builder.icmp_signed(">=", key, I64(0)))
            return partial_for(context, builder, self.combiner, state, key)

        return emit

    def op_getitem(self, index: Any) -> Emitter:
        partial = self._partial(index)
        return Emitter(
            fields.item_type(self.item),
            lambda c, b, state, place: fields.load_item(c, b, self.item, partial(c, b, state, place)),
        )

    def op_setitem(self, index: Any, given: Any) -> Emitter:
        partial = self._partial(index)
        fields.require_number(self.field, given)
        return Emitter(
            types.none,
            lambda c, b, state, place, value: fields.store_item(
                c, b, self.item, partial(c, b, state, place), value, given
            ),
        )


class ArrayFold:
    """One array's part of a `FoldParam`."""

    def __init__(self, term: Fold, field: Field, name: str) -> None:
        self.term, self.field, self._code = term, field, ScatterCode(_combiner(term, field), name)

    def bind(self, setup: SystemSetup, array: ResourceArray) -> BoundScatter:
        keys = ArrayKeys(array=array.native)
        bound = BoundScatter(setup, self._code, keys, (_number_cells.address, address_of(keys)))
        bound.scatter.link(segments=Segment(columns=Column()), segment_count=1)
        return bound

    def enter(self, scope: LoopScope, targets: Any) -> Callable[[], Any]:
        builder, dimensions = scope.builder, self.field.type.length
        state = stack_struct(builder, CALL_WORDS + dimensions)
        array = fetch(builder, owner_of(builder, targets), ArrayKeys, "array", BYTES)
        header = fetch(builder, array, ArrayRecord, "header", BYTES)
        for axis in range(dimensions):
            builder.store(
                word(builder, header, 1 + axis, I64), offset(builder, state, 8 * (CALL_WORDS + axis), I64)
            )
        before_call = self._code.enter(scope, targets, state)

        def value() -> Any:
            before_call()
            return state

        return value


class PartialArray:
    """What a Python body sees of the array."""

    def __init__(self, term: Fold, field: Field, array: ResourceArray) -> None:
        self._term, self._field, self._array, self.shape = term, field, array, array.live.shape
        self.scatter = PythonScatter(_combiner(term, field))

    def refuse(self, *given: Any, **named: Any) -> NoReturn:
        raise DeclarationError("The body {}. {}".format(*misuse(self._term, self._field)))

    __len__ = __iter__ = __iadd__ = __array__ = refuse

    def __getattr__(self, name: str) -> Any:
        return self.refuse() if not name.startswith("_") else object.__getattribute__(self, name)

    def lend(self) -> PartialArray:
        """It stands for the `ResourceArray` in the resource's handle."""
        return self

    def _partial(self, index: Any) -> np.ndarray:
        key, places = 0, index if isinstance(index, tuple) else (index,)
        is_whole = (isinstance(place, int | np.integer) and not isinstance(place, bool) for place in places)
        if len(places) != len(self.shape) or not all(is_whole):
            self.refuse()
        for place, extent in zip(map(operator.index, places), self.shape, strict=True):
            if not -extent <= place < extent:
                raise IndexError(f"index out of range for {self._field}")
            key = key * extent + place % extent
        return self.scatter.partial_for(key)[0]

    def __getitem__(self, index: Any) -> Any:
        return self._field.item_to_python(self._partial(index)[0])

    def __setitem__(self, index: Any, value: Any) -> None:
        self._partial(index)[0] = for_body(self._field, value)

    def write(self) -> None:
        totals = self.scatter.totals(math.prod(self.shape))[self._field.name].reshape(self.shape)
        self._array.live[...] = self.scatter.combiner.result(self._array.live, totals)
