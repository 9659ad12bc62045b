"""Events: each receiver gets each one once, in order, however seldom it runs."""

import numpy as np
import pytest
from kit import *

import ecsjobs as ecs
from ecsjobs import *
from ecsjobs.schema import limits


@ecs.job
def number_frames(hits: Send[Hit], time: Read[Time]):
    hits.send(Hit(time.frame + 1))


@ecs.job
def listen(hits: Receive[Hit], out: Write[Notes]):
    for hit in hits:
        out.seen.append(hit.amount)


@ecs.system
def strike(entity: Entity, health: Read[Health], hits: Send[Hit]):
    hits.send(Hit(health.points, entity))
    hits.send(Hit(amount=-health.points))


def amounts(world):
    return [hit.amount for hit in world.receive(Hit)]


def pending_bytes(world):
    (channel,) = world._store.events.channels.values()
    return channel.recent.size + sum(queue.log.size for queue in channel.queues.values())


@pytest.mark.parametrize(
    ("items", "heard"),
    [
        ([number_frames, listen], 101),
        ([listen, number_frames], 100),
        ([number_frames, group(listen, every=5)], 101),
        ([number_frames, group(listen, step=1 / 180)], 101),
        ([group(listen, step=1 / 180), number_frames], 100),
        ([number_frames, group(listen, run_if=lambda world: world.resource(Time).frame == 99)], 100),
    ],
    ids=["after", "before", "every fifth frame", "thrice a frame", "thrice, before", "once"],
)
def test_a_receiver_gets_each_event_once_however_often_it_runs(world, run, items, heard):
    run(items, frames=101)
    assert notes(world) == list(range(1, heard + 1))


def test_events_come_in_the_order_of_systems_then_entities_then_calls(world, run):
    @ecs.chunk_system
    def volley(health: Read[Health], hits: Send[Hit]):
        for points in health.points:
            hits.send(Hit(1000 + points))

    ids = [*world.spawn_batch(200, Health(np.arange(200))), world.spawn(Health(200), Frozen)]
    world.send(Hit(7))
    schedule = run(strike, volley, number_frames, listen)
    assert notes(world) == [7, *(sign * n for n in range(201) for sign in (1, -1)), *range(1000, 1201), 1]
    assert [hit.victim for hit in world.receive(Hit) if hit.victim] == ids
    assert schedule.plan.stages[0].systems == ("strike", "volley", "number_frames")


def test_receivers_do_not_take_events_from_each_other(world, run):
    @ecs.job
    def add_up(hits: Receive[Hit], total: Write[Tally]):
        for place in range(len(hits)):
            total.value += hits[place].amount

    world.receive(Hit)
    run(add_up, number_frames, listen, frames=4)
    assert (notes(world), amounts(world), world.resource(Tally).value) == ([1, 2, 3, 4], [1, 2, 3, 4], 6)
    assert amounts(world) == []


def test_a_job_hears_its_own_events_on_its_next_run(world, run):
    @ecs.job
    def echo(heard: Receive[Hit], said: Send[Hit], out: Write[Notes]):
        for hit in heard:
            out.seen.append(hit.amount)
            said.send(Hit(2 * hit.amount))

    world.send(Hit(1))
    run(echo, frames=4)
    assert notes(world) == [1, 2, 4, 8]


def test_a_world_job_sends_and_receives_in_its_place(world, run):
    @ecs.job(python=True)
    def relay(world: World, heard: Receive[Hit], again: Receive[Hit]):
        assert heard == again
        for hit in heard:
            if hit.amount < 100:
                world.send(Hit(10 * hit.amount))

    run(number_frames, relay, listen, frames=3)
    assert notes(world) == [1, 10, 2, 100, 20, 3, 200, 30]


def test_a_new_receiver_starts_with_the_events_since_the_frame_before_began(world, run):
    sender = Schedule(number_frames)
    run(sender, frames=2)
    world.send(Hit(25))
    run(sender)
    world.send(Hit(35))
    run(number_frames, listen)
    assert notes(world) == [3, 35, 4]


def test_a_receiver_is_known_from_its_first_frame_and_not_before(world):
    sender, receiver = Schedule(number_frames), Schedule(group(listen, every=2))
    receiver.compile(world), receiver.run(world, frames=0)
    sender.run(world, frames=3)
    receiver.run(world, dt=0)
    sender.run(world, frames=3)
    receiver.run(world, frames=2, dt=0)
    assert notes(world) == [3, 4, 5, 6]


def test_world_receive_is_one_more_receiver(world, run):
    sender = run(number_frames, frames=2)
    world.send(Hit(25))
    run(sender)
    assert amounts(world) == [25, 3]
    run(sender, frames=50)
    world.send(Hit)
    assert amounts(world) == [*range(4, 54), 0]


def test_events_carry_every_fixed_kind_of_field_or_none(world, run):
    @ecs.event
    class Report:
        flag: bool
        place: Vec3
        mood: Mood
        votes: Array[u8, 3]
        weight: f64 = 0.1

    @ecs.event
    class Ping: ...

    @ecs.job
    def forward(reports: Receive[Report], again: Send[Report], pings: Receive[Ping], more: Send[Ping]):
        for report in reports:
            again.send(report)
        for _ in pings:
            more.send(Ping)
            more.send(Ping())

    report = Report(True, Vec3(1, 2, 3), Mood.ANGRY, [4, 5, 255])
    world.send(report), world.send(Ping)
    run(forward)
    assert (world.receive(Report), world.receive(Ping)) == ([report] * 2, [Ping()] * 3)


def test_with_no_receiver_nothing_accumulates(world):
    schedule = Schedule(number_frames)
    schedule.run(world, frames=3)
    early = pending_bytes(world)
    schedule.run(world, frames=10_000)
    assert pending_bytes(world) == early


def test_a_receiver_held_off_is_named_in_one_warning_and_loses_nothing(world):
    schedule = Schedule(number_frames, group(listen, run_if=lambda world: world.resource(Tally).value))
    schedule.run(world, frames=limits.PENDING_FRAMES)
    with pytest.warns(RuntimeWarning, match=r"`listen` has not read its Receive\[Hit\]") as caught:
        schedule.run(world, frames=10_000 - limits.PENDING_FRAMES)
    assert [warning.filename for warning in caught] == [__file__]
    world.set_resource(Tally(1))
    schedule.run(world)
    assert notes(world) == list(range(1, 10_002))


def test_a_receiver_that_is_forgotten_keeps_nothing(world):
    Schedule(number_frames, listen).run(world)
    world.receive(Hit)
    usual = pending_bytes(world)
    world.forget("listen"), world.forget("world.receive")
    Schedule(number_frames).run(world, frames=limits.PENDING_FRAMES + 10)
    assert pending_bytes(world) == usual


def test_a_failed_receiver_gets_its_events_again_and_unsent_ones_are_dropped(world, run):
    @ecs.job
    def fragile(heard: Receive[Hit], said: Send[Hit], divisor: Read[Tally], out: Write[Notes]):
        said.send(Hit(99))
        for hit in heard:
            out.seen.append(hit.amount // divisor.value)

    world.receive(Hit), world.send(Hit(6))
    schedule = Schedule(fragile)
    with pytest.raises(SystemFailed):
        run(schedule)
    world.set_resource(Tally(2))
    run(schedule)
    assert (notes(world), amounts(world)) == ([3], [6, 99])


def test_what_a_receiver_has_read_lives_in_the_world(world, run):
    schedule = run(listen, number_frames, frames=2)
    twin = world.copy()
    Schedule(listen).run(twin, frames=2, compiled=not run.compiled)
    run(schedule, frames=2)
    assert (notes(twin), notes(world)) == ([1, 2], [1, 2, 3])
