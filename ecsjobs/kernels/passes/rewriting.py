"""The pass that makes plain Python mean in numba what it means in Python.

It folds constants such as `config.GRAVITY`, hands every global to a translator, and sends operators and
assignments to fields through our own typing.
"""

from __future__ import annotations

import dataclasses
import enum
import inspect
import operator
from collections.abc import Iterator
from typing import Any

import numpy as np
from numba.core import ir, types
from numba.core.ir_utils import build_definitions

from ecsjobs.kernels import functions, operators, python_builtins
from ecsjobs.kernels.arithmetic import scalars
from ecsjobs.kernels.emitters import present
from ecsjobs.kernels.helpers import calling_helper, translated
from ecsjobs.kernels.passes import editing
from ecsjobs.kernels.passes.editing import assigns, call, compiler_pass, is_expression, specialized
from ecsjobs.kernels.values import fields
from ecsjobs.kernels.values.rows import Replacing, RowType
from ecsjobs.native.extension import Emitter, Refusal, Value
from ecsjobs.schema.vectors import FloatParts

_NAMED = (ir.Global, ir.FreeVar, ir.Const)
_VALUES = (int, float, complex, str, bytes, np.ndarray, np.generic, list, dict, set, frozenset)
_NOTHING = object()


def _assign(name: str, owner: Any, given: Any) -> Emitter:
    owner = present(owner)
    if emitter := isinstance(owner, Value) and owner.assign(name, given):
        return dataclasses.replace(emitter, arguments=[owner, given])
    fix = "It can only be read, as globals can. Keep what changes in a component or a resource."
    raise Refusal(f"sets `{name}` of a {owner}", fix)


def _store_back(name: str, owner: Any, given: Any) -> Emitter:
    """The end of `owner.name += value`. An array or Buffer has been changed in place, and needs no store."""
    emitter = _assign(name, owner, given)
    if not isinstance(emitter, Replacing) or given != emitter.reader.result:
        return emitter
    return Emitter(types.none, lambda c, b, _, items: fields.check_member(c, b, emitter.field, items, given))


def _assign_within(outer: str, name: str, owner: Any, given: Any) -> Emitter:
    """`owner.outer.name = value`, which writes one part if `outer` is a vector or Quat field."""
    owner = present(owner)
    field = owner.layout.fields.get(outer) if isinstance(owner, RowType) else None
    if field is not None and field.type.axes:
        return dataclasses.replace(owner.assign_part(outer, name, given), arguments=[owner, given])
    reader: Any = owner.attribute(outer) if isinstance(owner, Value) else None
    writer = _assign(name, reader.result if reader else owner, given)
    return Emitter(
        types.none, lambda c, b, row, item: writer.emit(c, b, reader.emit(c, b, row), item), [owner, given]
    )


def _holds_constants(value: Any) -> bool:
    """Whether it is a module, a class or an object of settings, whose attributes are read at compile time."""
    if isinstance(value, tuple):
        return hasattr(value, "_fields")
    return isinstance(value, enum.Enum) or not (value is None or isinstance(value, _VALUES))


def _has_compiled_methods(owner: Any) -> bool:
    return isinstance(owner, FloatParts) or hasattr(translated(owner), "_numba_type_")


class _BodyRewriter:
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
            for statement in editing.statements(self.function):
                if not assigns(statement, "getattr"):
                    continue
                read, owner = statement.value, self.constant(statement.value.value)
                if owner is not _NOTHING and _holds_constants(owner) and hasattr(owner, read.attr):
                    value = getattr(owner, read.attr)
                    if not (inspect.ismethod(value) and _has_compiled_methods(owner)):
                        statement.value, folded = ir.Global(read.attr, value, read.loc), True
                        sources = self.definitions[statement.target.name]
                        sources[:] = [statement.value if source is read else source for source in sources]

    def rewrite(self) -> None:
        # What was only the owner of a folded attribute has no type, and needs none.
        editing.drop_unused(
            self.function, lambda s: isinstance(self._source(s.target), ir.Global | ir.FreeVar)
        )
        tests = (each.value for each in editing.statements(self.function) if assigns(each, "binop"))
        searched = (test.lhs for test in tests if test.fn is operator.contains)
        sets = (variable for variable in searched if isinstance(self.constant(variable), frozenset))
        self.searched_sets = {id(self._source(variable)) for variable in sets}
        editing.replace_statements(self.function, self._located)

    def _located(self, statement: Any, scope: Any) -> list[Any]:
        try:
            return self._rewritten(statement, scope)
        except Refusal as refusal:
            refusal.loc = statement.loc
            raise

    def _rewritten(self, statement: Any, scope: Any) -> list[Any]:
        if isinstance(statement, ir.Assign) and isinstance(statement.value, _NAMED):
            value = statement.value.value
            meaning = translated(tuple(value) if id(statement.value) in self.searched_sets else value)
            if meaning is not value:
                # Not a constant: numba would fold branches and subscripts on the untranslated value.
                named = ir.Global(getattr(statement.value, "name", "constant"), meaning, statement.loc)
                return [ir.Assign(named, statement.target, statement.loc)]
        elif assigns(statement, "call"):
            method, keywords = self._source(statement.value.func), statement.value.kws
            if is_expression(method, "getattr") and method.attr == "sort" and "key" in dict(keywords):
                sort = specialized(calling_helper, python_builtins.sort)
                return call(scope, statement.loc, statement.target, sort, method.value, keywords=keywords)
            if self.constant(statement.value.func) is enumerate and list(dict(keywords)) == ["start"]:
                statement.value.args, statement.value.kws = [*statement.value.args, keywords[0][1]], ()
        elif assigns(statement, "build_map"):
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
            search = operators.contains_exactly if is_set else operators.contains
            return specialized(search), value.lhs, value.rhs
        if is_expression(value, "binop") and value.fn in scalars.OPERATORS:
            return specialized(operators.binary, value.fn), value.lhs, value.rhs
        if is_expression(value, "inplace_binop") and value.immutable_fn in scalars.OPERATORS:
            return specialized(operators.augmented, value.fn, value.immutable_fn), value.lhs, value.rhs
        if is_expression(value, "unary"):
            return specialized(operators.unary, value.fn), value.value
        if is_expression(value, "getitem"):
            return self._subscripting(operators.getitem, value.index), value.value, value.index
        is_static = is_expression(value, "static_getitem") and value.index_var
        if is_static and type(value.index) not in (str, slice):
            return self._subscripting(operators.getitem, value.index_var), value.value, value.index_var
        return None

    def _subscripting(self, typer: Any, index: Any) -> Any:
        held = list(self._constants_in(index, frozenset()))
        is_list = held and all(isinstance(value, list) for value in held)
        return specialized(operators.by_list, typer) if is_list else specialized(typer)

    def _constants_in(self, variable: Any, seen: frozenset[str]) -> Iterator[Any]:
        """What a variable may hold: globals, their items, or `_NOTHING` for a value that is computed."""
        inner = seen | {variable.name}
        for source in () if variable.name in seen else self.definitions.get(variable.name, ()):
            if isinstance(source, _NAMED):
                yield source.value
            elif isinstance(source, ir.Var):
                yield from self._constants_in(source, inner)
            elif is_expression(source, "getiter", "exhaust_iter", "pair_first"):
                yield from self._constants_in(source.value, inner)
            elif is_expression(source, "getitem", "static_getitem", "iternext"):
                place = source.index if source.op == "static_getitem" else None
                for owner in self._constants_in(source.value, inner):
                    if not isinstance(owner, list | tuple):
                        yield _NOTHING
                    else:
                        yield from owner[place : place + 1 or None] if type(place) is int else owner
            else:
                yield _NOTHING

    def _store(self, statement: Any) -> tuple[Any, ...] | None:
        if isinstance(statement, ir.SetItem | ir.StaticSetItem):
            index = statement.index if isinstance(statement, ir.SetItem) else statement.index_var
            return self._subscripting(operators.setitem, index), statement.target, index, statement.value
        if isinstance(statement, ir.DelItem):
            return specialized(operators.delitem), statement.target, statement.index
        if not isinstance(statement, ir.SetAttr):
            return None
        owner, value = self._expression(statement.target), self._expression(statement.value)
        if is_expression(owner, "getattr"):
            return specialized(_assign_within, owner.attr, statement.attr), owner.value, statement.value
        old: Any = self._expression(value.lhs) if is_expression(value, "inplace_binop") else None
        typer = _store_back if is_expression(old, "getattr") and old.attr == statement.attr else _assign
        return specialized(typer, statement.attr), statement.target, statement.value

    def _expression(self, variable: Any) -> Any:
        """What a temporary stands for. A named variable may have been assigned long before."""
        sources = self.definitions.get(variable.name, [])
        if len(sources) != 1 or not variable.is_temp:
            return None
        return self._expression(sources[0]) if isinstance(sources[0], ir.Var) else sources[0]


@compiler_pass
def rewrite(state: Any) -> None:
    rewriter = _BodyRewriter(state.func_ir)
    rewriter.fold_attributes()
    rewriter.rewrite()


@compiler_pass
def rewrite_calls(state: Any) -> None:
    """Calls of `bool`, `range` and NumPy's scalar types. It comes last: pruning branches looks for `bool`."""
    rewriter = _BodyRewriter(state.func_ir)

    def wrapped(statement: Any, scope: Any) -> list[Any]:
        callee = rewriter.constant(statement.value.func) if assigns(statement, "call") else None
        if not functions.is_wrapped_when_called(callee):
            return [statement]
        named, _ = call(scope, statement.loc, statement.target, specialized(functions.call, callee))
        statement.value.func = named.target
        return [named, statement]

    editing.replace_statements(state.func_ir, wrapped)
