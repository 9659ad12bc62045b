"""Input as people write it. What is good works; what is bad gets a clear error and changes nothing."""

from __future__ import annotations

import dataclasses
import fractions
import typing

import numpy as np
import pandas as pd
import pytest
from kit import *

import ecsjobs as ecs
from ecsjobs import *


def test_postponed_annotations_name_local_classes_with_fields_in_any_script(world, run):
    @ecs.component
    class Körper:
        größe: f32 = 1.5
        速度: Vec2
        µ: i32  # the micro sign, which Python reads as a Greek letter

    def make_system():
        @ecs.system
        def wachsen(körper: Write[Körper], health: Read[Health] | None, time: "Read[Time]"):  # noqa: UP037
            körper.größe += körper.速度.x * time.dt
            körper.µ = 1 if health is None else 2

        return wachsen

    entity = world.spawn(Körper(速度=(2, 0)))
    run(make_system(), dt=0.5)
    assert world.get(entity, Körper) == Körper(2.5, (2, 0), 1)


def test_two_components_of_one_name_stay_apart(python, tmp_path):
    for module, fields in (("land", "x: ecs.f32"), ("sea", "depth: ecs.i8; x: ecs.f64")):
        source = f"import ecsjobs as ecs\n@ecs.component\nclass Position: {fields}\n"
        (tmp_path / f"{module}.py").write_text(source)
    script = """
        import land, sea
        import ecsjobs as ecs

        @ecs.system
        def launch(dry: ecs.Read[land.Position], wet: ecs.Write[sea.Position]):
            wet.x += dry.x

        world = ecs.World()
        both, dry = world.spawn(land.Position(2), sea.Position(1, 5)), world.spawn(land.Position(3))
        ecs.Schedule(launch).run(world)
        print(world.get(both, land.Position), world.get(both, sea.Position), world.has(dry, sea.Position))
    """
    assert python(script) == "Position(x=2.0) Position(depth=1, x=7.0) False"


def test_fields_may_have_the_names_that_the_library_uses(world, run):
    @ecs.component
    class Awkward:
        self: i32
        entity: i32
        count: i32
        value: i32
        size: i32
        f32: f32

    @ecs.system
    def add_up(a: Write[Awkward]):
        a.f32 = a.self + a.entity + a.count + a.value + a.size

    entity = world.spawn(Awkward(self=1, entity=2, count=3, value=4, size=5))
    run(add_up)
    assert world.get(entity, Awkward).f32 == 15


def test_dataclasses_and_inherited_fields_are_components(world):
    @ecs.component
    @dataclasses.dataclass
    class Base:
        x: f32 = 1.0
        marks: Buffer[i32] = dataclasses.field(default_factory=lambda: [7])
        LIMIT: typing.ClassVar[int] = 3

    @ecs.component
    class Derived(Base):
        y: f32 = 2.0

    entity = world.spawn(Derived(y=5))
    assert world.get(entity, Derived) == Derived(1, [7], 5)
    assert not world.has(entity, Base)


COLUMNS = {
    "list": [1, 2.0, 3],
    "tuple": (1, 2, 3),
    "range": range(1, 4),
    "float64": np.array([1.0, 2.0, 3.0]),
    "float16": np.array([1, 2, 3], np.float16),
    "uint64": np.array([1, 2, 3], np.uint64),
    "strided": np.array([[1.0, 9], [2, 9], [3, 9]])[:, 0],
    "reversed": np.array([3, 2, 1], np.float32)[::-1],
    "big-endian": np.array([1, 2, 3], ">f4"),
    "objects": np.array([1, 2.0, fractions.Fraction(3)], object),
    "unmasked": np.ma.array([1, 2, 3]),
    "pandas": pd.DataFrame({"x": [1.0, 2.0, 3.0]}, index=[7, 0, 1])["x"],
    "pandas nullable": pd.Series([1, 2, 3], dtype="Int64"),
    "pandas categorical": pd.Series([1, 2, 3], dtype="category"),
}


@pytest.mark.parametrize("column", COLUMNS.values(), ids=COLUMNS)
def test_any_column_of_numbers_fills_a_field(world, column):
    ids = world.spawn_batch(3, Position(x=column), Health(column))
    world.add(ids, Velocity(y=column), Burning(column), Trail(column))
    for number, entity in enumerate(ids, 1):
        held = [world.get(entity, kind) for kind in (Position, Health, Velocity, Burning, Trail)]
        assert held == [
            Position(number),
            Health(number),
            Velocity(0, number),
            Burning(number),
            Trail([1, 2, 3]),
        ]


@pytest.mark.parametrize("one", [int, np.int64, np.uint64, np.array, Entity])
def test_any_integer_is_an_id(world, one):
    entity, other = map(one, world.spawn_batch(2, Shield))
    world.add(entity, Target(other)), world.disable(entity, Shield), world.relate(entity, Likes, other)
    assert world.get(entity, Target).entity == other and world.query(Target)[entity].entity == other
    assert world.alive(entity) and world.has(entity, Shield) and not world.enabled(entity, Shield)
    assert world.targets(entity, Likes).tolist() == [other] and world.link(entity, Likes, other) == Likes()
    assert len(world.clone(entity)) == 1
    world.remove(entity, Target), world.despawn(other)
    assert entity not in world.query(Target) and not world.alive(other)


ID_LISTS = {
    "list": list,
    "tuple": tuple,
    "set": set,
    "iterator": iter,
    "keys": lambda ids: dict.fromkeys(ids).keys(),
    "uint64": lambda ids: ids.astype(np.uint64),
    "mixed": lambda ids: [np.uint64(ids[0]), int(ids[1]), ids[2]],
    "pandas": pd.Series,
    "pandas index": pd.Index,
}


@pytest.mark.parametrize("many", ID_LISTS.values(), ids=ID_LISTS)
def test_any_collection_of_ids_is_taken(world, many):
    *ids, spared = world.spawn_batch(4, Position)
    ids = np.array(ids)
    world.add(many(ids), Health([1, 2, 3]))
    world.remove(many(ids), Position)
    assert [world.get(e, Health).points for e in ids] == [1, 2, 3] and xs(world) == [0]
    world.despawn(many(ids))
    assert world.query(Entity).entities().tolist() == [spared]


@pytest.mark.parametrize("kind", [i8, i16, i32, i64, u8, u16, u32, u64])
def test_an_integer_field_holds_exactly_its_range(world, kind):
    Box = ecs.component(type("Box", (), {"__annotations__": {"value": kind}}))
    low, high = np.iinfo(kind).min, np.iinfo(kind).max
    ids = [*world.spawn_batch(2, Box([low, high])), world.spawn(Box(low)), world.spawn(Box(high))]
    for beyond in (low - 1, high + 1, float(2 * (high + 1))):
        for attempt in (
            lambda value: world.spawn(Box(value)),
            lambda value: world.spawn_batch(2, Box([0, value])),
            lambda value: setattr(world.get(ids[0], Box), "value", value),
        ):
            with pytest.raises(FieldError, match=f"Box.value .* It holds {low} to {high}"):
                attempt(beyond)
    assert [box.value for box in world.query(Box)] == [low, high] * 2


class Scene:
    """A world with something of everything, and all that shows whether a call has touched it."""

    def __init__(self):
        self.world = world = ecs.World(chunk_bytes=256)
        self.ids = world.spawn_batch(3, Position([1, 2, 3]), Health, Mind, Body, Trail([1]), Shield, Target)
        self.one, self.bare, self.dead = self.ids[0], world.spawn(), world.spawn()
        world.relate(self.ids[1], ChildOf, self.one)
        world.despawn(self.dead)
        (self.lent,) = world.query(Position).arrays()

    def state(self):
        world = self.world
        world.check()
        return (
            world.digest(),
            world.query(Entity).entities().tolist(),
            world.copy().spawn_batch(3).tolist(),
            world.copy().receive(Hit),
            len(world._store.objects),
            self.lent.x.flags.writeable,
        )

    def refuses(self, call, error, message):
        before = self.state()
        with pytest.raises(error, match=message):
            call()
        assert self.state() == before


BAD_VALUES = [
    (Health, "points", 2**31, "wider type"),
    (Health, "points", 1.5, "Round it"),
    (Health, "points", float("nan"), "It holds"),
    (Health, "points", float("inf"), "It holds"),
    (Health, "points", "7", "Give it a number"),
    (Health, "points", np.str_("7"), "Give it a number"),
    (Health, "points", np.timedelta64(7, "s"), "Give it a number"),
    (Health, "points", np.ma.masked, "masked"),
    (Position, "x", "1.5", "Give it a number"),
    (Position, "x", np.str_("1.5"), "Give it a number"),
    (Position, "x", b"1", "Give it a number"),
    (Position, "x", None, "Give it a number"),
    (Position, "x", 1j, "Give it a number"),
    (Position, "x", np.complex64(1j), "Give it a number"),
    (Position, "x", np.ma.masked, "masked"),
    (Position, "x", pd.NA, "Give it a number"),
    (Position, "x", 1e39, "wider type"),
    (Position, "x", 10**400, "wider type"),
    (Position, "x", [1.0, 2.0], "Give"),
    (Position, "x", np.zeros(1), "Give"),
    (Position, "x", np.zeros((3, 1)), "Give"),
    (Position, "x", [1, [2], 3], "differ in length"),
    (Mind, "mood", 3, "member of Mood"),
    (Mind, "awake", 2, "It holds 0 to 1"),
    (Target, "entity", None, "Give it a number"),
    (Body, "place", Vec2(1, 2), "Give"),
    (Body, "place", "abc", "Give it a number"),
    (Body, "weights", [1, 2, 3, 4], "Give"),
    (Trail, "marks", 5, "Give it a list"),
    (Trail, "marks", "12", "Give it a number"),
    (Trail, "marks", np.array(5), "Give it a list"),
    (Trail, "marks", [1, 2**40], "wider type"),
    (Trail, "marks", [[1], [2]], "2 lists for 3|Give it a list"),
    (Trail, "marks", [[1, [2]], [2], [3]], "differ in length"),
]
WAYS_TO_STORE = {
    "spawn": lambda s, kind, field, value: s.world.spawn(Name(), Burning, kind(**{field: value})),
    "spawn_batch": lambda s, kind, field, value: s.world.spawn_batch(3, Name(), kind(**{field: value})),
    "add": lambda s, kind, field, value: s.world.add(s.one, Velocity, kind(**{field: value})),
    "add to many": lambda s, kind, field, value: s.world.add(s.ids, Name, kind(**{field: value})),
    "handle": lambda s, kind, field, value: setattr(s.world.get(s.one, kind), field, value),
}


@pytest.mark.parametrize(("kind", "field", "value", "fix"), BAD_VALUES, ids=lambda given: f"{given!r:.24}")
def test_a_bad_value_is_refused_by_component_field_and_fix(kind, field, value, fix):
    scene = Scene()
    for store in WAYS_TO_STORE.values():
        message = rf"{kind.__name__}\.{field} .*({fix})"
        scene.refuses(lambda: store(scene, kind, field, value), FieldError, message)  # noqa: B023


def test_an_unknown_field_is_refused_with_a_guess():
    scene = Scene()
    for store in WAYS_TO_STORE.values():
        message = "Health has no field `point`. Did you mean `points`"
        scene.refuses(lambda: store(scene, Health, "point", 1), FieldError, message)  # noqa: B023


class Undeclared:
    x: f32


class Subclass(Position): ...


@ecs.resource
class Pair:
    first: i8
    second: i8


@ecs.component(storage="object")
class Uncopyable:
    def __deepcopy__(self, memo):
        raise OSError("no copies")


BAD_CALLS = {
    "w.spawn(Position, Undeclared)": (
        DeclarationError,
        "Undeclared is not a component. Put `@ecs.component`",
    ),
    "w.add(one, Velocity, Undeclared())": (DeclarationError, "Put `@ecs.component`"),
    "w.spawn(Subclass(1))": (DeclarationError, "Subclass is not a component"),
    "w.query(Undeclared)": (DeclarationError, "Put `@ecs.component`"),
    "w.set_resource(Undeclared())": (DeclarationError, "Put `@ecs.resource`"),
    "w.send(Undeclared())": (DeclarationError, "Put `@ecs.event`"),
    "w.relate(one, Undeclared, bare)": (DeclarationError, "Put `@ecs.relation`"),
    "w.spawn(Position, Position(1))": (DeclarationError, "Position twice"),
    "w.spawn([Position, Health])": (DeclarationError, "its own argument"),
    "w.spawn(Tally)": (DeclarationError, "Tally is a resource"),
    "w.spawn(Position(1, 2, 3))": (FieldError, r"3 values for the fields \(x, y\)"),
    "w.resource(Position)": (DeclarationError, "Position is a component"),
    "w.spawn_batch(Position)": (ValueError, "`count`"),
    "w.spawn_batch(-1, Position)": (ValueError, "`count`"),
    "w.spawn_batch(2.5, Position)": (ValueError, "`count`"),
    "w.spawn_batch(10**12, Name)": (LimitError, "at most"),
    "w.spawn_batch(2, Position, Uncopyable())": (OSError, "no copies"),
    "w.add([one, dead], Velocity)": (DeadEntityError, "index=4"),
    "w.add(dead, Velocity)": (DeadEntityError, "index=4"),
    "w.add(dead, Name())": (DeadEntityError, "index=4"),
    "w.add(0, Velocity)": (DeadEntityError, "NO_ENTITY"),
    "w.add(Velocity, one)": (DeclarationError, "Expected a component"),
    "w.remove([one, dead], Health)": (DeadEntityError, "index=4"),
    "w.remove(dead, Health)": (DeadEntityError, "index=4"),
    "w.remove(one, 'Health')": (DeclarationError, "Expected a component"),
    "w.get(dead, Health)": (DeadEntityError, "index=4"),
    "w.get(bare, Health)": (MissingComponentError, "no Health"),
    "w.get(bare, Burning)": (MissingComponentError, "no Burning"),
    "w.get(ids, Health)": (DeclarationError, "an entity's id"),
    "w.get(one, [Health, Position])": (DeclarationError, "Expected a component"),
    "w.get(one, Read[Health])": (DeclarationError, "Expected a component"),
    "w.despawn(None)": (DeclarationError, "ids"),
    "w.despawn(True)": (DeclarationError, "id"),
    "w.despawn('12')": (DeclarationError, "ids"),
    "w.despawn(b'12')": (DeclarationError, "ids"),
    "w.despawn(float(one))": (DeclarationError, "id"),
    "w.despawn([one, 1.5])": (DeclarationError, "id"),
    "w.despawn([one, None])": (DeclarationError, "id"),
    "w.despawn([one, [bare, bare]])": (DeclarationError, "id"),
    "w.despawn({one, 'text'})": (DeclarationError, "id"),
    "w.despawn(ids > 0)": (DeclarationError, r"ids\[mask\]"),
    "w.despawn([True, False])": (DeclarationError, r"ids\[mask\]"),
    "w.disable(one, Health)": (DeclarationError, "enableable=True"),
    "w.disable([one, bare], Shield)": (MissingComponentError, "no Shield"),
    "w.disable([one, dead], Shield)": (DeadEntityError, "index=4"),
    "w.enabled(one, Health)": (DeclarationError, "enableable=True"),
    "w.clone(dead)": (DeadEntityError, "index=4"),
    "w.clone(one, -1)": (ValueError, "`count`"),
    "w.clone(one, 10**12)": (LimitError, "at most"),
    "w.merge(None)": (DeclarationError, "takes a World"),
    "w.set_resource(Pair(1, 300))": (FieldError, "Pair.second"),
    "w.send(Hit('much'))": (FieldError, "Hit.amount"),
    "w.relate(one, Likes, dead)": (DeadEntityError, "index=4"),
    "w.relate(ids, Likes, [one, one, dead])": (DeadEntityError, "index=4"),
    "w.relate(ids, Likes, ids[:2])": (ValueError, "3 sources and 2 targets"),
    "w.relate(ids, Likes([1, 2]), one)": (FieldError, "Likes.strength"),
    "w.relate(one, bare, Likes)": (DeclarationError, "Expected a relation"),
    "w.relate(one, ChildOf, ids[1])": (CycleError, "cycle"),
    "w.link(one, Likes, bare)": (KeyError, "no Likes link"),
    "w.link(one, Likes, None)": (DeclarationError, "an entity's id"),
    "w.get(one, Trail).marks.extend([1, 'a'])": (FieldError, "Trail.marks"),
    "setattr(w.get(one, Body).place, 'x', 1e39)": (FieldError, "wider type"),
    "setattr(lent, 'x', [1, 2])": (FieldError, "Position.x"),
    "w.forget('nobody')": (ValueError, "nobody"),
    "Schedule().run(w, frames=-1)": (ValueError, "`frames`"),
    "Schedule().run(w, dt=float('nan'))": (ValueError, "`dt`"),
}


@pytest.mark.parametrize("call", BAD_CALLS)
def test_a_call_that_raises_has_changed_nothing(call):
    scene = Scene()
    scene.refuses(lambda: eval(call, globals() | vars(scene) | {"w": scene.world}), *BAD_CALLS[call])


@pytest.mark.parametrize("seed", ["1", 1.5, None])
def test_a_seed_is_a_whole_number(seed):
    with pytest.raises(ValueError, match=f"^`seed` is a whole number, not {seed!r}"):
        ecs.World(seed=seed)


BAD_DECLARATIONS = {
    "@component\nclass C: name: str": 'C.name: str is not a field type.*storage="object"',
    "@component\nclass C: x: Missing": "C.x: name 'Missing' is not defined",
    "@component\nclass C: x = 1.0": "C.x has no type",
    "@component\nclass C: x: i8 = 300": "A default is wrong: C.x",
    "@component\nclass C: x: Array[f32]": "positive length",
    "@component\nclass C: x: Buffer[str]": "holds numbers or Entity",
    "@component\nclass C: x: np.typing.NDArray[np.float32]": "only a resource",
    "@component\nclass C:\n def __init__(self): ...": "its own `__init__`",
    "@component(storage='dense')\nclass C: ...": "`storage` is one of",
    "@component\n@resource\nclass C: ...": "declared twice",
    "@event\nclass C: x: Buffer[i32]": "fixed size",
    "@relation(on_despawn='keep')\nclass C: ...": "`on_despawn` is one of",
    "@system\ndef f(pos): ...": "`f`: parameter `pos`: it needs an annotation",
    "@system\ndef f(pos: Position): ...": r"`pos: Read\[Position\]`",
    "@system\ndef f(pos: Read[Undeclared]): ...": "Put `@ecs.component`",
    "@system\ndef f(pos: Read[Position], dt: float): ...": r"Read\[Time\]",
    "@system\ndef f(a: Read[Position], b: Write[Position]): ...": "asked for twice",
    "@system\ndef f(material: Write[Material]): ...": "Material is shared",
    "@system\ndef f(name: Read[Name]): ...": "python=True",
    "@system\ndef f(e: Entity, time: Write[Time]): ...": "set by the schedule",
    "@system\ndef f(e: Entity, hits: Receive[Hit]): ...": "Use `@job`",
    "@system\ndef f(e: Entity, new: Added[Health]): ...": "Use `@job`",
    "@system\ndef f(e: Entity, frozen: With[Frozen]): ...": "Give it to the decorator",
    "@system\ndef f(time: Read[Time]): ...": "names no entities",
    "@system(Frozen)\ndef f(e: Entity): ...": r"With\[Frozen\]",
    "@system(Health(3))\ndef f(e: Entity): ...": "Only a shared component's value",
    "@system(Without[Health])\ndef f(h: Read[Health]): ...": "nothing would match",
    "@system(Changed[Health])\ndef f(p: Parent[Health]): ...": "does not go with `Changed`",
    "@job\ndef f(pos: Read[Position]): ...": r"Query\[Read\[Position\]\]",
    "@job\ndef f(q: Query[Position]): ...": "Say how the query uses Position",
    "@job\ndef f(world: World): ...": r"only `@job\(python=True\)`",
    "def f(pos: Write[Position]): ...\nSchedule(f)": "Put `@ecs.system`",
}


@pytest.mark.parametrize("source", BAD_DECLARATIONS)
def test_a_wrong_declaration_says_what_to_write(source):
    with pytest.raises(DeclarationError, match=BAD_DECLARATIONS[source]):
        exec(source, dict(globals()))
