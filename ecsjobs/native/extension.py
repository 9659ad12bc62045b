"""How we extend numba: `primitive` makes a function that is written in LLVM, and `Value` a new type.

numba types a call first and makes its code later. Ours do both in one place: given the arguments' types, they
return an `Emitter`. In the short `emit` lambdas, `c` is numba's context and `b` is LLVM's builder.
"""

from __future__ import annotations

import inspect
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

from llvmlite import ir
from numba.core import cgutils, imputils, types
from numba.core.datamodel import default_manager, models
from numba.core.errors import TypingError
from numba.core.typing import templates

I1, I8, I32, I64 = (ir.IntType(bits) for bits in (1, 8, 32, 64))
BYTES = I8.as_pointer()

Emit = Callable[..., Any]  # (context, builder, *argument values) -> value


class Refusal(TypingError):
    """A mistake in a body that we can name. `CompileError` shows its text without numba's."""

    # numba rewraps errors as text, so the originals are kept here. Typing makes some that it then gets past.
    made: ClassVar[list[Refusal]] = []

    def __init__(self, problem: str, fix: str = "", loc: Any = None) -> None:
        super().__init__(problem, loc=loc)
        self.problem, self.fix = problem, fix
        Refusal.made.append(self)


@dataclass(frozen=True)
class Emitter:
    """A typed operation: the type of its result, and the function that emits its LLVM code."""

    result: Any
    emit: Emit
    arguments: Sequence[Any] | None = None  # types to convert the arguments to first
    callee: Any = None  # the type and signature of the function, if the emitter is only a call of it


class _Signature(templates.Signature):
    __slots__ = ("emitter",)

    @classmethod
    def of(cls, emitter: Emitter, arguments: Sequence[Any], receiver: Any = None, names: Any = None) -> Any:
        signature = cls(emitter.result, tuple(arguments), receiver, names)
        signature.emitter = emitter
        return signature

    def as_function(self) -> _Signature:
        return self if self.recvr is None else self.of(self.emitter, (self.recvr, *self.args))


def _run(emitter: Emitter, context: Any, builder: Any, values: Sequence[Any]) -> Any:
    result = emitter.emit(context, builder, *values)
    return context.get_dummy_value() if result is None else result


_CALL = "ecsjobs.call"


@imputils.lower_builtin(_CALL, types.VarArg(types.Any))
def _lower_call(context: Any, builder: Any, signature: _Signature, values: Sequence[Any]) -> Any:
    return _run(signature.emitter, context, builder, values)


class _MembersModel(models.StructModel):
    def traverse(self, builder: Any) -> list[Any]:
        """Only the members that numba counts references to: it emits code for each, at every use."""
        return [pair for pair in super().traverse(builder) if self._dmm[pair[0]].contains_nrt_meminfo()]


class Value(types.Type):
    """A compiled type whose behaviour is its methods, so that a new one registers nothing with numba.

    A method named `call_x` types `value.x(...)`; `op_x` types the operator or builtin `x`. Each takes the
    arguments' types, and returns an emitter that takes this value and then theirs. For `value.x`, override
    `attribute`, and leave other names to `super()`. To hold more than one address, override `members`, and
    build it with `structure`.
    """

    def __init__(self, name: str, *identity: Any) -> None:
        self.identity = (type(self), name, *identity)
        if type(self) not in default_manager._handlers:
            default_manager.register(type(self), lambda manager, value: value.model(manager))
        super().__init__(name)

    @property
    def key(self) -> Any:
        return self.identity

    @property
    def mangling_args(self) -> Any:
        return f"{type(self).__name__}{self._code}", ()  # users' names stay out of symbols

    def members(self) -> Sequence[Any] | None:
        """The types that make up a value, or None for a single address."""
        return None

    def model(self, manager: Any) -> Any:
        members = self.members()
        if members is None:
            return models.PrimitiveModel(manager, self, BYTES)
        return _MembersModel(manager, self, [(f"m{n}", member) for n, member in enumerate(members)])

    def attribute(self, name: str) -> Emitter | None:
        return bind(self, name) if hasattr(self, f"call_{name}") else None

    def assign(self, name: str, given: Any) -> Emitter | None:
        return None

    def method(self, name: str) -> Callable[..., Emitter]:
        return getattr(self, f"call_{name}")


class _Function(Value, types.Callable):
    """A callable whose `typer` maps the types of a call's arguments to an `Emitter`."""

    typer: Callable[..., Emitter | None]
    short_name: str

    def get_call_type(self, context: Any, arguments: Any, keywords: Any) -> Any:
        keywords = dict(keywords)
        try:
            emitter = self.typer(*arguments, **keywords)
        except TypeError:
            try:  # only now, since it takes longer than most typers do
                inspect.signature(self.typer).bind(*arguments, **keywords)
            except TypeError as error:
                raise Refusal(f"calls `{self.short_name}` wrongly: {error}") from None
            raise
        if emitter is None:
            return None
        given = [*arguments, *keywords.values()]
        shape = _shape(len(arguments), *keywords) if keywords else None
        converted = given if emitter.arguments is None else emitter.arguments[-len(given) :] if given else ()
        return _Signature.of(emitter, converted, self if isinstance(self, _Method) else None, shape)

    def get_call_signatures(self) -> Any:
        return (), True

    def get_impl_key(self, signature: Any) -> str:
        return _CALL


def _shape(positional: int, *keywords: str) -> inspect.Signature:
    names = [f"_ecs_{n}" for n in range(positional)] + list(keywords)
    return inspect.Signature([inspect.Parameter(n, inspect.Parameter.POSITIONAL_OR_KEYWORD) for n in names])


class FunctionType(_Function):
    def __init__(self, name: str, typer: Callable[..., Emitter | None], *identity: Any) -> None:
        self.typer, self.short_name = typer, name
        super().__init__(name, *(identity or [typer]))


imputils.lower_constant(FunctionType)(lambda context, builder, kind, value: context.get_dummy_value())


class _Method(_Function):
    def __init__(self, owner: Value, name: str) -> None:
        self.owner, self.typer, self.short_name = owner, owner.method(name), name
        super().__init__(f"{owner}.{name}", owner)

    def members(self) -> Sequence[Any] | None:
        return self.owner.members()


def bind(owner: Value, name: str) -> Emitter:
    """`owner.name` as a method, whose emitter's `emit` gets the owner's value first."""
    return Emitter(_Method(owner, name), unchanged(owner).emit)


class Primitive:
    def __init__(self, kind: Any) -> None:
        self._numba_type_ = kind


def primitive(typer: Callable[..., Emitter | None]) -> Any:
    """Make a function for compiled code from one that maps argument types to an `Emitter`."""
    return Primitive(FunctionType(getattr(typer, "func", typer).__name__, typer))


def unchanged(kind: Any) -> Emitter:
    """A new reference to the value itself."""
    return Emitter(kind, lambda c, b, value: imputils.impl_ret_borrowed(c, b, kind, value))


def raise_if(context: Any, builder: Any, condition: Any, error: type[BaseException], message: str) -> None:
    with builder.if_then(condition, likely=False):
        context.call_conv.return_user_exc(builder, error, (message,))


def structure(context: Any, builder: Any, kind: Any, members: Sequence[Any]) -> Any:
    """A value of a type that has members."""
    return cgutils.make_anonymous_struct(builder, members, context.get_value_type(kind))


@templates.infer_getattr
class _Attributes(templates.AttributeTemplate):
    key = Value

    def generic_resolve(self, owner: Value, name: str) -> Any:
        emitter = None if name.startswith("__") else owner.attribute(name)
        return emitter and emitter.result


@imputils.lower_getattr_generic(Value)
def _lower_attribute(context: Any, builder: Any, owner: Any, value: Any, name: str) -> Any:
    return owner.attribute(name).emit(context, builder, value)


@imputils.lower_setattr_generic(Value)
def _lower_assignment(context: Any, builder: Any, signature: Any, values: Any, name: str) -> None:
    owner, given = signature.args
    owner.assign(name, given).emit(context, builder, *values)


def _forward(operation: Any, name: str) -> None:
    class Template(templates.AbstractTemplate):
        key = operation

        def generic(self, arguments: Any, keywords: Any) -> Any:
            typer = getattr(arguments[0], f"op_{name}", None) if arguments else None
            operands = [types.unliteral(kind) for kind in arguments[1:]]
            emitter = typer and typer(*operands)
            return emitter and templates.signature(emitter.result, arguments[0], *operands)

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        owner, *operands = signature.args
        return _run(getattr(owner, f"op_{name}")(*map(types.unliteral, operands)), context, builder, values)

    templates.infer_global(operation)(Template)
    imputils.lower_builtin(operation, Value, types.VarArg(types.Any))(lower)


for _operation in (len, bool, operator.getitem, operator.setitem, operator.contains, operator.neg):
    _forward(_operation, _operation.__name__)
_forward(operator.not_, "not")
