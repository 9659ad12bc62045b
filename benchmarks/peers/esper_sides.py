"""frame8 and one_entity on esper, with slotted components. esper's world is global: one side at a time."""

from dataclasses import make_dataclass

import numpy as np

from benchmarks.harness.checks import require, require_identical
from benchmarks.harness.side import Side, timed
from benchmarks.peers.optional import import_peer
from benchmarks.reference.particles import COMPONENTS, ROWS, Particles

NAME = "esper"
KINDS = {name: make_dataclass(name, fields, slots=True) for name, fields in COMPONENTS.items()}
Position, Velocity, Force, Mass, Health, Age, Heat = KINDS.values()


def frame8(particles: Particles) -> Side:
    esper = import_peer("esper")
    entities = _populate(esper, particles)

    def frame(dt: float = 1 / 60) -> None:
        for _, f in esper.get_component(Force):
            f.x, f.y, f.z = 1.0, -9.8, 0.5
        for _, (f, v) in esper.get_components(Force, Velocity):
            f.x -= 0.1 * v.x
            f.y -= 0.1 * v.y
            f.z -= 0.1 * v.z
        for _, (v, f, mass) in esper.get_components(Velocity, Force, Mass):
            scale = mass.inverse * dt
            v.x += f.x * scale
            v.y += f.y * scale
            v.z += f.z * scale
        for _, (p, v) in esper.get_components(Position, Velocity):
            p.x += v.x * dt
            p.y += v.y * dt
            p.z += v.z * dt
        for _, (p, v) in esper.get_components(Position, Velocity):
            if p.y < 0.0:
                p.y, v.y = -p.y, 10.0
        for _, (heat, v) in esper.get_components(Heat, Velocity):
            heat.value = 0.9 * heat.value + 0.001 * (v.x * v.x + v.y * v.y + v.z * v.z)
        for _, (health, heat) in esper.get_components(Health, Heat):
            hp = health.hp + (health.regen - heat.value) * dt
            health.hp = 0.0 if hp < 0.0 else 100.0 if hp > 100.0 else hp
        for _, age in esper.get_component(Age):
            age.seconds += dt

    return Side(NAME, timed(frame), lambda frames: particles.check_close(_state(esper, entities), frames))


def one_entity(residents: Particles) -> Side:
    esper = import_peer("esper")
    entities = _populate(esper, residents)

    def cycle() -> None:
        entity = esper.create_entity(Position(1.0, 2.0, 3.0), Velocity(4.0, 5.0, 6.0))
        esper.component_for_entity(entity, Position).x = 7.0
        esper.add_component(entity, Heat(8.0))
        esper.remove_component(entity, Heat)
        esper.delete_entity(entity, immediate=True)

    def check(cycles: int) -> None:
        require(len(esper.get_component(Position)) == len(entities), "an entity outlived its cycle")
        require(esper.create_entity() == entities[-1] + cycles + 1, "a cycle spawned no entity")
        require_identical(_state(esper, entities), residents.start)

    return Side(NAME, timed(cycle), check)


def _populate(esper, particles: Particles) -> list[int]:
    esper.clear_database()
    return [
        esper.create_entity(*(kind(*(values[row] for row in ROWS[name])) for name, kind in KINDS.items()))
        for values in particles.start.T.tolist()
    ]


def _state(esper, entities: list[int]) -> np.ndarray:
    rows = [
        [getattr(esper.component_for_entity(entity, KINDS[name]), field) for entity in entities]
        for name, fields in COMPONENTS.items()
        for field in fields
    ]
    return np.array(rows, np.float32)
