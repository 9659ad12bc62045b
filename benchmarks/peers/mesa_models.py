"""The models of examples/models on Mesa 3, with their settings. Importing this needs Mesa.

They use `mesa.space`: on Mesa 3.3, the three timed models are slower on its newer spaces.
"""

import math

import mesa
import networkx as nx
from mesa.space import ContinuousSpace, MultiGrid, NetworkGrid, SingleGrid

from examples.models import boltzmann, epidemic, flocking, schelling, wolf_sheep
from examples.models.epidemic import State


class Resident(mesa.Agent):
    def step(self) -> None:
        grid, group = self.model.grid, self.group
        alike = sum(
            other.group == group for other in grid.iter_neighbors(self.pos, True, radius=schelling.RADIUS)
        )
        if alike < schelling.WANTED:
            grid.move_to_empty(self)


class Schelling(mesa.Model):
    def __init__(self, seed: int) -> None:
        super().__init__(seed=seed)
        side = schelling.SIDE
        self.grid = SingleGrid(side, side, torus=False)
        for number, cell in enumerate(self.random.sample(range(side * side), schelling.AGENTS)):
            (resident := Resident(self)).group = number % 2
            self.grid.place_agent(resident, divmod(cell, side))

    def step(self) -> None:
        self.agents.shuffle_do("step")


class Bird(mesa.Agent):
    def step(self) -> None:
        space, (own_x, own_y), side = self.model.space, self.pos, flocking.SIDE
        count, pull_x, pull_y = 0, 0.0, 0.0
        for other in space.get_neighbors(self.pos, flocking.SIGHT):
            if other is not self:
                x, y = (
                    (other.pos[0] - own_x + side / 2) % side - side / 2,
                    (other.pos[1] - own_y + side / 2) % side - side / 2,
                )
                weight = flocking.COHESION - (
                    flocking.SEPARATION if x * x + y * y < flocking.TOO_CLOSE**2 else 0.0
                )
                pull_x += weight * x + flocking.MATCHING * other.dx
                pull_y += weight * y + flocking.MATCHING * other.dy
                count += 1
        dx, dy = self.dx + pull_x / max(count, 1), self.dy + pull_y / max(count, 1)
        speed = math.hypot(dx, dy)
        self.dx, self.dy = dx / speed, dy / speed
        space.move_agent(self, (own_x + self.dx, own_y + self.dy))


class Flocking(mesa.Model):
    def __init__(self, seed: int) -> None:
        super().__init__(seed=seed)
        self.space = ContinuousSpace(flocking.SIDE, flocking.SIDE, torus=True)
        for _ in range(flocking.BIRDS):
            bird, heading = Bird(self), self.random.uniform(0, math.tau)
            bird.dx, bird.dy = math.cos(heading), math.sin(heading)
            self.space.place_agent(bird, tuple(self.random.uniform(0, flocking.SIDE) for _ in "xy"))

    def step(self) -> None:
        self.agents.shuffle_do("step")


class Walker(mesa.Agent):
    def wander(self) -> None:
        grid = self.model.grid
        grid.move_agent(self, self.random.choice(grid.get_neighborhood(self.pos, True)))


class Animal(Walker):
    fertility: float

    def __init__(self, model: mesa.Model, place: tuple[int, int], energy: float) -> None:
        super().__init__(model)
        self.energy = energy
        model.grid.place_agent(self, place)

    def die(self) -> None:
        self.model.grid.remove_agent(self)
        self.remove()

    def step(self) -> None:
        self.wander()
        self.energy += self.eat() - 1
        if self.energy < 0:
            self.die()
        elif self.random.random() < self.fertility:
            self.energy /= 2
            type(self)(self.model, self.pos, self.energy)


class Sheep(Animal):
    fertility = wolf_sheep.SHEEP_FERTILITY

    def eat(self) -> int:
        (x, y), grown_at, now = self.pos, self.model.grown_at, self.model.steps - 1
        if grown_at[x][y] > now:
            return 0
        grown_at[x][y] = now + wolf_sheep.REGROWTH
        return wolf_sheep.GRASS_MEAL


class Wolf(Animal):
    fertility = wolf_sheep.WOLF_FERTILITY

    def eat(self) -> int:
        if not (prey := [other for other in self.model.grid[self.pos] if isinstance(other, Sheep)]):
            return 0
        self.random.choice(prey).die()
        return wolf_sheep.SHEEP_MEAL


class WolfSheep(mesa.Model):
    """Grass is a table of times, as in ours, and not an agent for each cell."""

    def __init__(self, seed: int) -> None:
        super().__init__(seed=seed)
        side, random = wolf_sheep.SIDE, self.random
        self.grid = MultiGrid(side, side, torus=True)
        self.grown_at = [
            [random.randint(1, wolf_sheep.REGROWTH) * random.randrange(2) for _ in range(side)]
            for _ in range(side)
        ]
        for kind, count, meal in (
            (Sheep, wolf_sheep.SHEEP, wolf_sheep.GRASS_MEAL),
            (Wolf, wolf_sheep.WOLVES, wolf_sheep.SHEEP_MEAL),
        ):
            for _ in range(count):
                kind(self, (random.randrange(side), random.randrange(side)), random.uniform(1, 2 * meal))

    def step(self) -> None:
        for kind in (Sheep, Wolf):
            self.agents_by_type[kind].shuffle_do("step")


class Trader(Walker):
    coins = 1

    def step(self) -> None:
        self.wander()
        if self.coins > 0 and (others := [other for other in self.model.grid[self.pos] if other is not self]):
            self.random.choice(others).coins += 1
            self.coins -= 1


class Boltzmann(mesa.Model):
    def __init__(self, seed: int) -> None:
        super().__init__(seed=seed)
        self.grid = MultiGrid(boltzmann.SIDE, boltzmann.SIDE, torus=True)
        for _ in range(boltzmann.AGENTS):
            self.grid.place_agent(Trader(self), tuple(self.random.randrange(boltzmann.SIDE) for _ in "xy"))

    def step(self) -> None:
        self.agents.shuffle_do("step")


class Person(mesa.Agent):
    def step(self) -> None:
        disease, self.tomorrow = self.model.disease, self.state
        if self.state == State.SICK and self.random.random() < disease.recovery:
            self.tomorrow = State.RECOVERED
        for other in self.model.grid.get_neighbors(self.pos) if self.state == State.SUSCEPTIBLE else ():
            if other.state == State.SICK and self.random.random() < disease.infection:
                self.tomorrow = State.SICK

    def advance(self) -> None:
        self.state = self.tomorrow


class Epidemic(mesa.Model):
    def __init__(self, graph: nx.Graph, disease: epidemic.Disease, seed: int, first_cases: int = 5) -> None:
        super().__init__(seed=seed)
        self.grid, self.disease = NetworkGrid(graph.copy()), disease
        for number, node in enumerate(graph):
            (person := Person(self)).state = State.SICK if number < first_cases else State.SUSCEPTIBLE
            self.grid.place_agent(person, node)

    def step(self) -> None:
        self.agents.do("step")
        self.agents.do("advance")


def after(model: mesa.Model, steps: int) -> mesa.Model:
    for _ in range(steps):
        model.step()
    return model
