"""The decorators that declare data: `component`, `resource`, `event` and `relation`."""

from __future__ import annotations

import copy
import dataclasses
import inspect
import keyword
import typing
from collections.abc import Callable
from typing import Any, Literal, NoReturn, Protocol, TypeVar, dataclass_transform, overload

import numpy as np

from ecsjobs.schema import redeclaring
from ecsjobs.schema.annotations import evaluate, visible_names
from ecsjobs.schema.errors import DeclarationError, FieldError
from ecsjobs.schema.fields import Field
from ecsjobs.schema.fieldtypes import FieldType, Shape, field_type
from ecsjobs.schema.layout import DECLARATION, Declaration, Layout, layout_of

T = TypeVar("T")


class Decorator(Protocol):
    def __call__(self, cls: type[T], /) -> type[T]: ...


# Type checkers take a declared class for a dataclass, the only way in which they will keep its fields and
# derive a constructor. That one requires each field with no default: see `mypy_plugin.py`. With `eq_default`
# they would also think that a shared value has no hash.
@overload
def component(cls: type[T], /) -> type[T]: ...
@overload
def component(
    *,
    storage: Literal["table", "sparse", "shared", "object"] = ...,
    cleanup: bool = ...,
    enableable: bool = ...,
) -> Decorator: ...
@dataclass_transform(eq_default=False)
def component(
    cls: Any = None, /, *, storage: str = "table", cleanup: bool = False, enableable: bool = False
) -> Any:
    """Declare data that entities hold. With no fields it is a tag.

    `storage` is "table" (a column per field), "sparse" (adding it moves no row), "shared" (each value is
    stored once) or "object" (any Python class). A `cleanup` component outlives `despawn`; an `enableable`
    one can be switched off.
    """
    _choose("storage", storage, "table", "sparse", "shared", "object")
    return _declare(cls, Declaration("component", storage=storage, cleanup=cleanup, enableable=enableable))


@overload
def resource(cls: type[T], /) -> type[T]: ...
@overload
def resource(*, storage: Literal["table", "object"] = ...) -> Decorator: ...
@dataclass_transform(eq_default=False)
def resource(cls: Any = None, /, *, storage: str = "table") -> Any:
    """Declare one value per world. With `storage="object"` it is any Python class."""
    _choose("storage", storage, "table", "object")
    return _declare(cls, Declaration("resource", storage=storage))


@overload
def event(cls: type[T], /) -> type[T]: ...
@overload
def event() -> Decorator: ...
@dataclass_transform(eq_default=False)
def event(cls: Any = None, /) -> Any:
    """Declare a message that systems send and receive."""
    return _declare(cls, Declaration("event"))


@overload
def relation(cls: type[T], /) -> type[T]: ...
@overload
def relation(
    *,
    many: bool = ...,
    on_despawn: Literal["unlink", "despawn"] = ...,
    acyclic: bool = ...,
    symmetric: bool = ...,
) -> Decorator: ...
@dataclass_transform(eq_default=False)
def relation(
    cls: Any = None,
    /,
    *,
    many: bool = False,
    on_despawn: str = "unlink",
    acyclic: bool = False,
    symmetric: bool = False,
) -> Any:
    """Declare a link from a source entity to one target, or to `many`.

    `on_despawn` says what a target's death does to its sources: "unlink" or "despawn". An `acyclic` relation
    refuses a link that would close a cycle. Each link of a `symmetric` one goes both ways.
    """
    _choose("on_despawn", on_despawn, "unlink", "despawn")
    if symmetric and not many:
        raise DeclarationError("A symmetric relation needs `many=True`, since each target is also a source.")
    if symmetric and acyclic:
        raise DeclarationError("Each link of a symmetric relation is a cycle. Leave out `acyclic=True`.")
    if symmetric and on_despawn == "despawn":
        raise DeclarationError(
            'A symmetric relation cannot have `on_despawn="despawn"`: one death would take all that are '
            "connected. Leave it out, and despawn the `targets` yourself."
        )
    return _declare(
        cls,
        Declaration("relation", many=many, on_despawn=on_despawn, acyclic=acyclic, symmetric=bool(symmetric)),
    )


def _choose(option: str, given: str, *choices: str) -> None:
    if given not in choices:
        raise DeclarationError(f"`{option}` is one of {', '.join(map(repr, choices))}, not {given!r}.")


def _declare(cls: Any, declaration: Declaration) -> Any:
    if cls is None:
        return lambda cls: _declare(cls, declaration)
    if not isinstance(cls, type):
        raise DeclarationError(f"`@{declaration.role}` goes on a class, not {cls!r}. Give options by name.")
    if DECLARATION in vars(cls):
        raise DeclarationError(f"{cls.__name__} is declared twice. Keep one decorator.")
    if declaration.storage != "object":
        declaration = dataclasses.replace(declaration, field_types=_field_types(cls, declaration))
    in_a_cell = redeclaring.is_in_a_cell(cls)
    if layout := redeclaring.same_as(cls, declaration) if in_a_cell else None:
        for name, kind in declaration.field_types:  # a wrong default must leave the old class whole
            _default(cls, dataclasses.replace(layout.fields[name], type=kind))
        redeclaring.update(layout, cls, declaration)
    else:
        setattr(cls, DECLARATION, declaration)
        layout = layout_of(cls)
    if not layout.is_object:
        _make_record(layout.cls, layout)
    if in_a_cell:
        redeclaring.note_latest(layout)
    return layout.cls


def _field_types(cls: type, declaration: Declaration) -> tuple[tuple[str, FieldType], ...]:
    if ("__init__" in vars(cls) and not dataclasses.is_dataclass(cls)) or "__slots__" in vars(cls):
        raise DeclarationError(
            f"{cls.__name__} has its own `__init__` or `__slots__`. List its fields as annotations, "
            'as in `x: f32`, or keep the class as it is with `storage="object"`.'
        )
    found: dict[str, FieldType] = {}
    names, constants = visible_names().new_child(dict(vars(cls))), set()
    names.maps.append(names.maps.pop(0))  # a field named like its type must not hide the type
    for base in reversed(cls.__mro__):
        if base is not cls and DECLARATION in vars(base):
            found.update(vars(base)[DECLARATION].field_types)
            continue
        for name, annotation in inspect.get_annotations(base).items():
            try:
                annotation = evaluate(annotation, names)
                if typing.ClassVar in (annotation, typing.get_origin(annotation)):
                    constants.add(name)
                    continue
                found[name] = _allowed(name, field_type(annotation), declaration)
            except DeclarationError as error:
                raise DeclarationError(f"{cls.__name__}.{name}: {error}") from None
    for name, value in vars(cls).items():
        if isinstance(value, int | float) and name[0].islower() and name not in {*found, *constants}:
            raise DeclarationError(
                f"{cls.__name__}.{name} has no type. Write `{name}: {type(value).__name__} = {value}` for a "
                f"field, or `{name}: ClassVar = {value}` for a constant."
            )
    return tuple(found.items())


def _allowed(name: str, kind: FieldType, declaration: Declaration) -> FieldType:
    if not name.isidentifier() or keyword.iskeyword(name) or name.startswith(("__", "_ecs_")):
        raise DeclarationError("a field's name is an identifier that starts with neither `__` nor `_ecs_`.")
    if kind.shape is Shape.NDARRAY and declaration.role != "resource":
        raise DeclarationError("only a resource holds NumPy arrays. Use `Array[f32, 4]` or `Buffer[f32]`.")
    is_packed = declaration.role in ("event", "relation") or declaration.storage == "shared"
    if kind.shape is Shape.BUFFER and is_packed:
        raise DeclarationError("events, relations and shared values have a fixed size. Use `Array[f32, 4]`.")
    return kind


def _default(cls: type, field: Field) -> Any:
    given = getattr(cls, field.name, dataclasses.MISSING)
    if given is dataclasses.MISSING:
        given = getattr(cls, "__dataclass_fields__", {}).get(field.name, given)
    if isinstance(given, dataclasses.Field):
        factory = given.default_factory
        given = given.default if factory is dataclasses.MISSING else factory()
    if given is dataclasses.MISSING:
        return field.zero()
    try:
        return field.to_python(field.one(given).copy())
    except FieldError as error:
        raise DeclarationError(f"A default is wrong: {error}") from None


def _make_record(cls: Any, layout: Layout) -> None:
    """Give the class a dataclass's `__init__`, `__repr__` and `__eq__`, with every field optional."""
    defaults = {name: _default(cls, field) for name, field in layout.fields.items()}
    stand_in = dataclasses.make_dataclass(cls.__name__, list(defaults), init=False, repr=False, eq=False)
    cls.__dataclass_fields__ = vars(stand_in)["__dataclass_fields__"]
    cls.__match_args__ = tuple(defaults)  # type: ignore[misc]
    for name, default in defaults.items():
        setattr(cls, name, default)
    cls.__init__ = _constructor(layout, defaults)
    cls.__eq__ = _equal
    cls.__hash__ = _hash if layout.shared else None
    if "__repr__" not in vars(cls):
        cls.__repr__ = _show
    if layout.shared:
        cls.__setattr__ = _refuse_change


def _constructor(layout: Layout, defaults: dict[str, Any]) -> Callable[..., None]:
    # Generated, as dataclasses do it, for speed. Field names were checked to be identifiers.
    scope: dict[str, Any] = {"_ecs_copy": copy.copy, "_ecs_refuse": _refuse_arguments}
    parameters = []
    lines = ["if _ecs_extra or _ecs_unknown: _ecs_refuse(_ecs_self, _ecs_extra, _ecs_unknown)"]
    for number, (name, field) in enumerate(layout.fields.items()):
        default = f"_ecs_default{number}"
        scope[default] = defaults[name]
        parameters.append(f"{name}={default}, ")
        mutable = field.type.shape is not Shape.SCALAR
        value = f"_ecs_copy({name}) if {name} is {default} else {name}" if mutable else name
        lines.append(
            f"_ecs_self.__dict__[{name!r}] = {value}" if layout.shared else f"_ecs_self.{name} = {value}"
        )
    if getattr(getattr(layout.cls, "__dataclass_params__", None), "frozen", False):
        layout.cls.__setattr__ = object.__setattr__  # type: ignore[method-assign, assignment]
    if hasattr(layout.cls, "__post_init__"):
        lines.append("_ecs_self.__post_init__()")
    header = f"def __init__(_ecs_self, {''.join(parameters)}*_ecs_extra, **_ecs_unknown):"
    exec("\n    ".join([header, *lines]), scope)
    scope["__init__"].__qualname__ = f"{layout.name}.__init__"
    return scope["__init__"]


def _refuse_arguments(self: Any, extra: tuple[Any, ...], unknown: dict[str, Any]) -> NoReturn:
    layout = layout_of(self)
    for name in unknown:
        layout.field(name)
    fields = layout.fields
    raise FieldError(
        f"{layout.name} got {len(fields) + len(extra)} values for the fields ({', '.join(fields)})."
    )


def _refuse_change(self: Any, name: str, value: Any) -> NoReturn:
    raise FieldError(
        f"{type(self).__name__} is shared, so `{name}` cannot change. `add` another value instead."
    )


def _stored(field: Field, instance: Any) -> Any:
    value = getattr(instance, field.name)
    try:
        return field.one(value)
    except FieldError:
        return value  # an instance that carries a batch, or a value that no world would take


def _equal(self: Any, other: Any) -> Any:
    layout = layout_of(self)
    if not isinstance(other, layout.cls) or layout_of(other) is not layout:
        return NotImplemented
    return all(np.array_equal(_stored(f, self), _stored(f, other)) for f in layout.fields.values())


def _hash(self: Any) -> int:
    return hash(tuple(tuple(np.ravel(_stored(f, self)).tolist()) for f in layout_of(self).fields.values()))


def _show(self: Any) -> str:
    layout = layout_of(self)
    values = {name: getattr(self, name) for name in layout.fields}
    shown = (f"{name}={v!s}" if isinstance(v, np.generic) else f"{name}={v!r}" for name, v in values.items())
    return f"{layout.name}({', '.join(shown)})"
