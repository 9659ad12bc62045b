"""`Each` and `Index`: a system over the cells of a resource's arrays, against NumPy and SciPy."""

import gc
import pickle
from typing import Annotated

import numpy as np
import pytest
from kit import *
from numpy.typing import NDArray
from scipy import ndimage

import ecsjobs as ecs
from ecsjobs import *


@ecs.resource
class Heat:
    value: Annotated[NDArray[np.float32], 2]
    rate: f32 = 0.25


@ecs.system
def diffuse(cell: Each[Heat], at: Index, before: Read[Heat]):
    i, j = at
    n, m = before.value.shape
    old = before.value
    cell.value = (old[i - 1, j] + old[(i + 1) % n, j] + old[i, j - 1] + old[i, (j + 1) % m]) * before.rate


def diffused(heat, frames=1):
    for _ in range(frames):
        rolled = [np.roll(heat, step, axis) for axis in (0, 1) for step in (1, -1)]
        heat = (rolled[0] + rolled[1] + rolled[2] + rolled[3]) * np.float32(0.25)
    return heat


def noise(*shape):
    return np.random.default_rng(0).random(shape, np.float32)


def address(world):
    return world.resource(Heat).value.__array_interface__["data"][0]


@pytest.mark.parametrize("shape", [(1, 1), (1, 70), (70, 1), (4, 4), (5, 5), (13, 37), (0, 3), (3, 0)])
def test_a_stencil_reads_the_cells_as_the_system_began(world, run, shape):
    world.set_resource(Heat(noise(*shape)))
    run(diffuse, frames=3)
    np.testing.assert_array_equal(world.resource(Heat).value, diffused(noise(*shape), 3))


def test_one_digest_on_1_to_64_workers_and_any_chunks():
    schedule = Schedule(diffuse)
    for workers, chunk_bytes in [(1, 16384), (2, 4), (5, 100), (64, 1024)]:
        world = World(chunk_bytes=chunk_bytes)
        world.set_resource(Heat(noise(90, 131)))
        schedule.run(world, frames=4, workers=workers)
        np.testing.assert_array_equal(world.resource(Heat).value, diffused(noise(90, 131), 4))
    assert "one worker" not in schedule.explain()


def test_buffers_are_swapped_unless_python_holds_the_array(world):
    world.set_resource(Heat(noise(300, 200)))
    schedule, first = Schedule(diffuse), address(world)
    schedule.run(world)
    assert address(world) != first
    row = world.resource(Heat).value[7]  # any view of it keeps it live
    for frames in (2, 3):
        schedule.run(world, workers=3)
        np.testing.assert_array_equal(row, diffused(noise(300, 200), frames)[7])
    row[:] = 5
    assert (world.resource(Heat).value[7] == 5).all()
    expected, held = diffused(world.resource(Heat).value.copy()), address(world)
    del row
    gc.collect()
    schedule.run(world)
    assert address(world) != held
    np.testing.assert_array_equal(world.resource(Heat).value, expected)


def test_an_array_taken_before_the_first_run_or_in_a_frame_stays_live(world, run):
    taken = []

    @ecs.job(python=True)
    def take(heat: Read[Heat]):
        taken.append(heat.value)

    world.set_resource(Heat(noise(9, 9)))
    early = world.resource(Heat).value
    run(diffuse)
    np.testing.assert_array_equal(early, diffused(noise(9, 9)))
    del early
    run(take, diffuse, frames=3)
    for array in taken:
        np.testing.assert_array_equal(array, diffused(noise(9, 9), 4))


def test_the_array_may_be_replaced_copied_and_saved_between_frames(world, run, tmp_path):
    world.set_resource(Heat(noise(6, 6)))
    schedule = run(diffuse)
    world.resource(Heat).value = np.asfortranarray(noise(40, 9))
    run(schedule)
    world.save(tmp_path / "heat.ecs")
    twins = world.copy(), pickle.loads(pickle.dumps(world)), World.load(tmp_path / "heat.ecs", types=[Heat])
    for each in (world, *twins):
        schedule.run(each)
        np.testing.assert_array_equal(each.resource(Heat).value, diffused(noise(40, 9), 2))
    assert {twin.digest() for twin in twins} == {world.digest()}


@ecs.resource
class Life:
    alive: Annotated[NDArray[np.bool_], 3]
    age: Annotated[NDArray[np.uint8], 3]


@ecs.resource
class Walls:
    solid: Annotated[NDArray[np.bool_], 3]


@pytest.mark.parametrize("wall_shape", [(6, 7, 12), (9, 9, 20)])
def test_three_dimensions_several_arrays_and_cells_that_are_not_assigned(world, run, wall_shape):
    @ecs.system
    def live(cell: Each[Life], at: Index, before: Read[Life], walls: Read[Walls]):
        if walls.solid[at]:
            return
        i, j, k = at
        near = 0
        for step in (-3, 3):
            if 0 <= k + step < before.alive.shape[2]:
                near += int(before.alive[i, j, k + step])
        near += int(before.alive[i - 1, j - 2, k])
        if near == 1:
            cell.alive = not cell.alive
        cell.age += 100

    alive, solid = noise(6, 7, 12) < 0.5, noise(*wall_shape).T.reshape(wall_shape) < 0.2
    world.set_resource(Life(alive, np.full(alive.shape, 200, np.uint8)))
    world.set_resource(Walls(solid))
    run(live, frames=2)
    is_open = ~solid[:6, :7, :12]
    for _ in range(2):
        near = ndimage.correlate1d(alive.astype(int), [1, 0, 0, 0, 0, 0, 1], mode="constant")
        alive = alive ^ (is_open & (near + np.roll(alive, (1, 2), (0, 1)) == 1))
    np.testing.assert_array_equal(world.resource(Life).alive, alive)
    np.testing.assert_array_equal(world.resource(Life).age, np.where(is_open, 400 % 256, 200))


@ecs.resource
class Line:
    value: NDArray[np.int64]


@ecs.resource
class Doubles:
    value: NDArray[np.float64]


def test_two_resources_of_one_shape_and_an_index_that_is_always_a_tuple(world, run):
    @ecs.system
    def number(cell: Each[Line], twice: Each[Doubles], at: Index):
        (i,) = at
        cell.value += i
        twice.value = 2 * cell.value

    world.set_resource(Line(np.ones(100, int))), world.set_resource(Doubles(np.zeros(100)))
    run(number)
    assert world.resource(Doubles).value.tolist() == list(range(2, 202, 2))


def test_commands_events_folds_and_random_numbers_follow_the_cells():
    @ecs.job
    def announce(hits: Send[Hit]):
        hits.send(Hit(3, NO_ENTITY))

    @ecs.system
    def seed(
        cell: Each[Heat],
        at: Index,
        rng: Rng,
        commands: Commands,
        tally: Sum[Tally],
        heard: Receive[Hit],
        near: Annotated[Query[Read[Position]], Grid(Position, cell=2.0)],
    ):
        cell.value = rng.random()
        tally.value += heard[0].amount + (near.nearest(at[0], at[1], 0.5) != NO_ENTITY)
        if cell.value < 0.3:
            commands.spawn(Position(at[0], at[1]))

    schedule, digests = Schedule(announce, seed), set()
    for options in ({"compiled": False}, {"workers": 1}, {"workers": 7}):
        world = World(seed=5, chunk_bytes=64)
        world.set_resource(Heat(np.zeros((11, 13))))
        schedule.run(world, **options)
        chosen = np.argwhere(world.resource(Heat).value < np.float32(0.3))
        assert [[p.x, p.y] for p in world.query(Position)] == chosen.tolist()
        assert len(np.unique(world.resource(Heat).value)) == 143
        schedule.run(world, **options)
        assert world.resource(Tally).value == 3 * 143 + len(chosen)
        digests.add(world.digest())
    assert len(digests) == 1


def test_a_failure_names_the_cell_and_the_next_frame_runs(world, run):
    @ecs.system
    def reach(cell: Each[Heat], at: Index, before: Read[Heat]):
        cell.value = before.value[at[0] + int(before.value[at]), at[1]]

    heat = np.zeros((9, 9), np.float32)
    heat[4, 5] = 5
    world.set_resource(Heat(heat))
    schedule = Schedule(reach)
    with pytest.raises(SystemFailed, match=r"IndexError on cell \(4, 5\)") as caught:
        run(schedule)
    assert caught.value.entity is None
    world.resource(Heat).value[4, 5] = 1
    run(schedule)
    assert not world.resource(Heat).value.any()


def test_arrays_of_different_shapes_are_named(world, run):
    @ecs.system
    def age(cell: Each[Life]):
        cell.age += 1

    world.set_resource(Life(np.zeros((2, 3, 4), bool), np.zeros((2, 4, 3), np.uint8)))
    with pytest.raises(EcsError, match=r"Life.alive is \(2, 3, 4\), Life.age is \(2, 4, 3\)"):
        run(age)
    assert not world.resource(Life).age.any()


def test_a_cell_has_no_scalar_fields(world, run):
    @ecs.system
    def cool(cell: Each[Heat]):
        cell.value *= cell.rate

    world.set_resource(Heat(noise(2, 2)))
    with pytest.raises(EcsError, match=r"(?s)Heat.rate of one cell.*`Read\[Heat\]`"):
        run(cool)


@pytest.mark.parametrize(
    ("annotations", "message"),
    [
        ((Index, Read[Position]), "needs a parameter such as `Each"),
        ((Each[Heat], Read[Position]), r"cells, which have no `Read\[Position\]`"),
        ((Each[Heat], Entity), "cells, which have no `Entity`"),
        ((Each[Heat], Parent[Position]), "cells, which have no `Parent"),
        ((Each[Heat], Write[Heat]), "Keep one"),
        ((Each[Heat], Each[Heat]), "Keep one"),
        ((Each[Heat], Each[Line]), "Heat.value has 2 dimension"),
    ],
)
def test_what_does_not_go_with_each(annotations, message):
    def body(first, second): ...

    body.__annotations__ = dict(zip(("first", "second"), annotations, strict=True))
    with pytest.raises(DeclarationError, match=message):
        ecs.system(body)


def test_each_needs_a_resource_with_arrays_and_a_plain_system():
    with pytest.raises(DeclarationError, match="Tally has none"):
        Each[Tally]
    with pytest.raises(DeclarationError, match="a resource is needed"):
        Each[Position]
    with pytest.raises(DeclarationError, match="Use `@system`"):

        @ecs.job
        def once(cell: Each[Heat]): ...


@ecs.resource
class Hypercube:
    value: Annotated[NDArray[np.int64], 4]


def test_the_index_of_a_cell_in_four_dimensions(world, run):
    @ecs.system
    def number(cell: Each[Hypercube], at: Index):
        cell.value = 1000 * at[0] + 100 * at[1] + 10 * at[2] + at[3]

    world.set_resource(Hypercube(np.zeros((2, 3, 4, 5), np.int64)))
    run(number)
    expected = np.tensordot([1000, 100, 10, 1], np.indices((2, 3, 4, 5)), 1)
    np.testing.assert_array_equal(world.resource(Hypercube).value, expected)
