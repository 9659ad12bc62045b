"""Compiled functions that Python calls, or that other compiled code calls by address.

Every argument and result is a word. From Python a call costs what a builtin's does.
"""

from __future__ import annotations

import ctypes
import functools
import typing
from collections.abc import Callable
from typing import Any, TypeVar

from llvmlite import ir
from numba.core import types

from ecsjobs.native import emitting, linker
from ecsjobs.native.compiler import Native, specialize
from ecsjobs.native.extension import BYTES, I32, I64
from ecsjobs.native.structs import Struct
from ecsjobs.native.system import c_function, call_symbol, python_api

T = TypeVar("T")
_FASTCALL = 0x80


class _MethodDefinition(ctypes.Structure):
    _fields_ = (
        ("name", ctypes.c_char_p),
        ("function", ctypes.c_void_p),
        ("flags", ctypes.c_int),
        ("doc", ctypes.c_char_p),
    )


_new_builtin = python_api("PyCFunction_NewEx", ctypes.py_object, *[ctypes.c_void_p] * 3)
_definitions: dict[int, _MethodDefinition] = {}  # CPython keeps only their addresses


def _builtin(name: str, address: int, owner: Any = None) -> Callable[..., int]:
    """A builtin function that keeps `owner` alive, and gets it as its first argument."""
    definition = _definitions.setdefault(address, _MethodDefinition(name.encode(), address, _FASTCALL, None))
    return _new_builtin(ctypes.addressof(definition), id(owner), None)


def _unboxed(builder: Any, number: Any) -> Any:
    overflow = builder.alloca(I32)  # never read, but this form is much faster for an address
    return call_symbol(builder, "PyLong_AsLongLongAndOverflow", I64, number, overflow)


def _python_entry(module: emitting.Module, count: int) -> tuple[Any, list[Any]]:
    """Start a METH_FASTCALL function, and unbox its first `count` arguments."""
    function = module.export("python", ir.FunctionType(BYTES, [BYTES, BYTES.as_pointer(), I64]))
    builder = ir.IRBuilder(function.append_basic_block())
    objects = [builder.load(builder.gep(function.args[1], [I64(n)])) for n in range(count)]
    return builder, [_unboxed(builder, item) for item in objects]


class loaded_once(functools.cached_property[T]):
    """`cached_property` without Python 3.11's lock, which would be held while waiting for the compiler's."""

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        return self if instance is None else vars(instance).setdefault(self.attrname, self.func(instance))


class Entry(Native):
    """Loaded from the archive or the cache, or else compiled, when `.call` or `.address` is first used."""

    is_prebuilt = True

    def __init__(self, function: Callable[..., Any], releases_gil: bool) -> None:
        super().__init__(function)
        self.releases_gil = releases_gil

    if typing.TYPE_CHECKING:

        def __call__(self, *arguments: Any) -> int: ...

    @loaded_once
    def _code(self) -> linker.Loaded:
        return linker.load_entry(self.name, self._build)

    @loaded_once
    def address(self) -> int:
        return self._code.address("words")

    @loaded_once
    def call(self) -> Callable[..., int]:
        """Takes Python ints that fit int64; a struct is passed as its address."""
        return _builtin(self.name, self._code.address("python"))

    def by_symbol(self) -> Any:
        """It as a function of words that bodies call, so that a large one is not compiled into each."""
        linker.provided[self.name] = lambda: self.address
        return c_function(self.name, types.int64)

    def _build(self, module: emitting.Module) -> None:
        if library := self.archived(module.key):
            module.add_linking_library(library)
        else:
            self.define(module)

    def define(self, module: emitting.Module) -> None:
        kinds = self.signature.args
        compiled, context = specialize(self, kinds), emitting.numba_context()
        module.add_linking_library(compiled.library)

        words = module.export("words", ir.FunctionType(I64, [I64] * len(kinds)))
        words.attributes.add("noinline")
        builder = ir.IRBuilder(words.append_basic_block())
        values = [
            w if k == types.int64 else builder.inttoptr(w, BYTES)
            for w, k in zip(words.args, kinds, strict=True)
        ]
        _, result = context.call_internal_no_propagate(builder, compiled.fndesc, compiled.signature, values)
        returned = compiled.signature.return_type
        is_void = returned == types.none
        builder.ret(I64(0) if is_void else context.cast(builder, result, returned, types.int64))

        builder, values = self._arguments(module, len(kinds))
        thread = call_symbol(builder, "PyEval_SaveThread", BYTES) if self.releases_gil else None
        result = builder.call(words, values)
        if thread is not None:
            call_symbol(builder, "PyEval_RestoreThread", ir.VoidType(), thread)
        builder.ret(call_symbol(builder, "PyLong_FromLongLong", BYTES, result))

    _arguments = staticmethod(_python_entry)


class ObjectEntry(Entry):
    """Takes a struct, and the addresses of a call's arguments as Python objects. It holds the GIL."""

    def bound_to(self, struct: Struct) -> Callable[..., int]:
        return _builtin(self.name, self._code.address("python"), (ctypes.addressof(struct), struct))

    @staticmethod
    def _arguments(module: emitting.Module, count: int) -> tuple[Any, list[Any]]:
        builder, _ = _python_entry(module, 0)
        owner, objects, _ = builder.function.args
        struct = _unboxed(builder, call_symbol(builder, "PyTuple_GetItem", BYTES, owner, I64(0)))
        return builder, [struct, builder.ptrtoint(objects, I64)]


entry = functools.partial(Entry, releases_gil=False)
long_entry = functools.partial(Entry, releases_gil=True)  # lets other Python threads run meanwhile
object_entry = functools.partial(ObjectEntry, releases_gil=False)


@functools.cache
def rethrower() -> Callable[..., int]:
    def build(module: emitting.Module) -> None:
        context = emitting.numba_context()
        builder, (code, details) = _python_entry(module, 2)
        convention = context.call_conv
        details_type = convention.get_function_type(types.none, ()).args[1].pointee
        code, details = builder.trunc(code, I32), builder.inttoptr(details, details_type)
        status = convention._get_return_status(builder, code, details)
        convention.raise_error(builder, context.get_python_api(builder), status)
        builder.ret(BYTES(None))

    return _builtin("rethrow", linker.load(linker.RUNTIME, "rethrow", build).address("python"))


def exception_from(code: int, details: int) -> BaseException:
    """The exception that a compiled function raised, given the status that it returned."""
    try:
        rethrower()(code, details)
    except BaseException as error:
        return error.with_traceback(None)
    raise AssertionError("a failed status always raises")
