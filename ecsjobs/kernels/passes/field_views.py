"""The pass that lets a variable keep its values when the field that it was read from is assigned.

An array or Buffer read from a field is a view, and assigning to the field overwrites its memory. In Python
the variable would still hold the old object, which is why `c.a, c.b = c.b, c.a` swaps. So just before such
an assignment, each view of the field that is still in use becomes a copy. See also `world.field_views`.
"""

from __future__ import annotations

import functools
from collections.abc import Iterator
from typing import Any

from numba.core import analysis, ir, types
from numba.core.ir_utils import build_definitions

from ecsjobs.kernels.arithmetic import arrays, ufuncs
from ecsjobs.kernels.emitters import per_item, present
from ecsjobs.kernels.passes.editing import assigns, compiler_pass, is_expression, statements, typed_call
from ecsjobs.kernels.values.buffers import BufferType
from ecsjobs.kernels.values.rows import Replacing
from ecsjobs.native.extension import Emitter, Refusal, primitive, unchanged
from ecsjobs.schema.fields import Field

_REPLACED = "ecsjobs_replaced"  # in a function's metadata: the fields that it or its helpers assign


def _may_view(kind: Any, field_type: Any) -> bool:
    """Whether the value is, or is a tuple with, a view that could be of the field."""
    if isinstance(kind, types.BaseAnonymousTuple):
        return any(_may_view(item, field_type) for item in kind)
    if isinstance(field_type, BufferType):
        return isinstance(kind, BufferType) and kind.field is field_type.field
    return arrays.is_array(kind) and kind.dtype == field_type.dtype


def _may_hold_view(kind: Any) -> bool:
    if isinstance(kind, types.BaseTuple):
        return any(map(_may_hold_view, kind))
    if isinstance(kind, types.Optional | types.List):
        return _may_hold_view(kind.type if isinstance(kind, types.Optional) else kind.dtype)
    return isinstance(kind, types.Array | BufferType | types.IteratorType)


def _kept(replacing: Replacing, held: Any, owner: Any, given: Any) -> Emitter:
    """The variable's value, copied if it views the field that is about to be assigned."""
    reader = replacing.reader
    if not _may_view(held, reader.result):
        return Emitter(held, lambda c, b, value, *_: unchanged(held).emit(c, b, value))
    if isinstance(held, types.BaseTuple):
        return per_item([_kept(replacing, kind, owner, given) for kind in held])

    def emit(context: Any, builder: Any, value: Any, row: Any, new: Any) -> Any:
        field = reader.emit(context, builder, context.cast(builder, row, owner, present(owner)))
        if isinstance(held, BufferType):
            is_lost = held.is_same(builder, value, field)
            if isinstance(given, BufferType):
                is_lost = builder.and_(is_lost, builder.not_(held.is_same(builder, new, field)))
            return held.copied_if(context, builder, is_lost, value)
        changes = builder.not_(arrays.are_same(context, builder, (reader.result, given), (field, new)))
        is_lost = builder.and_(changes, arrays.starts_in(context, builder, held, value, reader.result, field))
        return arrays.copied_if(context, builder, is_lost, held, value)

    return Emitter(held, emit)


def _replaced_by_helper(callee: Any, signature: Any) -> frozenset[Field]:
    callee, signature = getattr(getattr(signature, "emitter", None), "callee", None) or (callee, signature)
    compiled = isinstance(callee, types.Dispatcher) and callee.dispatcher.overloads.get(signature.args)
    return compiled.metadata.get(_REPLACED, frozenset()) if compiled else frozenset()


def _comes_from(state: Any, name: str, field: Field, seen: set[str]) -> bool:
    """Whether a variable may have been read from the field, by way of slices, tuples and helpers."""
    seen.add(name)
    for value in state.func_ir._definitions.get(name, ()):
        if is_expression(value, "getattr") and value.attr == field.name:
            return True
        if is_expression(value, "call") and _is_new_array(state, value):
            continue
        sources = value.list_vars() if isinstance(value, ir.Expr) else [value]
        names = [source.name for source in sources if isinstance(source, ir.Var)]
        if any(each not in seen and _comes_from(state, each, field, seen) for each in names):
            return True
    return False


def _is_new_array(state: Any, call: Any) -> bool:
    callee, result = state.typemap[call.func.name], state.calltypes[call].return_type
    name = str(getattr(callee, "typing_key", getattr(callee, "name", "")))
    makes_copy = name.endswith(("copy", "astype")) or name in {"array", *(o.__name__ for o in ufuncs.UFUNCS)}
    return makes_copy or not _may_hold_view(result)


def _in_use_after(function: Any) -> Iterator[tuple[Any, Any, set[str]]]:
    """Each block and statement, last first, with the variables that later statements may read."""
    uses = analysis.compute_use_defs(function.blocks)
    graph = analysis.compute_cfg_from_blocks(function.blocks)
    live = analysis.compute_live_map(graph, function.blocks, uses.usemap, uses.defmap)
    for block in function.blocks.values():
        needed = set().union(*(live[label] for label in block.terminator.get_targets()))
        for statement in reversed(list(block.body)):
            read = statement.list_vars()
            if isinstance(statement, ir.Assign):
                needed.discard(statement.target.name)
                read.remove(statement.target)
            yield block, statement, needed
            needed |= {variable.name for variable in read}


@compiler_pass
def keep_views(state: Any) -> None:
    direct, replaced = {}, {}
    for statement in statements(state.func_ir):
        if assigns(statement, "call"):
            signature = state.calltypes[call := statement.value]
            if isinstance(emitter := getattr(signature, "emitter", None), Replacing):
                direct[id(statement)], replaced[id(statement)] = emitter, frozenset([emitter.field])
            elif fields := _replaced_by_helper(state.typemap[call.func.name], signature):
                replaced[id(statement)] = fields
    state.metadata[_REPLACED] = frozenset().union(*replaced.values())
    if not replaced:
        return
    state.func_ir._definitions = build_definitions(state.func_ir.blocks)
    for block, statement, needed in _in_use_after(state.func_ir):
        for name in sorted(needed) if id(statement) in replaced else ():
            kind, emitter = state.typemap[name], direct.get(id(statement))
            if emitter and _may_view(kind, emitter.reader.result):
                variable = ir.Var(block.scope, name, statement.loc)
                keep = primitive(functools.partial(_kept, emitter))
                copy = typed_call(
                    state, block.scope, statement.loc, variable, keep, variable, *statement.value.args
                )
                place = next(n for n, each in enumerate(block.body) if each is statement)
                block.body[place:place] = copy
            elif _may_hold_view(kind) and not (emitter and arrays.is_array(kind)):
                for field in replaced[id(statement)]:
                    if _comes_from(state, name, field, set()):
                        raise Refusal(
                            f"assigns {field}, here or in a helper, while an earlier read is in use",
                            f"Read it as `{field.name}.copy()`, or read it after the assignment.",
                            statement.loc,
                        )
    state.func_ir._definitions = build_definitions(state.func_ir.blocks)
