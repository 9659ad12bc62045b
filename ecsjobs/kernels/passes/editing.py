"""What the passes over a body's numba IR share."""

from __future__ import annotations

import collections
import functools
from collections.abc import Callable, Iterator
from typing import Any

from numba.core import ir
from numba.core.compiler_machinery import FunctionPass, register_pass
from numba.core.ir_utils import build_definitions

from ecsjobs.native.extension import Emitter, FunctionType, Primitive


def compiler_pass(run: Callable[[Any], None]) -> Any:
    """Make a numba pass of a function that takes the compiler's state."""

    class Pass(FunctionPass):
        _name = f"ecsjobs_{run.__name__}"

        def __init__(self) -> None:
            FunctionPass.__init__(self)

        def run_pass(self, state: Any) -> bool:
            run(state)
            return True

    return register_pass(mutates_CFG=False, analysis_only=False)(Pass)


@functools.cache
def specialized(typer: Callable[..., Emitter], *fixed: Any) -> Primitive:
    """The primitive whose first arguments are fixed. It is named for the first, if that is a function."""
    name = getattr(fixed[0] if fixed else typer, "__name__", typer.__name__)
    return Primitive(FunctionType(name, functools.partial(typer, *fixed), typer, *fixed))


def statements(function: Any) -> Iterator[Any]:
    return (statement for block in function.blocks.values() for statement in block.body)


def is_expression(value: Any, *operations: str) -> bool:
    return isinstance(value, ir.Expr) and value.op in operations


def assigns(statement: Any, *operations: str) -> bool:
    """Whether the statement assigns one of these expressions, such as a "call", to a variable."""
    return isinstance(statement, ir.Assign) and is_expression(statement.value, *operations)


def replace_statements(function: Any, replacement: Callable[[Any, Any], list[Any]]) -> None:
    """Put `replacement(statement, scope)` in the place of each statement."""
    for block in function.blocks.values():
        block.body = [new for old in block.body for new in replacement(old, block.scope)]
    function._definitions = build_definitions(function.blocks)


def drop_unused(function: Any, is_removable: Callable[[Any], bool]) -> None:
    """Remove each such assignment to a variable that nothing reads, and then those that only it read."""
    while True:
        assignments = [each for each in statements(function) if isinstance(each, ir.Assign)]
        reads = collections.Counter(v.name for each in statements(function) for v in each.list_vars())
        reads.subtract(each.target.name for each in assignments)
        if not (unused := {id(a) for a in assignments if is_removable(a) and not reads[a.target.name]}):
            return
        for block in function.blocks.values():
            block.body = [each for each in block.body if id(each) not in unused]


def call(
    scope: Any, location: Any, target: Any, function: Any, *arguments: Any, keywords: Any = ()
) -> list[Any]:
    """The two statements of `target = function(*arguments)`. With no target, the result is dropped."""
    callee = scope.redefine("$ecsjobs", location)
    result = target or scope.redefine("$ecsjobs", location)
    return [
        ir.Assign(ir.Global("ecsjobs", function, location), callee, location),
        ir.Assign(ir.Expr.call(callee, list(arguments), keywords, location), result, location),
    ]


def typed_call(
    state: Any, scope: Any, location: Any, target: Any, function: Any, *arguments: Any
) -> list[Any]:
    """`call`, for a pass that comes after the types are known."""
    named, made = call(scope, location, target, function, *arguments)
    kind = state.typemap[named.target.name] = function._numba_type_
    given = tuple(state.typemap[argument.name] for argument in arguments)
    state.calltypes[made.value] = kind.get_call_type(state.typingctx, given, {})
    state.typemap.setdefault(made.target.name, state.calltypes[made.value].return_type)
    return [named, made]
