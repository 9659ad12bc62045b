"""`Read[R]` and `Write[R]` of a resource, `Time` among them."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable
from typing import Any

from llvmlite import ir
from numba.core import cgutils

from ecsjobs.kernels.addressing import column_data, register_type
from ecsjobs.kernels.loops import LoopScope
from ecsjobs.kernels.values.rows import RowType
from ecsjobs.native.extension import I64
from ecsjobs.params.protocol import Param, SystemSetup, Visit
from ecsjobs.schema import terms
from ecsjobs.schema.builtin import TIME
from ecsjobs.world.handles import resource_handle
from ecsjobs.world.permissions import Permission


class ResourceParam(Param[terms.Resource], serves=terms.Resource):
    def bind(self, setup: SystemSetup) -> int:
        self.entry = setup.time if self.term.layout is TIME else setup.store.resource(self.term.layout)
        return self.entry.address

    def type(self) -> Any:
        return RowType(self.term.layout, self.term.writes)

    def enter(self, scope: LoopScope, bound: Any) -> Callable[[], Any]:
        builder, layout, places = scope.builder, self.term.layout, []
        arrays = {field.column: field for field in layout.arrays}
        for column in range(layout.value_columns):
            place, array = column_data(builder, bound, column), arrays.get(column)
            kind = ir.ArrayType(I64, 1 + array.type.length) if array else register_type(layout, column)
            if kind is not None and (array or not self.term.writes):
                # LLVM knows that a copy on the stack does not change, and keeps it out of the loop.
                place = cgutils.alloca_once_value(
                    builder, builder.load(builder.bitcast(place, kind.as_pointer()))
                )
            if array:
                scope.array_headers.append((array, place))
            places.append(place)
        return lambda: self.type().make(scope.context, builder, places)

    def python_values(self, visit: Visit) -> Iterable[Any]:
        permission = Permission.BODY if self.term.writes else Permission.READ
        return itertools.repeat(resource_handle(self.setup.store, self.entry, permission))
