"""frame8 as one numba `prange` loop for each system, all in float32."""

from numba import float32, njit, prange

from benchmarks.harness.side import Side
from benchmarks.peers.prange import NAME, THREADS, threaded
from benchmarks.reference.particles import DT, Particles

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


def side(particles: Particles) -> Side:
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

    return Side(NAME, threaded(frame), lambda frames: particles.check_close(state, frames), THREADS)
