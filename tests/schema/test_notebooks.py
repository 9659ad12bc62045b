"""Cells that are run again, in a namespace named `__main__`."""

import pickle
import sys
import textwrap
import types

import pytest

import ecsjobs as ecs
from ecsjobs.schema import redeclaring

CLASSES = """
import dataclasses, enum
from ecsjobs import *

try:
    import no_such_module
except ImportError:
    pass

class Mode(enum.IntEnum):
    OFF = 0
    ON = 1

class Describes:
    def words(self):
        return "old"

@component
class P(Describes):
    x: f32 = 1.0
    mode: Mode = Mode.ON

    def speed(self):
        return 1.0

    def words(self):
        return super().words()

@component(storage="object")
@dataclasses.dataclass(frozen=True, slots=True)
class Name:
    text: str

@resource
class Score:
    points: i32

@event
class Hit:
    points: i32

@relation
class Likes: ...
"""
SYSTEMS = """
@job
def move(all: Query[Entity, Write[P]], hits: Receive[Hit], likes: Links[Likes], score: Write[Score]):
    for e, p in all:
        if p.mode == Mode.ON:
            p.x += p.speed()
        for hit in hits:
            score.points += hit.points + len(likes.targets(e))
"""
WORLD = """
world = World()
hero = world.spawn(P, Name("a"))
world.relate(hero, Likes, world.spawn())
world.set_resource(Score(100))
"""


@pytest.fixture
def book(monkeypatch):
    main = types.ModuleType("__main__")
    monkeypatch.setitem(sys.modules, "__main__", main)
    monkeypatch.setattr(redeclaring, "_versions", {})
    main.run = lambda *cells: [exec(textwrap.dedent(cell), vars(main)) for cell in cells]
    main.run(CLASSES, SYSTEMS, WORLD)
    return main


@pytest.mark.parametrize("compiled", [True, False])
def test_the_model_goes_on_after_its_classes_are_declared_again(book, compiled, tmp_path):
    world, hero, old = book.world, book.hero, ecs.Schedule(book.move)
    old.run(world, compiled=compiled)
    digest, handle = world.digest(), world.get(hero, book.P)
    book.run(CLASSES)
    assert world.digest() == digest
    assert handle.mode is book.Mode.ON and world.get(hero, book.Name) == book.Name("a")
    world.send(book.Hit(10))
    old.run(world, compiled=compiled)
    assert (handle.x, world.resource(book.Score).points) == (3, 111)

    book.run(CLASSES.replace("return 1.0", "return 10.0").replace("= 1.0", "= 5.0").replace("old", "new"))
    other = world.spawn(book.P)
    ecs.Schedule(book.move).run(world, compiled=compiled)
    assert (handle.x, world.get(other, book.P).x, handle.words()) == (13, 15, "new")

    world.save(tmp_path / "world.ecs", allow_pickle=True)
    listed = [book.P, book.Name, book.Score, book.Hit, book.Likes]
    for twin in (ecs.World.load(tmp_path / "world.ecs", listed, True), pickle.loads(pickle.dumps(world))):
        assert twin.digest() == world.digest()


@pytest.mark.parametrize(
    ("before", "after", "change"),
    [
        ("x: f32 = 1.0", "x: f64 = 1.0", "P .*`x` was f32 and is f64"),
        ("x: f32 = 1.0", "x: f32 = 1.0\n    y: f32", "P .*`y` is new"),
        ("ON = 1", "ON = 2", "P .*Mode has other members"),
        ("Score:\n    points: i32", "Score:\n    points: i64", "Score .*`points` was i32"),
        ("Hit:\n    points: i32", "Hit:\n    points: i64", "Hit .*`points` was i32"),
        ("@relation", "@relation(many=True)", "Likes .*many is True"),
    ],
)
def test_a_class_that_changed_is_named_with_what_to_run(book, before, after, change):
    ecs.Schedule(book.move).run(book.world, compiled=False)
    book.run(CLASSES.replace(before, after), SYSTEMS)
    with pytest.warns(RuntimeWarning, match=f"{change}.*Run again the cells"):
        ecs.Schedule(book.move).run(book.world, compiled=False)
    book.run(WORLD)
    ecs.Schedule(book.move).run(book.world, compiled=False)
    assert book.world.get(book.hero, book.P).x == 2


def test_no_file_is_written_with_two_versions_of_a_class(book, tmp_path):
    world, old, path = book.world, book.P, tmp_path / "world.ecs"
    book.run(CLASSES.replace("x: f32", "x: f64"))
    with pytest.raises(ecs.MissingComponentError, match=r"has no P\. P was declared again"):
        world.get(book.hero, book.P)
    with pytest.warns(RuntimeWarning):
        world.spawn(book.P(7))
    for _ in range(2):
        with pytest.raises(ecs.EcsError, match="two classes named P"):
            world.save(path, allow_pickle=True)
        world.remove(book.hero, old)
    assert not path.exists()
    fresh = ecs.World()
    fresh.merge(world)
    fresh.save(path, allow_pickle=True)
    assert ecs.World.load(path, [book.P, book.Name, book.Likes], True).query(book.P).single().x == 7
    book.run(CLASSES)  # undoing the edit
    assert book.P is old


def test_a_wrong_default_leaves_the_class_as_it_was(book):
    with pytest.raises(ecs.DeclarationError, match="default"):
        book.run(CLASSES.replace("= 1.0", "= 'a'").replace("return 1.0", "return 2.0"))
    assert (book.P().x, book.P().speed()) == (1, 1)


def test_an_object_class_with_its_own_metaclass_is_declared_again(book):
    cell = "@component(storage='object')\nclass Side(enum.Enum):\n    LEFT = 'left'"
    book.run(cell, "world.add(hero, Side.LEFT)", cell)
    assert book.world.get(book.hero, book.Side).value == book.Side.LEFT.value == "left"


def test_classes_from_functions_loops_and_type_stay_distinct(book):
    cell = """
    def make():
        @component
        class Tag: ...
        return Tag

    @component
    class Tag: ...

    tags += [make(), make(), component(type("Tag", (), {})), component(type("Tag", (), {}))]
    for _ in range(2):
        @component
        class Tag: ...
        tags.append(Tag)
    """
    book.run("tags = []", cell, cell)
    assert len(set(book.tags)) == 12


def test_new_worlds_take_a_resources_new_default(book):
    columns = []
    for default in 1, 2:
        book.run(f"@resource\nclass Rates:\n    growth: f32 = {default}")
        columns.append(ecs.Worlds(ecs.World(), range(2)).column(book.Rates, "growth").tolist())
    assert columns == [[1, 1], [2, 2]]
