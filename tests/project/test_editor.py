"""What an editor completes. `tests/typed` runs the type checkers."""

from pathlib import Path

import pytest

jedi = pytest.importorskip("jedi")

PREAMBLE = """
import ecsjobs as ecs
from ecsjobs import Commands, Parent, Query, Read, Receive, Rng, Send, Sum, Time, Vec2, Write, f32

@ecs.component
class Position:
    x: f32
    y: f32

@ecs.component(storage="sparse")
class Boost:
    push: Vec2

@ecs.resource
class Score:
    points: int

@ecs.event
class Hit:
    damage: f32

world = ecs.World()

@ecs.system
"""


@pytest.mark.parametrize(
    ("source", "names"),
    [
        ("def f(pos: Write[Position]):\n    pos.", "x y"),
        ("def f(pos: Read[Position]):\n    pos.", "x y"),
        ("def f(pos: ecs.Read[Position] | None):\n    pos.", "x y"),
        ("def f(pos: Parent[Position]):\n    pos.", "x y"),
        ("def f(boost: Read[Boost]):\n    boost.push.", "x y length normalized"),
        ("def f(score: Sum[Score]):\n    score.", "points"),
        ("def f(time: Read[Time]):\n    time.", "dt elapsed frame"),
        ("def f(commands: Commands):\n    commands.", "spawn despawn add remove"),
        ("def f(rng: Rng):\n    rng.", "uniform normal"),
        ("def f(others: Query[Read[Position]]):\n    others.", "single within nearest"),
        ("def f(hits: Send[Hit]):\n    hits.", "send"),
        ("def f(hits: Receive[Hit]):\n    for hit in hits:\n        hit.", "damage"),
        ("def f(): ...\nworld.get(1, Position).", "x y"),
        ("def f(): ...\nworld.resource(Score).", "points"),
    ],
)
def test_an_editor_completes(source, names, tmp_path_factory, monkeypatch):
    monkeypatch.setattr(jedi.settings, "cache_directory", tmp_path_factory.getbasetemp() / "jedi")
    project, environment = jedi.Project(Path(__file__).parents[2]), jedi.InterpreterEnvironment()
    offered = jedi.Script(PREAMBLE + source, project=project, environment=environment).complete()
    assert set(names.split()) <= {completion.name for completion in offered}
