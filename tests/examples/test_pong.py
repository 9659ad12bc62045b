"""Pong against its rules, written as SQL."""

import contextlib
import sqlite3

import pytest

from ecsjobs import Read
from examples import pong

RULES = """
    UPDATE things SET x = x + vx * (1.0 / 30), y = y + vy * (1.0 / 30) WHERE tag = 'ball';
    UPDATE things SET vx = -abs(vx) WHERE tag = 'ball' AND x >= 502;
    UPDATE things SET vx = abs(vx) WHERE tag = 'ball' AND x <= 20;
    UPDATE things SET vy = -abs(vy) WHERE tag = 'ball' AND y >= 251;
    UPDATE things SET vy = abs(vy) WHERE tag = 'ball' AND y <= 5;
    UPDATE things SET y = max(0, min(206, (SELECT min(y) FROM things WHERE tag = 'ball') - 25))
        WHERE tag = 'racket';
"""


@pytest.mark.parametrize("compiled", [True, False], ids=["compiled", "python"])
@pytest.mark.parametrize(
    "more_balls", [[], [(300, 240, -310, 170), (90, 200, 50, -95)]], ids=["one", "three"]
)
def test_each_of_sixty_frames_agrees_with_sqlite(more_balls, compiled):
    world = pong.new_world()
    for x, y, vx, vy in more_balls:
        world.spawn(pong.Ball, pong.Position(x, y), pong.Velocity(vx, vy))
    things = world.query(Read[pong.Position], Read[pong.Velocity] | None)

    with contextlib.closing(sqlite3.connect(":memory:")) as database:
        database.execute("CREATE TABLE things (tag TEXT, x REAL, y REAL, vx REAL, vy REAL)")
        database.execute("INSERT INTO things VALUES ('racket', 5, 0, NULL, NULL), ('ball', 25, 25, 400, 260)")
        database.executemany("INSERT INTO things VALUES ('ball', ?, ?, ?, ?)", more_balls)
        for frame in range(60):
            pong.schedule.run(world, dt=1 / 30, workers=2, compiled=compiled)
            database.executescript(RULES)
            found = [
                (pos.x, pos.y, *((None, None) if vel is None else (vel.x, vel.y)))
                for pos, vel in map(things.__getitem__, sorted(things.entities()))
            ]
            assert found == database.execute("SELECT x, y, vx, vy FROM things ORDER BY rowid").fetchall(), (
                frame
            )
