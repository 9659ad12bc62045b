"""`to_arrow` and `to_pandas`, and the tools that read them."""

import sys

import numpy as np
import pytest
from kit import *

import ecsjobs as ecs
from ecsjobs import *

duckdb, polars, pyarrow = map(pytest.importorskip, ("duckdb", "polars", "pyarrow"))
pytest.importorskip("pyarrow.parquet")


@pytest.fixture
def ids(world):
    ids = world.spawn_batch(4, Position(np.arange(4), 0.5))
    world.add(ids[2:], Health([20, 30]))
    return ids.tolist()


def test_rows_follow_the_querys_order_and_columns_keep_their_types(world, ids):
    query = world.query(Position)
    expected = {"entity": ids, "Position.x": [0, 1, 2, 3], "Position.y": [0.5] * 4}
    assert query.to_arrow().to_pydict() == query.to_pandas().to_dict("list") == expected
    assert query.entities().tolist() == ids
    assert list(map(str, query.to_arrow().schema.types)) == ["int64", "float", "float"]
    assert list(query.to_pandas().dtypes) == [np.int64, np.float32, np.float32]


def test_every_kind_of_field(world):
    body = Body(Vec3(1, 2, 3), Vec2(4, 5), [6, 7, 8])
    parts = body, Mind(Mood.ANGRY), Trail([1, 2], []), Burning(2), Material(7), Shield, Frozen
    entity = world.spawn(*parts)
    query = world.query(Entity, Body, Mind, Trail, Burning, Material, Shield, Frozen)
    expected = {"entity": entity, "Body.place.x": 1, "Body.place.y": 2, "Body.place.z": 3}
    expected |= {"Body.heading.x": 4, "Body.heading.y": 5, "Body.weights": [6, 7, 8]}
    expected |= {"Mind.mood": 5, "Mind.awake": True, "Trail.marks": [1, 2], "Trail.friends": []}
    expected |= {"Burning.heat": 2, "Material.id": 7, "Shield.power": 3}
    assert query.to_arrow().to_pylist() == [expected]
    [row] = query.to_pandas().to_dict("records")
    assert {name: np.asarray(value).tolist() for name, value in row.items()} == expected

    schema = query.to_arrow().schema
    world.despawn(entity)
    assert (query.to_arrow().schema, len(query.to_arrow())) == (schema, 0)
    assert list(query.to_pandas()) == list(expected)


def test_an_absent_or_switched_off_optional_is_null(world, ids):
    world.add(ids[3], Trail([9]), Frozen, Target(2**62 + 1))
    world.add(ids[2:], Shield([1, 2]))
    world.disable(ids[2], Shield)
    optional = (Read[cls] | None for cls in (Health, Trail, Frozen, Shield, Body, Burning, Target))
    query = world.query(With[Position], *optional)
    table, frame = query.to_arrow().sort_by("entity").to_pydict(), query.to_pandas().sort_values("entity")
    assert table["Health.points"] == [None, None, 20, 30]
    assert table["Trail.marks"] == [None, None, None, [9]]
    assert table["Shield.power"] == [None, None, None, 2]
    assert table["Frozen"] == [False, False, False, True]
    assert table["Body.weights"] == table["Burning.heat"] == [None] * 4
    assert frame["Target.entity"].iloc[3] == 2**62 + 1
    assert frame.isna().to_dict("list") == {n: [v is None for v in values] for n, values in table.items()}


def test_filters_choose_rows_and_add_no_columns(world, ids):
    assert world.query(Entity, With[Position], Without[Health]).to_arrow().to_pydict() == {"entity": ids[:2]}


def test_an_export_is_a_copy(world):
    entity = world.spawn(Position(1, 1), Trail([1]))
    query = world.query(Position, Trail)
    table, frame = query.to_arrow(), query.to_pandas()
    frame.loc[0, "Position.y"] = 5
    world.get(entity, Position).x = world.get(entity, Trail).marks[0] = 9
    assert (table["Position.x"][0].as_py(), frame["Position.x"][0], frame["Trail.marks"][0][0]) == (1, 1, 1)
    assert world.get(entity, Position).y == 1


def test_objects_go_to_pandas_only(world):
    world.spawn(name := Name("Ada"))
    assert world.query(Name).to_pandas()["Name"][0] is name
    with pytest.raises(DeclarationError, match=r"Name holds Python objects.*to_pandas"):
        world.query(Name).to_arrow()


def test_namesakes_get_columns_of_their_own(world):
    twins = [ecs.component(type("P", (), {"__annotations__": {"x": i8}, "__module__": m})) for m in "abb"]
    entity = world.spawn(*(cls(n) for n, cls in enumerate(twins)))
    assert world.query(*twins).to_arrow().to_pylist() == [
        {"entity": entity, "a.P.x": 0, "b.P.x": 1, "b.P#2.x": 2}
    ]


def test_a_python_system_exports_its_query(world, ids):
    found = []

    @ecs.job(python=True)
    def report(hurt: Query[Read[Health]]):
        found.append(hurt.to_pandas()["Health.points"].sum())

    Schedule(report).run(world)
    assert found == [50]


def test_polars_duckdb_and_parquet_take_it(world, ids, tmp_path):
    world.add(ids[0], Trail([1, 2]), Body)
    table = world.query(Position, *(Read[cls] | None for cls in (Health, Trail, Body))).to_arrow()
    assert polars.from_arrow(table)["Health.points"].sum() == 50
    assert duckdb.from_arrow(table).aggregate('sum("Position.x"), count("Trail.marks")').fetchall() == [
        (6, 1)
    ]
    pyarrow.parquet.write_table(table, tmp_path / "world.parquet")
    assert pyarrow.parquet.read_table(tmp_path / "world.parquet").to_pydict() == table.to_pydict()


@pytest.mark.parametrize(("call", "library"), [("to_arrow", "pyarrow"), ("to_pandas", "pandas")])
def test_a_missing_library_is_named(world, monkeypatch, call, library):
    monkeypatch.setitem(sys.modules, library, None)
    with pytest.raises(ImportError, match=f"pip install {library}"):
        getattr(world.query(Position), call)()
