"""Finds `Write` parameters that a body only reads. It may miss one, but never names one that is written."""

from __future__ import annotations

import dis
import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace

from ecsjobs.kernels.kernel import Kernel, load
from ecsjobs.params.protocol import Param
from ecsjobs.schema.bytecode import instructions
from ecsjobs.schema.errors import CompileError
from ecsjobs.schema.fieldtypes import Shape
from ecsjobs.schema.layout import Layout
from ecsjobs.systems.system import Parameter, System


@dataclass(frozen=True)
class Suspect:
    """A `Write` parameter to which the body's own bytecode assigns nothing."""

    declared: Parameter
    reading: Parameter
    layout: Layout
    rewritten: System  # with `reading` in place of `declared`
    is_plain: bool  # the bytecode alone shows that it is only read

    def is_confirmed(self) -> bool:
        """Whether it compiles as `Read`. The compiler also sees writes in helpers and through arrays."""
        if self.is_plain or self.rewritten.python:
            return self.is_plain
        try:
            load([Kernel(self.rewritten, Param.all_of(self.rewritten))])
        except CompileError:
            return False
        return True


def suspects(system: System) -> Iterator[Suspect]:
    for declared in system.parameters:
        for term, layout in declared.term.as_reads():
            uses = list(_uses(system, declared.name))
            if not any(use.opname in ("STORE_ATTR", "COPY") for use in uses):  # `p.x = ...`, `p.x += ...`
                reading = Parameter(declared.name, term)
                parameters = tuple(reading if other is declared else other for other in system.parameters)
                is_plain = _only_loads_numbers(system, declared, uses)
                yield Suspect(declared, reading, layout, replace(system, parameters=parameters), is_plain)


def _uses(system: System, name: str) -> Iterator[dis.Instruction]:
    """The instruction after each that names the variable."""
    for instruction, following in itertools.pairwise(instructions(system.function)):
        names = instruction.argval if isinstance(instruction.argval, tuple) else (instruction.argval,)
        if instruction.opcode in dis.haslocal and name in names:
            # Newer Pythons load two variables at once, and then only the second is on top of the stack.
            yield instruction if name in names[:-1] else following


def _only_loads_numbers(system: System, parameter: Parameter, uses: list[dis.Instruction]) -> bool:
    term, code = parameter.term, system.function.__code__
    if not term.is_record or system.kind == "chunk_system":
        return False
    if parameter.name in code.co_cellvars or parameter.name not in code.co_varnames[: code.co_argcount]:
        return False  # an inner function or a decorator's wrapper has it
    numbers = {name for name, field in term.named()[0].fields.items() if field.type.shape is Shape.SCALAR}
    return all(use.opname == "LOAD_ATTR" and use.argval in numbers for use in uses)
