"""`Send[E]`, and the parameters that read an event queue: `Receive[E]`, `Added[C]` and `Removed[C]`."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable
from typing import Any

from numba.core import types

from ecsjobs.kernels.loops import LoopScope
from ecsjobs.kernels.values import records
from ecsjobs.kernels.values.buffers import Indexed
from ecsjobs.kernels.values.rows import RowType
from ecsjobs.native.compiler import invoke
from ecsjobs.native.entry import entry
from ecsjobs.native.extension import BYTES, I64, Emitter, Refusal, Value
from ecsjobs.native.log import Log, claim
from ecsjobs.native.structs import address_of, fetch, offset
from ecsjobs.params.journal import LOG, claimed, enter_journal
from ecsjobs.params.protocol import Param, SystemSetup, Visit
from ecsjobs.schema import terms
from ecsjobs.schema.entity import Entity
from ecsjobs.schema.errors import DeclarationError
from ecsjobs.schema.layout import Layout, layout_of
from ecsjobs.storage.events.queues import QueueRecord, event_dtype
from ecsjobs.storage.store import Store
from ecsjobs.storage.turns import writes
from ecsjobs.world.permissions import as_stored


class _SenderType(Value):
    def __init__(self, layout: Layout) -> None:
        self.layout = layout
        super().__init__(f"Send[{layout.name}]", layout)

    def call_send(self, event: Any) -> Emitter:
        layout = self.layout
        if (given := records.declared(event, "event", "send")) is not layout:
            raise Refusal(f"sends a {given} through `{self}`", f"Take another parameter, `Send[{given}]`.")
        record, size = records.as_record(event), I64(event_dtype(layout).itemsize)

        def emit(context: Any, builder: Any, worker_log: Any, value: Any) -> None:
            value = record.emit(context, builder, value)
            address = invoke(context, builder, claim, [LOG, types.int64], [worker_log, size])
            place = claimed(context, builder, address)
            if layout.size:
                records.pack(context, builder, layout, value, place)
            else:
                builder.store(place.type.pointee(0), place)
            context.nrt.decref(builder, record.result, value)

        return Emitter(types.none, emit)


class _PythonSender:
    def __init__(self, store: Store, layout: Layout, worker_log: Log) -> None:
        self._store, self._layout, self._worker_log = store, layout, worker_log

    @writes("self._store")
    def send(self, event: Any) -> None:
        if (given := layout_of(event, "event")) is not self._layout:
            raise DeclarationError(f"`Send[{self._layout}]` cannot send a {given}. Take `Send[{given}]` too.")
        self._worker_log.append(given.pack(as_stored(given, event)) or b"\0")


class SendParam(Param[terms.Sender], serves=terms.Sender):
    def bind(self, setup: SystemSetup) -> int:
        self.journal = setup.events[self.term.layout] = setup.new_journal()
        self.journal.native.link(channel=setup.store.events.channel(("Receive", self.term.layout)).native)
        return self.journal.address

    def abandon(self) -> None:
        self.journal.discard()

    def type(self) -> Any:
        return _SenderType(self.term.layout)

    def enter(self, scope: LoopScope, bound: Any) -> Callable[[], Any]:
        worker_log = enter_journal(scope, bound)
        return lambda: worker_log

    def python_begin(self) -> None:
        self.journal.python_begin()

    def python_values(self, visit: Visit) -> Iterable[Any]:
        return itertools.repeat(_PythonSender(self.setup.store, self.term.layout, self.journal.worker_log))

    def python_end(self) -> None:
        self.journal.python_end()


@entry
def _empty(queue: QueueRecord, units: int) -> None:
    queue.log.size = queue.waited = queue.warned = 0


class _QueueType(Indexed):
    """The value is the queue's log."""

    def __init__(self, term: terms.Subscripted) -> None:
        is_event = term.word == "Receive"
        self.item = RowType(term.layout, False) if is_event else types.int64
        self.item_size = I64(event_dtype(term.layout).itemsize if is_event else 8)
        super().__init__(repr(term), term.layout)

    def length(self, context: Any, builder: Any, value: Any) -> Any:
        return builder.udiv(fetch(builder, value, Log, "size"), self.item_size)

    def item_at(self, context: Any, builder: Any, value: Any, index: Any) -> Any:
        place = offset(builder, fetch(builder, value, Log, "data", BYTES), builder.mul(index, self.item_size))
        if isinstance(self.item, RowType):
            return self.item.packed_at(context, builder, place)
        return builder.load(offset(builder, place, 0, I64))


class QueueParam(Param[terms.Subscripted], serves=terms.Receiver):
    def bind(self, setup: SystemSetup) -> int:
        self.receiver = setup.store.event_queue((self.term.word, self.term.layout), self.system.name)
        self._empties = self.receiver not in setup.receivers  # two parameters may read one queue
        setup.receivers.append(self.receiver)
        if setup.code is not None:
            setup.after.append((_empty.address, address_of(self.receiver.native)))
        return address_of(self.receiver.log)

    def type(self) -> Any:
        return _QueueType(self.term)

    def python_begin(self) -> None:
        items = self.receiver.log.items(self.receiver.dtype)
        self._taken = items.nbytes if self._empties else 0
        self._items = list(map(self.term.layout.unpack if self.term.word == "Receive" else Entity, items))

    def python_values(self, visit: Visit) -> Iterable[Any]:
        return itertools.repeat(self._items)

    def python_end(self) -> None:
        self.receiver.drop(self._taken)  # a World job may have added to its own queue meanwhile
        self._items = []


class AddedOrRemovedParam(QueueParam, serves=terms.AddedOrRemoved):
    pass
