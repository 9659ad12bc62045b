"""`Commands`: structural changes, recorded now and applied at the next sync point (see `commands.shapes`)."""

from __future__ import annotations

import enum
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types

from ecsjobs.kernels.addressing import stack_struct
from ecsjobs.kernels.arithmetic import numbers
from ecsjobs.kernels.emitters import calling
from ecsjobs.kernels.helpers import shared
from ecsjobs.kernels.loops import LoopScope
from ecsjobs.kernels.values import records
from ecsjobs.native.compiler import inline, invoke, prebuilt
from ecsjobs.native.extension import BYTES, I64, Emitter, Refusal, Value
from ecsjobs.native.log import Log, claim
from ecsjobs.native.structs import Pointer, Struct, address_of, fetch, offset, put, words_at
from ecsjobs.native.system import move_bytes
from ecsjobs.params.journal import claimed, enter_journal
from ecsjobs.params.protocol import Param, SystemSetup, Visit
from ecsjobs.params.rng import load_seed
from ecsjobs.schema import terms
from ecsjobs.schema.entity import Entity
from ecsjobs.schema.errors import BusyError, DeclarationError
from ecsjobs.schema.layout import Layout
from ecsjobs.schema.states import checked_member, state_layout
from ecsjobs.storage.commands import encoding, shapes
from ecsjobs.storage.commands.shapes import FIRST_OF_CALL, HEADER, CommandShape, shape_of
from ecsjobs.storage.journals import JournalRecord
from ecsjobs.storage.memories import SystemState
from ecsjobs.storage.turns import writes
from ecsjobs.world.ids import one_id
from ecsjobs.world.permissions import as_stored

_PROVISIONAL = -(2**62) - 2**61
_SPREAD = 2**61 - 1


def _next_provisional(call: Any) -> int:
    """Negative, so never alive; the same on any worker; and counting up within one call of a body.

    Python bodies run this same source.
    """
    mixed = (call.key + call.run * 0x1851F42D4C957F2D + call.entity * 0x2545F4914F6CDD1D) & _SPREAD
    call.spawns += 1
    return _PROVISIONAL + mixed + call.spawns


class BodyCall(Struct):
    """One call of a body."""

    worker_log: Log
    key: int
    run: int
    entity: int
    spawns: int
    flag: int  # FIRST_OF_CALL until it has given a command


@prebuilt
@inline
def _begin_command(call: BodyCall, shape: int, entity: int, size: int) -> int:
    """The address of its payload, or 0 if memory ran out."""
    command = claim(call.worker_log, size)
    if not command:
        return 0
    words_at(command)[0], words_at(command)[1] = shape | call.flag, entity
    call.flag = 0
    return command + HEADER


_CALL = Pointer(BodyCall)


def _write_command(
    context: Any, builder: Any, call: Any, shape: CommandShape, entity: Any, values: Sequence[Any]
) -> Any:
    """Returns the address of its payload."""
    words = ir.Constant(ir.ArrayType(I64, len(shape.words)), shape.words.tolist())
    constant = cgutils.global_constant(builder, "shape", words)
    constant.align, constant.unnamed_addr = 8, True  # equal shapes then share an address, and a batch
    lists, size = [], I64(shape.payload_size)
    for layout, record in zip(shape.offsets, values, strict=True):
        for field, items in records.buffer_items(context, builder, layout, record):
            length = builder.mul(items.nitems, items.itemsize)
            lists.append((shape.offsets[layout] + field.offset, size, items, length))
            size = builder.add(size, builder.and_(builder.add(length, I64(7)), I64(~7)))
    header = call, builder.ptrtoint(constant, I64), entity, builder.add(size, I64(HEADER))
    address = invoke(context, builder, _begin_command, [_CALL, *[types.int64] * 3], header)
    payload = claimed(context, builder, address)
    for place in shape.shared_words:  # padding is part of a shared value's key
        builder.store(I64(0), offset(builder, payload, place, I64), align=1)
    for (layout, start), record in zip(shape.offsets.items(), values, strict=True):
        records.pack(context, builder, layout, record, offset(builder, payload, start))
    for place, start, items, length in lists:
        extent = builder.or_(builder.shl(start, I64(32)), items.nitems)
        builder.store(extent, offset(builder, payload, place, I64), align=1)
        move_bytes(builder, offset(builder, payload, start), items.data, length)
    if lists:
        builder.store(builder.sub(size, I64(shape.payload_size)), offset(builder, payload, 0, I64))
    return payload


def _command(operation: int, entity: Any, classes: Sequence[Any], target: Any = None) -> Emitter:
    name, linking = shapes.NAMES[operation], target is not None
    for given in (entity, target):
        if given is not None and not isinstance(given, types.Integer):
            fix = "Pass one id, such as a parameter `entity: Entity`."
            raise Refusal(f"passes `{name}` a {given} for an entity", fix)
    layouts = tuple(
        records.declared(given, "relation" if linking else "component", name) for given in classes
    )
    try:
        shape = shapes.shape_for(operation, layouts)
    except DeclarationError as error:
        raise Refusal(f"calls `{name}` wrongly", str(error)) from None
    makers = [records.as_record(given) for given in classes] if shape.offsets else []
    provisional = calling(shared(_next_provisional), _CALL)

    def emit(context: Any, builder: Any, call: Any, *values: Any) -> Any:
        made = provisional.emit(context, builder, call) if operation <= shapes.CLONE else None
        subject = (
            made if entity is None else numbers.convert(context, builder, values[0], entity, types.int64)
        )
        built = [
            maker.emit(context, builder, v)
            for maker, v in zip(makers, values[entity is not None :], strict=False)
        ]
        payload = _write_command(context, builder, call, shape, subject, built)
        if linking or operation == shapes.CLONE:
            first = numbers.convert(context, builder, values[-1], target, types.int64) if linking else made
            builder.store(first, offset(builder, payload, 0, I64))
        for maker, record in zip(makers, built, strict=True):
            context.nrt.decref(builder, maker.result, record)
        return made

    return Emitter(types.int64 if operation <= shapes.CLONE else types.none, emit)


class _CommandsType(Value):
    def call_spawn(self, *components: Any) -> Emitter:
        return _command(shapes.SPAWN, None, components)

    def call_clone(self, entity: Any) -> Emitter:
        return _command(shapes.CLONE, entity, ())

    def call_despawn(self, entity: Any) -> Emitter:
        return _command(shapes.DESPAWN, entity, ())

    def call_add(self, entity: Any, *components: Any) -> Emitter:
        return _command(shapes.ADD, entity, components)

    def call_remove(self, entity: Any, *types: Any) -> Emitter:
        return _command(shapes.REMOVE, entity, types)

    def call_enable(self, entity: Any, component: Any) -> Emitter:
        return _command(shapes.ENABLE, entity, [component])

    def call_disable(self, entity: Any, component: Any) -> Emitter:
        return _command(shapes.DISABLE, entity, [component])

    def call_relate(self, source: Any, relation: Any, target: Any) -> Emitter:
        return _command(shapes.RELATE, source, [relation], target)

    def call_unrelate(self, source: Any, relation: Any, target: Any) -> Emitter:
        return _command(shapes.UNRELATE, source, [relation], target)

    def call_set_state(self, member: Any) -> Emitter:
        if not isinstance(member, types.IntEnumMember):
            fix = "Pass a member of an `enum.IntEnum`, as in `Mode.PAUSED` or `Mode(number)`."
            raise Refusal(f"passes `set_state` a {types.unliteral(member)}", fix)
        shape = shapes.shape_for(shapes.SET_STATE, (state_layout(member.instance_class),))

        def emit(context: Any, builder: Any, call: Any, value: Any) -> None:
            payload = _write_command(context, builder, call, shape, I64(0), ())
            value = numbers.convert(context, builder, value, member, types.int64)
            builder.store(value, offset(builder, payload, 0, I64))

        return Emitter(types.none, emit)


class _PythonCall:
    __reduce__ = Struct.__reduce__

    def __init__(self, owner: CommandsParam, entity: int) -> None:
        self.owner, self.entity = owner, entity
        self.key, self.run = owner.setup.system_state.key, owner.setup.system_state.runs
        self.spawns, self.flag = 0, FIRST_OF_CALL

    def record(
        self, operation: int, entity: int, given: tuple[Any, ...] = (), first_word: int | None = None
    ) -> None:
        self.append(shape_of(operation, given), entity, given, first_word)

    @writes("self.owner.setup.store")
    def append(
        self, shape: CommandShape, entity: int, given: tuple[Any, ...], first_word: int | None
    ) -> None:
        owner = self.owner
        if owner.current is not self:
            raise BusyError(
                "These Commands belong to a call that has ended. Use the parameter of the running one."
            )
        values = list(map(as_stored, shape.offsets, given))
        if first_word is not None:
            payload = encoding.pack_word(first_word) + b"".join(map(Layout.pack, shape.offsets, values))
        else:
            payload = encoding.payload(owner.setup.store, shape, values) if shape.offsets else b""
        owner.journal.worker_log.append(
            encoding.pack_header(shape.address | self.flag, entity) + payload.ljust(shape.payload_size, b"\0")
        )
        self.flag = 0


class Commands:
    """As a parameter, changes to the world that take effect at the next sync point.

    Values are copied at the call. `spawn` and `clone` return a provisional id, good in this call's other
    commands.
    """

    __ecs_term__ = terms.CommandBuffer()

    _call: _PythonCall

    def __init__(self, *given: Any) -> None:
        raise DeclarationError(
            "Commands are given to a system: take a parameter `commands: Commands`. Outside one, call "
            "`world.spawn` and the like."
        )

    def spawn(self, *components: Any) -> Entity:
        made = _next_provisional(self._call)
        self._call.record(shapes.SPAWN, made, components)
        return Entity(made)

    def clone(self, entity: int) -> Entity:
        made = _next_provisional(self._call)
        self._call.record(shapes.CLONE, one_id(entity), first_word=made)
        return Entity(made)

    def despawn(self, entity: int) -> None:
        self._call.record(shapes.DESPAWN, one_id(entity))

    def add(self, entity: int, *components: Any) -> None:
        self._call.record(shapes.ADD, one_id(entity), components)

    def remove(self, entity: int, *types: type) -> None:
        self._call.record(shapes.REMOVE, one_id(entity), types)

    def enable(self, entity: int, component: type) -> None:
        self._call.record(shapes.ENABLE, one_id(entity), (component,))

    def disable(self, entity: int, component: type) -> None:
        self._call.record(shapes.DISABLE, one_id(entity), (component,))

    def relate(self, source: int, relation: Any, target: int) -> None:
        self._call.record(shapes.RELATE, one_id(source), (relation,), one_id(target))

    def unrelate(self, source: int, relation: type, target: int) -> None:
        self._call.record(shapes.UNRELATE, one_id(source), (relation,), one_id(target))

    def set_state(self, member: enum.IntEnum) -> None:
        """Ask for a change of state, which happens as the next frame starts. The last request wins."""
        layout, value = checked_member(member, "set_state")
        self._call.append(shapes.shape_for(shapes.SET_STATE, (layout,)), 0, (), value)


class CommandsParam(Param[terms.CommandBuffer], serves=terms.CommandBuffer):
    current: _PythonCall | None = None

    def bind(self, setup: SystemSetup) -> int:
        self.journal = setup.commands = setup.new_journal()
        setup.remembers = setup.draws = True
        self.native = _Bound(entries=self.journal.native, seed=setup.system_state)
        return address_of(self.native)

    def abandon(self) -> None:
        self.journal.discard()
        self.current = None

    def type(self) -> Any:
        return _CommandsType("Commands")

    def enter(self, scope: LoopScope, bound: Any) -> Callable[[], Any]:
        builder = scope.builder
        call = stack_struct(builder, len(BodyCall.__annotations__))
        key, run = load_seed(builder, fetch(builder, bound, _Bound, "seed", BYTES))
        worker_log = enter_journal(scope, fetch(builder, bound, _Bound, "entries", BYTES))
        start = dict(worker_log=worker_log, key=key, run=run, spawns=I64(0), flag=I64(FIRST_OF_CALL))

        def value() -> Any:
            for name, word in (start | {"entity": scope.entity()}).items():
                put(builder, call, BodyCall, name, word)
            return call

        return value

    def python_begin(self) -> None:
        self.journal.python_begin()

    def python_values(self, visit: Visit) -> Iterable[Any]:
        for entity in visit.entities:
            commands = object.__new__(Commands)
            self.current = commands._call = _PythonCall(self, entity)
            yield commands

    def python_end(self) -> None:
        self.journal.python_end()
        self.current = None


class _Bound(Struct):
    entries: JournalRecord
    seed: SystemState
