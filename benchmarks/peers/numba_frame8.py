"""frame8 as one numba loop for each system, all in float32: with `prange`, and plain."""

from collections.abc import Callable, Sequence

from numba import float32, njit, prange

from benchmarks.harness.side import Run, Side, timed
from benchmarks.peers.prange import THREADS, threaded
from benchmarks.reference.particles import DT, Particles

NAME = "numba"
system = njit(parallel=True, fastmath=True, cache=True)


@system
def weigh(fx, fy, fz):
    for i in prange(len(fx)):
        fx[i], fy[i], fz[i] = 1.0, -9.8, 0.5


@system
def drag(fx, fy, fz, vx, vy, vz):
    for i in prange(len(fx)):
        fx[i] -= float32(0.1) * vx[i]
        fy[i] -= float32(0.1) * vy[i]
        fz[i] -= float32(0.1) * vz[i]


@system
def accelerate(vx, vy, vz, fx, fy, fz, inverse):
    for i in prange(len(vx)):
        vx[i] += fx[i] * inverse[i] * DT
        vy[i] += fy[i] * inverse[i] * DT
        vz[i] += fz[i] * inverse[i] * DT


@system
def move(px, py, pz, vx, vy, vz):
    for i in prange(len(px)):
        px[i] += vx[i] * DT
        py[i] += vy[i] * DT
        pz[i] += vz[i] * DT


@system
def bounce(py, vy):
    for i in prange(len(py)):
        if py[i] < 0:
            py[i] = -py[i]
            vy[i] = 10


@system
def warm(heat, vx, vy, vz):
    for i in prange(len(heat)):
        heat[i] = float32(0.9) * heat[i] + float32(0.001) * (vx[i] * vx[i] + vy[i] * vy[i] + vz[i] * vz[i])


@system
def burn(hp, regen, heat):
    for i in prange(len(hp)):
        hp[i] = min(max(hp[i] + (regen[i] - heat[i]) * DT, float32(0)), float32(100))


@system
def grow(age):
    for i in prange(len(age)):
        age[i] += DT


LOOPS = weigh, drag, accelerate, move, bounce, warm, burn, grow


def sides(particles: Particles) -> list[Side]:
    """`prange` pays for its threads even on one, which decides a small frame."""
    # Outside a parallel function `prange` is `range`. Not cached: numba's key would be the parallel loop's.
    plain = [njit(fastmath=True)(loop.py_func) for loop in LOOPS]
    return [
        _side("prange", particles, LOOPS, threaded, THREADS),
        _side("plain loops", particles, plain, timed, [1]),
    ]


def _side(
    way: str, particles: Particles, loops: Sequence[Callable], timer: Callable[..., Run], threads: list[int]
) -> Side:
    weigh, drag, accelerate, move, bounce, warm, burn, grow = loops
    state = particles.start.copy()
    px, py, pz, vx, vy, vz, fx, fy, fz, inverse, hp, regen, age, heat = state

    def frame() -> None:
        weigh(fx, fy, fz)
        drag(fx, fy, fz, vx, vy, vz)
        accelerate(vx, vy, vz, fx, fy, fz, inverse)
        move(px, py, pz, vx, vy, vz)
        bounce(py, vy)
        warm(heat, vx, vy, vz)
        burn(hp, regen, heat)
        grow(age)

    return Side(f"{NAME}, {way}", timer(frame), lambda frames: particles.check_close(state, frames), threads)
