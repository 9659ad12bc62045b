"""`Read[Mode]`: the present member of a state."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable
from typing import Any

from numba.core import types

from ecsjobs.kernels.loops import LoopScope
from ecsjobs.native.extension import I64
from ecsjobs.native.structs import address_of, offset
from ecsjobs.params.protocol import Param, SystemSetup, Visit
from ecsjobs.schema.states import PRESENT, PresentMember


class StateParam(Param[PresentMember], serves=PresentMember):
    def bind(self, setup: SystemSetup) -> int:
        return address_of(setup.store.resource(self.term.layout).columns[PRESENT])

    def type(self) -> Any:
        return types.IntEnumMember(self.term.layout.members, types.int64)

    def enter(self, scope: LoopScope, bound: Any) -> Callable[[], Any]:
        member = scope.builder.load(offset(scope.builder, bound, 0, I64))
        return lambda: member

    def python_values(self, visit: Visit) -> Iterable[Any]:
        layout = self.term.layout
        return itertools.repeat(layout.members(self.setup.store.states.present(layout)))
