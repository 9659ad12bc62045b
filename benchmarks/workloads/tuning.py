"""Each piece of advice in docs/tuning.md: the same work before and after following it."""

from collections.abc import Callable, Iterator

import numpy as np

import ecsjobs as ecs
from benchmarks.harness.bench import Bench
from benchmarks.harness.checks import require
from benchmarks.harness.machine import cpu_count
from benchmarks.harness.side import Side, timed
from benchmarks.harness.units import amount, duration, number
from benchmarks.ours import particles
from benchmarks.reference.particles import Particles
from ecsjobs import Commands, Enabled, Entity, Read, Sum, With, Write, f32, f64, i64

Case = tuple[str, str, Side, Side]  # the advice, the work, and its sides before and after


@ecs.component
class Single:
    value: f32


@ecs.component
class Double:
    value: f64


@ecs.component
class Flagged:
    value: f32
    awake: bool


@ecs.component
class Awake: ...


@ecs.component(enableable=True)
class Switchable: ...


@ecs.resource
class Total:
    value: i64


@ecs.system
def count_single(own: Write[Single]) -> None:
    own.value += 1.0


@ecs.system
def count_double(own: Write[Double]) -> None:
    own.value += 1.0


@ecs.system(python=True)
def count_in_python(own: Write[Single]) -> None:
    own.value += 1.0


@ecs.system
def count_if_awake(own: Write[Flagged]) -> None:
    if own.awake:
        own.value += 1.0


@ecs.system(With[Awake])
def count_the_awake(own: Write[Single]) -> None:
    own.value += 1.0


def _collatz_steps(value: int) -> int:
    steps = 0
    while value > 1:
        value, steps = 3 * value + 1 if value % 2 else value // 2, steps + 1
    return steps


@ecs.system
def total_in_order(own: Read[Single], total: Write[Total]) -> None:
    total.value += _collatz_steps(int(own.value))


@ecs.job
def clear_total(total: Write[Total]) -> None:
    total.value = 0


@ecs.system
def total_in_parallel(own: Read[Single], total: Sum[Total]) -> None:
    total.value += _collatz_steps(int(own.value))


@ecs.system
def toggle_by_command(entity: Entity, awake: Read[Awake] | None, _: Read[Single], commands: Commands) -> None:
    if awake is None:
        commands.add(entity, Awake)
    else:
        commands.remove(entity, Awake)


@ecs.system
def toggle_by_switch(switch: Enabled[Switchable]) -> None:
    switch.value = not switch.value


def _side(world: ecs.World, systems: list, holds: Callable[[ecs.World, int], object], **options) -> Side:
    schedule = ecs.Schedule(systems)
    return Side(
        "",
        timed(lambda: schedule.run(world, **options)),
        lambda frames: require(holds(world, frames), "the state is wrong"),
    )


def _world(*batches: tuple) -> ecs.World:
    world = ecs.World()
    for batch in batches:
        world.spawn_batch(*batch)
    return world


def _counted(kind: type, entities: int) -> Callable[[ecs.World, int], object]:
    return lambda world, frames: world.query(kind).column(kind, "value").sum(dtype=float) == entities * frames


def _frame8(count: int, frames_a_call: int = 1, calls: int = 1, **options) -> Side:
    scene, world = particles.scene(Particles(count)), ecs.World()
    ids, schedule = scene.populate(world), ecs.Schedule(scene.systems)

    def frames() -> None:
        for _ in range(calls):
            schedule.run(world, frames_a_call, **options)

    return Side("", timed(frames), lambda runs: scene.check(world, ids, runs * calls * frames_a_call))


def _spawning(count: int, spawn: Callable[[ecs.World, np.ndarray], object]) -> Side:
    values, worlds = np.arange(count, dtype=np.float32), [ecs.World()]

    def fill() -> None:
        worlds[0] = ecs.World()
        spawn(worlds[0], values)

    def check(_: int) -> None:
        require((worlds[0].query(Single).column(Single, "value") == values).all(), "the values are wrong")

    return Side("", timed(fill), check)


def _cases(large: int, small: int) -> Iterator[Case]:
    few, odd_frames = large // 10, lambda kind: lambda w, frames: len(w.query(kind)) == small * (frames % 2)
    yield (
        "Leave bodies compiled",
        f"Add 1 to a field, {amount(small // 10)} entities",
        *(
            _side(_world((small // 10, Single)), [system], _counted(Single, small // 10))
            for system in (count_in_python, count_single)
        ),
    )
    yield (
        "Use `f32`",
        f"Add 1 to a field, {amount(large)} entities",
        _side(_world((large, Double)), [count_double], _counted(Double, large)),
        _side(_world((large, Single)), [count_single], _counted(Single, large)),
    )
    yield (
        "Filter by tag",
        f"Add 1 to a tenth of {amount(large)} entities",
        _side(
            _world((large, Flagged(awake=np.arange(large) % 10 == 0))),
            [count_if_awake],
            _counted(Flagged, few),
        ),
        _side(_world((large - few, Single), (few, Single, Awake)), [count_the_awake], _counted(Single, few)),
    )
    starts = np.arange(small) % 1000
    steps = sum(map(_collatz_steps, range(1000))) * (small // 1000)
    yield (
        "Fold with `Sum`",
        f"Total a costly function of {amount(small)} entities",
        *(
            _side(_world((small, Single(starts))), systems, lambda w, _: w.resource(Total).value == steps)
            for systems in ([clear_total, total_in_order], [total_in_parallel])
        ),
    )
    switched = _world((small, Single, Switchable))
    switched.disable(switched.query(Switchable).entities(), Switchable)
    yield (
        "Switch what flickers",
        f"Toggle a tag on {amount(small)} entities",
        _side(_world((small, Single)), [toggle_by_command], odd_frames(Awake)),
        _side(switched, [toggle_by_switch], odd_frames(Switchable)),
    )
    yield (
        "Spawn in batches",
        f"Spawn {amount(small // 10)} entities",
        _spawning(small // 10, lambda world, values: [world.spawn(Single(v)) for v in values.tolist()]),
        _spawning(small // 10, lambda world, values: world.spawn_batch(len(values), Single(values))),
    )
    yield (
        "Run many frames a call",
        "20 frames of `frame8`, 1k entities",
        _frame8(1000, calls=20),
        _frame8(1000, 20),
    )
    yield (
        "Leave `workers` out",
        f"`frame8`, {amount(small)} entities, from {8 * cpu_count()} workers",
        _frame8(small, workers=8 * cpu_count()),
        _frame8(small),
    )


def measure(bench: Bench) -> None:
    rows = []
    for advice, work, before, after in _cases(bench.size(1_000_000, 5_000), bench.size(100_000, 2_000)):
        before.name, after.name = "before", "after"
        race = bench.race(work, before, after)
        slow, fast = (timing.seconds for timing in race.timings)
        # frame8's own times stand with that workload.
        times = ["", ""] if "`frame8`" in work else [duration(slow), duration(fast)]
        rows.append([advice, work, *times, f"{number(slow / fast)}x"])
    bench.result.races.clear()  # the table says it all
    bench.table("", ["Advice", "Work", "Before", "After", "Speed-up"], rows)
