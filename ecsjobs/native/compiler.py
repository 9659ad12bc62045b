"""Compiles Python functions to LLVM and no further; `emitting` optimizes the whole once."""

from __future__ import annotations

import functools
import inspect
import typing
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, TypeVar, cast

from llvmlite import ir
from numba.core import cgutils, compiler, compiler_machinery, typed_passes, types, untyped_passes
from numba.core.registry import CPUDispatcher

from ecsjobs.native import archive, emitting
from ecsjobs.native.emitting import numba_context
from ecsjobs.native.libraries import Library
from ecsjobs.native.structs import numba_type

F = TypeVar("F", bound=Callable[..., Any])


class _NoEngine:
    """numba's code generator, for a library that is never executed by itself."""

    def __getattr__(self, name: str) -> Any:
        return getattr(numba_context().codegen(), name)

    def set_env(self, name: str, environment: Any) -> None:
        pass


class Pipeline(compiler.CompilerBase):
    """numba's passes, with those in `replaced` exchanged for others."""

    # This pass takes any field named `view` for NumPy's method; what else it checks, lowering checks too.
    replaced: ClassVar[dict[Any, list[Any]]] = {typed_passes.NoPythonSupportedFeatureValidation: []}

    def define_pipelines(self) -> list[Any]:
        self.state.library = Library(_NoEngine())
        passes = compiler.DefaultPassBuilder.define_nopython_pipeline(self.state)
        steps = passes.passes
        passes.passes = [(each, about) for step, about in steps for each in self.replaced.get(step, [step])]
        passes.finalize()
        return [passes]


class _BarePasses(compiler_machinery.PassManager):
    def _runPass(self, index: int, step: Any, state: Any) -> None:
        step.run_pass(state)  # numba would analyse the whole function again after each


class _QuickTyping:
    """numba's typing context, but it remembers what each operator makes of plain numbers."""

    _known: ClassVar[dict[Any, Any]] = {}

    def __init__(self, context: Any) -> None:
        self._context = context

    def __getattr__(self, name: str) -> Any:
        return getattr(self._context, name)

    def resolve_function_type(self, function: Any, given: Any, named: Any) -> Any:
        is_operator = getattr(getattr(function, "typing_key", function), "__module__", "") == "_operator"
        if named or not is_operator or not all(isinstance(k, types.Number | types.Boolean) for k in given):
            return self._context.resolve_function_type(function, given, named)
        if (key := (function, *given)) not in self._known:
            self._known[key] = self._context.resolve_function_type(function, given, named)
        return self._known[key]


class _RuntimePipeline(compiler.CompilerBase):
    """For our own functions, which have no arrays, closures or `with`. Doing less shortens a cold start."""

    is_inlined = True

    def define_pipelines(self) -> list[Any]:
        self.state.library = Library(_NoEngine(), self.is_inlined)
        self.state.typingctx = _QuickTyping(self.state.typingctx)
        passes = _BarePasses("runtime")
        for step in (
            untyped_passes.TranslateByteCode,
            untyped_passes.FixupArgs,
            untyped_passes.ReconstructSSA,
            typed_passes.NopythonTypeInference,
            typed_passes.PreLowerStripPhis,
            typed_passes.IRLegalization,
            typed_passes.NativeLowering,
            typed_passes.NoPythonBackend,
        ):
            passes.add_pass(step)
        passes.finalize()
        return [passes]


class _OutlinedPipeline(_RuntimePipeline):
    is_inlined = False


def dispatcher(function: Callable[..., Any], pipeline: type = Pipeline, **options: Any) -> Any:
    # Every flag is given: numba would take a missing one from whoever calls first.
    flags = {
        "nopython": True,
        "no_cpython_wrapper": True,
        "no_cfunc_wrapper": True,
        "error_model": "numpy",
        "fastmath": False,
        "boundscheck": False,
        "forceinline": False,
        "_nrt": False,
    }
    return CPUDispatcher(function, targetoptions=flags | options, pipeline_class=pipeline)


class Native:
    """A function for compiled code to call. Making its dispatcher waits until something does."""

    is_prebuilt = False

    def __init__(self, function: Any, pipeline: type = _RuntimePipeline, **options: Any) -> None:
        self.function, self.pipeline, self.options = function, pipeline, options
        functools.update_wrapper(self, function)  # type: ignore[arg-type]
        self.name = f"{function.__module__}.{function.__qualname__}"

    @functools.cached_property
    def signature(self) -> Any:
        """As annotated."""
        hints = typing.get_type_hints(self.function)
        parameters = inspect.signature(self.function).parameters
        return numba_type(hints["return"])(*(numba_type(hints[name]) for name in parameters))

    def define(self, module: emitting.Module) -> None:
        """Under a symbol that is the same in any process, with numba's calling convention."""
        context, signature = numba_context(), self.signature
        compiled = specialize(self, signature.args)
        module.add_linking_library(compiled.library)
        function = _declared(context, module.code, self)
        if self.options.get("forceinline"):
            function.attributes.add("alwaysinline")
        builder = ir.IRBuilder(function.append_basic_block())
        values = context.call_conv.decode_arguments(builder, signature.args, function)
        result = context.call_internal_no_propagate(builder, compiled.fndesc, compiled.signature, values)[1]
        result = context.cast(builder, result, compiled.signature.return_type, signature.return_type)
        context.call_conv.return_value(
            builder, context.get_return_value(builder, signature.return_type, result)
        )

    def archived(self, key: str = archive.ANY_KEY) -> Library | None:
        """What `define` would make, if it is prebuilt."""
        if not self.is_prebuilt or (text := archive.read(archive.code_member(self.name))) is None:
            return None
        library = Library(_NoEngine())
        library.add_text(text.decode().replace(archive.ANY_KEY, key))
        return library

    @functools.cached_property
    def library(self) -> Library | None:
        return self.archived()

    @functools.cached_property
    def _numba_type_(self) -> Any:
        self._dispatcher = dispatcher(self.function, self.pipeline, **self.options)
        return types.Dispatcher(self._dispatcher)


def native(function: F) -> F:
    """Mark a function as callable from compiled code only. It allocates nothing that numba counts."""
    return cast(F, Native(function))


def inline(function: F) -> F:
    """Like `native`, and always merged into its caller."""
    return cast(F, Native(function, forceinline=True))


def outlined(function: F) -> F:
    """Like `native`, and never merged: each copy of a large function would lengthen a cold start."""
    return cast(F, Native(function, _OutlinedPipeline))


def allocating(function: F) -> F:
    """Like `native`, for a function that makes arrays or raises with a value."""
    return cast(F, Native(function, Pipeline, _nrt=True))


def prebuilt(function: F) -> F:
    """Goes above `@native`, `@inline` or `@outlined`, on a large function that kernels `invoke`."""
    cast(Native, function).is_prebuilt = True
    return function


def _declared(context: Any, code: Any, function: Native) -> Any:
    kind = context.call_conv.get_function_type(function.signature.return_type, function.signature.args)
    return cgutils.get_or_insert_function(code, kind, emitting.PREBUILT + function.name)


def specialize(function: Any, arguments: Sequence[Any]) -> Any:
    """numba's compile result for a `native` function or a dispatcher."""
    target = function._numba_type_.dispatcher
    target.compile(tuple(arguments))
    return target.overloads[tuple(arguments)]


def invoke(context: Any, builder: Any, function: Any, kinds: Sequence[Any], values: Sequence[Any]) -> Any:
    """Call a `native` function that cannot raise, from code that is written in LLVM."""
    if function.is_prebuilt and tuple(kinds) == function.signature.args and function.library:
        context.add_linking_libs([function.library])
        declared, result = _declared(context, builder.module, function), function.signature.return_type
        return context.call_conv.call_function(builder, declared, result, kinds, values)[1]
    compiled = specialize(function, kinds)
    context.add_linking_libs([compiled.library])
    return context.call_internal_no_propagate(builder, compiled.fndesc, compiled.signature, values)[1]
