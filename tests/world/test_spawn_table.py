"""`spawn_table`, against the same entities spawned one at a time."""

import io
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.csv
import pytest
from kit import *

import ecsjobs as ecs
from ecsjobs import FieldError

READERS = {
    "pandas": pd.read_csv,
    "nullable": lambda file: pd.read_csv(file, dtype_backend="numpy_nullable"),
    "pandas on arrow": lambda file: pd.read_csv(file, dtype_backend="pyarrow"),
    "categories": lambda file: pd.read_csv(file).astype("category"),
    "objects": lambda file: pd.read_csv(file).astype(object),
    "polars": pl.read_csv,
    "polars categories": lambda file: pl.read_csv(file).cast({pl.String: pl.Categorical}),
    "lazy": lambda file: pl.read_csv(file).lazy(),
    "arrow": pyarrow.csv.read_csv,
    "dictionaries": lambda file: pyarrow.csv.read_csv(
        file, convert_options=pyarrow.csv.ConvertOptions(auto_dict_encode=True)
    ),
    "batch": lambda file: pyarrow.csv.read_csv(file).to_batches()[0],
}


@pytest.fixture(params=READERS)
def read(request):
    return lambda text: READERS[request.param](io.BytesIO(text.encode()))


def digest_of(*entities):
    world = ecs.World(seed=1, chunk_bytes=256)
    for components in entities:
        world.spawn(*components)
    return world.digest()


def test_a_csv_works_as_it_comes(world, read):
    table = read(
        "note,x, y,points,mood,awake,when,note\n"
        "a,1.5,2,3.0,ANGRY,true,2020-01-01,\n"
        ",-1,4,-7.0,CALM,false,,b\n"
        "c,0,6,9.0,5,true,2020-01-03,\n"
    )
    ids = world.spawn_table(table, Position, Health, Mind, Frozen, Burning(4))
    assert world.digest() == digest_of(
        (Position(1.5, 2), Health(3), Mind(Mood.ANGRY, True), Frozen, Burning(4)),
        (Position(-1, 4), Health(-7), Mind(Mood.CALM, False), Frozen, Burning(4)),
        (Position(0, 6), Health(9), Mind(Mood.ANGRY, True), Frozen, Burning(4)),
    )
    assert [world.get(entity, Health).points for entity in ids] == [3, -7, 9]


@pytest.mark.parametrize(
    ("text", "component", "message"),
    [
        ("x,y\n1,2\n3,\n", Position, "`y`, row 1, is missing"),
        ("points,z\n1,0\n2,0\n,0\n", Health, "`points`, row 2, is missing"),
        ("awake,z\ntrue,0\n,0\n", Mind, "`awake`, row 1, is missing"),
        ("points\n1\n2\n2.5\n4\n", Health, "`points`, row 2, does not fit.*2.5"),
        ("points\n1\n3000000000\n", Health, "`points`, row 1, does not fit.*wider"),
        ("x\n1\n2.5\nlots\n", Position, "`x`, row 2, does not fit.*'lots'"),
        ("mood\nCALM\nangry\n", Mind, "`mood`, row 1, is 'angry'.*`ANGRY`"),
        ("mood\n0\n5\n3\n", Mind, "`mood`, row 2, does not fit"),
        ("x,x\n1,2\n", Position, "two columns named `x`"),
        ("a,b\n1,2\n", Position, r"No field of Position.*`a`, `b`.*`Position\(\)`"),
        ("place\n1\n", Body, "`place`, row 0, is.*`place.x`"),
        ("place,place.x\n1,2\n", Body, "`place` or from `place.x`"),
        ("Frozen\ntrue\nfalse\n", Frozen, "`Frozen`, row 1, is False"),
        ("Frozen\n1\n0\n", Frozen, "`Frozen`, row 1, is 0"),
    ],
)
def test_a_bad_column_is_named_and_nothing_is_spawned(world, read, text, component, message):
    with pytest.raises(FieldError, match=message):
        world.spawn_table(read(text), Shield(), component)
    assert world.digest() == digest_of()


def test_a_bare_name_goes_to_the_one_field_that_has_no_other(world):
    table = pd.DataFrame({"x": [1], "Velocity.x": [2], "Position.y": [3]})
    with pytest.raises(FieldError, match=r"`y` could go to Position\.y or to Velocity\.y"):
        world.spawn_table(pd.DataFrame({"y": [1]}), Position, Velocity)
    world.spawn_table(table, Position, Velocity(y=9))
    assert world.digest() == digest_of((Position(1, 3), Velocity(2, 9)))


@pytest.mark.parametrize("library", ["pandas", "arrow", "polars", "polars to pandas"])
@pytest.mark.parametrize("count", [0, 3])
def test_it_takes_back_an_export(world, library, count):
    original = ecs.World(seed=1, chunk_bytes=256)
    for n in range(count):
        body = Body(Vec3(n, np.nan, 2), Vec2(3, n), [n, np.nan, np.inf])
        others = Trail(range(n), [2**62 + 1] * n), Material(n % 2), Burning(n), Shield(n), Target(2**62 + n)
        original.spawn(
            Position(n, np.nan), Velocity(-n), Mind(list(Mood)[n % 2], n == 1), body, Frozen, *others
        )
    classes = Position, Velocity, Mind, Body, Frozen, Trail, Material, Burning, Shield, Target
    query = original.query(*(ecs.Read[each] for each in classes))
    table = query.to_pandas() if library == "pandas" else query.to_arrow()
    table = table.sort_values("entity") if library == "pandas" else table.sort_by("entity")
    table = pl.from_arrow(table) if "polars" in library else table
    world.spawn_table(table.to_pandas() if "to pandas" in library else table, *classes)
    assert world.digest() == original.digest()


def test_exported_objects_are_copied_and_namesakes_told_apart(world):
    Twin = ecs.component(type("Position", (), {"__annotations__": {"x": f32}, "__module__": "other"}))
    first = world.spawn(Name("Ada"), Position(1), Twin(2))
    (second,) = world.spawn_table(world.query(Name, Position, Twin).to_pandas(), Twin, Name, Position)
    world.get(first, Name).text = "Bo"
    assert world.get(second, Name).text == "Ada"
    assert (world.get(second, Position).x, world.get(second, Twin).x) == (1, 2)


def test_any_index_and_any_other_column(world):
    table = pd.DataFrame([[1, {}, None, 1j, 5], [2, [], None, 2j, 6]], columns=["x", 0, ("a", 1), 0, "y"])
    world.spawn_table(table.set_axis(["b", "b"]), Position)
    world.spawn_table(table.set_index(["y", "x"]), Position)
    assert world.digest() == digest_of(*[(Position(1, 5),), (Position(2, 6),)] * 2)
    with pytest.raises(FieldError, match=r"row 1 \(index 'c'\)"):
        world.spawn_table(pd.DataFrame({"x": [1, None]}, ["b", "c"]), Position)


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame, pa.table])
def test_decimals_lists_and_some_axes(world, make):
    decimals = {"x": [Decimal("0.25"), Decimal("3.50")], "entity": [Decimal(2**62 + 1), Decimal(2)]}
    lists = {"heading": [[1, 2], [3, 4]], "place.y": [True, False], "marks": [[], [1.0, 2.0]]}
    world.spawn_table(make(decimals | lists), Position, Target, Body(Vec3(7, 8, 9)), Trail)
    assert world.digest() == digest_of(
        (Position(0.25), Target(2**62 + 1), Body(Vec3(7, 1, 9), Vec2(1, 2)), Trail()),
        (Position(3.5), Target(2), Body(Vec3(7, 0, 9), Vec2(3, 4)), Trail([1, 2])),
    )
    for column, message in [
        ({"weights": [[1, 2, 3], [1, 2]]}, "row 1, has 2 items"),
        ({"weights": [[1.0, 2.0, 3.0], [1.0, None, 3.0]]}, "row 1, is missing"),
        ({"weights": [[1, 2, 3], None]}, "row 1, is missing"),
        ({"marks": [[1.0, 2.0], [], [3.0, 0.5]]}, "row 2, does not fit"),
        ({"points": [Decimal("1.0"), Decimal("1.5")]}, "row 1, does not fit"),
        ({"points": [[1], [2]]}, "row 0, does not fit"),
        ({"points": np.array([1, 2], "datetime64[ns]")}, "row 0, does not fit"),
    ]:
        with pytest.raises(FieldError, match=message):
            world.spawn_table(make(column), Body(), Trail(), Health())


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame, pa.table])
def test_an_empty_table_spawns_nothing(world, make):
    assert len(world.spawn_table(make({}), Position)) == 0
    assert len(world.spawn_table(make({"x": [], "mood": [], "marks": []}), Position, Mind, Trail)) == 0


def test_capitals_get_a_warning_and_what_is_no_table_an_error(world):
    with pytest.warns(RuntimeWarning, match=r"`Y` is ignored. For Position\.y"):
        world.spawn_table(pd.DataFrame({"x": [1], "Y": [2]}), Position)
    for wrong in ("people.csv", {"x": [1]}, pd.Series([1]), pl.Series([1]), Position):
        with pytest.raises(ecs.DeclarationError, match="takes a pandas or Polars frame"):
            world.spawn_table(wrong, Position)
    assert world.digest() == digest_of((Position(1, 0),))


@pytest.mark.parametrize(("library", "absent"), [("pandas", "pyarrow polars"), ("polars", "pyarrow pandas")])
def test_one_library_is_enough(python, library, absent):
    script = f"""
        import enum, io, sys
        sys.modules.update(dict.fromkeys({absent!r}.split()))
        import {library} as library, ecsjobs as ecs

        Kind = enum.IntEnum("Kind", "A B")

        @ecs.component
        class Agent:
            kind: Kind
            age: int

        world = ecs.World()
        world.spawn_table(library.read_csv(io.StringIO("kind,age,note\\nB,3.0,\\nA,4,x")), Agent)
        print(*(world.query(Agent).column(Agent, name) for name in ("kind", "age")))
    """
    assert python(script) == "[2 1] [3 4]"
