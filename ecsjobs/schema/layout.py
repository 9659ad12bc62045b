"""What the runtime knows of a declared class: its role, options, columns and packed form."""

from __future__ import annotations

import collections
import dataclasses
import enum
import hashlib
import operator
import struct
import threading
from typing import Any

import numpy as np

from ecsjobs.schema import limits
from ecsjobs.schema.columns import is_foreign
from ecsjobs.schema.errors import DeclarationError, FieldError, LimitError, suggestion
from ecsjobs.schema.fields import Field
from ecsjobs.schema.fieldtypes import FieldType, Shape

DECLARATION = "__ecs_declaration__"
# Not `dtype.char`, whose "l" is 8 bytes on Linux and 4 on Windows.
_PACKING_CODES = dict(
    zip(("i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f4", "f8"), "bhiqBHIQfd", strict=True)
)


@dataclasses.dataclass(frozen=True)
class Declaration:
    """A class's role, options and fields. It is kept on the class, so that it is pickled with it."""

    role: str  # "component", "resource", "event" or "relation"
    field_types: tuple[tuple[str, FieldType], ...] = ()
    storage: str = "table"
    cleanup: bool = False
    enableable: bool = False
    many: bool = False
    on_despawn: str = "unlink"
    acyclic: bool = False
    # Saved files hold keys that were made from the repr of the options above.
    symmetric: bool = dataclasses.field(default=False, repr=False)


_by_class: dict[type, Layout] = {}
_by_key: dict[int, Layout] = {}
_namesakes: collections.Counter[str] = collections.Counter()
_registering = threading.RLock()  # a class gets one layout, and a layout a key of its own


class Layout:
    """One per class. Columns are the fields' in order, then an object's key, then the switch."""

    def __init__(self, cls: type, declaration: Declaration) -> None:
        self.cls, self.name, self.declaration = cls, cls.__name__, declaration
        self.role, self.storage = declaration.role, declaration.storage
        self.cleanup, self.enableable = declaration.cleanup, declaration.enableable
        self.sparse, self.shared, self.is_object = (self.storage == s for s in ("sparse", "shared", "object"))
        if len(declaration.field_types) > limits.FIELDS:
            raise LimitError(f"{self.name} has over {limits.FIELDS} fields. Split it, or use an Array field.")
        self.fields: dict[str, Field] = {}
        self.columns: list[np.dtype] = []
        self.size = 0
        for name, kind in declaration.field_types:
            field = self.fields[name] = Field(self.name, name, kind, len(self.columns), self.size)
            self.columns += field.column_dtypes
            self.size += field.size
        if self.is_object:
            self.columns.append(np.dtype(np.int64))
            self.size = 8
        self.value_columns = len(self.columns)
        if self.enableable:
            self.columns.append(np.dtype(np.bool_))
        self.buffers = [field for field in self.fields.values() if field.type.shape is Shape.BUFFER]
        self.arrays = tuple(field for field in self.fields.values() if field.type.shape is Shape.NDARRAY)
        self.versions: list[Layout] = []  # if a notebook's cell declared it, see `redeclaring`
        self.key = self._new_key()
        self.dtype = self._packed_dtype()
        self._prepare_quick_packing()

    def __repr__(self) -> str:
        return self.name

    def __reduce__(self) -> tuple[Any, ...]:
        return layout_of, (self.cls,)

    def _new_key(self) -> int:
        """Unique in this process, and the same in each run of a program, so cached kernels can name it."""
        members = [list(field.type.enum or ()) for field in self.fields.values()]
        identity = f"{self.cls.__module__}.{self.cls.__qualname__} {self.declaration} {members}"
        identity += " symmetric" * self.declaration.symmetric
        _namesakes[identity] += 1
        digest = hashlib.blake2b(f"{identity} {_namesakes[identity]}".encode(), digest_size=7).digest()
        key = int.from_bytes(digest)
        _by_key[key] = self
        return key

    def _packed_dtype(self) -> np.dtype:
        """The packed record. A buffer stands as its length; its items follow the record."""
        formats = [
            (field.type.dtype, field.item_shape) if field.item_shape else field.column_dtypes[0]
            for field in self.fields.values()
        ]
        return np.dtype({"names": list(self.fields), "formats": formats, "itemsize": self.size})

    def _prepare_quick_packing(self) -> None:
        kinds = [field.type for field in self.fields.values()]
        self._packer, self.quick_codes = None, ""
        if kinds and all(k.shape is Shape.SCALAR and not k.enum and k.dtype.kind != "b" for k in kinds):
            codes = "".join(_PACKING_CODES[kind.dtype.str[1:]] for kind in kinds)
            self._packer, self.quick_codes = struct.Struct("<" + codes).pack, codes
            self._getter = operator.attrgetter(*self.fields)
            self._single = len(kinds) == 1

    def field(self, name: str) -> Field:
        if name not in self.fields:
            raise FieldError(f"{self.name} has no field `{name}`. {suggestion(str(name), self.fields)}")
        return self.fields[name]

    def is_array(self, name: str) -> bool:
        return self.fields.get(name) in self.arrays

    def instance(self, value: Any) -> Any:
        """`value` itself, or the defaults if it is the class."""
        return value() if isinstance(value, type) else value

    def pack(self, value: Any) -> bytes:
        """One instance, or the class for its defaults, as a checked, packed record."""
        if value is self.cls:
            value = value()
        if self._packer is not None:
            try:
                if self._single:
                    return self._packer(self._getter(value))
                return self._packer(*self._getter(value))
            except (struct.error, TypeError, OverflowError):
                pass  # the checks below convert it, or say what is wrong
        parts = []
        for field in self.fields.values():
            stored = field.one(getattr(value, field.name))
            parts.append(np.int64(len(stored)) if field.type.shape is Shape.BUFFER else stored)
        return b"".join(part.tobytes() for part in parts)

    def unpack(self, record: np.void) -> Any:
        return self.build({name: field.to_python(record[name].copy()) for name, field in self.fields.items()})

    def build(self, values: dict[str, Any]) -> Any:
        """An instance with these values. It runs no `__post_init__`: the values were stored already."""
        instance: Any = object.__new__(self.cls)
        vars(instance).update(values)
        return instance


def find_layout(cls: type) -> Layout | None:
    """The layout of a declared class, of a handle's class, or of an object component's subclass."""
    if (layout := _by_class.get(cls)) is not None:
        return layout
    for base in cls.__mro__:
        if declaration := vars(base).get(DECLARATION):
            if base is not cls and declaration.storage != "object":
                return None
            with _registering:
                if base not in _by_class:
                    _by_class[base] = Layout(base, declaration)
            return _by_class.setdefault(cls, _by_class[base])
    return None


def alias(cls: type, layout: Layout) -> None:
    _by_class[cls] = layout


def layout_by_key(key: int) -> Layout:
    return _by_key[key]


def declared_layouts() -> list[Layout]:
    return list(_by_key.values())


def layout_of(value: Any, *roles: str) -> Layout:
    """The layout of a class or an instance, which must have one of `roles` if any are given."""
    cls = value if isinstance(value, type) else type(value)
    layout = _by_class.get(cls) or find_layout(cls)
    if layout is None:
        role = roles[0] if roles else "component"
        if cls.__module__ == "builtins" or cls.__module__.startswith(("numpy", "ecsjobs")):
            hint = " Pass each one as its own argument." if cls in (list, tuple) else ""
            raise DeclarationError(f"Expected {_a(role)}, not {value!r:.80}.{hint}")
        if is_foreign(value):
            raise DeclarationError(
                f"Expected {_a(role)}, not a {cls.__name__}. Give each column to its field, as in "
                '`Position(x=table["x"])`; `add` objects one entity at a time.'
            )
        if issubclass(cls, enum.IntEnum):
            raise DeclarationError(
                f"{cls.__name__} is an enum, not {_a(role)}. As a state, use "
                f"`world.state({cls.__name__})` and `world.set_state(member)`. Or make it a field's type."
            )
        raise DeclarationError(f"{cls.__name__} is not {_a(role)}. Put `@ecs.{role}` above its class.")
    if roles and layout.role not in roles:
        raise DeclarationError(
            f"{layout.name} is {_a(layout.role)}, but {_a(roles[0])} is needed here. {_USES[layout.role]}"
        )
    return layout


def _a(role: str) -> str:
    return f"an {role}" if role == "event" else f"a {role}"


_USES = {
    "component": "Entities hold components: use `spawn`, `add`, `get`, `Read` or `Write`.",
    "resource": "Use `world.set_resource`, `world.resource`, or a `Read` or `Write` parameter.",
    "event": "Use `world.send`, `world.receive`, or a `Send` or `Receive` parameter.",
    "relation": "Use `world.relate`, `world.targets`, or a `Links` parameter.",
}


def shared_value(layout: Layout, packed: bytes) -> bytes:
    """The one spelling of a shared value: -0.0 equals 0.0, so it must share its chunks."""
    if not layout.size:
        return packed
    record = np.frombuffer(bytearray(packed), layout.dtype, 1)
    for name, field in layout.fields.items():
        if field.type.dtype.kind == "f":
            record[name] = np.where(np.isnan(record[name]), np.nan, record[name] + 0.0)
    return record.tobytes()
