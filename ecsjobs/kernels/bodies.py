"""Compiles a body, and the helpers that it reaches, with numba.

Each system compiles its helpers privately, `@njit` ones too: a shared helper would keep the flags of whoever
called it first, and results would depend on history.
"""

from __future__ import annotations

import contextlib
import enum
import inspect
import random
from collections.abc import Callable, Iterator
from types import FunctionType
from typing import Any

import llvmlite.binding as llvm
import numpy as np
from numba.core import types
from numba.core.dispatcher import Dispatcher
from numba.core.typed_passes import NopythonRewrites, NopythonTypeInference, PreLowerStripPhis
from numba.core.untyped_passes import InlineClosureLikes, MakeFunctionToJitFunction, TranslateByteCode

from ecsjobs.kernels import foreign, functions, helpers, operators
from ecsjobs.kernels.arithmetic import numbers
from ecsjobs.kernels.passes import polling
from ecsjobs.kernels.passes.bytecode import read_bytecode
from ecsjobs.kernels.passes.closures import inline_closures
from ecsjobs.kernels.passes.editing import compiler_pass, specialized
from ecsjobs.kernels.passes.field_views import keep_views
from ecsjobs.kernels.passes.inference import BODY_TYPING, infer_types
from ecsjobs.kernels.passes.rewriting import rewrite, rewrite_calls
from ecsjobs.kernels.passes.unbound import check_unbound
from ecsjobs.kernels.twins import Twin
from ecsjobs.kernels.values import rotations
from ecsjobs.kernels.values.records import RecordClass, RecordConstant
from ecsjobs.native import compiler
from ecsjobs.native.extension import Primitive, Refusal
from ecsjobs.schema.entity import Entity
from ecsjobs.schema.layout import find_layout
from ecsjobs.schema.rotations import Quat
from ecsjobs.schema.vectors import Vec2, Vec3
from ecsjobs.systems.system import System

_LIBRARIES = ("numpy", "numba", "math", "cmath", "operator", "builtins", "heapq", "functools")
_EMBEDDED_BYTES = 10**6  # numba refers to a larger array by its address


def is_users_function(value: Any) -> bool:
    return inspect.isfunction(value) and (value.__module__ or "").split(".")[0] not in _LIBRARIES


def _is_random(value: Any) -> bool:
    module = value.__name__ if inspect.ismodule(value) else getattr(value, "__module__", None) or ""
    generators = (random.Random, np.random.RandomState, np.random.Generator)
    is_generator = isinstance(value, generators) or isinstance(getattr(value, "__self__", None), generators)
    return is_generator or module == "random" or module.startswith("numpy.random")


class Translator:
    """Says what each global means in one system's compiled code."""

    def __init__(self, checks_bounds: bool) -> None:
        self.checks_bounds = checks_bounds
        self.large_arrays: list[np.ndarray] = []  # the machine code must hold these
        self.fields_used: set[Any] = set()  # see `helpers.note_use`
        self._helpers: dict[Any, Any] = {}

    @contextlib.contextmanager
    def active(self) -> Iterator[None]:
        helpers.translators.append(self)
        try:
            yield
        finally:
            helpers.translators.pop()

    def __call__(self, value: Any) -> Any:
        if type(value) is float:
            return numbers.WeakFloat(value)
        if type(value) is int and not -(2**63) <= value < 2**63:
            return numbers.UnsignedInt(value) if 0 < value < 2**64 else Primitive(operators.HugeType(value))
        if type(value) is Entity:
            return int(value)
        if value is Quat.from_axis_angle:
            return specialized(rotations.from_axis_angle)
        if isinstance(value, Twin):
            return self(value.function)
        if isinstance(value, tuple | list):  # a list is read once like any global, so it is a tuple
            items = [self(item) for item in value]
            return value._make(items) if hasattr(value, "_make") else tuple(items)
        if isinstance(value, np.ndarray):
            if value.nbytes > _EMBEDDED_BYTES or not value.flags.forc:
                value = value.copy()
                self.large_arrays.append(value)
            return value
        if _is_random(value):
            raise Refusal(
                "uses `random` or `np.random`, which differ from thread to thread",
                "Take a parameter `rng: Rng` and call `rng.random()`: it repeats exactly, on any workers.",
            )
        if value is breakpoint:
            raise Refusal("calls `breakpoint()`", "Run with `compiled=False`, or set ECSJOBS_DEBUG=1.")
        if isinstance(value, dict | set):
            raise Refusal(
                f"uses a global {type(value).__name__}",
                "Use a tuple, a NumPy array or a resource; or `python=True`.",
            )
        if is_users_function(value) and id(value) in foreign.extensions().functions:  # it has an `@overload`
            return value
        if functions.is_wrapped(value):
            return specialized(functions.call, value)
        if isinstance(value, System | Dispatcher) or is_users_function(value):
            return self.helper(value.function if isinstance(value, System) else value)
        return self._declared(value)

    def _declared(self, value: Any) -> Any:
        if value is Vec2 or value is Vec3 or value is Quat:
            return specialized(rotations.construct, value)
        if value is Entity:
            return specialized(functions.call, int)
        if isinstance(value, type) and issubclass(value, enum.IntEnum):
            return specialized(functions.as_member, value)
        if layout := find_layout(value if isinstance(value, type) else type(value)):
            if isinstance(value, type):
                return Primitive(RecordClass(layout))
            if not layout.is_object and layout.role != "resource":
                return RecordConstant(layout, value)
        return value

    def helper(self, function: Any) -> Any:
        if function not in self._helpers:
            if getattr(function, "targetoptions", {}).get("parallel"):
                raise Refusal(
                    f"calls `{function.__name__}`, which has `parallel=True`",
                    "Bodies already run on the workers. Remove `parallel=True` from the helper.",
                )
            plain = self._for_numba(getattr(function, "py_func", function))
            made = compiler.dispatcher(
                plain, _BodyPipeline, _nrt=True, forceinline=True, boundscheck=self.checks_bounds
            )
            made.locals.update(getattr(function, "locals", {}))
            self._helpers[function] = made
            if isinstance(function, Dispatcher) and not function._can_compile:  # it was given signatures
                for signature in function.nopython_signatures:
                    made.compile(signature)
                made.disable_compile()
        return self._helpers[function]

    def views_floats(self) -> bool:
        """Whether any code compiled so far takes the bits of floats, as `array.view(np.int32)` does."""
        compiled = (each for helper in self._helpers.values() for each in helper.overloads.values())
        kinds = (kind for each in compiled for kind in each.type_annotation.typemap.values())
        methods = (kind for kind in kinds if isinstance(kind, types.BoundFunction))
        owners = (method.this for method in methods if str(method.typing_key).endswith(".view"))
        return any(isinstance(getattr(owner, "dtype", owner), types.Float) for owner in owners)

    def _for_numba(self, function: Any) -> Callable[..., Any]:
        """A copy with translated defaults and no keyword-only parameter, which numba would bind wrongly."""
        code = function.__code__
        count = code.co_argcount + code.co_kwonlyargcount
        if code.co_kwonlyargcount and code.co_flags & inspect.CO_VARARGS:
            raise Refusal(
                f"calls `{function.__name__}`, which has a parameter after its `*` one",
                "Put that parameter first, or pass the others as one tuple.",
            )
        defaults, named = list(function.__defaults__ or ()), function.__kwdefaults__ or {}
        for name in code.co_varnames[code.co_argcount : count]:
            if defaults or name in named:
                defaults.append(named.get(name))  # after one default, every parameter needs one
        code = code.replace(co_argcount=count, co_kwonlyargcount=0)
        made = FunctionType(
            code, function.__globals__, None, tuple(map(self, defaults)), function.__closure__
        )
        made.__module__ = __name__  # numba looks the module up, and a REPL's or a notebook's may be gone
        return made


@compiler_pass
def _link_recursion(state: Any) -> None:
    """`f(5)` may recur into `f(n)`, another overload, through a pointer that only numba's engine fills in."""
    for kind in state.typemap.values():
        if not isinstance(kind, types.RecursiveCall):
            continue
        callee = kind.dispatcher_type.dispatcher
        used = {signature.args for signature in state.calltypes.values() if signature}
        for arguments, call in (each for each in kind._overloads.items() if each[0] in used):
            if overload := callee.overloads.get(arguments):
                name = overload.fndesc.mangled_name
                pointer = f'@".numba.unresolved${name}" = weak_odr constant ptr @"{name}"'
                module = llvm.parse_assembly(f'declare void @"{name}"()\n{pointer}')
                state.library.add_llvm_module(module)
                state.library.add_linking_library(overload.library)
            elif call.uid != state.func_id.unique_id:
                raise Refusal(
                    f"calls `{callee.__name__}` in a circle of helpers",
                    "A helper may call only itself again. Merge them into one, or write a loop.",
                )


class _BodyPipeline(compiler.Pipeline):
    replaced = compiler.Pipeline.replaced | {
        TranslateByteCode: [read_bytecode],
        InlineClosureLikes: [inline_closures, check_unbound],
        MakeFunctionToJitFunction: [MakeFunctionToJitFunction, polling.poll_loops, rewrite],
        NopythonTypeInference: [rewrite_calls, infer_types, _link_recursion, polling.poll_recursion],
        NopythonRewrites: [],  # they fuse operators on arrays, of which `rewrite` leaves none
        PreLowerStripPhis: [PreLowerStripPhis, keep_views],
    }

    def define_pipelines(self) -> list[Any]:
        self.state.typingctx = BODY_TYPING
        return super().define_pipelines()


helpers.translators.append(Translator(checks_bounds=True))
