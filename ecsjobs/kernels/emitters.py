"""Emitters made of others: a call, a cast, and ways to join them. `native.extension` says what one is."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from numba.core import cgutils, types
from numba.core.registry import cpu_target
from numba.core.typing import templates

from ecsjobs.native.extension import Emitter, Refusal, unchanged


def calling(function: Any, *arguments: Any, **keywords: Any) -> Emitter:
    """The emitter of calling anything that numba can call. `emit` takes values of the types given."""
    typing = cpu_target.typing_context
    kind = function if isinstance(function, types.Type) else typing.resolve_value_type(function)
    signature = typing.resolve_function_type(kind, arguments, keywords)
    if signature is None:
        shown = ", ".join(str(types.unliteral(argument)) for argument in arguments)
        name = getattr(function, "__name__", function)
        raise Refusal(f"applies `{name}` to ({shown}), which it cannot take")

    def emit(context: Any, builder: Any, *values: Any) -> Any:
        given = list(zip(values, (*arguments, *keywords.values()), strict=True))

        def convert(index: int, _: Any, pair: Any) -> Any:
            return context.cast(builder, *pair, signature.args[index])

        def default(index: int, _: Any, value: Any) -> Any:
            return context.get_constant_generic(builder, signature.args[index], value)

        def star(index: int, _: Any, pairs: Any) -> Any:
            kinds = signature.args[index]
            items = [context.cast(builder, *pair, to) for pair, to in zip(pairs, kinds, strict=True)]
            return context.make_tuple(builder, kinds, items)

        if signature.pysig is None:
            converted = [convert(index, None, pair) for index, pair in enumerate(given)]
        else:
            named = dict(zip(keywords, given[len(arguments) :], strict=True))
            converted = templates.fold_arguments(
                signature.pysig, given[: len(arguments)], named, convert, default, star
            )
        return context.get_function(kind, signature)(builder, converted)

    return Emitter(signature.return_type, emit, callee=(kind, signature))


def cast(given: Any, target: Any) -> Emitter:
    """A new reference to the value as another type. An optional value that is None raises TypeError."""
    return Emitter(target, lambda c, b, value: unchanged(target).emit(c, b, c.cast(b, value, given, target)))


def present(kind: Any) -> Any:
    """The type of an optional value that is not None. Any other type is unchanged."""
    return kind.type if isinstance(kind, types.Optional) else kind


def composed(emitter: Emitter, operands: Sequence[Emitter]) -> Emitter:
    """The emitter, with each argument first passed through an emitter of its own."""

    def emit(context: Any, builder: Any, *values: Any) -> Any:
        made = [each.emit(context, builder, value) for each, value in zip(operands, values, strict=True)]
        result = emitter.emit(context, builder, *made)
        for each, value in zip(operands, made, strict=True):
            context.nrt.decref(builder, each.result, value)
        return result

    return Emitter(emitter.result, emit)


def chained(first: Emitter, count: int, second: Emitter) -> Emitter:
    """`second(first(*arguments[:count]), *arguments[count:])`."""

    def emit(context: Any, builder: Any, *values: Any) -> Any:
        made = first.emit(context, builder, *values[:count])
        result = second.emit(context, builder, made, *values[count:])
        context.nrt.decref(builder, first.result, made)
        return result

    return Emitter(second.result, emit)


def per_item(parts: Sequence[Emitter]) -> Emitter:
    """A tuple with each item passed through its own emitter. Further arguments go to all of them."""
    result = types.Tuple([part.result for part in parts])

    def emit(context: Any, builder: Any, items: Any, *others: Any) -> Any:
        pairs = zip(parts, cgutils.unpack_tuple(builder, items, len(parts)), strict=True)
        made = [part.emit(context, builder, item, *others) for part, item in pairs]
        return context.make_tuple(builder, result, made)

    return Emitter(result, emit)
