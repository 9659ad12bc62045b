"""examples/dwarves.py."""

import sys

import pytest

from examples import dwarves


def story(capsys, seed, **options):
    world = dwarves.muster(seed)
    dwarves.schedule.run(world, frames=dwarves.ROUNDS, **options)
    world.check()
    return capsys.readouterr().out.splitlines(), world


@pytest.mark.parametrize("seed", range(4))
def test_the_flyer_falls_only_to_the_spear(seed, capsys):
    lines, world = story(capsys, seed)
    turns = ["Flit takes to the air", "Brokk drops the axe for the spear", "Flit falls"]
    assert lines[-3:] == turns
    holder, thing = dwarves.fighter, dwarves.weapon

    def named(found):
        return [tuple(dwarves.name(world, e) for e in row) for row in zip(*found.values(), strict=True)]

    assert ("Brokk", "spear") in named(world.solve((holder, dwarves.Wields, thing)))
    assert named(world.solve((thing, dwarves.Weapon), (thing, dwarves.LocatedIn, holder))) == [
        ("axe", "hall")
    ]


def test_with_no_spear_the_flyer_survives():
    world = dwarves.muster(1)
    world.despawn(world.query(dwarves.Long).entities())
    flyer = world.query(dwarves.Wings).entities()[0]
    dwarves.schedule.run(world, frames=dwarves.ROUNDS)
    assert world.has(flyer, dwarves.Flying)


def test_the_story_is_the_same_on_any_workers_and_as_plain_python(capsys):
    told = [
        story(capsys, 1, **options)[0] for options in ({"workers": 1}, {"workers": 3}, {"compiled": False})
    ]
    assert told[0] == told[1] == told[2]


def test_those_outside_the_fortress_are_unhurt(capsys, monkeypatch):
    monkeypatch.setattr(sys, "argv", ["dwarves.py", "--seed", "2"])
    dwarves.main()
    *fight, standing = capsys.readouterr().out.splitlines()
    assert standing.endswith("Sindri (30), Lurk (10)")
    assert not [line for line in fight if "Sindri" in line or "Lurk" in line]
