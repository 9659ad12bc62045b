"""A system's kernel, and the merged kernel of several: compiled, or loaded from the cache."""

from __future__ import annotations

import functools
import uuid
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
from numba.core import config
from numba.core.errors import NumbaWarning

from ecsjobs.kernels import diagnosis, foreign, loops, portable
from ecsjobs.kernels.bodies import Translator
from ecsjobs.kernels.cell_loops import CellLoop
from ecsjobs.kernels.fingerprint import Fingerprint
from ecsjobs.native import compiler, emitting, linker
from ecsjobs.native.entry import exception_from, loaded_once, rethrower
from ecsjobs.native.extension import Refusal
from ecsjobs.schema.fields import Field
from ecsjobs.schema.fieldtypes import Shape
from ecsjobs.schema.terms import RandomStream
from ecsjobs.systems.system import System


class Kernel:
    """Give new ones to `load`, which checks their bodies, so a `CompileError` comes before anything runs."""

    code: linker.Loaded

    def __init__(self, system: System, arguments: Sequence[loops.Argument]) -> None:
        self.system, self.arguments = system, arguments
        described = [(term.cache_text(), term.named()) for term in (*system.terms, *system.filters)]
        self._layouts = [layout for _, layouts in described for layout in layouts]
        self._fingerprint = Fingerprint(system, self._layouts)
        signature = [(text, [layout.key for layout in layouts]) for text, layouts in described]
        self.is_self_contained = self._fingerprint.is_complete
        body = self._fingerprint.text if self.is_self_contained else uuid.uuid4().hex
        self.identity = f"{system.kind} {system.unchecked} {system.order} {signature} {body}"
        self._translator = Translator(checks_bounds=not system.unchecked)
        self._is_as_fingerprinted = True
        self._merged: list[linker.Loaded] = []  # the loops that it begins, whose code lives as long as it

    def _request(self) -> linker.Request:
        build = functools.partial(self._build, shows_numba=bool(config.FULL_TRACEBACKS))
        key = linker.key_of(self.identity)
        return linker.Request(self.system.name, key, build, self.is_self_contained, permanent=False)

    @loaded_once
    def address(self) -> int:
        rethrower()  # now, since the error may be that memory ran out, and then LLVM would abort
        return self.code.address("kernel")

    @functools.cached_property
    def compiled(self) -> Any:
        translator = self._translator
        with translator.active(), foreign.private_overloads(), warnings.catch_warnings():
            warnings.simplefilter("ignore", NumbaWarning)
            warnings.filterwarnings("ignore", "Assigning a code object")  # numba, on a generator expression
            compiled = compiler.specialize(
                translator.helper(self.system.function), [a.type() for a in self.arguments]
            )
        # A property may give another value at each read, or another thread may have set a global meanwhile.
        self._is_as_fingerprinted = self._is_unchanged()
        return compiled

    @property
    def fields_used(self) -> set[Field]:
        return self._translator.fields_used

    def names(self, attribute: str) -> bool:
        """Whether the body or one of its helpers uses an attribute of this name."""
        return attribute in self._fingerprint.names

    def _is_unchanged(self) -> bool:
        return Fingerprint(self.system, self._layouts).text == self._fingerprint.text

    def _build(self, module: emitting.Module, shows_numba: bool) -> None:
        try:
            self.compiled  # noqa: B018
        except Exception as error:  # numba reports some of a body's mistakes as plain errors
            raise diagnosis.compile_error(self.system, error) from (error if shows_numba else None)
        finally:
            Refusal.made.clear()
        diagnosis.check_printing(self.system, self.compiled)
        _emit(module, [self])

    @functools.cached_property
    def merges(self) -> bool:
        """Whether it is plain arithmetic on its own row. Anything else stops a merged loop vectorizing."""
        selection = self.system.selection
        simple = all(term.vectorizes for term in self.system.terms)
        simple &= not any(term.optional for term in selection.components)
        shapes = {field.type.shape for term in selection.components for field in term.layout.fields.values()}
        dense = not selection.changed and not any(layout.sparse for layout in selection.mentioned)
        plain = shapes <= {Shape.SCALAR, Shape.VECTOR, Shape.QUAT}
        return simple and dense and plain and self._fingerprint.straight

    @property
    def is_math(self) -> bool:
        """Whether it calls functions such as `sin`, and only reads resources and writes its own row."""
        terms = (term for term in self.system.terms if not isinstance(term, RandomStream))
        is_alone = all(term.vectorizes and not term.serial_reason() for term in terms)
        return self._fingerprint.calls_elementary and is_alone and not self.system.is_random

    def is_reproducible(self) -> bool:
        """False once a global that it read has changed, unless the body compiled before is at hand."""
        return "compiled" in vars(self) or self._is_unchanged()

    def exception(self, code: int, details: int) -> BaseException:
        error = exception_from(code, details)
        # An array may lie in the kernel's constants, which are freed with it.
        error.args = tuple(part.copy() if isinstance(part, np.ndarray) else part for part in error.args)
        # A class defined in a script is pickled whole into the kernel, and would come back as a look-alike.
        own = self._fingerprint.exceptions.get(f"{type(error).__module__}.{type(error).__qualname__}")
        if own is not None and own is not type(error):
            twin = own.__new__(own, *error.args)
            vars(twin).update(vars(error))
            return twin
        return error


def load(kernels: Sequence[Kernel], threads: int = 1) -> Sequence[Kernel]:
    """Give each its machine code, from the cache or by compiling on up to `threads` threads."""
    codes = linker.load_all([kernel._request() for kernel in kernels], threads)
    for kernel, code in zip(kernels, codes, strict=True):
        kernel.code = code
        if not code.is_reusable:  # then neither is a loop that it is merged into
            kernel.identity, kernel._is_as_fingerprinted = uuid.uuid4().hex, False
    return kernels


def merged(kernels: Sequence[Kernel]) -> int | None:
    """The address of one loop that runs all of them, row by row. It is good while they live."""
    if not all(kernel.is_reproducible() for kernel in kernels):
        return None
    name = ", ".join(k.system.name for k in kernels)
    identity = "merged " + repr([k.identity for k in kernels])
    persistent = all(kernel.is_self_contained for kernel in kernels)
    code = linker.load(name, identity, lambda module: _emit(module, kernels), persistent, permanent=False)
    kernels[0]._merged.append(code)
    return code.address("kernel")


def _emit(module: emitting.Module, kernels: Sequence[Kernel]) -> None:
    (CellLoop if kernels[0].system.each_terms else loops.KernelLoop)(module, kernels).export()
    module.uses_slp = True
    views_floats = any(kernel._translator.views_floats() for kernel in kernels)
    module.rewriter = portable.Portable(views_floats, lambda: diagnosis.hidden_random(kernels[0].system))
    for kernel in kernels:
        module.referents += [kernel._translator.large_arrays, kernel._fingerprint.reached]
        module.is_reusable &= kernel._is_as_fingerprinted
