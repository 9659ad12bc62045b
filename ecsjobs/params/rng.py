"""`Rng`: random numbers fixed by the world's seed, the system's name, its run number and the entity."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

from numba.core import cgutils

from ecsjobs.kernels.bodies import in_body_dialect
from ecsjobs.kernels.loops import Scope
from ecsjobs.native.extension import BYTES, I64, Plan, Value, calling
from ecsjobs.native.structs import Pointer, Struct, address_of, fetch, put
from ecsjobs.params import philox
from ecsjobs.params.protocol import Host, Param, Visit
from ecsjobs.schema import terms
from ecsjobs.storage.store import Memory


class Seed(Struct):
    key: int
    memory: Memory

    @classmethod
    def of(cls, host: Host) -> Seed:
        host.remembers = True
        return cls(key=philox.stream_key(host.seed, host.system.name), memory=host.memory)


class Stream(Struct):
    key: int
    run: int
    entity: int
    draws: int


def load_seed(builder: Any, seed: Any) -> tuple[Any, Any]:
    """The key and the run number."""
    return fetch(builder, seed, Seed, "key"), fetch(
        builder, fetch(builder, seed, Seed, "memory", BYTES), Memory, "runs"
    )


class Rng:
    """As a parameter, a stream of random numbers that is the same on any number of workers."""

    __ecs_term__ = terms.RandomStream()

    def __init__(self, key: int = 0, run: int = 0, entity: int = 0) -> None:
        self.key, self.run, self.entity, self.draws = key, run, entity, 0

    random, uniform, integers, normal = philox.random, philox.uniform, philox.integers, philox.normal


class _RngType(Value):
    def _draw(self, function: Any, *given: Any, **named: Any) -> Plan:
        return calling(in_body_dialect(function), Pointer(Stream), *given, **named)

    def call_random(self) -> Plan:
        return self._draw(philox.random)

    def call_uniform(self, *given: Any, **named: Any) -> Plan:
        return self._draw(philox.uniform, *given, **named)

    def call_integers(self, a: Any, b: Any) -> Plan:
        return self._draw(philox.integers, a, b)

    def call_normal(self, *given: Any, **named: Any) -> Plan:
        return self._draw(philox.normal, *given, **named)


class RngParam(Param[terms.RandomStream], serves=terms.RandomStream):
    def bind(self, host: Host) -> int:
        self.seed = Seed.of(host)
        return address_of(self.seed)

    def type(self) -> Any:
        return _RngType("Rng")

    def enter(self, scope: Scope, slot: Any) -> Callable[[], Any]:
        builder = scope.builder
        stream = builder.bitcast(cgutils.alloca_once(builder, I64, size=len(Stream.__annotations__)), BYTES)
        key, run = load_seed(builder, slot)

        def value() -> Any:
            for name, word in (("key", key), ("run", run), ("entity", scope.entity()), ("draws", I64(0))):
                put(builder, stream, Stream, name, word)
            return stream

        return value

    def python_values(self, visit: Visit) -> Iterable[Any]:
        return (Rng(self.seed.key, self.host.memory.runs, entity) for entity in visit.entities)
