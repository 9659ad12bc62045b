"""The fleet example's rules, against SciPy's rotations and brute force."""

import numpy as np
from scipy.spatial.transform import Rotation

from ecsjobs import ChildOf, Schedule
from examples import fleet
from examples.fleet import Blue, Body, Hull, Red, Turret


def test_the_battle_is_the_same_on_any_workers_and_turrets_go_down_with_their_ship():
    digests = set()
    for workers in (1, 2, 16):
        world = fleet.new_world(300, seed=2)
        fleet.schedule.run(world, frames=600, workers=workers)
        world.check()
        digests.add(world.digest())
    assert len(digests) == 1
    for side in (Red, Blue):
        assert 0 < len(world.query(Turret, side)) == 2 * len(world.query(Hull, side)) < 500


def test_turrets_ride_their_ships_and_hit_the_weakest_that_they_see_among_the_nearest():
    world = fleet.new_world(300)
    fleet.schedule.run(world, frames=200)
    turrets, enemies = world.query(Body, Turret, Red), world.query(Body, Hull, Blue)
    ships = [world.get(world.targets(each, ChildOf)[0], Body) for each in turrets.entities()]
    ship_turns = Rotation.from_quat([tuple(ship.turn) for ship in ships])
    places = turrets.column(Body, "place")
    mounted = [tuple(ship.place) for ship in ships] + ship_turns.apply(turrets.column(Turret, "offset"))
    np.testing.assert_allclose(places, mounted, atol=1e-3)

    world.add(turrets.entities(), Turret(turrets.column(Turret, "offset"), turrets.column(Turret, "tilt")))
    points, ups = (
        enemies.column(Hull, "points"),
        (ship_turns * Rotation.from_quat(turrets.column(Turret, "tilt"))).apply([0, 1, 0]),
    )
    Schedule(fleet.aim_reds).run(world)
    expected = []
    for place, up in zip(places, ups, strict=True):
        towards = enemies.column(Body, "place") - place
        distances = np.linalg.norm(towards, axis=1)
        nearest = np.argsort(distances)[: fleet.CANDIDATES]
        seen = [each for each in nearest if distances[each] <= fleet.RANGE and towards[each] @ up > 0]
        expected.append(enemies.entities()[min(seen, key=points.__getitem__)] if seen else 0)
    assert turrets.column(Turret, "target").tolist() == expected and len(set(expected)) > 20

    for turret, _ in world.query(Turret, Blue):
        turret.target = 0
    Schedule(fleet.fire).run(world)
    shots = np.array([expected.count(entity) for entity in enemies.entities()])
    damage = (points - enemies.column(Hull, "points")) / fleet.DAMAGE
    assert (0.499 * shots <= damage).all() and (damage <= 1.501 * shots).all()
