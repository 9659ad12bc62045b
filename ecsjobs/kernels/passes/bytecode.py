"""numba's reading of bytecode, without the shortcuts that lose values."""

from __future__ import annotations

import collections
import functools
from collections.abc import Iterator
from typing import Any

from numba.core import bytecode, interpreter, ir

from ecsjobs.kernels.passes.editing import compiler_pass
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

    def op_RERAISE(self, inst: Any, exc: Any) -> None:
        """numba has lost the exception by now, and would ask for a bug report."""
        if self.dfainfo.active_try_block is not None:
            return super().op_RERAISE(inst, exc)
        message = "a `try` with a `finally` has raised. Run with `compiled=False` to see what"
        self.current_block.append(ir.StaticRaise(RuntimeError, (message,), self.loc))

    def _read_now(self, temporary: str) -> None:
        self.assigner.dest_to_src.pop(temporary, None)
        self.assigner.unused_dests.discard(temporary)
        for names in self.assigner.src_invalidate.values():
            names[:] = [name for name in names if name != temporary]


def ir_of(function: Any) -> Any:
    identity = bytecode.FunctionIdentity.from_function(function)
    return _Interpreter(identity).interpret(bytecode.ByteCode(identity))


@compiler_pass
def read_bytecode(state: Any) -> None:
    state.func_ir = _Interpreter(state.func_id).interpret(state.bc)
