"""`repr(world)` and `world.inspect`."""

from kit import *

import ecsjobs as ecs
from ecsjobs import Changed, ChildOf, Read, Vec3, Write


def test_a_world_lists_its_tables_largest_first(world):
    assert repr(world) == "World: 0 entities in 0 tables"
    hero = world.spawn(Material(3), Burning)
    crowd = world.spawn_batch(1000, Position, Health)
    world.relate(crowd[:2], Likes, hero)
    world.despawn(world.spawn(Socket, Frozen))
    world.set_resource(Tally(1))
    assert repr(world).splitlines() == [
        "World: 1,001 entities in 3 tables",
        "   rows   bytes  holding",
        "  1,000  20,000  Health, Position",
        "      1       8  Material(id=3)",
        "      1      12  Socket (despawned)",
        "      1      12  Burning (sparse)",
        "      2      72  Likes (links)",
        "Resources: Tally",
    ]


def test_many_tables_are_summed_up(world):
    world.spawn_batch(100, Material(list(range(100))))
    assert repr(world).splitlines()[-1].split() == ["70", "560", "...", "70", "more", "tables"]


def test_inspect_shows_every_component_value_and_link(world):
    child = world.spawn()
    hero = world.spawn(
        Body(place=Vec3(1, 2, 3), weights=[0.1, 0, 0]),
        Trail(list(range(100)), [child]),
        *(Burning, Frozen, Material(3), Mind(Mood.ANGRY), Name("Urist"), Shield),
    )
    world.disable(hero, Shield)
    world.relate(child, ChildOf, hero)
    world.relate(hero, Likes(0.5), child)
    assert str(world.inspect(hero)).splitlines() == [
        "Entity(index=1, generation=1): alive",
        f"  Body(place={Vec3(1, 2, 3)!r}, heading={ecs.Vec2(0, 0)!r}, weights=[0.1, 0.0, 0.0])",
        "  Burning(heat=1.0)",
        "  Frozen",
        "  Material(id=3)",
        "  Mind(mood=<Mood.ANGRY: 5>, awake=True)",
        "  Name(text='Urist')",
        "  Shield(power=3) (off)",
        f"  Trail(marks=[0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, ... 100 in all], friends=[{child!r}])",
        f"  ChildOf <- {child!r}",
        f"  Likes -> {child!r} with Likes(strength=0.5)",
    ]


def test_inspect_tells_the_dead_from_those_awaiting_cleanup(world):
    gone, lingering = world.spawn(Health), world.spawn(Health, Socket(4))
    world.despawn([gone, lingering])
    assert str(world.inspect(gone)) == f"{gone!r}: not alive"
    assert str(world.inspect(lingering)) == f"{lingering!r}: despawned, awaiting cleanup\n  Socket(number=4)"


def test_looking_counts_as_no_change(world):
    @ecs.system(Changed[Body, Name], python=True)
    def count(body: Read[Body], tally: Write[Tally]):
        tally.value += 1

    hero, schedule = world.spawn(Body, Name), ecs.Schedule(count)
    schedule.run(world)
    assert "weights" in str(world.inspect(hero))
    schedule.run(world)
    assert world.resource(Tally).value == 1


def test_in_a_notebook_users_text_stays_text(world):
    odd = ecs.component(type("<script>", (), {}))
    hero = world.spawn(odd, Name("<img>"))
    world.set_resource(ecs.resource(type("<b>", (), {})))
    page = world._repr_html_() + world.inspect(hero)._repr_html_()
    for name in ("script", "img", "b"):
        assert f"&lt;{name}&gt;" in page
        assert f"<{name}>" not in page
