"""`collect`, against reading the world after each frame; and `until`."""

import gc
import pickle
from typing import Annotated

import numpy as np
import pandas as pd
import pytest
from kit import *
from numpy.typing import NDArray

import ecsjobs as ecs
from ecsjobs import *


@ecs.resource
class Weather:
    wind: Vec2
    mood: Mood
    rain: Annotated[NDArray[np.int16], 2]
    gusts: Buffer[f32]
    last: Array[u8, 2]


@ecs.job
def blow(weather: Write[Weather], time: Read[Time]):
    weather.wind = Vec2(time.frame, -1)
    weather.gusts.append(time.frame)
    weather.rain += 1
    weather.last[time.frame % 2] += 1


@ecs.system
def age(entity: Entity, health: Write[Health], rng: Rng, commands: Commands):
    health.points -= 1
    luck = rng.integers(0, 6)
    if luck == 0:
        commands.spawn(Health, Body, Trail([1, entity % 5]), Shield, Material(health.points % 3))
    elif luck == 1:
        commands.despawn(entity)
    elif luck == 2:
        commands.add(entity, Burning(health.points), Frozen)
    elif luck == 3:
        commands.disable(entity, Shield)


SCHEDULE = ecs.Schedule(blow, age)
QUERIES = [
    (Health,),
    (With[Burning],),
    (Burning, Read[Material] | None, Trail | None, Shield | None, Frozen | None),
    (Shield, Body, Trail, Material),
]


@pytest.mark.parametrize("terms", QUERIES)
def test_a_querys_history_is_its_export_after_each_frame(world, run, terms):
    world.spawn_batch(60, Health)
    twin, start, history = world.copy(), world.snapshot(), world.collect(world.query(*terms), every=2)
    run(SCHEDULE, frames=6)
    world.restore(start)
    for each in (world, twin):
        each.spawn(Health, Body, Trail, Shield, Material(0))  # so that the tables come in another order
    before, expected = len(history), []
    run(SCHEDULE, frames=9)
    for frame in range(9):
        SCHEDULE.run(twin)
        expected += [
            {"frame": frame} | row for row in twin.query(*terms).to_arrow().to_pylist() if frame % 2 == 0
        ]
    assert history.to_arrow().to_pylist()[before:] == expected and len(expected) > 10
    assert list(history.to_pandas().dtypes[1:].items()) == list(twin.query(*terms).to_pandas().dtypes.items())
    assert world.digest() == twin.digest()


def test_a_resources_history_has_every_kind_of_field(world, run):
    world.set_resource(Weather(rain=[[1, 2]]))
    history, clock = world.collect(Weather), world.collect(Time)
    run(SCHEDULE, frames=2)
    world.set_resource(Weather(mood=Mood.ANGRY, rain=np.zeros((2, 1))))
    run(SCHEDULE)
    assert history.to_arrow().to_pydict() == {
        "frame": [0, 1, 2],
        "Weather.wind.x": [0, 1, 2],
        "Weather.wind.y": [-1, -1, -1],
        "Weather.mood": [0, 0, 5],
        "Weather.rain": [[[2, 3]], [[3, 4]], [[1], [1]]],
        "Weather.gusts": [[0], [0, 1], [2]],
        "Weather.last": [[1, 0], [1, 1], [1, 0]],
    }
    assert history.to_pandas()["Weather.rain"][2].shape == (2, 1)
    assert clock.to_pandas()["Time.frame"].tolist() == [0, 1, 2]


def test_it_stops_when_closed_or_dropped_and_belongs_to_no_copy(world):
    schedule, history = ecs.Schedule(blow), world.collect(Tally, every=3)
    assert list(history.to_pandas()) == ["frame", "Tally.value"] and len(history) == 0
    for _ in range(50):  # through the fast path
        schedule.run(world, workers=1)
    for other in (world.copy(), pickle.loads(pickle.dumps(world)), ecs.Worlds(world, [1])):
        schedule.run(other, frames=9)
    pickled = pickle.dumps(history)
    for _ in range(2):
        history.close()
        schedule.run(world, frames=9)
    for each in (history, pickle.loads(pickled)):
        changed = each.to_pandas()
        changed.loc[0, "frame"] = 9
        pd.testing.assert_series_equal(each.to_pandas()["frame"], pd.Series(range(0, 50, 3), name="frame"))
    world.collect(Weather)
    gc.collect()
    schedule.run(world)
    assert world._store.collectors.open == [] and b"World" not in pickled


def test_one_of_many_worlds_has_a_history_of_its_own(world):
    worlds = ecs.Worlds(world, range(3))
    history = worlds[1].collect(Time)
    SCHEDULE.run(worlds, frames=4)
    assert len(history) == 4


def test_what_collect_refuses(world):
    for source, error, text in [
        (Health, DeclarationError, "world.query"),
        (world.resource(Tally), DeclarationError, "resource's class"),
        (world.query(Name), DeclarationError, "Python object"),
        (ecs.World().query(Health), EcsError, "another world"),
    ]:
        with pytest.raises(error, match=text):
            world.collect(source)
    with pytest.raises(ValueError, match="every"):
        world.collect(Tally, every=0)


def frame(world):
    return world.resource(Time).frame


@pytest.mark.parametrize("progress", [False, True])
def test_until_stops_after_the_first_frame_at_whose_end_it_holds(world, progress):
    for options, until, expected in [
        ({}, 70, 70),
        ({}, 0, 71),
        ({"frames": 5}, 99, 76),
        ({"frames": 0}, 0, 76),
    ]:
        SCHEDULE.run(world, until=lambda world: frame(world) >= until, progress=progress, **options)  # noqa: B023
        assert frame(world) == expected
    with pytest.raises(DeclarationError, match="function of the world"):
        SCHEDULE.run(world, until=True)


def test_each_of_many_worlds_stops_by_itself_and_the_lowest_failure_is_raised(world):
    @ecs.job
    def check(tally: Read[Tally], time: Read[Time]):
        if tally.value and time.frame == 3:
            raise ValueError

    worlds = ecs.Worlds(world, [2, 9, 5, 0, 30])
    worlds.set_resource(Tally([0, 1, 0, 0, 0]))
    with pytest.raises(SystemFailed) as caught:
        ecs.Schedule(check).run(worlds, frames=12, until=lambda world: frame(world) / world.seed >= 1)
    assert caught.value.world == 1 and worlds.column(Time, "frame").tolist() == [2, 3, 5, 1, 12]
