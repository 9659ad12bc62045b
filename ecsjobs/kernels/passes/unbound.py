"""The pass that raises UnboundLocalError where Python would. numba would read whatever lay there.

A variable that some path reads before it is assigned gets a flag, which LLVM drops where it can prove it.
"""

from __future__ import annotations

from typing import Any

from numba.core import ir, types
from numba.core.ir_utils import build_definitions

from ecsjobs.kernels.passes.editing import assigns, call, compiler_pass, specialized, statements
from ecsjobs.native.extension import Emitter, raise_if

PUT_ASIDE = "_put_aside"


def _require_bound(name: str, flag: Any) -> Emitter:
    message = f"cannot access local variable '{name}' where it is not associated with a value"
    return Emitter(
        types.none, lambda c, b, is_bound: raise_if(c, b, b.not_(is_bound), UnboundLocalError, message)
    )


def _carried(statement: Any) -> Any:
    """The variable that a statement copies bound or not, as a comprehension does to put it aside and back."""
    if isinstance(statement, ir.Assign) and isinstance(statement.value, ir.Var):
        is_put_aside = PUT_ASIDE in statement.target.name
        return statement.value if is_put_aside or statement.value.is_temp else None
    return None


def _read(statement: Any) -> list[Any]:
    if not isinstance(statement, ir.Assign):
        return [] if isinstance(statement, ir.Del) else statement.list_vars()
    if isinstance(statement.value, ir.Var):
        return [] if _carried(statement) else [statement.value]
    return statement.value.list_vars() if isinstance(statement.value, ir.Inst) else []


def _step(unbound: set[str], statement: Any) -> None:
    if isinstance(statement, ir.Assign):
        source = _carried(statement)
        if assigns(statement, "undef") or (source is not None and source.name in unbound):
            unbound.add(statement.target.name)
        else:
            unbound.discard(statement.target.name)


def _unbound_on_entry(function: Any) -> dict[int, set[str]]:
    """For each block, the variables that some path to it leaves unassigned."""
    first = min(function.blocks)
    assigned = (each.target for each in statements(function) if isinstance(each, ir.Assign))
    found, pending = {first: {variable.name for variable in assigned if not variable.is_temp}}, {first}
    while pending:
        pending.remove(label := min(pending))
        unbound = set(found[label])
        for statement in function.blocks[label].body:
            _step(unbound, statement)
        for following in function.blocks[label].terminator.get_targets():
            if following not in found or not unbound <= found[following]:
                found[following] = unbound | found.get(following, set())
                pending.add(following)
    return found


def _doubtful_reads(function: Any) -> dict[int, list[Any]]:
    """By the id of each statement, what it reads that may be unbound."""
    doubtful = {}
    for label, unbound in _unbound_on_entry(function).items():
        for statement in function.blocks[label].body:
            if read := [v for v in _read(statement) if v.name in unbound and not v.is_temp]:
                doubtful[id(statement)] = read
            _step(unbound, statement)
    return doubtful


def doubtful_names(function: Any) -> set[str]:
    return {variable.name for read in _doubtful_reads(function).values() for variable in read}


@compiler_pass
def check_unbound(state: Any) -> None:
    function = state.func_ir
    if not (doubtful := _doubtful_reads(function)):
        return
    names = {variable.name for read in doubtful.values() for variable in read}
    copies = [(each.target.name, _carried(each).name) for each in statements(function) if _carried(each)]
    while sources := {source for target, source in copies if target in names} - names:
        names |= sources
    first = function.blocks[min(function.blocks)]
    flags = {name: first.scope.redefine("$bound", first.loc) for name in sorted(names)}
    for block in function.blocks.values():
        body = [ir.Assign(ir.Const(False, f.loc), f, f.loc) for f in flags.values()] if block is first else []
        for statement in block.body:
            location = statement.loc
            for variable in doubtful.get(id(statement), ()):
                check = specialized(_require_bound, variable.name.partition(".")[0])
                body += call(block.scope, location, None, check, flags[variable.name])
            body.append(statement)
            if isinstance(statement, ir.Assign) and statement.target.name in flags:
                source, is_bound = _carried(statement), not assigns(statement, "undef")
                flag = flags[source.name] if source else ir.Const(is_bound, location)
                body.append(ir.Assign(flag, flags[statement.target.name], location))
        block.body = body
    function._definitions = build_definitions(function.blocks)
