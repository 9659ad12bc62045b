"""The pass that makes plain Python mean in numba what it means in Python.

It folds constants such as `config.GRAVITY`, hands every global to a translator, and sends operators and
assignments to fields through our own typing.
"""

from __future__ import annotations

import collections
import enum
import functools
import inspect
import operator
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numba.core import ir, types
from numba.core.ir_utils import build_definitions

from ecsjobs.kernels import numbers, vectors
from ecsjobs.kernels.rows import Row
from ecsjobs.native.extension import FunctionType, Plan, Primitive, Refusal, Value, calling
from ecsjobs.schema.fieldtypes import Shape

_NAMED = (ir.Global, ir.FreeVar, ir.Const)
_VALUES = (int, float, complex, str, bytes, np.ndarray, np.generic, list, dict, set)


def _binary(operation: Any, in_place: Any, left: Any, right: Any) -> Plan:
    if any(isinstance(kind, types.Optional) and numbers.is_number(kind.type) for kind in (left, right)):
        inner = [getattr(kind, "type", kind) for kind in (left, right)]
        if all(map(numbers.is_number, inner)):
            plan = numbers.binary(operation, *inner)
            return Plan(plan.result, plan.emit, inner)
    if numbers.is_number(left) and numbers.is_number(right):
        return numbers.binary(operation, left, right)
    if isinstance(left, types.Array) or isinstance(right, types.Array):
        if in_place and isinstance(left, types.Array) and not left.mutable:
            raise Refusal("writes to a read-only array")
        return numbers.elementwise(
            in_place if in_place and isinstance(left, types.Array) else operation, left, right
        )
    if isinstance(left, vectors.VectorType) or isinstance(right, vectors.VectorType):
        return vectors.binary(operation, left, right)
    return calling(in_place if in_place and left.mutable else operation, left, right)


def _unary(operation: Any, given: Any) -> Plan:
    return numbers.unary(operation, given) if numbers.is_number(given) else calling(operation, given)


def _unwrapped(owner: Any, given: Any, plan_for: Callable[[Any], Plan]) -> Plan:
    inner = owner.type if isinstance(owner, types.Optional) else owner
    plan = plan_for(inner)
    return Plan(plan.result, plan.emit, [inner, given])


def _assign(name: str, owner: Any, given: Any) -> Plan:
    def plan_for(inner: Any) -> Plan:
        if plan := isinstance(inner, Value) and inner.assign(name, given):
            return plan
        raise Refusal(
            f"sets `{name}` of a {inner}",
            "Globals are constants in a compiled body. Keep state in a resource.",
        )

    return _unwrapped(owner, given, plan_for)


def _assign_within(outer: str, name: str, owner: Any, given: Any) -> Plan:
    """`owner.outer.name = value`, which writes one part if `outer` is a vector field."""

    def plan_for(inner: Any) -> Plan:
        field = inner.layout.fields.get(outer) if isinstance(inner, Row) else None
        if field is not None and field.type.shape is Shape.VECTOR:
            return inner.assign_part(outer, name, given)
        reader = inner.attribute(outer) if isinstance(inner, Value) else None
        writer = _assign(name, reader.result if reader else inner, given)
        assert reader is not None
        return Plan(types.none, lambda c, b, value, item: writer.emit(c, b, reader.emit(c, b, value), item))

    return _unwrapped(owner, given, plan_for)


@functools.cache
def specialized(typer: Callable[..., Plan], *fixed: Any) -> Primitive:
    """The primitive whose first arguments are fixed."""
    name = getattr(fixed[0], "__name__", typer.__name__)
    return Primitive(FunctionType(name, functools.partial(typer, *fixed), typer, *fixed))


def _holds_constants(value: Any) -> bool:
    """Whether it is a module, a class or an object of settings, whose attributes are read at compile time."""
    if isinstance(value, tuple):
        return hasattr(value, "_fields")
    return isinstance(value, enum.Enum) or not (value is None or isinstance(value, _VALUES))


class _Rewriter:
    def __init__(self, function: Any, translate: Callable[[Any], Any]) -> None:
        self.function, self.translate = function, translate
        self.definitions = build_definitions(function.blocks)

    def _statements(self) -> Iterator[Any]:
        return (statement for block in self.function.blocks.values() for statement in block.body)

    def _source(self, variable: Any) -> Any:
        """The one thing that a variable can hold, if there is one."""
        for _ in self.definitions:
            sources = self.definitions.get(variable.name, ())
            if len(sources) != 1:
                return None
            if not isinstance(sources[0], ir.Var):
                return sources[0]
            variable = sources[0]
        return None

    def fold_attributes(self) -> None:
        folded = True
        while folded:
            folded = False
            for statement in self._statements():
                read = statement.value if isinstance(statement, ir.Assign) else None
                if not (isinstance(read, ir.Expr) and read.op == "getattr"):
                    continue
                owner = self._source(read.value)
                if (
                    isinstance(owner, _NAMED)
                    and _holds_constants(owner.value)
                    and hasattr(owner.value, read.attr)
                ):
                    value = getattr(owner.value, read.attr)
                    if not inspect.ismethod(value) or not hasattr(
                        self.translate(owner.value), "_numba_type_"
                    ):
                        statement.value = ir.Global(read.attr, value, read.loc)
                        self.definitions[statement.target.name] = [
                            statement.value if source is read else source
                            for source in self.definitions[statement.target.name]
                        ]
                        folded = True

    def drop_unused_globals(self) -> None:
        """What was only the owner of a folded attribute has no type, and needs none."""
        while True:
            uses: collections.Counter[str] = collections.Counter()
            for statement in self._statements():
                uses.update(variable.name for variable in statement.list_vars())
                if isinstance(statement, ir.Assign):
                    uses[statement.target.name] -= 1
            dead = {
                id(statement)
                for statement in self._statements()
                if isinstance(statement, ir.Assign)
                and isinstance(self._source(statement.target), ir.Global | ir.FreeVar)
                and not uses[statement.target.name]
            }
            if not dead:
                return
            for block in self.function.blocks.values():
                block.body = [statement for statement in block.body if id(statement) not in dead]

    def rewrite(self) -> None:
        for block in self.function.blocks.values():
            body: list[Any] = []
            for statement in block.body:
                try:
                    body += self._rewritten(statement, block.scope)
                except Refusal as refusal:
                    refusal.loc = statement.loc
                    raise
            block.body = body
        self.function._definitions = build_definitions(self.function.blocks)

    def _rewritten(self, statement: Any, scope: Any) -> list[Any]:
        location = statement.loc

        def call(target: Any, function: Any, *arguments: Any) -> list[Any]:
            callee = scope.redefine("$ecsjobs", location)
            result = target or scope.redefine("$ecsjobs", location)
            return [
                ir.Assign(ir.Global("ecsjobs", function, location), callee, location),
                ir.Assign(ir.Expr.call(callee, list(arguments), (), location), result, location),
            ]

        if isinstance(statement, ir.SetAttr):
            owner = self._source(statement.target) if statement.target.is_temp else None
            if isinstance(owner, ir.Expr) and owner.op == "getattr":
                return call(
                    None,
                    specialized(_assign_within, owner.attr, statement.attr),
                    owner.value,
                    statement.value,
                )
            return call(None, specialized(_assign, statement.attr), statement.target, statement.value)
        value = statement.value if isinstance(statement, ir.Assign) else None
        if isinstance(value, _NAMED):
            translated = self.translate(value.value)
            if translated is not value.value:
                # Not a constant: numba would fold branches and subscripts on the untranslated value.
                return [
                    ir.Assign(
                        ir.Global(getattr(value, "name", "constant"), translated, location),
                        statement.target,
                        location,
                    )
                ]
        elif isinstance(value, ir.Expr) and value.op in ("binop", "inplace_binop"):
            operation, in_place = (value.fn, None) if value.op == "binop" else (value.immutable_fn, value.fn)
            if operation in numbers.OPERATORS:
                return call(statement.target, specialized(_binary, operation, in_place), value.lhs, value.rhs)
        elif isinstance(value, ir.Expr) and value.op == "unary" and value.fn in (operator.neg, operator.pos):
            return call(statement.target, specialized(_unary, value.fn), value.value)
        return [statement]


def rewrite(function: Any, translate: Callable[[Any], Any]) -> None:
    rewriter = _Rewriter(function, translate)
    rewriter.fold_attributes()
    rewriter.drop_unused_globals()
    rewriter.rewrite()
