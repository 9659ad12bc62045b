"""A whole program for `start`: prints when its first frame8 frame ended, and how much it compiled."""

import time

from benchmarks.ours.particles import scene
from benchmarks.reference.particles import Particles
from ecsjobs.native import cache

if __name__ == "__main__":
    side = scene(Particles(1000)).side()
    side.run(1, None)
    print(time.time(), cache.statistics.compiled)
    side.check(1)
