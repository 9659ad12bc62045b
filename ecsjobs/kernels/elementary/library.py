"""The elementary functions by name, as LLVM functions.

While a kernel is optimized, each is only declared, with the vector forms that LLVM's loop vectorizer may call
in its place. Those that are called in the end are then defined. So a vector form can branch around its rare
cases, which the vectorizer could not do with an inlined body.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from typing import Any

from llvmlite import ir

from ecsjobs.kernels.elementary import exponentials, special, trigonometry
from ecsjobs.kernels.elementary.lanes import FLOATS, Lanes, where
from ecsjobs.native.extension import I1

PREFIX = "ecsjobs.math."
_COUNTS = {32: (4, 8, 16), 64: (2, 4, 8, 16)}


def _named(module: Any, names: str) -> dict[str, Callable[..., Lanes]]:
    return {name: getattr(module, name) for name in names.split()}


_VECTORIZED = {
    **_named(exponentials, "exp exp2 expm1 log closest_log log2 log10 log1p general_power cbrt hypot"),
    **_named(exponentials, "sinh cosh tanh asinh acosh atanh"),
    **_named(trigonometry, "sin cos tan asin acos atan atan2"),
}
_SCALAR = _named(special, "erf erfc gamma lgamma")
_BINARY = ("general_power", "hypot", "atan2", "pow", "copysign")


def _call(name: str, *arguments: Lanes) -> Lanes:
    """Of a function that is only declared, lane by lane if numba has already vectorized the caller."""
    x, builder = arguments[0], arguments[0].builder
    callee = _declared(builder.module, name, x.width)
    if not x.count:
        return x.holding(builder.call(callee, [each.value for each in arguments]))
    result = x.value
    for lane in map(ir.IntType(32), range(x.count)):
        item = builder.call(callee, [builder.extract_element(each.value, lane) for each in arguments])
        result = builder.insert_element(result, item, lane)
    return x.holding(result)


def _pow(x: Lanes, y: Lanes) -> Lanes:
    """With a constant exponent, LLVM keeps only the case that it takes."""
    wide = x.resized(64)
    root = where(x == -math.inf, math.inf, abs(x.sqrt()))
    value = _call("general_power", x, y)
    for exponent, quick in {
        2: x * x,
        3: (wide * wide * wide).resized(x.width),
        1: x,
        -1: 1 / x,
        0.5: root,
    }.items():
        value = where(y == exponent, quick, value)
    return value


def _copysign(x: Lanes, y: Lanes) -> Lanes:
    """A NaN counts as positive: its sign depends on the processor, and on the order of operands."""
    return x.with_sign_of(where(y != y, 1, y))


_INLINED: dict[str, Callable[..., Lanes]] = {"pow": _pow, "copysign": _copysign}
NAMES = frozenset([*_VECTORIZED, *_SCALAR, *_INLINED])


def _function(module: Any, symbol: str, name: str, width: int, count: int, masked: bool = False) -> Any:
    kind = ir.VectorType(FLOATS[width], count) if count else FLOATS[width]
    mask = [ir.VectorType(I1, count)] * masked
    return ir.Function(module, ir.FunctionType(kind, [kind] * (1 + (name in _BINARY)) + mask), symbol)


def _declared(module: Any, name: str, width: int) -> Any:
    if (symbol := f"{PREFIX}{name}.{width}.0") in module.globals:
        return module.globals[symbol]
    forms = {count: f"{PREFIX}{name}.{width}.{count}" for count in _COUNTS[width] if name in _VECTORIZED}
    functions = [_function(module, symbol, name, width, 0)]
    functions += [_function(module, form, name, width, count, True) for count, form in forms.items()]
    for function in functions:  # llvmlite's `add` knows only some attributes
        set.update(function.attributes, ["memory(none)", "nounwind", "willreturn"])
    if forms:
        operands = "v" * len(functions[0].args)
        variants = ",".join(f"_ZGV_LLVM_M{count}{operands}_{symbol}({form})" for count, form in forms.items())
        set.add(functions[0].attributes, f'"vector-function-abi-variant"="{variants}"')
    return functions[0]


def stand_ins(wanted: Iterable[tuple[str, str, int, int]], keeper: str) -> Any:
    """A module that defines each (symbol, name, width, lane count) as a call of our function.

    The global `keeper` refers to all that it declares, so that LLVM doesn't drop the vector forms as unused.
    """
    module = ir.Module()
    for symbol, name, width, count in wanted:
        function = _function(module, symbol, name, width, count)
        function.attributes.add("alwaysinline")
        builder = ir.IRBuilder(function.append_basic_block())
        arguments = [Lanes(builder, argument) for argument in function.args]
        builder.ret((_INLINED[name](*arguments) if name in _INLINED else _call(name, *arguments)).value)
    pointer = ir.IntType(8).as_pointer()
    kept = [f.bitcast(pointer) for f in module.functions if f.is_declaration and f.name.startswith(PREFIX)]
    held = ir.ArrayType(pointer, len(kept))(kept)
    ir.GlobalVariable(module, held.type, keeper).initializer = held
    return module


def definitions(symbols: Iterable[str]) -> Any:
    """A module that defines these functions, which `stand_ins` declared."""
    module = ir.Module()
    for symbol in symbols:
        name, width, count = symbol.removeprefix(PREFIX).split(".")
        function = _function(module, symbol, name, int(width), int(count), masked=count != "0")
        function.attributes.add("noinline" if count == "0" else "alwaysinline")
        builder = ir.IRBuilder(function.append_basic_block())
        arguments = [Lanes(builder, argument) for argument in function.args]
        if count != "0":  # the lanes that a condition leaves out must not take a slow path
            mask = arguments.pop()
            with builder.if_then(builder.not_(mask.any())):
                builder.ret(function.args[0])
            arguments = [where(mask, argument, 0.5) for argument in arguments]
        if name in _SCALAR:
            builder.ret(_SCALAR[name](arguments[0].resized(64)).resized(int(width)).value)
        else:
            builder.ret(_VECTORIZED[name](*arguments).value)
    return module
