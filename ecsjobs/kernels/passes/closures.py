"""The pass that merges inner functions and comprehensions into the function that calls them.

numba's own drops keyword arguments, misplaces defaults, and removes what it takes for dead code, such as a
store in an array of a query's item. It also turns `np.array([...])` into a loop whose items would have no
type for our operators.
"""

from __future__ import annotations

import copy
import functools
import inspect
from types import CellType, FunctionType
from typing import Any

from numba.core import inline_closurecall, ir, ir_utils, postproc

from ecsjobs.kernels.passes import unbound
from ecsjobs.kernels.passes.bytecode import ir_of
from ecsjobs.kernels.passes.editing import assigns, compiler_pass, drop_unused, is_expression, statements
from ecsjobs.native.extension import Refusal

Captured = dict[str, Any]  # the variables of the functions around an inner one, by their names in the source


class _Inliner:
    def __init__(self, function: Any) -> None:
        self.function, self.outermost = function, function.func_id.func
        self.scope = function.blocks[min(function.blocks)].scope
        code = self.outermost.__code__
        self.cells = dict(zip(code.co_freevars, self.outermost.__closure__ or (), strict=True))
        self.own = {name: ir.Var(self.scope, name, function.loc) for name in code.co_cellvars}
        self.captured: dict[int, Captured] = {}  # by the id of a `make_function` in an inner function

    def inline(self, block: Any, place: int, made: Any) -> list[tuple[int, Any]]:
        """Put the function's body in the place of this call of it. Returns the new blocks."""
        statement, captured = block.body[place], self.captured.get(id(made), self.own)
        cells = tuple(CellType(None) if n in captured else self.cells[n] for n in made.code.co_freevars)
        inner = FunctionType(made.code, self.outermost.__globals__, closure=cells)
        callee = ir_of(inner)
        inline_closurecall.callee_ir_validator(callee)
        block.body, rest = block.body[:place], block.body[place + 1 :]
        arguments = self._arguments(inner, made, statement.value, block)
        doubtful = sorted(unbound.doubtful_names(callee))
        variables = self._variables(callee, captured)
        # Or a call in a loop would find what the last one left.
        block.body += [ir.Assign(ir.Expr.undef(made.loc), variables[name], made.loc) for name in doubtful]
        ir_utils.replace_vars(callee.blocks, variables)

        blocks = ir_utils.add_offset_to_labels(callee.blocks, max(self.function.blocks) + 1)
        block.append(ir.Jump(min(blocks), statement.loc))
        after = max(blocks) + 1
        within = captured | {name: variables[name] for name in made.code.co_cellvars if name in variables}
        for each in blocks.values():
            each.scope = self.scope
            for line in each.find_insts(ir.Assign):
                if isinstance(line.value, ir.Arg):
                    line.value = arguments[line.value.index]
                elif isinstance(line.value, ir.FreeVar) and line.value.name in captured:
                    line.value = captured[line.value.name]
                elif is_expression(line.value, "cast"):  # of what it returns
                    line.value = line.value.value
                elif is_expression(line.value, "make_function"):
                    self.captured[id(line.value)] = within
            if isinstance(end := each.terminator, ir.Return):
                each.body[-1:] = ir.Assign(end.value, statement.target, end.loc), ir.Jump(after, end.loc)
        blocks[after] = ir.Block(self.scope, block.loc)
        blocks[after].body = rest
        self.function.blocks |= blocks
        self.function._definitions = ir_utils.build_definitions(self.function.blocks)
        return list(blocks.items())

    def _variables(self, callee: Any, captured: Captured) -> dict[str, Any]:
        """For each of the callee's variables, a new one of the caller's; or for a `nonlocal`, the old."""
        outer = {name: captured[name] for name in callee.func_id.code.co_freevars if name in captured}
        own = {variable.name: variable for each in statements(callee) for variable in each.list_vars()}
        return {
            name: outer.get(variable.unversioned_name)
            or self.scope.redefine(f"{name}.{callee.func_id.unique_id}", variable.loc)
            for name, variable in own.items()
        }

    def _arguments(self, inner: Any, made: Any, call: Any, block: Any) -> list[Any]:
        """What each parameter is assigned. What must come first is added to the block."""
        defaults = self.function.get_definition(made.defaults).items if made.defaults else ()
        inner.__defaults__ = tuple(self._default(made, *each, block) for each in enumerate(defaults))
        try:
            if call.vararg or call.varkwarg or made.code.co_flags & inspect.CO_VARKEYWORDS:
                raise TypeError("it cannot unpack `*` or `**`, nor collect `**`")
            bound = inspect.signature(inner).bind(*call.args, **dict(call.kws))
        except TypeError as error:
            problem = f"calls the inner function `{inner.__name__}` wrongly: {error}"
            raise Refusal(problem, "Pass one argument for each parameter.", call.loc) from None
        bound.apply_defaults()
        given = bound.arguments.values()
        return [ir.Expr.build_tuple(list(each), call.loc) if type(each) is tuple else each for each in given]

    def _default(self, made: Any, place: int, item: Any, block: Any) -> Any:
        """A constant stays one, so that `is None` is pruned. The rest are read from their tuple."""
        value = ir_utils.guard(ir_utils.get_definition, self.function, item)
        if item.is_temp and isinstance(value, ir.Const | ir.Global):
            return copy.copy(value)
        index = self.scope.redefine("$ecsjobs", made.loc)
        block.append(ir.Assign(ir.Const(place, made.loc), index, made.loc))
        return ir.Expr.getitem(made.defaults, index, made.loc)


def _is_left_over(function: Any, assignment: Any) -> bool:
    """An inner function, a copy of one, or the tuple of what it captures, which may be unassigned."""
    source = ir_utils.guard(ir_utils.get_definition, function, assignment.value)
    return is_expression(source, "make_function") or assigns(assignment, "build_tuple")


@compiler_pass
def inline_closures(state: Any) -> None:
    function = state.func_ir
    inliner = _Inliner(function)
    numbas = inline_closurecall.InlineClosureCallPass(function, state.flags.auto_parallel)
    pending, count = list(function.blocks.items()), len(function.blocks)
    while pending:
        _, block = pending.pop()
        for place, statement in enumerate(block.body):
            if not assigns(statement, "call"):
                continue
            call = statement.value
            callee = ir_utils.guard(ir_utils.get_definition, function, call.func)
            if is_expression(callee, "make_function"):
                pending += inliner.inline(block, place, callee)
                break
            if getattr(callee, "value", None) is functools.reduce or getattr(callee, "attr", "") == "reduce":
                name = ir_utils.guard(ir_utils.find_callname, function, call)
                if ir_utils.guard(numbas._inline_reduction, pending, block, place, call, name):
                    break
    if len(function.blocks) > count:
        ir_utils.remove_dels(function.blocks)
        ir_utils.merge_adjacent_blocks(function.blocks)
        postproc.PostProcessor(function).run()
        function._definitions = ir_utils.build_definitions(function.blocks)
        drop_unused(function, functools.partial(_is_left_over, function))
        function.blocks = ir_utils.rename_labels(function.blocks)
        function._definitions = ir_utils.build_definitions(function.blocks)
        postproc.PostProcessor(function).run()
        ir_utils.fixup_var_define_in_scope(function.blocks)
