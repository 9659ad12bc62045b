"""Compiled functions, held as bitcode until they are linked.

numba parses all code into LLVM's global context, which never frees a constant, not even a large array. Ours
is parsed into contexts that end.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Iterator
from typing import Any

import llvmlite.binding as llvm
from numba.core import cgutils, codegen


@contextlib.contextmanager
def parsed(text: str) -> Iterator[Any]:
    """An LLVM module in a context of its own."""
    with llvm.create_context() as context, llvm.parse_assembly(text, context) as module:
        yield module


class Library(codegen.JITCodeLibrary):
    """Stands in for numba's, and neither optimizes nor makes machine code."""

    def __init__(self, generator: Any, is_inlined: bool = True) -> None:
        super().__init__(generator, "ecsjobs")
        self.is_inlined = is_inlined
        self.bitcode: list[bytes] = []

    def add_ir_module(self, code: Any) -> None:
        with parsed(cgutils.normalize_ir_text(str(code))) as module:
            module.verify()
            self.add_llvm_module(module)

    def add_text(self, text: str) -> None:
        with parsed(text) as module:
            module.triple = llvm.get_process_triple()
            self.add_llvm_module(module)

    def add_llvm_module(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout
        for function in module.functions:
            if not function.is_declaration and function.linkage.name == "external":
                function.linkage = "weak_odr"  # one of numba's libraries may hold a copy
                if not self.is_inlined:
                    function.add_function_attribute("noinline")
        self.bitcode.append(module.as_bitcode())

    def finalize(self) -> None:
        self._finalized = True

    def get_pointer_to_function(self, name: str) -> int:
        return 0

    def _get_module_for_linking(self) -> Any:
        """For a function of numba's that calls this one, as a sort calls its key."""
        module = self._final_module.clone()
        link(module, [self])
        return module


def link_text(module: Any, text: str) -> None:
    added = llvm.parse_assembly(text, module._context)
    added.triple, added.data_layout = module.triple, module.data_layout
    module.link_in(added)


def link(module: Any, libraries: Iterable[Any]) -> None:
    """Add libraries, and all that they call, to a module."""
    found = list(dict.fromkeys(libraries))
    for library in found:  # which grows meanwhile
        if isinstance(library, Library):
            found += [other for other in dict.fromkeys(library._linking_libraries) if other not in found]
    ours = [part for library in found if isinstance(library, Library) for part in library.bitcode]
    # numba's come last, since LLVM takes from them only what is called so far. Each holds all that it calls.
    theirs = [each._get_module_for_linking().as_bitcode() for each in found if not isinstance(each, Library)]
    for bitcode in (*ours, *theirs):
        module.link_in(llvm.parse_bitcode(bitcode, module._context))
