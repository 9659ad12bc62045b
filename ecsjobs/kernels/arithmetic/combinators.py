"""Builds emitters out of others: converting their operands or results, and branching on a `Union`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from numba.core import cgutils, types
from numba.core.errors import TypingError
from numba.core.pythonapi import box

from ecsjobs.kernels.arithmetic.numbers import (
    Union,
    convert,
    holds,
    is_number,
    unexpected_floats,
    union,
    union_slot,
)
from ecsjobs.native.extension import Emitter, raise_if


def converting(kind: Any, given: Sequence[Any], emitter: Emitter) -> Emitter:
    """The emitter, with its operands first converted to `kind`."""

    def emit(context: Any, builder: Any, *values: Any) -> Any:
        pairs = zip(values, given, strict=True)
        return emitter.emit(context, builder, *(convert(context, builder, *pair, kind) for pair in pairs))

    return Emitter(emitter.result, emit)


def computing(kind: Any, given: Sequence[Any], compute: Callable[..., Any], result: Any = None) -> Emitter:
    """`compute(builder, *operands)`, with the operands converted to `kind`. By default it gives one too."""
    return converting(kind, given, Emitter(result or kind, lambda c, b, *operands: compute(b, *operands)))


def giving(kind: Any, emitter: Emitter) -> Emitter:
    """The emitter, with its result converted to `kind`."""
    return Emitter(
        kind, lambda c, b, *values: convert(c, b, emitter.emit(c, b, *values), emitter.result, kind)
    )


def branching(emitter_for: Callable[..., Emitter], *given: Any) -> Emitter:
    """A branch for each alternative of the first union among the operands.

    An alternative that `emitter_for` refuses raises TypeError if it is reached, as it would in Python.
    """
    place, split = next((n, kind) for n, kind in enumerate(given) if isinstance(kind, Union))
    emitters, refusals = {}, []
    for kind in split.alternatives:
        try:
            emitters[kind] = emitter_for(*given[:place], kind, *given[place + 1 :])
        except TypingError as refusal:
            refusals.append(refusal)
    if not emitters:
        raise refusals[-1]
    results = [emitter.result for emitter in emitters.values()]
    expected = [emitter.result for kind, emitter in emitters.items() if kind not in unexpected_floats(split)]
    result = _joined(results, expected or results)

    def emit(context: Any, builder: Any, *values: Any) -> Any:
        tagged = values[place]
        for kind in (kind for kind in split.alternatives if kind not in emitters):
            message = f"this operation cannot take a {kind}"
            raise_if(context, builder, holds(builder, tagged, kind), TypeError, message)

        def branches(kind: Any, *others: Any) -> Any:
            def own() -> Any:
                operands = *values[:place], union_slot(builder, tagged, kind), *values[place + 1 :]
                made = emitters[kind].emit(context, builder, *operands)
                return made if made is None else context.cast(builder, made, emitters[kind].result, result)

            if not others:
                return own()
            return either(builder, holds(builder, tagged, kind), own, lambda: branches(*others))

        return branches(*emitters)

    return Emitter(result, emit)


def either(builder: Any, condition: Any, first: Callable[[], Any], second: Callable[[], Any]) -> Any:
    """`first() if condition else second()`, where each emits its own code."""
    ends = []
    with builder.if_else(condition) as arms:
        for arm, emit in zip(arms, (first, second), strict=True):
            with arm:
                ends.append((emit(), builder.block))
    if ends[0][0] is None:
        return None
    kind = ends[0][0].type
    place = cgutils.alloca_once(builder, kind)  # LLVM splits a struct in memory into slots, but not a phi
    for value, block in ends:
        with builder.goto_block(block):
            builder.store(value, place)
    return builder.load(place)


def _joined(results: Sequence[Any], expected: Sequence[Any]) -> Any:
    if all(map(is_number, results)):
        return union(*results, settling_as=expected)
    if all(isinstance(kind, types.BaseAnonymousTuple) for kind in results):
        parts = zip(zip(*results, strict=True), zip(*expected, strict=True), strict=True)
        return types.Tuple([_joined(*part) for part in parts])
    if len(set(map(types.unliteral, results))) > 1:
        raise TypingError(f"Cannot unify {results[0]} and {results[-1]} for 'the result'")
    return types.unliteral(results[0])


@box(Union)
def _box(kind: Union, value: Any, boxer: Any) -> Any:
    boxing = branching(lambda own: Emitter(types.pyobject, lambda c, b, number: boxer.box(own, number)), kind)
    return boxing.emit(boxer.context, boxer.builder, value)
