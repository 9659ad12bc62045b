"""numba's reading of bytecode and its inlining of closures, without the shortcuts that lose values."""

from __future__ import annotations

import collections
import functools
from collections.abc import Iterator
from typing import Any

from numba.core import inline_closurecall, interpreter, ir, ir_utils, postproc

from ecsjobs.kernels.passes.editing import assigns, compiler_pass, drop_unused, is_expression
from ecsjobs.kernels.passes.unbound import PUT_ASIDE


class _SortedSet(frozenset[Any]):
    def __iter__(self) -> Iterator[Any]:
        return iter(sorted(super().__iter__(), key=repr))


def _in_fixed_order(constant: Any) -> Any:
    """The order of a set of strings follows the process's hash seed."""
    is_salted = type(constant) is frozenset and not all(isinstance(item, int | float) for item in constant)
    return _SortedSet(constant) if is_salted else constant


class _Interpreter(interpreter.Interpreter):
    @functools.cached_property
    def code_consts(self) -> tuple[Any, ...]:
        return tuple(map(_in_fixed_order, super().code_consts))

    def _remove_unused_temporaries(self) -> None:
        """numba folds `$t = f(); x = $t` into `x = f()` even if `$t` is read again, as in `(x := f()) > 0`.

        It only folds neighbours, so a statement between them prevents it.
        """
        block, body = self.current_block, []
        mentions = collections.Counter(variable.name for each in block.body for variable in each.list_vars())
        mentions.update(self.dfainfo.outgoing_phis.values())
        for statement in block.body:
            source = statement.value if isinstance(statement, ir.Assign) else None
            if isinstance(source, ir.Var) and source.is_temp and mentions[source.name] > 2:
                spacer = block.scope.redefine("$spacer", statement.loc)
                body.append(ir.Assign(ir.Const(None, statement.loc), spacer, statement.loc))
                self.definitions[spacer.name].append(body[-1].value)
            body.append(statement)
        block.body = body
        super()._remove_unused_temporaries()

    def op_LOAD_DEREF(self, inst: Any, res: str) -> None:
        """numba would read the variable only where it is used, when an inner function may have set it."""
        super().op_LOAD_DEREF(inst, res)
        if self.code_cellvars:
            self._read_now(res)

    def op_LOAD_FAST_AND_CLEAR(self, inst: Any, res: str) -> None:
        """From Python 3.12 a comprehension puts its variable aside. `unbound` must see that as a copy."""
        super().op_LOAD_FAST_AND_CLEAR(inst, aside := f"{res}{PUT_ASIDE}")
        self._read_now(aside)
        self.store(self.get(aside), res)

    def _read_now(self, temporary: str) -> None:
        self.assigner.dest_to_src.pop(temporary, None)
        self.assigner.unused_dests.discard(temporary)
        for names in self.assigner.src_invalidate.values():
            names[:] = [name for name in names if name != temporary]


@compiler_pass
def read_bytecode(state: Any) -> None:
    state.func_ir = _Interpreter(state.func_id).interpret(state.bc)


def _is_stack_copy(assignment: Any) -> bool:
    """numba copies what is on the stack at a branch, as it does the callee of `f(a if b else c)`."""
    return "$phi" in assignment.target.name and isinstance(assignment.value, ir.Var)


@compiler_pass
def inline_closures(state: Any) -> None:
    """Merge inner functions and comprehensions into the function that calls them.

    numba's own pass goes on to remove what it takes for dead code, such as a store in an array of a query's
    item. It also turns `np.array([...])` into a loop whose items would have no type for our operators.
    """
    function = state.func_ir
    inliner = inline_closurecall.InlineClosureCallPass(function, state.flags.auto_parallel)
    pending, count = list(function.blocks.items()), len(function.blocks)
    while pending:
        _, block = pending.pop()
        for place, statement in enumerate(block.body):
            if not assigns(statement, "call"):
                continue
            call = statement.value
            callee = ir_utils.guard(ir_utils.get_definition, function, call.func)
            if is_expression(callee, "make_function"):
                inliner._inline_closure(pending, block, place, callee)
                break
            if getattr(callee, "value", None) is functools.reduce or getattr(callee, "attr", "") == "reduce":
                name = ir_utils.guard(ir_utils.find_callname, function, call)
                if ir_utils.guard(inliner._inline_reduction, pending, block, place, call, name):
                    break
    if len(function.blocks) > count:
        ir_utils.remove_dels(function.blocks)
        ir_utils.merge_adjacent_blocks(function.blocks)
        postproc.PostProcessor(function).run()
        # Inlined closures go, with the tuples of variables that they captured, which may be unassigned.
        drop_unused(
            function, lambda each: assigns(each, "make_function", "build_tuple") or _is_stack_copy(each)
        )
        function.blocks = ir_utils.rename_labels(function.blocks)
        function._definitions = ir_utils.build_definitions(function.blocks)
        postproc.PostProcessor(function).run()
        ir_utils.fixup_var_define_in_scope(function.blocks)
