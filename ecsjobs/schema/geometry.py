"""The arithmetic of `cross`, `lerp` and `Quat`, written once for plain Python and for compiled bodies.

Python runs these formulas on NumPy's floats, and the compiler runs them on values whose operators emit LLVM.
They use only operations that IEEE 754 fixes, so both give the same bits on every machine. That is why the
sine and the arctangent here are series, and no library's. They have no branches, so loops vectorize.

A vector is a sequence of float32, and a rotation is (x, y, z, w). Only `radians` is a float64.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

Floats = Sequence[Any]
IDENTITY = (0.0, 0.0, 0.0, 1.0)
# Taylor's series, in powers of the square, with enough terms for float32 over the ranges below.
_SINE = [(-1) ** n / math.factorial(2 * n + 1) for n in range(1, 5)]
_COSINE = [(-1) ** n / math.factorial(2 * n) for n in range(1, 6)]
_ARCTANGENT = [(-1) ** n / (2 * n + 1) for n in range(1, 9)]


@dataclass(frozen=True)
class Operations:
    """What the formulas need beyond Python's operators."""

    where: Callable[[Any, Any, Any], Any]
    sqrt: Callable[[Any], Any]
    rint: Callable[[Any], Any]
    float32: Callable[[Any], Any]
    float64: Callable[[Any], Any]


NUMPY = Operations(np.where, np.sqrt, np.rint, np.float32, np.float64)


def _dot(a: Floats, b: Floats) -> Any:
    first, *rest = (p * q for p, q in zip(a, b, strict=True))
    return sum(rest, first)


def _either(ops: Operations, condition: Any, chosen: Floats, other: Floats) -> Floats:
    return [ops.where(condition, p, q) for p, q in zip(chosen, other, strict=True)]


def _series(square: Any, terms: Sequence[float]) -> Any:
    """`terms[0] * square + terms[1] * square**2 + ...`"""
    return square * (terms[0] + _series(square, terms[1:]) if len(terms) > 1 else terms[0])


def _sine_and_cosine(ops: Operations, quarter_turns: Any) -> tuple[Any, Any]:
    """The angle is a float64, so that taking off its whole turns leaves all the bits of a float32."""
    within_a_turn = quarter_turns - 4 * ops.rint(quarter_turns * 0.25)
    nearest = ops.rint(within_a_turn)
    rest, whole = ops.float32((within_a_turn - nearest) * (math.pi / 2)), ops.float32(nearest)
    sine, cosine = rest + rest * _series(rest * rest, _SINE), 1 + _series(rest * rest, _COSINE)
    whole_sine, whole_cosine = whole * (2 - abs(whole)), 1 - abs(whole)  # exact for -2 to 2
    return sine * whole_cosine + cosine * whole_sine, cosine * whole_cosine - sine * whole_sine


def _acute_angle(ops: Operations, sine: Any, cosine: Any) -> Any:
    """By the tangent of a quarter of it, which is small enough for the series."""
    tangent = sine / ((1 + cosine) + ops.sqrt(2 * (1 + cosine)))
    return 4 * (tangent + tangent * _series(tangent * tangent, _ARCTANGENT))


def cross_2d(ops: Operations, a: Floats, b: Floats) -> Any:
    return a[0] * b[1] - a[1] * b[0]


def cross(ops: Operations, a: Floats, b: Floats) -> Floats:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


def lerp(ops: Operations, a: Floats, b: Floats, t: Any) -> Floats:
    """Of the two usual forms, this one leaves a part alone where both ends agree. It could miss `b`."""
    return _either(ops, t == 1, b, [p + (q - p) * t for p, q in zip(a, b, strict=True)])


def multiply(ops: Operations, a: Floats, b: Floats) -> Floats:
    (ax, ay, az, aw), (bx, by, bz, bw) = a, b
    return (
        aw * bx + ax * bw + ay * bz - az * by,
        aw * by + ay * bw + az * bx - ax * bz,
        aw * bz + az * bw + ax * by - ay * bx,
        aw * bw - ax * bx - ay * by - az * bz,
    )


def rotate(ops: Operations, rotation: Floats, vector: Floats) -> Floats:
    twice = [2 * part for part in cross(ops, rotation, vector)]
    terms = zip(vector, twice, cross(ops, rotation, twice), strict=True)
    return [part + rotation[3] * across + inward for part, across, inward in terms]


def inverse(ops: Operations, rotation: Floats) -> Floats:
    x, y, z, w = rotation
    return 0 - x, 0 - y, 0 - z, w  # `-x` would give the identity an inverse of -0.0, with another digest


def normalized(ops: Operations, rotation: Floats) -> Floats:
    length = ops.sqrt(_dot(rotation, rotation))
    return _either(ops, length == 0, IDENTITY, [part / length for part in rotation])


def from_axis_angle(ops: Operations, axis: Floats, radians: Any) -> Floats:
    square = _dot(axis, axis)  # an axis may be a cross product, whose square can be out of range
    axis = _either(ops, square < 2.0**-100, [part * 2.0**90 for part in axis], axis)
    axis = _either(ops, square > 2.0**100, [part * 2.0**-90 for part in axis], axis)
    length = ops.sqrt(_dot(axis, axis))
    sine, cosine = _sine_and_cosine(ops, radians * (1 / math.pi))  # of half the angle
    scale = sine / length
    return _either(ops, length == 0, IDENTITY, [*(part * scale for part in axis), cosine])


def slerp(ops: Operations, a: Floats, b: Floats, t: Any) -> Floats:
    """Turns from `a` toward the part of `b` at right angles to it, which holds however near they are."""
    start, end = normalized(ops, a), normalized(ops, b)
    along = _dot(start, end)
    across = [q - along * p for p, q in zip(start, end, strict=True)]
    length = ops.sqrt(_dot(across, across))
    angle = _acute_angle(ops, length, abs(along))
    sine, cosine = _sine_and_cosine(ops, ops.float64(angle * t) * (2 / math.pi))
    # `b` and its negative are one rotation, and the nearer of them gives the shorter arc.
    scale = ops.where(length == 0, 0, sine / ops.where(along < 0, -length, length))
    between = [p * cosine + q * scale for p, q in zip(start, across, strict=True)]
    return _either(ops, t == 0, a, _either(ops, t == 1, b, between))
