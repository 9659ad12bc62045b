"""`Rng`: random numbers fixed by the world's seed, the system's name, its run number and the entity."""

from __future__ import annotations

import inspect
import itertools
from collections.abc import Callable, Iterable
from numbers import Integral
from types import SimpleNamespace
from typing import Any

import numpy as np
from numba.core import types

from ecsjobs.kernels.addressing import stack_struct
from ecsjobs.kernels.arithmetic import numbers, tuples
from ecsjobs.kernels.emitters import calling
from ecsjobs.kernels.helpers import calling_helper, shared
from ecsjobs.kernels.loops import LoopScope
from ecsjobs.kernels.values.buffers import Indexed
from ecsjobs.native.extension import I64, Emitter, Refusal, Value, bind
from ecsjobs.native.structs import Pointer, address_of, fetch, put
from ecsjobs.params import distributions, early_draws, philox
from ecsjobs.params.philox import Stream
from ecsjobs.params.protocol import Param, SystemSetup, Visit
from ecsjobs.schema import terms
from ecsjobs.storage.memories import SystemState

_OF_NUMBERS = ("exponential", "lognormal", "gamma", "beta", "poisson", "binomial", "permutation")


def load_seed(builder: Any, state: Any) -> tuple[Any, Any]:
    """The key and the run number, from a `SystemState`."""
    return fetch(builder, state, SystemState, "key"), fetch(builder, state, SystemState, "runs")


class Rng:
    """As a parameter, a stream of random numbers that is the same on any number of workers.

    `Rng()` is one fixed stream, for calling a body in a test.
    """

    __ecs_term__ = terms.RandomStream()

    def __init__(self) -> None:
        self._stream = SimpleNamespace(**dict.fromkeys(Stream.__annotations__, 0))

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

    def exponential(self, scale: float = 1.0) -> float:
        """A waiting time whose mean is `scale`."""
        return distributions.exponential(self._stream, scale)

    def lognormal(self, mean: float = 0.0, sigma: float = 1.0) -> float:
        """A number whose logarithm is `normal(mean, sigma)`."""
        return distributions.lognormal(self._stream, mean, sigma)

    def gamma(self, shape: float, scale: float = 1.0) -> float:
        """A number from the gamma distribution, whose mean is `shape * scale`."""
        return distributions.gamma(self._stream, shape, scale)

    def beta(self, a: float, b: float) -> float:
        """A number from 0 to 1, whose mean is `a / (a + b)`."""
        return distributions.beta(self._stream, a, b)

    def poisson(self, lam: float = 1.0) -> int:
        """A count of independent events, whose mean is `lam`."""
        return distributions.poisson(self._stream, lam)

    def binomial(self, n: int, p: float) -> int:
        """The successes among `n` trials that each have the chance `p`."""
        return distributions.binomial(self._stream, n, p)

    def choice(self, items: Any, p: Any = None) -> Any:
        """One of the items, or of `range(items)` for a number. `p` gives each one's probability."""
        items = range(int(items)) if isinstance(items, Integral) else items
        if p is None:
            return distributions.choice(self._stream, items)
        return distributions.weighted_choice(self._stream, items, p)

    def shuffle(self, array: Any) -> None:
        """Put a list, a Buffer or an array's rows in a random order, in place."""
        has_rows = isinstance(array, np.ndarray) and (array.ndim > 1 or array.dtype.names is not None)
        (distributions.shuffle_rows if has_rows else distributions.shuffle)(self._stream, array)

    def permutation(self, n: int) -> np.ndarray:
        """An array of the numbers below `n`, in a random order."""
        return distributions.permutation(self._stream, n)


def _choice_in_tuple(items: Any, given: Any, place: int) -> Emitter:
    draw = calling(shared(distributions.any_index), Pointer(Stream), types.int64)

    def emit(context: Any, builder: Any, stream: Any, *values: Any) -> Any:
        index = draw.emit(context, builder, stream, I64(len(items)))
        return tuples.item_at(builder, context.cast(builder, values[place], given, items), index)

    return Emitter(items.dtype, emit)


class RngType(Value):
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

    def _of_numbers(self, name: str) -> Callable[..., Emitter]:
        def typer(*given: Any, **named: Any) -> Emitter:
            inspect.signature(getattr(Rng, name)).bind(self, *given, **named)
            if not all(map(numbers.is_number, (*given, *named.values()))):
                raise Refusal(
                    f"passes `rng.{name}` something other than numbers", "It makes one draw at a time."
                )
            return self._draw(getattr(distributions, name), *given, **named)

        typer.__signature__ = inspect.signature(getattr(Rng(), name))  # type: ignore[attr-defined]
        return typer

    def attribute(self, name: str) -> Emitter | None:
        return bind(self, name) if name in _OF_NUMBERS else super().attribute(name)

    def method(self, name: str) -> Callable[..., Emitter]:
        return self._of_numbers(name) if name in _OF_NUMBERS else super().method(name)

    def call_choice(self, *given: Any, **named: Any) -> Emitter:
        try:
            places = inspect.signature(Rng().choice).bind(
                *range(len(given)), **dict(zip(named, itertools.count(len(given))))
            )
        except TypeError as error:
            raise Refusal(f"calls `choice` wrongly: {error}") from None
        kinds = [*given, *named.values()]
        used = [place for place in places.args if kinds[place] != types.none]
        items = types.unliteral(kinds[places.args[0]])
        if len(used) == 1 and tuples.is_uniform_numbers(items):
            return _choice_in_tuple(items, kinds[used[0]], used[0])
        if isinstance(items, types.Integer):
            functions: Any = distributions.any_index, distributions.weighted_index
        elif isinstance(items, types.RangeType):
            functions = distributions.choice_in_range, distributions.weighted_choice_in_range
        elif isinstance(items, Indexed | types.Array | types.BaseTuple | types.List | types.UnicodeType):
            functions = distributions.choice, distributions.weighted_choice
        else:
            raise Refusal(
                f"passes `rng.choice` {items}",
                "Give it a tuple, list, array or Buffer, or what `at` or `around` gives.",
            )
        draw = calling_helper(functions[len(used) - 1], Pointer(Stream), *(kinds[place] for place in used))
        return Emitter(
            draw.result, lambda c, b, stream, *values: draw.emit(c, b, stream, *(values[p] for p in used))
        )

    def call_shuffle(self, array: Any) -> Emitter:
        if isinstance(array, types.BaseTuple) or not isinstance(array, Indexed | types.Array | types.List):
            raise Refusal(
                f"shuffles {types.unliteral(array)}, which cannot change",
                "Give it a list, an array or a Buffer.",
            )
        has_rows = isinstance(array, types.Array) and (
            array.ndim > 1 or isinstance(array.dtype, types.Record)
        )
        return calling_helper(
            distributions.shuffle_rows if has_rows else distributions.shuffle, Pointer(Stream), array
        )


class RngParam(Param[terms.RandomStream], serves=terms.RandomStream):
    def bind(self, setup: SystemSetup) -> int:
        setup.remembers = setup.draws = True
        return address_of(setup.system_state)

    def type(self) -> Any:
        return RngType("Rng")

    def enter(self, scope: LoopScope, bound: Any) -> Callable[[], Any]:
        builder = scope.builder
        stream = stack_struct(builder, len(Stream.__annotations__))
        key, run = load_seed(builder, bound)
        for name, word in (("key", key), ("run", run), ("draws", I64(0)), ("ready", I64(0))):
            put(builder, stream, Stream, name, word)
        batch = early_draws.new_batch(scope.loop) if scope.system.is_random else None

        def value() -> Any:
            if batch is not None:
                early_draws.begin_turn(scope.loop, batch, stream)
            put(builder, stream, Stream, "entity", scope.entity())
            put(builder, stream, Stream, "draws", I64(0))
            return stream

        return value

    def python_values(self, visit: Visit) -> Iterable[Any]:
        for entity in visit.entities:
            rng, state = Rng(), self.setup.system_state
            vars(rng._stream).update(key=state.key, run=state.runs, entity=entity)
            yield rng
