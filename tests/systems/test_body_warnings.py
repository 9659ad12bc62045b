"""Bodies that get a warning, and their near relatives that get none. Any other warning fails a test."""

from typing import Annotated

import pytest
from kit import Position, Velocity

import ecsjobs as ecs
from ecsjobs import Entity, Grid, Max, Min, Query, Read, Write, f32, i32


@ecs.resource
class Best:
    value: f32
    other: f32
    found: i32
    who: Entity

    def offer(self, value, entity):
        if value > self.value:
            self.value, self.who = value, entity


def with_its_entity(e: Entity, pos: Read[Position], best: Max[Best]):
    if pos.x > best.value:
        best.value, best.who = pos.x, e


def with_another_number(pos: Read[Position], best: Min[Best]):
    if pos.x >= best.value:
        return
    best.value = pos.x
    best.other = pos.y


def with_ties_broken(e: Entity, pos: Read[Position], best: Max[Best]):
    if pos.x > best.value or (pos.x == best.value and e < best.who):
        best.value = pos.x
        best.who = e


def in_a_method(e: Entity, pos: Read[Position], best: Max[Best]):
    best.offer(pos.x, e)


def each_field_by_itself(e: Entity, pos: Read[Position], best: Max[Best]):
    if pos.x > best.value:
        best.value = pos.x
    best.other = max(best.other, pos.y)
    best.who = max(best.who, e)
    best.found = 1


@pytest.mark.parametrize("body", [with_its_entity, with_another_number, with_ties_broken, in_a_method])
def test_a_value_folded_with_its_holder_warns(world, body):
    with pytest.warns(RuntimeWarning, match=r"with the best `value`, but `M..\[Best\]` folds each") as caught:
        ecs.Schedule(ecs.system(body)).run(world, compiled=body is with_its_entity)
    assert caught[0].filename == __file__


Near = Annotated[Query[Write[Position], Write[Velocity]], Grid(Position, cell=1.0)]


def push(pos):
    pos.y += 1


def crowd(near):
    return near.nearest(0, 0, 1)


def move_then_search(near: Near):
    for pos, _ in near:
        pos.x += 10
    near.nearest(0, 0, 1)


def move_between_searches(near: Near):
    for pos, _ in near:
        for other, _ in near.within(pos.x, pos.y, 1):
            other.x = other.x + 1


def in_helpers(near: Near):
    for pos, _ in near:
        push(pos)
    crowd(near)


def search_then_move(near: Near):
    for pos, _ in near.within(0, 0, 1):
        pos.x += 10


def write_another_component(near: Near):
    for pos, vel in near:
        for other, _ in near.within(pos.x, pos.y, 1):
            vel.x += other.x


@pytest.mark.parametrize("body", [move_then_search, move_between_searches, in_helpers])
def test_a_search_after_a_move_warns(world, body):
    with pytest.warns(RuntimeWarning, match=r"searches Grid\(Position, cell=1.0.*old places"):
        ecs.Schedule(ecs.job(body)).run(world, compiled=False)


def test_sound_bodies_get_no_warning(world):
    world.spawn(Position(0.5, 0), Velocity)
    jobs = map(ecs.job, (write_another_component, search_then_move))
    ecs.Schedule(*jobs, ecs.system(each_field_by_itself)).run(world, compiled=False)
    assert world.resource(Best).value == 10.5
