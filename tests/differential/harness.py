"""Puts many cases into one body, and runs each of them on given values, compiled or as plain Python.

A case is a few lines of source. It reaches the component `c` and the resource `r`, and reports through
`keep(log, number)` and `keep_all(log, items)`.
"""

import heapq
import itertools
import linecache
import math
import textwrap
import warnings
from dataclasses import dataclass, fields
from enum import IntEnum
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

import ecsjobs as ecs
from ecsjobs import Array, Buffer, Vec2, f32, f64, i8, i16, i32, i64, u8, u16, u32, u64

KINDS = ("system", "chunk_system", "job")
SLOTS = 6  # pairs of fields in `Log`, a cheaper way to report a number than `keep`
_LOGGED = 256
_SLOT_NAMES = [f"{name}{n}" for n in range(SLOTS) for name in ("real", "whole")]
_numbers = itertools.count()


class Mode(IntEnum):
    OFF = 0
    ON = 1
    FAST = 2


@ecs.component
class C:
    s8: i8
    s16: i16
    n: i32 = 1
    s64: i64
    b: u8
    w16: u16
    w32: u32
    h: u64
    x: f32
    z: f32
    y: f64
    on: bool
    m: Mode
    v: Vec2
    w: Vec2
    a: Array[f32, 4] = (1, 2, 3, 4)
    a2: Array[f32, 4] = (5, 6, 7, 8)
    ints: Array[i32, 4]
    wide: Array[u64, 4]
    items: Buffer[i32] = (1, 2)
    items2: Buffer[i32] = (3,)
    reals: Buffer[f32]

    @property
    def half(self):
        return self.y / 2

    @half.setter
    def half(self, value):
        self.y = value * 2


@ecs.resource
class R:
    p: NDArray[np.float64]
    q: NDArray[np.float64]


@ecs.resource
class Log:
    case: i32
    count: i32
    reals: NDArray[np.float64]
    wholes: NDArray[np.int64]
    real: f64
    whole: i64
    real0: f64
    whole0: i64
    real1: f64
    whole1: i64
    real2: f64
    whole2: i64
    real3: f64
    whole3: i64
    real4: f64
    whole4: i64
    real5: f64
    whole5: i64


def keep(log, number):
    """Both forms: the float shows a number's precision, and the integer its low bits."""
    log.real, log.whole = number, number
    log.reals[log.count], log.wholes[log.count] = log.real, log.whole
    log.count += 1


def keep_all(log, items):
    for item in items:
        keep(log, item)


NAMES = {
    **{"np": np, "math": math, "heapq": heapq, "ecs": ecs, "Vec2": Vec2},
    **{"Mode": Mode, "C": C, "R": R, "Log": Log, "keep": keep, "keep_all": keep_all},
}
_HEADS = {
    "system": "def body(c: ecs.Write[C], {0}):\n    if True:\n",
    "chunk_system": "def body(c: ecs.Write[C], {0}):\n    if True:\n",
    "job": "def body(query: ecs.Query[ecs.Write[C]], {0}):\n    for c in query:\n",
}


class Outcome(NamedTuple):
    error: type | None
    reals: np.ndarray
    wholes: np.ndarray
    stored: dict

    @property
    def kept(self):
        """Each number as it was given, if an int64 or a float64 can say so."""
        pairs = zip(self.reals.tolist(), self.wholes.tolist(), strict=True)
        return [
            w if r == float(w) and r < 2**63 else w % 2**64 if r == float(w % 2**64) else r for r, w in pairs
        ]

    def agrees_with(self, other, tolerance=0.0):
        if self.error or other.error:
            return bool(self.error and other.error) and issubclass(other.error, self.error)
        names = [name for name in self.stored if not (tolerance and "whole" in name)]
        pairs = [(self.reals, other.reals), *((self.stored[n], other.stored[n]) for n in names)]
        pairs += [] if tolerance else [(self.wholes, other.wholes)]
        return all(_are_same(np.asarray(a), np.asarray(b), tolerance) for a, b in pairs)


def _are_same(first, second, tolerance):
    if first.tobytes() == second.tobytes():
        return True
    if first.shape != second.shape or first.dtype.kind != "f":
        return np.array_equal(first, second)
    if tolerance:
        return np.allclose(first, second, rtol=tolerance, atol=1e-37, equal_nan=True)
    signs_agree = (np.signbit(first) == np.signbit(second)) | np.isnan(first)
    return np.array_equal(first, second, equal_nan=True) and signs_agree.all()


def source_of(kind, cases, prelude=""):
    head = _HEADS[kind].format("r: ecs.Write[R], log: ecs.Write[Log]")
    blocks = (
        f"        if log.case == {number}:\n{textwrap.indent(textwrap.dedent(case).strip(), ' ' * 12)}\n"
        for number, case in enumerate(cases)
    )
    return f"{textwrap.dedent(prelude)}\n{head}{''.join(blocks)}"


@dataclass
class Body:
    schedule: ecs.Schedule
    world: ecs.World
    entities: list

    @classmethod
    def of(cls, kind, source, names=(), rows=1):
        path, scope = f"<body {next(_numbers)}>", {**NAMES, **dict(names), "__name__": __name__}
        if isinstance(source, str):
            linecache.cache[path] = (len(source), None, source.splitlines(keepends=True), path)
        with warnings.catch_warnings(action="ignore"):
            exec(compile(source, path, "exec"), scope)
        world = ecs.World()
        world.set_resource(R(np.zeros(4), np.zeros(4)))
        world.set_resource(Log(reals=np.zeros(_LOGGED), wholes=np.zeros(_LOGGED, np.int64)))
        return cls(ecs.Schedule(getattr(ecs, kind)(scope["body"])), world, list(world.spawn_batch(rows, C)))

    def run(self, case, values, compiled):
        """`values` has a C for each row."""
        world, log, r, error = self.world, self.world.resource(Log), self.world.resource(R), None
        for entity, value in zip(self.entities, values, strict=True):
            world.add(entity, value)
        log.case, log.count = case, 0
        for name in _SLOT_NAMES:
            setattr(log, name, 0)
        r.p[:], r.q[:] = (1, 2, 3, 4), (5, 6, 7, 8)
        try:
            with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # of `~True`
                self.schedule.run(world, workers=1, compiled=compiled)
        except ecs.SystemFailed as failure:
            error, self.failure = type(failure.__cause__), failure
        rows = [world.get(entity, C) for entity in self.entities]
        stored = {
            (n, f.name): np.array(getattr(row, f.name)) for f in fields(C) for n, row in enumerate(rows)
        }
        stored |= {"p": r.p.copy(), "q": r.q.copy()} | {
            name: np.array(getattr(log, name)) for name in _SLOT_NAMES
        }
        return Outcome(error, log.reals[: log.count].copy(), log.wholes[: log.count].copy(), stored)
