"""A scattered tenth of the entities gain a component in one frame and lose it in the next."""

import ecsjobs as ecs
from benchmarks.harness.bench import Bench
from benchmarks.harness.checks import require_identical
from benchmarks.harness.side import OURS, Side
from benchmarks.harness.units import amount
from benchmarks.ours import columns
from benchmarks.ours.particles import MOTION, Position
from benchmarks.ours.scene import DEFAULT_WORKERS, runner
from benchmarks.peers import native
from benchmarks.reference import boosts
from ecsjobs import Commands, Entity, Read, Write, f32


@ecs.component
class Charge:
    value: f32


@ecs.component
class TableBoost:
    value: f32


@ecs.component(storage="sparse")
class SparseBoost:
    value: f32


BOOSTS = {"table": TableBoost, "sparse": SparseBoost}
LAYOUT = MOTION | {Charge: ["value"]}


def side(count: int, storage: str) -> Side:
    Boost = BOOSTS[storage]

    @ecs.system
    def attach(entity: Entity, charge: Read[Charge], commands: Commands) -> None:
        if charge.value > 0.0:
            commands.add(entity, Boost(charge.value))

    @ecs.system
    def detach(entity: Entity, pos: Write[Position], boost: Read[Boost], commands: Commands) -> None:
        pos.x += boost.value
        commands.remove(entity, Boost)

    world = ecs.World()
    ids = columns.spawn(world, LAYOUT, boosts.start(count)[: boosts.BOOST])
    add, remove = runner(ecs.Schedule(attach), world), runner(ecs.Schedule(detach), world)

    def run(cycles: int, workers: int | None) -> float:
        return sum(add(1, workers) + remove(1, workers) for _ in range(cycles))

    def check(cycles: int) -> None:
        state = columns.read(world, LAYOUT | {Boost: ["value"]}, ids)
        require_identical(state, boosts.expected(count, cycles))

    return Side(f"{OURS}, {storage}", run, check, DEFAULT_WORKERS)


def measure(bench: Bench) -> None:
    count = bench.size(1_000_000, 5_000)
    sparse, table = side(count, "sparse"), side(count, "table")
    peer = bench.peer(native.entt_add_remove, count)
    race = bench.race(f"{amount(count)} entities, both frames", sparse, table, peer)
    bench.at_most("Sparse: time against EnTT", race.ratio(sparse.name, native.ENTT), 1)
    bench.at_most("Table: time against EnTT", race.ratio(table.name, native.ENTT), 3)
