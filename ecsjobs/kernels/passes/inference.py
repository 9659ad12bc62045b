"""numba's type inference, changed so that no variable or container rounds what it is given."""

from __future__ import annotations

import functools
import operator
from typing import Any

from numba.core import errors, typeinfer, types, typing
from numba.core.ir_utils import build_definitions
from numba.core.registry import cpu_target

from ecsjobs.kernels import operators
from ecsjobs.kernels.arithmetic import numbers
from ecsjobs.kernels.emitters import present
from ecsjobs.kernels.passes import containers, editing
from ecsjobs.kernels.passes.editing import assigns, compiler_pass, specialized, statements, typed_call
from ecsjobs.native.extension import Refusal, Value

_MOST_ATTEMPTS = 8
_GIVE_PYTHONS_BOOL = (operator.is_, operator.is_not, isinstance)
_TAKE_UNIONS = ("static_getitem", operator.getitem, isinstance, hash, len, tuple, str, repr, print)
_LOOP_OVER = ("getiter", enumerate, zip, list, set, reversed, iter)


class _BodyTyping(typing.Context):
    """numba's typing context. Numbers unify to a union, which is settled for numba's own functions."""

    def unify_pairs(self, first: Any, second: Any) -> Any:
        if numbers.is_number(first) and numbers.is_number(second):
            return numbers.union(first, second)
        if type(first) is type(second) is types.DictType and first.is_precise() and second.is_precise():
            parts = list(map(self.unify_pairs, first.keyvalue_type, second.keyvalue_type))
            return None if None in parts else first if first == second else containers.dict_type(*parts)
        if isinstance(first, types.BaseNamedTuple) and isinstance(second, types.BaseNamedTuple):
            return numbers.common(first, second) or super().unify_pairs(first, second)
        return super().unify_pairs(first, second)

    def resolve_function_type(self, function: Any, given: Any, named: Any) -> Any:
        if isinstance(function, Value) and isinstance(function, types.Callable):
            return self._resolve_ours(function, given, named)
        has_signatures = isinstance(function, types.Dispatcher) and not function.dispatcher._can_compile
        if isinstance(function, types.Dispatcher | types.NamedTupleClass) and not has_signatures:
            return super().resolve_function_type(function, given, named)
        key = getattr(function, "typing_key", function)
        owner = getattr(function, "this", None)
        if containers.is_container(owner):
            given = containers.method_arguments(owner, containers.method_name(function), given)
        elif key in _LOOP_OVER:
            given = [numbers.uniform(k) if isinstance(k, types.BaseTuple) else _settled(k) for k in given]
        elif key not in _TAKE_UNIONS:
            given, named = _each(_settled, given, named)
        signature = super().resolve_function_type(function, tuple(given), named)
        if signature and key in _GIVE_PYTHONS_BOOL and signature.return_type == types.boolean:
            return signature.replace(return_type=numbers.PYTHON_BOOL)
        return signature

    def _resolve_ours(self, function: Any, given: Any, named: Any) -> Any:
        """Where it refuses an optional value, or then a union, it gets the plain type. The cast checks it."""
        for plainer in (present, numbers.settled):
            try:
                return function.get_call_type(self, given, named)
            except Refusal:
                given, named = _each(plainer, given, named)
        return function.get_call_type(self, given, named)


def _each(change: Any, given: Any, named: Any) -> tuple[Any, Any]:
    return tuple(map(change, given)), {name: change(kind) for name, kind in dict(named).items()}


# One for all bodies: numba compiles its own functions again for each context, and keeps them for ever.
BODY_TYPING = object.__new__(_BodyTyping)
BODY_TYPING.__dict__ = vars(cpu_target.typing_context)


def _settled(kind: Any) -> Any:
    return numbers.named_dtype(kind) or numbers.settled(kind)


class _Inferer(typeinfer.TypeInferer):
    def return_types_from_partial(self) -> Any:
        """What a recursive call returns. As numba's own, but `True` stays Python's bool."""
        partial = self.copy(skip_recursion=True)
        partial.build_constraint()
        partial.propagate(raise_errors=False)
        known = [partial.typevars[variable.name].type for variable in partial._get_return_vars()]
        kinds = {numbers.unliteral(kind) for kind in known if kind is not None}
        return partial._unify_return_types(kinds) if kinds else None


def _attempt(state: Any, known: dict[str, Any]) -> Any:
    """Infer the types, starting from those known. Adds to them, and returns None if it must start again.

    Types only widen as inference goes on, and what was typed by an earlier one may not unify with itself.
    """
    function, warnings = state.func_ir, errors.WarningsFixer(errors.NumbaWarning)
    inferer = _Inferer(state.typingctx, function, warnings)
    frame = state.typingctx.callstack.register(state.targetctx.target, inferer, function.func_id, state.args)
    with frame, warnings:
        for place, (name, kind) in enumerate(zip(function.arg_names, state.args, strict=True)):
            inferer.seed_argument(name, place, kind)
        if state.return_type is not None:
            inferer.seed_return(state.return_type)
        for name, kind in state.locals.items():
            inferer.seed_type(name, kind)
        before = dict(known)
        for name, kind in known.items():
            inferer.add_type(name, kind, loc=getattr(function._definitions[name][0], "loc", function.loc))
        inferer.build_constraint()
        inferer.constraints.append(widening := containers.Widening(inferer, known))
        failures = inferer.propagate(raise_errors=False)
        if failures:
            for name in (each.target.name for each in statements(function) if assigns(each, "phi")):
                if numbers.is_number(kind := inferer.typevars[name].type):
                    known[name] = kind
            if known != before:
                return None
        if widening.refusal:
            raise widening.refusal
        if failures:
            inferer.propagate()  # raises as numba does
        return inferer.unify()


@compiler_pass
def infer_types(state: Any) -> None:
    state.func_ir._definitions = build_definitions(state.func_ir.blocks)
    known: dict[str, Any] = {}
    for _ in range(_MOST_ATTEMPTS):
        if found := _attempt(state, known):
            state.typemap, state.return_type, state.calltypes = found
            return editing.replace_statements(state.func_ir, functools.partial(_copy_widened, state))
    raise Refusal("has a variable whose type never settles", "Keep one type for each variable.")


def _copy_widened(state: Any, statement: Any, scope: Any) -> list[Any]:
    """A list or set that a call gave, and that was widened afterwards, is copied item by item."""
    if not assigns(statement, "call", "static_getitem"):
        return [statement]
    signature, wanted = state.calltypes.get(statement.value), state.typemap[statement.target.name]
    made = signature and signature.return_type
    if (
        type(made) not in (types.List, types.Set)
        or type(wanted) is not type(made)
        or wanted.dtype == made.dtype
    ):
        return [statement]
    target, statement.target = statement.target, scope.redefine("$ecsjobs", statement.loc)
    state.typemap[statement.target.name] = made
    copy = specialized(operators.copied_as, wanted)
    return [statement, *typed_call(state, scope, statement.loc, target, copy, statement.target)]
