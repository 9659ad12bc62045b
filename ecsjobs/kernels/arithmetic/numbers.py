"""The types of numbers in a compiled body, and the conversions between them.

Each stands for what plain Python would hold there: `int64` and `UNSIGNED` for an `int`, `WEAK` for a `float`,
`PYTHON_BOOL` for a `bool`, and numba's other types for NumPy's scalars. A variable that holds one of them on
one path and another on the next is a `Union`.
"""

from __future__ import annotations

import functools
from collections.abc import Iterable, Sequence
from typing import Any

from llvmlite import ir
from numba.core import cgutils, imputils, types
from numba.core.datamodel import default_manager, models
from numba.core.pythonapi import box
from numba.core.typeconv import Conversion
from numba.core.typing.typeof import typeof_impl

from ecsjobs.native.extension import I1, I8, I64, FunctionType, Value, raise_if
from ecsjobs.native.system import call_symbol


class _PythonsOwn:
    """A type of Python's own numbers. numba's functions take it for `numpys`, which has the same bits."""

    numpys: Any

    def __str__(self) -> str:
        return str(self.numpys)  # numba turns a number type into a dtype by this text

    def can_convert_to(self, typing: Any, other: Any) -> Any:
        return Conversion.promote if other == self.numpys else typing.can_convert(self.numpys, other)


class WeakType(_PythonsOwn, types.Float):
    """A Python float. As in NumPy 2 it is weak: it takes the precision of the float that it meets."""

    numpys, cast_python_value = types.float64, float

    def __init__(self) -> None:
        types.Number.__init__(self, "float")
        self.bitwidth = 64

    def can_convert_to(self, typing: Any, other: Any) -> Any:
        return super().can_convert_to(typing, other) if isinstance(other, types.Number) else None

    def unify(self, typing: Any, other: Any) -> Any:
        return promoted(self, other) if is_number(other) else None


class WeakFloat(float):
    """A Python float in a body's code."""


class PythonBoolType(_PythonsOwn, types.Boolean):
    """Python's bool, whose `~` is an integer's. NumPy's takes `~` for `not`."""

    numpys = types.boolean

    def can_convert_from(self, typing: Any, other: Any) -> Any:
        return Conversion.safe if isinstance(other, types.Boolean) else None


class UnsignedType(_PythonsOwn, types.Integer):
    """A Python int from 0 up to 2**64. Unlike NumPy's uint64, it can give a difference below zero."""

    numpys, cast_python_value = types.uint64, int

    def can_convert_from(self, typing: Any, other: Any) -> Any:
        return Conversion.unsafe if isinstance(other, types.Integer) else None


class UnsignedInt(int):
    """An int from 2**63 up to 2**64 in a body's code."""


WEAK, PYTHON_BOOL = WeakType(), PythonBoolType("Python bool")
UNSIGNED = UnsignedType("Python uint64", bitwidth=64, signed=False)
_AS_NUMPYS = {kind: kind.numpys for kind in (WEAK, PYTHON_BOOL, UNSIGNED)}
default_manager.register(UnsignedType, models.IntegerModel)
typeof_impl.register(UnsignedInt)(lambda value, context: UNSIGNED)
default_manager.register(WeakType, functools.partial(models.PrimitiveModel, be_type=ir.DoubleType()))
default_manager.register(PythonBoolType, models.BooleanModel)
typeof_impl.register(WeakFloat)(lambda value, context: WEAK)
box(WeakType)(lambda kind, value, boxer: boxer.pyapi.float_from_double(value))

# All that a union can hold. A type's place here is its tag.
_WIDEST_FIRST = (types.float64, types.float32, WEAK, types.uint64, UNSIGNED, types.int64)
_ALTERNATIVES = (PYTHON_BOOL, types.boolean, *reversed(_WIDEST_FIRST))
_TAG, _INTEGER, _DOUBLE, _SINGLE = range(4)


class Union(Value, types.Hashable):
    """A number whose type is known only at run time, such as `total` after `total = 0` and `total += x`.

    It holds a tag, and a slot for each width. The float32 slot is filled whatever the tag, so arithmetic
    with a float32 never reads the tag, and LLVM drops all that is not read.

    `settled` is the one type that it has for numba's own functions.
    """

    def __init__(self, alternatives: Sequence[Any], settled: Any) -> None:
        self.alternatives, self.settled = tuple(alternatives), settled
        names = dict.fromkeys(str(kind) for kind in alternatives)
        super().__init__(" or ".join(names), self.alternatives, settled)

    def members(self) -> Sequence[Any]:
        return types.uint8, types.int64, types.float64, types.float32

    def can_convert_to(self, typing: Any, other: Any) -> Any:
        return other.can_convert_from(typing, self) if isinstance(other, Union) else None

    def can_convert_from(self, typing: Any, other: Any) -> Any:
        fits = is_number(other) and {*alternatives(other)} <= {*self.alternatives}
        return Conversion.safe if fits else None

    def unify(self, typing: Any, other: Any) -> Any:
        return union(self, other) if is_number(other) else None


def is_number(kind: Any) -> bool:
    return isinstance(kind, types.Integer | types.Float | types.Boolean | types.IntEnumMember | Union)


def tuple_like(kind: Any, items: Iterable[Any]) -> Any:
    """A tuple's type, named or not, with other items."""
    return types.BaseTuple.from_types(list(items), getattr(kind, "instance_class", None))


def unliteral(kind: Any) -> Any:
    """A constant's type without its value. numba's own would take True for NumPy's."""
    if isinstance(kind, types.BaseTuple):
        return tuple_like(kind, map(unliteral, kind))
    return PYTHON_BOOL if isinstance(kind, types.BooleanLiteral) else types.unliteral(kind)


def alternatives(kind: Any) -> tuple[Any, ...]:
    """What a number can be at run time. Narrow integers and enums count as int64."""
    if isinstance(kind, Union):
        return kind.alternatives
    kind = unliteral(kind)
    return (kind if kind in _ALTERNATIVES else types.int64,)


def promoted(*kinds: Any) -> Any:
    """The type in which numbers meet."""
    met = {each for kind in kinds for each in alternatives(kind)}
    return next((kind for kind in _WIDEST_FIRST if kind in met), types.int64)


def settled(kind: Any) -> Any:
    """A type as numba's own functions can take it, with no union in it."""
    if isinstance(kind, types.BaseTuple) and has_union(kind):
        return tuple_like(kind, map(settled, kind))
    return kind.settled if isinstance(kind, Union) else kind if kind == WEAK else _AS_NUMPYS.get(kind, kind)


def named_dtype(kind: Any) -> Any:
    """`int`, `float` or `bool` as numba takes them for a dtype, or None for anything else."""
    if getattr(kind, "typing_key", None) is bool:
        return types.NumberClass(types.boolean)
    builtin = isinstance(kind, FunctionType) and {"int": types.int64, "float": types.float64}.get(kind.name)
    return types.NumberClass(builtin) if builtin else None


def union(*kinds: Any, settling_as: Sequence[Any] = ()) -> Any:
    """The type that holds any of these numbers unchanged."""
    if len(set(kinds)) == 1:
        return kinds[0]
    met = {each for kind in kinds for each in alternatives(kind)}
    if len(met) == 1:
        return met.pop()
    plain = {settled(alternatives(settled(kind))[0]) for kind in settling_as or kinds}
    widest = promoted(*plain)
    lossless = plain.pop() if len(plain) == 1 else types.float64 if widest == types.float32 else widest
    return Union([kind for kind in _ALTERNATIVES if kind in met], lossless)


def common(*kinds: Any) -> Any:
    """`union`, for tuples of numbers and for None too. None if there is no such type."""
    kinds = tuple(dict.fromkeys(map(unliteral, kinds)))
    if len(kinds) == 1 or all(map(is_number, kinds)):
        return union(*kinds)
    if types.none in kinds:
        inner = common(*(kind for kind in kinds if kind != types.none))
        return inner and types.Optional(inner)
    forms = {isinstance(k, types.BaseTuple) and (len(k), getattr(k, "instance_class", None)) for k in kinds}
    if len(forms) == 1 and all(forms):
        parts = [common(*items) for items in zip(*kinds, strict=True)]
        return None if None in parts else tuple_like(kinds[0], parts)
    return None


def uniform(kind: Any) -> Any:
    """A tuple's type with one type for all its items, if there is one. Only then can it be looped over."""
    item = common(*kind) if isinstance(kind, types.BaseAnonymousTuple) and len(kind) else None
    return kind if item is None else types.UniTuple(item, len(kind))


def strong(kind: Any) -> Any:
    """The type with Python's numbers made NumPy's, which changes no bits."""
    if isinstance(kind, types.BaseAnonymousTuple):
        return types.Tuple([strong(item) for item in kind])
    if isinstance(kind, types.List | types.Array):
        return kind if strong(kind.dtype) == kind.dtype else kind.copy(dtype=strong(kind.dtype))
    return _AS_NUMPYS.get(kind, kind)


def convert(context: Any, builder: Any, value: Any, source: Any, target: Any) -> Any:
    """One number as another type. A float becomes an integer by saturating to 64 bits; NaN becomes 0."""
    source, target = (k.dtype if isinstance(k, types.IntEnumMember) else k for k in (source, target))
    if isinstance(target, Union):
        if not {*alternatives(source)} <= {*target.alternatives}:
            value, source = convert(context, builder, value, source, promoted(target)), promoted(target)
        return value if isinstance(source, Union) else _tagged(context, builder, value, source, target)
    if isinstance(source, Union):
        if target == types.float32:
            return builder.extract_value(value, _SINGLE)
        options = {
            kind: convert(context, builder, union_slot(builder, value, kind), kind, target)
            for kind in source.alternatives
        }
        _, result = options.popitem()
        for kind, option in options.items():
            result = builder.select(holds(builder, value, kind), option, result)
        return result
    source, target = strong(source), strong(target)
    if isinstance(source, types.Float) and isinstance(target, types.Integer):
        value = call_symbol(builder, f"llvm.fptosi.sat.i64.f{source.bitwidth}", I64, value)
        source = types.int64
    return context.cast(builder, value, source, target)


def _tagged(context: Any, builder: Any, value: Any, source: Any, target: Union) -> Any:
    (kind,) = alternatives(source)
    slots = {
        _TAG: I8(_ALTERNATIVES.index(kind)),
        _SINGLE: convert(context, builder, value, source, types.float32),
    }
    if not isinstance(kind, types.Float):
        slots[_INTEGER] = convert(context, builder, value, source, types.int64)
    elif kind.bitwidth == 64:
        slots[_DOUBLE] = value
    made = context.get_constant_undef(target)  # so that a slot which only one path fills needs no select
    for place, slot in slots.items():
        made = builder.insert_value(made, slot, place)
    return made


def union_slot(builder: Any, value: Any, kind: Any) -> Any:
    if isinstance(kind, types.Float):
        return builder.extract_value(value, _SINGLE if kind.bitwidth == 32 else _DOUBLE)
    bits = builder.extract_value(value, _INTEGER)
    return builder.trunc(bits, I1) if isinstance(kind, types.Boolean) else bits


def holds(builder: Any, value: Any, kind: Any) -> Any:
    """Whether a union's value is of this type."""
    return builder.icmp_unsigned("==", builder.extract_value(value, _TAG), I8(_ALTERNATIVES.index(kind)))


def select(builder: Any, condition: Any, first: Any, second: Any) -> Any:
    """LLVM's select, slot by slot for unions: it would not vectorize a select of whole structs."""
    if not isinstance(first.type, ir.LiteralStructType):
        return builder.select(condition, first, second)
    pairs = zip(cgutils.unpack_tuple(builder, first), cgutils.unpack_tuple(builder, second), strict=True)
    return cgutils.make_anonymous_struct(builder, [builder.select(condition, *pair) for pair in pairs])


def has_union(kinds: Iterable[Any]) -> bool:
    return any(has_union(k) if isinstance(k, types.BaseTuple) else isinstance(k, Union) for k in kinds)


def unexpected_floats(kind: Union) -> list[Any]:
    """The floats of a union that settles as an integer. `2 ** n` is one, for the sake of `range(2 ** n)`."""
    is_whole = not isinstance(kind.settled, types.Float)
    return [each for each in kind.alternatives if is_whole and isinstance(each, types.Float)]


def _cast(context: Any, builder: Any, source: Any, target: Any, value: Any) -> Any:
    if isinstance(source, Union) and isinstance(target, types.Integer):
        floats = (holds(builder, value, kind) for kind in unexpected_floats(source))
        message = "'float' object cannot be interpreted as an integer"
        raise_if(context, builder, functools.reduce(builder.or_, floats, I1(0)), TypeError, message)
    return convert(context, builder, value, source, target)


for _source, _target in [
    *((ours, types.Float) for ours in (WeakType, Union)),
    *((ours, types.Boolean) for ours in (PythonBoolType, Union)),
    *((theirs, WeakType) for theirs in (types.Float, WeakType)),
    *((theirs, PythonBoolType) for theirs in (types.Boolean, types.BooleanLiteral, PythonBoolType)),
    *((theirs, Union) for theirs in (types.Number, types.Boolean, types.IntEnumMember, Union)),
    (Union, types.Integer),
]:
    imputils.lower_cast(_source, _target)(_cast)


@imputils.lower_cast(types.BaseNamedTuple, types.BaseNamedTuple)
def _cast_fields(context: Any, builder: Any, source: Any, target: Any, value: Any) -> Any:
    fields = zip(cgutils.unpack_tuple(builder, value), source, target, strict=True)
    return context.make_tuple(builder, target, [context.cast(builder, *field) for field in fields])


for _source in (types.Function, FunctionType):  # `int` or `float`, given for a dtype
    imputils.lower_cast(_source, types.NumberClass)(lambda context, *_: context.get_dummy_value())
