"""boids on Mesa's continuous space, after Mesa's own example, with all boids steering before any moves."""

import numpy as np

from benchmarks.harness.side import Side, timed
from benchmarks.peers.optional import import_peer
from benchmarks.reference.flock import CROWDED_SQUARED, RADIUS, Flock, at_cruising_speed, restarting, steer

NAME = "Mesa"


def side(boids: Flock) -> Side:
    mesa = import_peer("mesa")
    from mesa.experimental.continuous_space import ContinuousSpace, ContinuousSpaceAgent

    class Boid(ContinuousSpaceAgent):
        def look(self) -> None:
            position = self.position
            neighbours, distances = self.space.get_agents_in_radius(position, RADIUS)
            offsets = self.space.calculate_difference_vector(position, agents=neighbours)
            heading = steer(
                self.velocity,
                offsets.sum(axis=0, dtype=np.float32),
                np.array([neighbour.velocity for neighbour in neighbours]).sum(axis=0),
                offsets[distances < CROWDED_SQUARED**0.5].sum(axis=0, dtype=np.float32),
                len(neighbours),
            )
            self.next_velocity = np.array(at_cruising_speed(*heading))

        def fly(self) -> None:
            self.velocity = self.next_velocity
            self.position = self.position + self.velocity

    model, count, width = mesa.Model(), boids.start.shape[1], float(boids.width)
    space = ContinuousSpace([[0, width], [0, width]], torus=True, random=model.random, n_agents=count)
    agents = [Boid(space, model) for _ in range(count)]

    def restart() -> None:
        for agent, start in zip(agents, boids.start.T, strict=True):
            agent.position, agent.velocity = start[:2], start[2:]

    def frame() -> None:
        model.agents.do("look")
        model.agents.do("fly")

    def check(frames: int) -> None:
        # Mesa leaves a boid that lands on the far edge there.
        state = np.array([[*agent.position % width, *agent.velocity] for agent in agents], np.float32)
        boids.check(state.T, frames)

    return Side(NAME, restarting(timed(frame), restart), check)
