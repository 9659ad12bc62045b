"""Commands that make many tables cost one look at the tables, not one for each."""

from kit import Health, Material, Tally

import ecsjobs as ecs
from ecsjobs import Commands, Read, Sum
from ecsjobs.runtime.bound_schedule import BoundSchedule


@ecs.job
def scatter(commands: Commands):
    for number in range(50):
        commands.spawn(Material(number), Health(1))


@ecs.system
def count(health: Read[Health], tally: Sum[Tally]):
    tally.value += health.points


def test_the_next_system_sees_fifty_new_tables_after_one_refresh(world, run, monkeypatch):
    seen, refresh = [], BoundSchedule.refresh
    monkeypatch.setattr(BoundSchedule, "refresh", lambda binding: (seen.append(len(world)), refresh(binding)))
    run(scatter, ecs.sync, count)
    assert (seen, world.resource(Tally).value) == ([0, 50], 50)
