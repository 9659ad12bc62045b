"""Makes long loops and recursion poll for a second Ctrl-C, without costing LLVM a vectorized loop.

    for, over an array or a query       polls once, as it begins: memory bounds it
    for or while, indexing by its count the same, or never: the index check bounds it
    for or while, counting to a bound   polls only if the count is huge, a test that LLVM hoists
    any other while                     polls every so many iterations
    a helper that calls itself          polls before it does

Where a loop's length is a small constant, all of this folds away.
"""

from __future__ import annotations

import dis
import operator
from typing import Any

from numba.core import callconv, ir, ir_utils, types
from numba.core.analysis import compute_cfg_from_blocks

from ecsjobs.kernels.emitters import calling
from ecsjobs.kernels.passes.editing import assigns, call, compiler_pass, is_expression, typed_call
from ecsjobs.native import ctrl_c
from ecsjobs.native.compiler import invoke, outlined, prebuilt
from ecsjobs.native.extension import I1, I64, Emitter, primitive
from ecsjobs.native.iteration import Iterable

_SHORT = 128  # LLVM may unroll a loop of so many iterations, and then vectorize the loop around it
_DEEP = 4  # inside so many loops, even short ones add up
_ITERATIONS = 1 << 8  # between polls
_HUGE, _HUGE_IF_COSTLY = 1 << 30, 1 << 16
_STEPS = {operator.add: 1, operator.sub: -1}
_SIDES = {operator.lt: 1, operator.le: 1, operator.gt: -1, operator.ge: -1}  # the way to the bound


@prebuilt
@outlined
def _worked_in_a_loop(amount: int) -> bool:
    """Out of line, since LLVM copies a loop, to hoist a test from it, only if the loop is small."""
    return ctrl_c.worked(amount)


def _poll(context: Any, builder: Any, amount: Any, worked: Any = _worked_in_a_loop) -> None:
    with builder.if_then(invoke(context, builder, worked, [types.int64], [amount]), likely=False):
        # Not `return_user_exc`, which an `except Exception` around the loop would catch.
        context.call_conv.set_static_user_exc(builder, KeyboardInterrupt)
        context.call_conv._return_errcode_raw(builder, callconv.RETCODE_USEREXC)


@primitive
def _step() -> Emitter:
    return Emitter(types.none, lambda c, b: _poll(c, b, I64(1), ctrl_c.worked))


@primitive
def _begin(items: Any) -> Emitter:
    ours = isinstance(items, Iterable)
    is_search = ours and not items.knows_its_length
    length = None
    if not is_search and (ours or isinstance(items, types.Array | types.List | types.RangeType)):
        length = calling(len, items)

    def emit(context: Any, builder: Any, value: Any) -> None:
        if is_search:
            _poll(context, builder, I64(_SHORT))
        elif length:
            iterations = context.cast(
                builder, length.emit(context, builder, value), length.result, types.int64
            )
            with builder.if_then(builder.icmp_signed(">", iterations, I64(_SHORT)), likely=False):
                _poll(context, builder, iterations)

    return Emitter(types.none, emit)


@primitive
def _count_iteration(iterations: Any, huge: Any = None, *ends: Any) -> Emitter:
    """Count an iteration. `ends` are the loop's range, or the numbers that it counts from and to, if any."""

    def emit(context: Any, builder: Any, before: Any, most: Any = None, *values: Any) -> Any:
        after, is_long = builder.add(before, I64(1)), I1(1)
        if ends and all(isinstance(kind, types.Integer | types.RangeType) for kind in ends):
            if len(ends) == 1:
                kind = ends[0].dtype
                pairs = [(builder.extract_value(values[0], part), kind) for part in (0, 1)]
            else:
                pairs = list(zip(values, ends, strict=True))
            first, last = (context.cast(builder, *pair, types.int64) for pair in pairs)
            shifted = builder.add(builder.sub(last, first), most)  # so that one test serves either direction
            is_long = builder.icmp_unsigned(">", shifted, builder.add(most, most))
        is_due = builder.icmp_unsigned("==", builder.and_(after, I64(_ITERATIONS - 1)), I64(0))
        with builder.if_then(is_long), builder.if_then(is_due, likely=False):
            _poll(context, builder, I64(ctrl_c.WORK_PER_POLL // 2))
        return after

    return Emitter(types.int64, emit, [types.int64, *[types.int64] * bool(ends), *map(types.unliteral, ends)])


def _append_call(block: Any, target: Any, function: Any, *arguments: Any) -> None:
    block.body[-1:-1] = call(block.scope, block.loc, target, function, *arguments)


def _values(blocks: Any, *operations: str) -> list[tuple[str, Any]]:
    """Each variable that the blocks assign, with its value; or only those given one of these expressions."""
    lines = (line for block in blocks for line in block.find_insts(ir.Assign))
    return [(line.target.name, line.value) for line in lines if not operations or assigns(line, *operations)]


def _does(helper: Any, *words: str) -> bool:
    """Whether a function's bytecode has an instruction with one of these words."""
    steps = dis.get_instructions(helper.__code__) if hasattr(helper, "__code__") else ()
    return any(word in step.opname or word == step.argrepr for step in steps for word in words)


def _is_cheap(callee: Any) -> bool:
    if hasattr(callee, "__code__"):
        return not _does(callee, "CALL", "BACKWARD")
    return getattr(callee, "__module__", "") == "builtins" or isinstance(callee, type)


class _PolledLoop:
    def __init__(self, function: Any, graph: Any, loop: Any) -> None:
        self.function, self.loop, self.header = function, loop, function.blocks[loop.header]
        self.blocks = [function.blocks[label] for label in loop.body]
        latches = [label for label, _ in graph.predecessors(loop.header) if label in loop.body]
        always = loop.body.intersection(*(graph.dominators()[label] for label in latches))
        self.every_iteration = [function.blocks[label] for label in sorted(always)]
        others = [other for other in graph.loops().values() if other.header != loop.header]
        self.depth = sum(loop.header in other.body for other in others)
        self.is_innermost = not any(other.header in loop.body for other in others)
        callees = [self._callee(value) for _, value in _values(self.blocks, "call")]
        self.is_cheap = self.is_innermost and all(map(_is_cheap, callees))

    def _source(self, value: Any) -> Any:
        """What a variable holds, if it is assigned only once."""
        return ir_utils.guard(ir_utils.get_definition, self.function, value)

    def _constant(self, variable: Any) -> Any:
        source = self._source(variable)
        return source.value if isinstance(source, ir.Const | ir.Global | ir.FreeVar) else None

    def _callee(self, value: Any) -> Any:
        return self._constant(value.func) if is_expression(value, "call") else None

    def _indexes_by(self, counters: set[str]) -> bool:
        """Whether each iteration takes an item at a place that moves with one of the counters."""
        moving, values = set(counters), _values(self.every_iteration)
        places = {line.index.name for block in self.every_iteration for line in block.find_insts(ir.SetItem)}
        for _, value in values:
            if is_expression(value, "getitem"):
                places.add(value.index.name)
            elif _does(self._callee(value), "SUBSCR", "[]"):
                places.update(argument.name for argument in value.args)
        for name, value in values * 2:
            is_linear = is_expression(value, "binop") and value.fn in (*_STEPS, operator.mul)
            inputs = value.list_vars() if is_linear or is_expression(value, "build_tuple") else [value]
            is_only_source = len(self.function._definitions[name]) == 1 or isinstance(value, ir.Var)
            if is_only_source and any(isinstance(used, ir.Var) and used.name in moving for used in inputs):
                moving.add(name)
        return bool(moving & places)

    def _is_a_size(self, variable: Any) -> bool:
        value = self._source(variable)
        if is_expression(value, "binop") and value.fn in (*_STEPS, operator.floordiv):
            return self._is_a_size(value.lhs)
        value = self._source(value.value) if is_expression(value, "static_getitem", "getitem") else value
        is_attribute = is_expression(value, "getattr") and value.attr in ("size", "shape")
        return is_attribute or self._callee(value) is len

    def _counters(self) -> dict[str, int]:
        """The variables that each iteration moves by a constant, with its sign."""
        found, assigned = {}, [name for name, _ in _values(self.blocks)]
        for name, value in _values(self.every_iteration):
            value = self._source(value) if isinstance(value, ir.Var) else value
            moves = is_expression(value, "binop", "inplace_binop") and value.lhs.name == name
            if moves and assigned.count(name) == 1:
                sign = _STEPS.get(value.fn if value.op == "binop" else value.immutable_fn)
                step = self._constant(value.rhs)
                if sign and type(step) is int and step:
                    found[name] = sign if step > 0 else -sign
        return found

    def _bound(self, counters: dict[str, int]) -> tuple[Any, Any] | None:
        """The block and the comparison that end a `while` as a counter reaches its bound."""
        for block in self.every_iteration:
            branch = block.terminator
            if isinstance(branch, ir.Branch) and branch.falsebr not in self.loop.body:
                test = self._source(branch.cond)
                test = self._source(test.args[0]) if self._callee(test) is bool else test
                if is_expression(test, "binop") and _SIDES.get(test.fn, 0) == counters.get(test.lhs.name):
                    return block, test
        return None

    def _set_before(self, value: Any) -> Any:
        """A new variable, which is given `value` as the loop begins."""
        variable = self.header.scope.redefine("$poll", self.header.loc)
        for label in self.loop.entries:
            self.function.blocks[label].body.insert(-1, ir.Assign(value, variable, variable.loc))
        return variable

    def _count_iterations(self, block: Any, *ends: Any) -> None:
        huge = _HUGE if self.is_cheap else _HUGE_IF_COSTLY
        iterations, *limit = (self._set_before(ir.Const(n, block.loc)) for n in ((0, huge) if ends else (0,)))
        _append_call(block, iterations, _count_iteration, iterations, *limit, *ends)

    def add_polls(self) -> None:
        if not (steps := _values([self.header], "iternext")):
            self._poll_while()
        elif is_expression(start := self._source(steps[0][1].value), "getiter"):
            self._poll_for(start.value)
        if self.depth >= _DEEP and not self.is_innermost:
            _append_call(self.header, None, _step)

    def _poll_for(self, items: Any) -> None:
        counters = {name for name, _ in _values([self.header], "pair_first")}
        made = self._source(items)
        is_range = self._callee(made) is range
        if is_range and not (any(map(self._is_a_size, made.args)) or self._indexes_by(counters)):
            self._count_iterations(self.function.blocks[self.header.terminator.truebr], items)
        for label in self.loop.entries:
            _append_call(self.function.blocks[label], None, _begin, items)

    def _poll_while(self) -> None:
        counters = self._counters()
        if self._indexes_by(set(counters)):
            return
        if bound := self._bound(counters):
            block, test = bound
            self._count_iterations(block, self._set_before(test.lhs), test.rhs)
        else:
            self._count_iterations(self.header)


@compiler_pass
def poll_loops(state: Any) -> None:
    """It reads operators as Python wrote them, so it comes before `rewriting`."""
    function = state.func_ir
    graph = compute_cfg_from_blocks(function.blocks)
    function._definitions = ir_utils.build_definitions(function.blocks)
    for loop in [_PolledLoop(function, graph, loop) for loop in graph.loops().values()]:
        loop.add_polls()
        function._definitions = ir_utils.build_definitions(function.blocks)


@compiler_pass
def poll_recursion(state: Any) -> None:
    """Only typing shows that a function calls itself, so this comes after it."""
    recursive = {name for name, kind in state.typemap.items() if isinstance(kind, types.RecursiveCall)}
    for block in state.func_ir.blocks.values() if recursive else ():
        for place, line in enumerate(block.body):
            if assigns(line, "call") and line.value.func.name in recursive:
                block.body[place:place] = typed_call(state, block.scope, block.loc, None, _step)
                break
