"""An optional plugin, which tells mypy what `dataclass_transform` cannot say of a declared class.

Its constructor takes a batch for any field, and needs none of them.
"""

from __future__ import annotations

from collections.abc import Callable

from mypy.nodes import AssignmentStmt, CallExpr, EllipsisExpr, FuncDef, StrExpr, TempNode
from mypy.plugin import ClassDefContext, Plugin
from mypy.plugins.dataclasses import dataclass_class_maker_callback
from mypy.types import CallableType, Instance, Type, UnionType, get_proper_type

_DECORATORS = {f"ecsjobs.schema.declare.{name}" for name in ("component", "resource", "event", "relation")}


class DeclaredClasses(Plugin):
    def get_class_decorator_hook_2(self, fullname: str) -> Callable[[ClassDefContext], bool] | None:
        return _add_constructor if fullname in _DECORATORS else None


def _add_constructor(context: ClassDefContext) -> bool:
    """False asks mypy to call again, once the base classes are ready."""
    if _holds_objects(context):
        return dataclass_class_maker_callback(context)
    # mypy's own code builds it, while each field seems to have a default.
    fields = (line for line in context.cls.defs.body if isinstance(line, AssignmentStmt))
    without_default = {field: field.rvalue for field in fields if isinstance(field.rvalue, TempNode)}
    for field in without_default:
        field.rvalue = EllipsisExpr()
    is_done = dataclass_class_maker_callback(context)
    for field, nothing in without_default.items():
        field.rvalue = nothing
    if is_done:
        _allow_batches(context)
    return is_done


def _holds_objects(context: ClassDefContext) -> bool:
    given = context.reason.args if isinstance(context.reason, CallExpr) else []
    return any(isinstance(option, StrExpr) and option.value == "object" for option in given)


def _allow_batches(context: ClassDefContext) -> None:
    symbol = context.cls.info.names.get("__init__")  # a tag has none
    if symbol and symbol.plugin_generated and isinstance(init := symbol.node, FuncDef):
        assert isinstance(init.type, CallableType)
        own, *fields = init.type.arg_types
        init.type = init.type.copy_modified(arg_types=[own, *(_or_batch(context, one) for one in fields)])


def _or_batch(context: ClassDefContext, one: Type) -> Type:
    if not isinstance(get_proper_type(one), Instance):  # our own field types take batches already
        return one
    named = context.api.named_type
    return UnionType([one, named("typing.Iterable", [one]), named("numpy.ndarray")])


def plugin(version: str) -> type[Plugin]:
    return DeclaredClasses
