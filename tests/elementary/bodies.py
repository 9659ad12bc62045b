"""Evaluates the functions as users do, in compiled bodies; and measures errors in units in the last place."""

import functools
import math

import mpmath as mp
import numpy as np

import ecsjobs as ecs
from ecsjobs import Read, Write, f32, f64

UNARY = ["sin", "cos", "tan", "asin", "acos", "atan", "sinh", "cosh", "tanh", "asinh", "acosh", "atanh"]
UNARY += ["exp", "exp2", "expm1", "log", "log2", "log10", "log1p", "cbrt", "erf", "erfc", "gamma", "lgamma"]
BINARY = ["atan2", "hypot", "pow"]
FLOATS = (np.float32, np.float64)


@ecs.component
class Singles:
    x: f32
    y: f32


@ecs.component
class Single:
    value: f32


@ecs.component
class Doubles:
    x: f64
    y: f64


@ecs.component
class Double:
    value: f64


CLASSES = {np.float32: (Singles, Single), np.float64: (Doubles, Double)}


@functools.cache
def schedule_for(name, dtype):
    (given, result), function = CLASSES[dtype], getattr(math, name)

    def unary(own: Read[given], out: Write[result]):
        out.value = function(own.x)

    def binary(own: Read[given], out: Write[result]):
        out.value = function(own.x, own.y)

    return ecs.Schedule(ecs.system(name=name)(binary if name in BINARY else unary))


def evaluate(schedule, x, y=0, chunk_bytes=16384):
    given, result = CLASSES[x.dtype.type]
    world = ecs.World(chunk_bytes=chunk_bytes)
    world.spawn_batch(len(x), given(x, y), result)
    schedule.run(world, workers=1)
    return world.query(result).column(result, "value")


def exactly(name, *arguments):
    """None where the function has no real, finite value."""
    function = {
        "exp2": lambda x: mp.power(2, x),
        "log2": lambda x: mp.log(x, 2),
        "cbrt": lambda x: mp.sign(x) * mp.cbrt(abs(x)),
        "lgamma": lambda x: mp.re(mp.loggamma(x)),
        "erfc": lambda x: mp.erfc(min(max(x, -100), 100)),
        "pow": mp.power,
    }.get(name) or getattr(mp, name)
    try:
        with mp.workprec(120):
            value = function(*(mp.mpf(float(each)) for each in arguments))
    except (ValueError, ZeroDivisionError):
        return None
    return value if isinstance(value, mp.mpf) and mp.isfinite(value) else None


def ulps(found, exact):
    info = np.finfo(found.dtype)
    if abs(exact) > float(info.max):
        return 0.0 if found == math.copysign(math.inf, mp.sign(exact)) or abs(found) == info.max else math.inf
    exponent = mp.frexp(exact)[1] - 1 if abs(exact) >= float(info.tiny) else info.minexp
    return (
        float(mp.ldexp(abs(float(found) - exact), int(info.nmant - exponent)))
        if np.isfinite(found)
        else math.inf
    )


def samples(dtype, count, seed=0):
    """Every exponent, the usual range, and the places where the functions are hard or change their method."""
    dice, info = np.random.default_rng(seed), np.finfo(dtype)
    signs = dice.choice([-1, 1], count)
    small = signs * np.exp2(dice.uniform(-info.nmant - 2, 0, count))
    parts = [
        signs * np.exp2(dice.uniform(info.minexp - info.nmant, info.maxexp - 0.01, count)),
        signs * np.exp2(dice.uniform(-30, 30, count)),
        *(
            dice.uniform(-bound, bound, count)
            for bound in (1, 4, 30, 1.1 * np.log(info.max), 1.1 * info.maxexp)
        ),
        dice.choice([-1, 1, 2], count) + small,
        np.rint(np.exp2(dice.uniform(0, 26, count))) * (math.pi / 2),
    ]
    return np.concatenate(parts).astype(dtype)
