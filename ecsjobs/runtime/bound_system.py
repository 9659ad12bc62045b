"""One system, bound to one world."""

from __future__ import annotations

import numpy as np

from ecsjobs.kernels.convention import Context
from ecsjobs.kernels.kernel import Kernel
from ecsjobs.native.structs import address_of
from ecsjobs.params.protocol import Param, SystemSetup
from ecsjobs.runtime.dispatch import table_jobs
from ecsjobs.schema import limits
from ecsjobs.schema.builtin import CHILD_OF
from ecsjobs.schema.entity import Entity
from ecsjobs.schema.errors import LimitError, SystemFailed
from ecsjobs.storage.query.views import BoundView
from ecsjobs.storage.resources import ResourceStorage
from ecsjobs.storage.store import Store
from ecsjobs.systems.system import System


class BoundSystem:
    def __init__(
        self,
        system: System,
        kernel: Kernel | None,
        store: Store,
        workers: int,
        time: ResourceStorage,
        position: int,
    ) -> None:
        self.system, self.kernel, selection = system, kernel, system.selection
        memory = store.system_state(system.name)
        self.view = BoundView(store, selection, memory, position)
        self.setup = SystemSetup(system, store, workers, time, memory, self.view, kernel and kernel.code)
        self.params = Param.all_of(system)
        parameters = []
        for param in self.params:
            param.setup = self.setup
            parameters.append(param.bind(self.setup))
        if system.is_random:
            self.setup.remembers = self.setup.draws = True
        if kernel and (self.setup.remembers or selection.changed):
            self.setup.after.append((table_jobs.remember.address, self.view.address))
        self.needed = [layout for layout in selection.required if layout.sparse]
        self.by_depth = system.parents_first
        if self.by_depth:
            self.setup.relation(CHILD_OF)
        self.given = list(
            dict.fromkeys([*(term.layout for term in selection.components), *selection.switched])
        )
        self.gathers = system.kind == "chunk_system" and any(
            map(selection.varies_by_row, selection.mentioned)
        )
        if self.gathers and len(selection.mentioned) > limits.GATHERED_TERMS:
            raise LimitError(
                f"`{system.name}` names over {limits.GATHERED_TERMS} components. Split it, or use `@system`."
            )
        given = [(selection.mentioned.index(layout), selection.tests_switch(layout)) for layout in self.given]
        self.context = Context(view=self.view.address, parameters=np.array(parameters, np.int64))
        self.context.link(given=np.array(given, np.int64), given_count=len(given), moves=self.setup.moves)
        self.address = address_of(self.context)

    @property
    def granularity(self) -> int:
        if self.gathers:
            return table_jobs.GATHERED
        by_chunk = self.setup.by_chunk or self.system.kind == "chunk_system" or self.system.selection.changed
        return table_jobs.EACH_CHUNK if by_chunk else table_jobs.ANY_RANGE

    def refresh(self) -> None:
        """Catch up with the store's tables."""
        for param in self.params:
            param.refresh()
        if self.system.has_entities:
            self.view.refresh(random_access=bool(self.needed))


def failure(bound: BoundSystem, entity: int, error: BaseException) -> SystemFailed:
    system = bound.system
    shown = repr(Entity(entity))
    where = {"system": f" on {shown}", "chunk_system": f" in the chunk of {shown}", "job": ""}[system.kind]
    if cells := bound.setup.cells:
        where = f" on cell {tuple(map(int, np.unravel_index(entity, cells.shape(system.name))))}"
    hint = "\nFor a traceback into the body, run with `compiled=False`." if bound.kernel else ""
    message = f"{system.kind} `{system.name}` raised {type(error).__name__}{where}: {error}{hint}"
    failed = SystemFailed(message, system.name, Entity(entity) if system.has_entities else None)
    failed.__cause__ = error
    return failed
