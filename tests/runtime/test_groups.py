"""`Time`, and groups that run on a condition, every few turns, or in fixed steps."""

import math
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from kit import *

import ecsjobs as ecs
from ecsjobs import *


@ecs.resource
class Clocked:
    times: Buffer[f64]


@ecs.job
def clock(time: Read[Time], out: Write[Clocked]):
    out.times.extend((time.dt, time.elapsed, float(time.frame)))


@ecs.system
def walk(pos: Write[Position], time: Read[Time]):
    pos.x += time.dt


def clocked(world):
    """The (dt, elapsed, frame) of each run since the last call."""
    times = np.reshape(world.resource(Clocked).times, (-1, 3)).tolist()
    world.set_resource(Clocked)
    return list(map(tuple, times))


def is_on(world):
    return world.resource(Tally).value


def test_time_starts_at_zero_and_advances_as_a_frame_ends_unless_dt_is_zero(world, run):
    schedule = Schedule(clock)
    for dt in (0, 0.5, 0.25, 0.0, np.float32(1)):
        run(schedule, dt=dt)
    assert clocked(world) == [(0, 0, 0), (0.5, 0, 0), (0.25, 0.5, 1), (0, 0.75, 2), (1, 0.75, 2)]
    assert world.resource(Time) == Time(1, 1.75, 3)


def test_run_if_is_asked_once_as_the_frame_starts(world, run):
    @ecs.job
    def flip(tally: Write[Tally]):
        tally.value = 1 - tally.value

    asked = []
    run(flip, sync, group(clock, run_if=lambda w: asked.append(w) or is_on(w), step=0.5), frames=4, dt=1)
    assert asked == [world] * 4
    assert clocked(world) == [(0.5, 0.5 * n, n) for n in range(4)]


def test_an_inner_condition_is_not_asked_while_the_outer_is_false(world, run):
    run(group(group(clock, run_if=lambda world: 1 / 0), run_if=is_on), frames=2)
    assert (clocked(world), world.resource(Time).frame) == ([], 2)


def test_a_condition_that_raises_stops_the_run_before_the_frame(world, run):
    world.spawn(Position)
    schedule = Schedule(walk, group(clock, run_if=lambda world: 1 / is_on(world)))
    with pytest.raises(ZeroDivisionError):
        run(schedule)
    world.set_resource(Tally(1)), world.spawn(Position)
    run(schedule, dt=1)
    assert (xs(world), clocked(world)) == ([1, 1], [(1, 0, 0)])


def test_every_runs_on_its_turns_with_the_time_since_it_last_ran(world, run):
    schedule = Schedule(group(clock, every=3))
    for dt in (1, 2, 4, 8, 16, 32, 64):
        run(schedule, dt=dt)
    assert clocked(world) == [(1, 0, 0), (14, 7, 3), (112, 63, 6)]


def test_turns_and_time_stand_still_while_the_condition_is_false(world, run):
    schedule = Schedule(group(clock, every=2, run_if=is_on))
    for on in (0, 1, 0, 0, 0, 1, 1):
        world.set_resource(Tally(on))
        run(schedule, dt=1)
    assert clocked(world) == [(1, 1, 1), (2, 6, 6)]


@pytest.mark.parametrize(
    ("rate", "step"), [(60, 0.1), (60, 1 / 60), (144, 1 / 30), (10, 0.02), (1000, 1 / 3)]
)
def test_rounding_loses_no_step(world, rate, step):
    schedule = Schedule(group(clock, step=step))
    for second in range(3):
        schedule.run(world, frames=rate, dt=1 / rate)
        numbers = range(round(second / step), round((second + 1) / step))
        assert clocked(world) == [(step, n * step, n) for n in numbers]
    assert world.resource(Time).frame == 3 * rate


@given(
    dts=st.lists(st.integers(0, 60), max_size=20),
    step=st.integers(1, 25),
    every=st.integers(1, 3),
    max_steps=st.integers(1, 4),
)
def test_steps_agree_with_exact_arithmetic(dts, step, every, max_steps):
    world, saved, waited = World(), Fraction(), 0
    schedule = Schedule(group(clock, step=step / 100, every=every, max_steps=max_steps))
    for turn, dt in enumerate(dts):
        schedule.run(world, dt=dt / 100, compiled=False)
        waited, due = waited + dt, 0
        if turn % every == 0:
            due, saved = divmod(saved + waited, step)
            waited, saved = 0, saved if due <= max_steps else 0
        assert len(clocked(world)) == min(due, max_steps)


@pytest.mark.parametrize("dt", [3600, 1e308])
def test_time_beyond_max_steps_is_dropped(world, run, dt):
    schedule = run(group(clock, step=1 / 60), dt=dt)
    assert len(clocked(world)) == 8
    run(schedule)
    assert clocked(world) == [(1 / 60, 8 / 60, 8)]


def test_groups_nest(world, run):
    world.spawn(Position)
    run(group(group(clock, step=0.25), group(walk, every=2), step=0.5), frames=2, dt=1)
    assert clocked(world) == [(0.25, n / 4, n) for n in range(8)]
    assert xs(world) == [0.5 + 1]


def test_nested_groups_of_the_same_members_count_their_own_turns(world, run):
    run(group(group(clock, every=2), every=3), frames=13, dt=1)
    assert clocked(world) == [(1, 0, 0), (6, 6, 6), (6, 12, 12)]


def test_neighbours_in_and_out_of_a_group_each_have_their_own_time(world, run):
    world.spawn_batch(100, Position)
    before, after = (ecs.system(walk, name=name) for name in ("before", "after"))
    run(before, group(walk, every=4), after, frames=6, dt=1)
    assert xs(world) == [6 + 5 + 6] * 100


def test_a_groups_memory_lives_in_the_world_under_its_members_names(world, run):
    def schedule():
        return Schedule(group(clock, every=3), group(walk, step=4))

    shared, other = schedule(), World()
    world.spawn(Position), other.spawn(Position)
    run(shared, frames=2, dt=1)
    shared.run(other, dt=1)
    twin = world.copy()
    for each in (world, twin):
        schedule().run(each, frames=2, dt=1)
        assert (clocked(each), xs(each)) == ([(1, 0, 0), (3, 3, 3)], [4])
    assert (clocked(other), xs(other)) == ([(1, 0, 0)], [0])


def test_empty_groups_just_run(world, run):
    run(group(), group(step=0.01), group(sync, every=2), clock, dt=1)
    assert clocked(world) == [(1, 0, 0)]


@pytest.mark.parametrize(
    "options",
    [
        *({"every": bad} for bad in (0, -1, 1.5, "2")),
        *({"step": bad} for bad in (0, -1, math.inf, math.nan, "1")),
        {"max_steps": 0},
        {"run_if": True},
        {"run_if": clock},
    ],
    ids=str,
)
def test_a_bad_option_is_named(options):
    with pytest.raises(ValueError, match=f"`{next(iter(options))}`"):
        group(clock, **options)


def test_progress_shows_a_bar_on_standard_error_and_changes_no_result(world, run, capsys):
    world.spawn(Position)
    twin, schedule = world.copy(), Schedule(walk, group(clock, every=7))
    run(schedule, frames=123, progress=True)
    shown = capsys.readouterr()
    assert shown.out == "" and "123/123" in shown.err
    schedule.run(twin, frames=123, compiled=run.compiled)
    assert capsys.readouterr() == ("", "") and twin.digest() == world.digest()
