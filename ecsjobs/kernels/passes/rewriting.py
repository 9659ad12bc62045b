"""The pass that makes plain Python mean in numba what it means in Python.

It folds constants such as `config.GRAVITY`, hands every global to a translator, and sends operators and
assignments to fields through our own typing.
"""

from __future__ import annotations

import collections
import dataclasses
import enum
import inspect
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from numba.core import ir, types
from numba.core.ir_utils import build_definitions

from ecsjobs.kernels import functions, operators
from ecsjobs.kernels.arithmetic import scalars
from ecsjobs.kernels.helpers import translated
from ecsjobs.kernels.passes.editing import call, compiler_pass, is_expression, specialized, statements
from ecsjobs.kernels.values import fields
from ecsjobs.kernels.values.rows import Replacing, RowType
from ecsjobs.native.extension import Emitter, Refusal, Value
from ecsjobs.schema.fieldtypes import Shape

_NAMED = (ir.Global, ir.FreeVar, ir.Const)
_VALUES = (int, float, complex, str, bytes, np.ndarray, np.generic, list, dict, set, frozenset)
_NOTHING = object()


def _unwrapped(owner: Any, given: Any, emitter_for: Callable[[Any], Emitter]) -> Emitter:
    inner = owner.type if isinstance(owner, types.Optional) else owner
    emitter = emitter_for(inner)
    return dataclasses.replace(emitter, arguments=[inner, given])


def _assign(name: str, owner: Any, given: Any) -> Emitter:
    def emitter_for(inner: Any) -> Emitter:
        if emitter := isinstance(inner, Value) and inner.assign(name, given):
            return emitter
        fix = "It can only be read, as globals can. Keep what changes in a component or a resource."
        raise Refusal(f"sets `{name}` of a {inner}", fix)

    return _unwrapped(owner, given, emitter_for)


def _store_back(name: str, owner: Any, given: Any) -> Emitter:
    """The end of `owner.name += value`. An array or Buffer has been changed in place, and needs no store."""
    emitter = _assign(name, owner, given)
    if not isinstance(emitter, Replacing) or given != emitter.reader.result:
        return emitter
    return Emitter(types.none, lambda c, b, _, items: fields.check_member(c, b, emitter.field, items, given))


def _assign_within(outer: str, name: str, owner: Any, given: Any) -> Emitter:
    """`owner.outer.name = value`, which writes one part if `outer` is a vector field."""

    def emitter_for(inner: Any) -> Emitter:
        field = inner.layout.fields.get(outer) if isinstance(inner, RowType) else None
        if field is not None and field.type.shape is Shape.VECTOR:
            return inner.assign_part(outer, name, given)
        reader = inner.attribute(outer) if isinstance(inner, Value) else None
        writer = _assign(name, reader.result if reader else inner, given)
        assert reader is not None
        return Emitter(
            types.none, lambda c, b, value, item: writer.emit(c, b, reader.emit(c, b, value), item)
        )

    return _unwrapped(owner, given, emitter_for)


def _holds_constants(value: Any) -> bool:
    """Whether it is a module, a class or an object of settings, whose attributes are read at compile time."""
    if isinstance(value, tuple):
        return hasattr(value, "_fields")
    return isinstance(value, enum.Enum) or not (value is None or isinstance(value, _VALUES))


class _Rewriter:
    def __init__(self, function: Any) -> None:
        self.function, self.definitions = function, build_definitions(function.blocks)
        self.searched_sets: set[int] = set()

    def constant(self, variable: Any) -> Any:
        source = self._source(variable)
        return source.value if isinstance(source, _NAMED) else _NOTHING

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
            for statement in statements(self.function):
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
                    if not inspect.ismethod(value) or not hasattr(translated(owner.value), "_numba_type_"):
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
            for statement in statements(self.function):
                uses.update(variable.name for variable in statement.list_vars())
                if isinstance(statement, ir.Assign):
                    uses[statement.target.name] -= 1
            dead = {
                id(statement)
                for statement in statements(self.function)
                if isinstance(statement, ir.Assign)
                and isinstance(self._source(statement.target), ir.Global | ir.FreeVar)
                and not uses[statement.target.name]
            }
            if not dead:
                return
            for block in self.function.blocks.values():
                block.body = [statement for statement in block.body if id(statement) not in dead]

    def rewrite(self) -> None:
        tests = (
            s.value for s in statements(self.function) if is_expression(getattr(s, "value", None), "binop")
        )
        searched = (test.lhs for test in tests if test.fn is operator.contains)
        self.searched_sets = {
            id(self._source(v)) for v in searched if isinstance(self.constant(v), frozenset)
        }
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
        if isinstance(statement, ir.Assign) and isinstance(statement.value, _NAMED):
            value = statement.value.value
            meaning = translated(tuple(value) if id(statement.value) in self.searched_sets else value)
            if meaning is not value:
                # Not a constant: numba would fold branches and subscripts on the untranslated value.
                named = ir.Global(getattr(statement.value, "name", "constant"), meaning, statement.loc)
                return [ir.Assign(named, statement.target, statement.loc)]
        elif isinstance(statement, ir.Assign) and is_expression(statement.value, "call"):
            method, keywords = self._source(statement.value.func), statement.value.kws
            if is_expression(method, "getattr") and method.attr == "sort" and "key" in dict(keywords):
                sort = specialized(functions.sort)
                return call(scope, statement.loc, statement.target, sort, method.value, keywords=keywords)
        elif isinstance(statement, ir.Assign) and is_expression(statement.value, "build_map"):
            items, settling = statement.value.items, []
            for place, (key, value) in enumerate(items):
                if self.constant(key) is _NOTHING:
                    settling += call(scope, statement.loc, None, specialized(operators.as_key), key)
                    items[place] = settling[-1].target, value
            return [*settling, statement]
        elif isinstance(statement, ir.Assign):
            if found := self._operation(statement.value):
                return call(scope, statement.loc, statement.target, *found)
        elif found := self._store(statement):
            return call(scope, statement.loc, None, *found)
        return [statement]

    def _operation(self, value: Any) -> tuple[Any, ...] | None:
        """The primitive that stands for an expression, and its arguments."""
        if is_expression(value, "binop") and value.fn is operator.contains:
            is_set = id(self._source(value.lhs)) in self.searched_sets
            return (
                specialized(operators.contains_exactly if is_set else operators.contains),
                value.lhs,
                value.rhs,
            )
        if is_expression(value, "binop") and value.fn in scalars.OPERATORS:
            return specialized(operators.binary, value.fn), value.lhs, value.rhs
        if is_expression(value, "inplace_binop") and value.immutable_fn in scalars.OPERATORS:
            return specialized(operators.augmented, value.fn, value.immutable_fn), value.lhs, value.rhs
        if is_expression(value, "unary"):
            return specialized(operators.unary, value.fn), value.value
        if is_expression(value, "getitem"):
            return specialized(operators.getitem), value.value, value.index
        if (
            is_expression(value, "static_getitem")
            and value.index_var
            and type(value.index) not in (str, slice)
        ):
            return specialized(operators.getitem), value.value, value.index_var
        return None

    def _store(self, statement: Any) -> tuple[Any, ...] | None:
        if isinstance(statement, ir.SetItem | ir.StaticSetItem):
            index = statement.index if isinstance(statement, ir.SetItem) else statement.index_var
            return specialized(operators.setitem), statement.target, index, statement.value
        if isinstance(statement, ir.DelItem):
            return specialized(operators.delitem), statement.target, statement.index
        if not isinstance(statement, ir.SetAttr):
            return None
        owner: Any = self._source(statement.target) if statement.target.is_temp else None
        if is_expression(owner, "getattr"):
            return specialized(_assign_within, owner.attr, statement.attr), owner.value, statement.value
        value: Any = self._source(statement.value) if statement.value.is_temp else None
        old: Any = (
            self._source(value.lhs) if is_expression(value, "inplace_binop") and value.lhs.is_temp else None
        )
        is_augmented = is_expression(old, "getattr") and old.attr == statement.attr
        return (
            specialized(_store_back if is_augmented else _assign, statement.attr),
            statement.target,
            statement.value,
        )


@compiler_pass
def rewrite(state: Any) -> None:
    rewriter = _Rewriter(state.func_ir)
    rewriter.fold_attributes()
    rewriter.drop_unused_globals()
    rewriter.rewrite()


@compiler_pass
def rewrite_calls(state: Any) -> None:
    """Calls of `bool`, `range` and NumPy's scalar types. It comes last: pruning branches looks for `bool`."""
    rewriter = _Rewriter(state.func_ir)
    for block in state.func_ir.blocks.values():
        body = []
        for statement in block.body:
            value: Any = statement.value if isinstance(statement, ir.Assign) else None
            callee = rewriter.constant(value.func) if is_expression(value, "call") else None
            if functions.is_wrapped_when_called(callee):
                named, _ = call(
                    block.scope, statement.loc, statement.target, specialized(functions.call, callee)
                )
                value.func = named.target
                body.append(named)
            body.append(statement)
        block.body = body
