"""Gives each local list, set and dict an item type that holds all that is ever put into it, unchanged.

numba takes the type of the first items and casts later ones, so 2.5 stored in `[0, 0]` would become 2. Here
a store widens the container instead, back to where it was made, through aliases and helpers' arguments.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from numba.core import ir, types

from ecsjobs.kernels import operators
from ecsjobs.kernels.arithmetic import numbers
from ecsjobs.kernels.emitters import present
from ecsjobs.kernels.passes.editing import is_expression, statements
from ecsjobs.native.extension import Primitive, Refusal

# For a method or operator, the role of each argument after the container: an item (which is a dict's key),
# a dict's value, several items, or none of these.
_ITEM, _VALUE, _ITEMS = "item", "value", "items"
_ROLES: dict[type, dict[str, tuple[str | None, ...]]] = {
    types.List: {
        **dict.fromkeys(("append", "remove", "index", "count"), (_ITEM,)),
        **dict.fromkeys(("heappush", "heapreplace", "heappushpop"), (_ITEM,)),
        **dict.fromkeys(("extend", "iadd"), (_ITEMS,)),
        **dict.fromkeys(("insert", "setitem"), (None, _ITEM)),
    },
    types.Set: {**dict.fromkeys(("add", "discard", "remove", "contains"), (_ITEM,)), "update": (_ITEMS,)},
    types.DictType: dict.fromkeys(
        ("setitem", "getitem", "contains", "get", "setdefault", "pop"), (_ITEM, _VALUE)
    ),
}
_LOOPING = ("iternext", "getiter")
_WANTED = "_ecs_wanted"  # on a helper: by an argument's place and type, the wider type that it needs


def is_container(kind: Any) -> bool:
    return type(kind) in _ROLES


def method_name(method: Any) -> str:
    key = method.typing_key
    return key[1] if isinstance(key, tuple) else key.rpartition(".")[2]


def dict_type(key: Any, value: Any) -> Any:
    return types.DictType(operators.as_key(key).result, value)


def _part(container: Any, role: str) -> Any:
    if type(container) is types.DictType:
        return container.value_type if role == _VALUE else container.key_type
    return container.dtype


def _with_part(container: Any, role: str, part: Any) -> Any:
    if type(container) is not types.DictType:
        return type(container)(part)
    return dict_type(*((container.key_type, part) if role == _VALUE else (part, container.value_type)))


def method_arguments(container: Any, name: str, given: Any) -> tuple[Any, ...]:
    """The types to cast a method's arguments to, so that numba finds the container's own in them."""
    roles = _ROLES[type(container)].get(name, ())

    def cast(place: int, kind: Any) -> Any:
        role = roles[place] if place < len(roles) else None
        if role is None:
            return types.int64 if numbers.is_number(kind) and isinstance(container, types.List) else kind
        if role == _ITEMS:
            return numbers.uniform(kind) if isinstance(kind, types.BaseTuple) else kind
        part = _part(container, role)
        return part if part.is_precise() and kind != types.none else kind

    return tuple(cast(*each) for each in enumerate(given))


def _loses_fraction(part: Any, given: Any) -> bool:
    if isinstance(part, types.BaseTuple) and isinstance(given, types.BaseTuple):
        return any(map(_loses_fraction, part, given))
    if not (numbers.is_number(part) and numbers.is_number(given)):
        return False
    is_float = [isinstance(numbers.settled(kind), types.Float) for kind in (part, given)]
    return is_float == [False, True] or (numbers.settled(part) == types.boolean != numbers.settled(given))


class Widening:
    """A constraint of numba's type inference, which it applies in each round until no type changes."""

    def __init__(self, inferer: Any, widened: dict[str, Any]) -> None:
        self.inferer, self.function, self.widened = inferer, inferer.func_ir, widened
        self.loc = self.function.loc
        self.refusal: Refusal | None = None

    def __call__(self, inferer: Any) -> None:
        self.refusal = None
        for statement in statements(self.function):
            if isinstance(statement, ir.Assign):
                self.place = statement.loc
                self._constrain(statement.target, statement.value)
            elif isinstance(statement, ir.StoreMap):
                self._store(statement.dct, "setitem", [statement.key, statement.value])

    def _type(self, variable: Any) -> Any:
        return present(self.inferer.typevars[variable.name].type)

    def _container_type(self, variable: Any) -> Any:
        """A method stands for its owner where that cannot be traced, and so cannot be widened."""
        return getattr(kind := self._type(variable), "this", kind)

    def _definition(self, variable: Any) -> Any:
        return self.function._definitions.get(variable.name, [None])[0]

    def _origin(self, variable: Any) -> Any:
        """Its definition, past any copies. A branch among a call's arguments makes one of the callee."""
        value = self._definition(variable)
        return self._origin(value) if isinstance(value, ir.Var) else value

    def _constrain(self, target: Any, value: Any) -> None:
        if is_expression(value, "call"):
            name, arguments = self._call(value)
            if arguments:
                self._store(arguments[0], name, arguments[1:])
            if isinstance(callee := self._type(value.func), types.Dispatcher):
                wanted = vars(helper := callee.dispatcher.py_func).get(_WANTED, {})
                names = helper.__code__.co_varnames
                named = [(names.index(name), argument) for name, argument in value.kws if name in names]
                for place, argument in (*enumerate(self._positional(value)), *named):
                    if wider := wanted.get((place, self._type(argument))):
                        self._widen(argument, wider)
        elif not is_container(kind := self._type(target)):
            return
        elif is_expression(value, "phi"):
            for source in value.incoming_values:
                if isinstance(source, ir.Var) and self._type(source) not in (None, kind, types.none):
                    self._widen(source, kind)
        elif is_expression(value, "build_list"):
            for item in value.items:
                self._hold(target, _ITEM, item)
        elif is_expression(value, "build_map"):
            if kind.is_precise():
                self._widen(target, dict_type(*kind.keyvalue_type))
            for pair in value.items:
                self._store(target, "setitem", pair)

    def _positional(self, call: Any) -> list[Any]:
        """A call's arguments. The items of a `*` one get variables that have only a type."""
        packed = call.vararg and self._type(call.vararg)
        if not isinstance(packed, types.BaseTuple):
            return list(call.args)
        if is_expression(built := self._origin(call.vararg), "build_tuple"):
            return [*call.args, *built.items]
        items = [ir.Var(call.vararg.scope, f"{call.vararg.name}[{n}]", call.loc) for n in range(len(packed))]
        for item, kind in zip(items, packed, strict=True):
            self.inferer.add_type(item.name, kind, loc=call.loc)
        return [*call.args, *items]

    def _call(self, call: Any) -> tuple[str, list[Any]]:
        """The name of the method or of our primitive, and its arguments with the owner first."""
        callee, given = self._origin(call.func), self._positional(call)
        if is_expression(callee, "getattr"):
            return callee.attr, [callee.value, *given]
        if isinstance(callee, ir.Global) and isinstance(callee.value, Primitive):
            return callee.value._numba_type_.name, given
        if is_container(getattr(method := self._type(call.func), "this", None)):
            return method_name(method), [call.func, *given]
        return "", []

    def _store(self, container: Any, name: str, arguments: Any) -> None:
        kind = self._container_type(container)
        if not (roles := _ROLES.get(type(kind), {}).get(name)) or not arguments:
            return
        given = [self._type(argument) for argument in arguments]
        if type(kind) is types.DictType and not kind.is_precise():
            if len(given) == 2 and None not in given and types.none not in given:
                self._widen(container, dict_type(*map(numbers.unliteral, given)))
            return
        if isinstance(given[0], types.SliceType):
            roles = None, _ITEMS
        for role, argument, own in zip(roles, arguments, given, strict=False):
            if role and not (role == _VALUE and own == types.none):
                self._hold(container, role, argument)

    def _hold(self, container: Any, role: str, variable: Any) -> None:
        kind, given = self._container_type(container), self.inferer.typevars[variable.name].type
        if role == _ITEMS:
            given = numbers.uniform(given) if isinstance(given, types.BaseTuple) else given
            given = getattr(getattr(given, "iterator_type", None), "yield_type", None)
        if given is None or not given.is_precise():
            return
        part = _part(kind, role)
        wider = self.inferer.context.unify_pairs(part, numbers.unliteral(given))
        if wider is None:
            return
        if is_container(wider) and wider != given and role != _ITEMS:
            self._widen(variable, wider)
        needed = _with_part(kind, role, wider)
        fits = needed == _with_part(kind, role, part) or self._widen(container, needed)
        if not fits and (_loses_fraction(part, given) or kind != self._type(container)):
            self.refusal = self.refusal or Refusal(
                f"puts a {numbers.unliteral(given)} into a {kind} that was made elsewhere",
                "Give it such an item where it is made, as in `[0.0] * n`.",
                self.place,
            )

    def _widen(self, variable: Any, kind: Any) -> bool:
        """Give the variable this type, with every other that holds the same container. False if it cannot."""
        holders: dict[str, Any] = {}
        if not all(list(self._trace(variable, kind, holders))):
            return False
        for name, own in holders.items():
            self.widened[name] = self.inferer.typevars[name].add_type(own, loc=self.place)
        return True

    def _trace(self, variable: Any, kind: Any, holders: dict[str, Any]) -> Iterator[bool]:
        """For each place that the variable's container may come from, whether it can be made as `kind`."""
        if variable.name in holders or self._type(variable) in (kind, types.none):
            return
        holders[variable.name], value = kind, self._definition(variable)
        name, arguments = self._call(value) if is_expression(value, "call") else ("", [])
        if isinstance(value, ir.Var) or is_expression(value, "phi"):
            for source in getattr(value, "incoming_values", [value]):
                if isinstance(source, ir.Var):
                    yield from self._trace(source, kind, holders)
        elif isinstance(value, ir.Arg):
            wanted = vars(self.function.func_id.func).setdefault(_WANTED, {})
            wanted[value.index, self._type(variable)] = kind
            yield False
        elif name in ("iadd", "imul"):
            yield from self._trace(arguments[0], kind, holders)
        elif name == "getitem" and isinstance(self._type(arguments[0]), types.BaseTuple):
            items = self._origin(arguments[0])
            place = getattr(self._type(arguments[1]), "literal_value", None)
            is_known = is_expression(items, "build_tuple") and place is not None
            yield from self._trace(items.items[place], kind, holders) if is_known else [False]
        elif owner := self._owner(value, name, arguments):
            role = _VALUE if type(self._type(owner)) is types.DictType else _ITEM
            yield from self._trace(owner, _with_part(self._type(owner), role, kind), holders)
        elif is_expression(value, "call", "static_getitem"):
            yield self._is_new(value, self._type(variable), name)
        else:
            yield is_expression(value, "build_list", "build_set", "build_map")

    def _owner(self, value: Any, name: str, arguments: list[Any]) -> Any:
        """The container of which the value is an item, by a subscript or in a loop."""
        if is_expression(value, "static_getitem") and not isinstance(value.index, slice):
            owner = value.value
        elif name == "getitem" and not isinstance(self._type(arguments[1]), types.SliceType):
            owner = arguments[0]
        elif is_expression(value, "pair_first"):
            owner = value.value
            while isinstance(step := self._definition(owner), ir.Var) or is_expression(step, *_LOOPING):
                owner = step if isinstance(step, ir.Var) else step.value
        else:
            return None
        return owner if is_container(self._type(owner)) else None

    def _is_new(self, value: Any, kind: Any, name: str) -> bool:
        """Whether a call or slice gives an empty container; or a list or set that a copy can stand for."""
        builtin = getattr(self._origin(value.func), "value", None) if value.op == "call" else None
        if any(builtin is each for each in (list, set, dict)) and not value.args:
            return True
        if type(kind) not in (types.List, types.Set) or is_container(kind.dtype):
            return False
        if value.op == "static_getitem":
            return isinstance(value.index, slice)
        may_hold_it = types.Container | types.BaseTuple | types.DictType | types.BoundFunction
        is_given_none = not any(isinstance(self._type(each), may_hold_it) for each in value.list_vars())
        copies = builtin is list or builtin is set or name in ("add", "mul", "getitem", "copy", "sorted")
        return is_given_none or copies
