"""frame8 in NumPy: in place, a column at a time, with no temporary arrays."""

import numpy as np

from benchmarks.harness.side import Side, timed
from benchmarks.reference.particles import DT, Particles

NAME = "NumPy"


def side(particles: Particles) -> Side:
    state = particles.start.copy()
    position, velocity, force, (inverse, hp, regen, age, heat) = map(list, np.split(state, [3, 6, 9]))
    scratch, speed, below = np.empty_like(age), np.empty_like(age), np.empty(len(age), bool)

    def frame() -> None:
        for p, v, f, weight in zip(position, velocity, force, (1.0, -9.8, 0.5), strict=True):
            f.fill(weight)
            f -= np.multiply(v, 0.1, out=scratch)
            v += np.multiply(np.multiply(f, inverse, out=scratch), DT, out=scratch)
            p += np.multiply(v, DT, out=scratch)
        bounced = np.less(position[1], 0, out=below).nonzero()
        position[1][bounced] *= -1
        velocity[1][bounced] = 10
        np.square(velocity[0], out=speed)
        for v in velocity[1:]:
            np.add(speed, np.square(v, out=scratch), out=speed)
        np.add(np.multiply(heat, 0.9, out=heat), np.multiply(speed, 0.001, out=speed), out=heat)
        np.add(hp, np.multiply(np.subtract(regen, heat, out=scratch), DT, out=scratch), out=hp)
        hp.clip(0, 100, out=hp)
        np.add(age, DT, out=age)

    return Side(NAME, timed(frame), lambda frames: particles.check_exact(state, frames))
