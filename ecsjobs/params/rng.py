"""`Rng`: random numbers fixed by the world's seed, the system's name, its run number and the entity."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from types import SimpleNamespace
from typing import Any

from numba.core import cgutils

from ecsjobs.kernels.helpers import shared
from ecsjobs.kernels.loops import LoopScope
from ecsjobs.native.extension import BYTES, I64, Emitter, Value, calling
from ecsjobs.native.structs import Pointer, Struct, address_of, fetch, put
from ecsjobs.params import philox
from ecsjobs.params.protocol import Param, SystemSetup, Visit
from ecsjobs.schema import terms
from ecsjobs.storage.memories import SystemState


class Stream(Struct):
    key: int
    run: int
    entity: int
    draws: int


def load_seed(builder: Any, state: Any) -> tuple[Any, Any]:
    """The key and the run number, from a `SystemState`."""
    return fetch(builder, state, SystemState, "key"), fetch(builder, state, SystemState, "runs")


class Rng:
    """As a parameter, a stream of random numbers that is the same on any number of workers.

    `Rng()` is one fixed stream, for calling a body in a test.
    """

    __ecs_term__ = terms.RandomStream()

    def __init__(self) -> None:
        self._stream = SimpleNamespace(key=0, run=0, entity=0, draws=0)  # as `Stream` is in compiled code

    def random(self) -> float:
        """A number from 0 up to, but not including, 1."""
        return philox.random(self._stream)

    def uniform(self, a: float = 0.0, b: float = 1.0) -> float:
        """A number from `a` up to `b`."""
        return philox.uniform(self._stream, a, b)

    def integers(self, a: int, b: int) -> int:
        """A whole number from `a` up to, but not including, `b`."""
        return philox.integers(self._stream, a, b)

    def normal(self, mean: float = 0.0, sd: float = 1.0) -> float:
        """A number from the normal distribution."""
        return philox.normal(self._stream, mean, sd)


class _RngType(Value):
    def _draw(self, function: Any, *given: Any, **named: Any) -> Emitter:
        return calling(shared(function), Pointer(Stream), *given, **named)

    def call_random(self) -> Emitter:
        return self._draw(philox.random)

    def call_uniform(self, *given: Any, **named: Any) -> Emitter:
        return self._draw(philox.uniform, *given, **named)

    def call_integers(self, a: Any, b: Any) -> Emitter:
        return self._draw(philox.integers, a, b)

    def call_normal(self, *given: Any, **named: Any) -> Emitter:
        return self._draw(philox.normal, *given, **named)


class RngParam(Param[terms.RandomStream], serves=terms.RandomStream):
    def bind(self, setup: SystemSetup) -> int:
        setup.remembers = setup.draws = True
        return address_of(setup.system_state)

    def type(self) -> Any:
        return _RngType("Rng")

    def enter(self, scope: LoopScope, bound: Any) -> Callable[[], Any]:
        builder = scope.builder
        stream = builder.bitcast(cgutils.alloca_once(builder, I64, size=len(Stream.__annotations__)), BYTES)
        key, run = load_seed(builder, bound)

        def value() -> Any:
            for name, word in (("key", key), ("run", run), ("entity", scope.entity()), ("draws", I64(0))):
                put(builder, stream, Stream, name, word)
            return stream

        return value

    def python_values(self, visit: Visit) -> Iterable[Any]:
        for entity in visit.entities:
            rng, state = Rng(), self.setup.system_state
            vars(rng._stream).update(key=state.key, run=state.runs, entity=entity)
            yield rng
