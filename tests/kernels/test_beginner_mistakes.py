"""Likely first mistakes. Each gets an error that names the fix, and the fix works."""

import inspect
import textwrap
from typing import NamedTuple

import pytest

import ecsjobs as ecs
from ecsjobs.kernels import advice

PREAMBLE = """
import math, random, time as clock
import numpy as np
from ecsjobs import *

@component
class Position:
    x: f32
    y: f32

@component
class Velocity:
    x: f32
    y: f32

@component
class Frozen: ...

@resource
class Score:
    points: i32

@event
class Hit:
    damage: f32

class Plain: ...

world = World()
player = world.spawn(Position(1, 2), Velocity(3, 4))
score, everyone, seen = world.resource(Score), world.query(Position), []
"""
POS, BOTH = "pos: Write[Position]", "pos: Write[Position], vel: Read[Velocity]"
TIMED, DICE, ORDERS = f"{POS}, time: Read[Time]", f"{POS}, rng: Rng", "entity: Entity, commands: Commands"
PAIRS = "found: Query[Read[Position], Read[Velocity]]"


def body(parameters, lines, decorator="system"):
    lines = textwrap.indent(lines, "    ")
    return f"@{decorator}\ndef act({parameters}):\n{lines}\nSchedule(act).run(world)"


class Mistake(NamedTuple):
    wrong: str
    fix: str
    right: str


MOVES, STEPS = body(POS, "pos.x += 1"), body(TIMED, "pos.x += time.dt")
ROLLS, DESPAWNS = body(DICE, "pos.x = rng.random()"), body(ORDERS, "commands.despawn(entity)")
SPAWNS = body(ORDERS, "commands.spawn(Position(), Velocity())")
SCORES = body("score: Write[Score]", "score.points += 1", "job")
SENDS = body(f"{POS}, out: Send[Hit]", "out.send(Hit(1))")
LOOPS = body(PAIRS, "for pos, vel in found:\n    assert pos.x < vel.x", "job")
FILTERS, PRINTS = body(POS, "pos.x += 1", "system(Without[Frozen])"), body(POS, 'print("x", pos.x)')

DECLARING = {
    "a field with no type": Mistake(
        "@component\nclass A:\n    x = 0.0", "`x: float = 0.0`", "@component\nclass A:\n    x: float = 0.0"
    ),
    "a text field": Mistake(
        "@component\nclass A:\n    x: str",
        'storage="object"',
        '@component(storage="object")\nclass A:\n    x: str',
    ),
    "no @component": Mistake("world.spawn(Plain())", "`@ecs.component`", "world.spawn(component(Plain)())"),
    "@system on a class": Mistake("system(Plain)", "`@component`", "component(Plain)"),
    "no @system": Mistake(MOVES.removeprefix("@system"), "`@ecs.system`", MOVES),
    "no annotation": Mistake(body("pos", "pass"), "`pos: Read[Position]`", MOVES),
    "no annotation on commands": Mistake(body(f"{POS}, commands", "pass"), "`commands: Commands`", DESPAWNS),
    "a bare class": Mistake(body("pos: Position", "pass"), "`pos: Write[Position]`", MOVES),
    "round brackets": Mistake(body("pos: Write(Position)", "pass"), "`Write[Position]`", MOVES),
    "a method": Mistake(body(f"self, {POS}", "pass"), "Move it out of the class", MOVES),
    "dt as a parameter": Mistake(body(f"{POS}, dt: float", "pass"), "`time: Read[Time]`", STEPS),
    "a bare Time": Mistake(body(f"{POS}, time: Time", "pass"), "used: `time: Read[Time]`.", STEPS),
    "an int for an id": Mistake(body("entity: int", "pass"), "`entity: Entity`", DESPAWNS),
    "NumPy's generator": Mistake(body(f"{POS}, rng: np.random.Generator", "pass"), "`rng: Rng`", ROLLS),
    "a list for a query": Mistake(
        body("found: list[Position]", "pass", "job"), "Query[Read[Position]]", LOOPS
    ),
    "a filter as a parameter": Mistake(
        body(f"{POS}, _: Without[Frozen]", "pass"), "`@system(Without[Frozen])`", FILTERS
    ),
    "a filter by keyword": Mistake(
        body(POS, "pass", "system(without=Frozen)"), "`@system(Without[Frozen])`", FILTERS
    ),
    "filters in a list": Mistake(body(POS, "pass", "system([Without[Frozen]])"), "its own argument", FILTERS),
    "a system with no entities": Mistake(body("score: Write[Score]", "pass"), "`@job`", SCORES),
    "the world as a parameter": Mistake(body(f"{POS}, world: World", "pass"), "`Commands`", SPAWNS),
}
# Each of these would run, and do nothing or print nonsense.
SILENT = {
    "Time.dt": Mistake(body(POS, "pos.x += Time.dt"), "`time: Read[Time]` and use `time.dt`", STEPS),
    "a resource's class": Mistake(body(POS, "pos.x = Score.points"), "`score: Read[Score]`", SCORES),
    "assigning the parameter": Mistake(body(POS, "pos = Position(5, 5)"), "`pos.x = ...`", MOVES),
    "returning a component": Mistake(body(POS, "return Position(5, 5)"), "`Write[Position]`", MOVES),
    "returning an event": Mistake(body(POS, "return Hit(damage=1)"), "`out: Send[Hit]`", SENDS),
    "printing a component": Mistake(body(POS, "print(pos)"), 'print("x", pos.x)', PRINTS),
    "printing an f-string": Mistake(body(POS, "print(f'x {pos.x}')"), 'print("x", pos.x)', PRINTS),
}
IN_BODIES = {
    "writing through Read": Mistake(
        body("pos: Read[Position]", "pos.x += 1"), "`pos: Write[Position]`", MOVES
    ),
    "a field that is not there": Mistake(body(POS, "pos.z += 1"), "fields are: x, y", MOVES),
    "dt from nowhere": Mistake(body(POS, "pos.x += dt"), "`time: Read[Time]`", STEPS),
    "the wall clock": Mistake(body(POS, "pos.x += clock.time()"), "`time: Read[Time]`", STEPS),
    "all of Time": Mistake(body(TIMED, "pos.x += time"), "`time.dt`", STEPS),
    "adding components": Mistake(body(BOTH, "pos.x = pos + vel"), "Name a field", MOVES),
    "adding in place": Mistake(body(BOTH, "pos += vel"), "Assign each field", MOVES),
    "indexing a component": Mistake(body(POS, "pos[0] = 1"), "`pos.x`", MOVES),
    "Python's random": Mistake(body(POS, "pos.x = random.random()"), "`rng: Rng`", ROLLS),
    "randint": Mistake(body(DICE, "pos.x = rng.randint(0, 3)"), "integers(a, b)", ROLLS),
    "a method not called": Mistake(body(DICE, "pos.x = rng.random"), "add `()`", ROLLS),
    "the world from outside": Mistake(body(POS, "world.spawn(Position())"), "`Commands`", SPAWNS),
    "a query from outside": Mistake(body(POS, "pos.x = len(everyone)"), "`Query[...]` parameter", LOOPS),
    "a handle from outside": Mistake(body(POS, "score.points += 1"), "`Write[Score]`", SCORES),
    "setting a class": Mistake(body(POS, "Score.points += 1"), "`Write[Score]`", SCORES),
    "a global counter": Mistake("n = 0\n" + body(POS, "global n\nn += 1"), "in a resource", SCORES),
    "a global list": Mistake(
        body(POS, "seen.append(pos.x)"),
        "`python=True`",
        body(POS, "seen.append(pos.x)", "system(python=True)"),
    ),
    "Commands' class": Mistake(body(POS, "Commands.spawn(Position())"), "`commands: Commands`", SPAWNS),
    "another library's command": Mistake(
        body(ORDERS, "commands.destroy(entity)"), "despawn(entity)", DESPAWNS
    ),
    "a missing argument": Mistake(body(ORDERS, "commands.despawn()"), "despawn(entity)", DESPAWNS),
    "a method of an id": Mistake(body(ORDERS, "entity.despawn()"), "through `Commands`", DESPAWNS),
    "components in a list": Mistake(
        body(ORDERS, "commands.spawn([Position(), Velocity()])"), "own argument", SPAWNS
    ),
    "calling a sender": Mistake(body(f"{POS}, out: Send[Hit]", "out(Hit(1))"), "`.send(Hit(...))`", SENDS),
    "a query not looped over": Mistake(body(PAIRS, "found.x = 1", "job"), "Loop over it", LOOPS),
    "a pair not unpacked": Mistake(
        body(PAIRS, "for pos in found:\n    assert pos.x", "job"), "Unpack it", LOOPS
    ),
    "an id not asked for": Mistake(
        body(PAIRS, "for e, p, v in found:\n    pass", "job"), "Add `Entity`", LOOPS
    ),
    "an import inside": Mistake(body(POS, "import math\npos.x = math.e"), "top of the file", MOVES),
    "a format in an f-string": Mistake(body(POS, "print(f'{pos.x:.1f}')"), "`compiled=False`", PRINTS),
    "np.clip": Mistake(
        body(POS, "pos.x = np.clip(pos.x, 0, 1)"), "min(max(", body(POS, "pos.x = min(max(pos.x, 0), 1)")
    ),
    "a generator": Mistake(
        body(POS, "pos.x = sum(v for v in (1, 2))"),
        "list comprehension",
        body(POS, "pos.x = sum([v for v in (1, 2)])"),
    ),
    "max in a chunk": Mistake(
        body(POS, "pos.x = max(pos.x, 0)", "chunk_system"),
        "`np.maximum`",
        body(POS, "pos.x = np.maximum(pos.x, 0)", "chunk_system"),
    ),
}
FROM_PYTHON = {
    "an array for one entity": Mistake(
        "world.spawn(Position(np.zeros(4)))", "`spawn_batch`", "world.spawn_batch(4, Position(np.zeros(4)))"
    ),
    "spawning a resource": Mistake(
        "world.spawn(Score())", "`world.set_resource`", "world.set_resource(Score())"
    ),
    "an absent component": Mistake(
        "world.get(player, Frozen)", "`add` it first", "world.add(player, Frozen); world.get(player, Frozen)"
    ),
    "despawning in a loop": Mistake(
        "for e in world.query(Entity): world.despawn(e)",
        "`query.entities()`",
        "for e in world.query(Entity).entities(): world.despawn(e)",
    ),
}
MISTAKES = DECLARING | SILENT | IN_BODIES | FROM_PYTHON


def run_script(source, path):
    path.write_text(PREAMBLE + source, encoding="utf-8")
    exec(compile(PREAMBLE + source, path, "exec"), names := {"__name__": "game"})
    return names


@pytest.mark.parametrize("mistake", MISTAKES.values(), ids=MISTAKES)
def test_the_error_names_a_fix_that_works(mistake, tmp_path):
    with pytest.raises(ecs.EcsError) as caught:
        run_script(mistake.wrong, tmp_path / "game.py")
    message = str(caught.value)
    assert mistake.fix in message
    if mistake in (*SILENT.values(), *IN_BODIES.values()):
        place, line = message.splitlines()[1].split(maxsplit=1)
        number = int(place.removeprefix("game.py:"))
        assert (PREAMBLE + mistake.wrong).splitlines()[number - 1].endswith(f"    {line}")
    run_script(mistake.right, tmp_path / "fixed.py")


@pytest.mark.parametrize(
    ("parameters", "lines", "x"),
    [
        (POS, "pos.x = Position.x", 0),
        (f"{POS}, score: Write[Score]", "pos.x = score.points = Score.points", 0),
        (f"{POS}, found: Query[Read[Velocity]]", "pos.x = 7\nfor pos in found:\n    assert pos.x == 3", 7),
        (f"{POS}, commands: Commands", "pos.x = 5\nreturn commands.spawn(Frozen())", 5),
        (POS, "pos.x = 6\npos = pos.x\nassert pos == 6", 6),
        (f"{POS}, entity: Entity", "pos.x = 8\nprint(f'entity {entity}', pos.x)", 8),
    ],
)
def test_what_only_looks_like_a_mistake_runs(parameters, lines, x, tmp_path):
    names = run_script(body(parameters, lines), tmp_path / "game.py")
    assert names["world"].get(names["player"], names["Position"]).x == x


@pytest.mark.parametrize(("cls", "text"), [(ecs.Commands, advice.COMMANDS), (ecs.Rng, advice.RNG)])
def test_advice_lists_the_real_methods(cls, text):
    methods = [method for name, method in vars(cls).items() if inspect.isfunction(method) and name[0] != "_"]
    assert len(methods) == text.count("(")
    for method in methods:
        given = list(inspect.signature(method).parameters.values())[1:]
        names = ", ".join("*" * (each.kind is each.VAR_POSITIONAL) + each.name for each in given)
        assert f"{method.__name__}({names})" in text
