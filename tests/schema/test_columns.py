"""Columns of pandas, Arrow and polars, as fields of a batch."""

import dataclasses
import decimal

import numpy as np
import pandas as pd
import pytest

import ecsjobs as ecs
from ecsjobs import Array, Buffer, FieldError, Read, Vec2, f32, i32, u64

pl, pa = pytest.importorskip("polars"), pytest.importorskip("pyarrow")


@ecs.component
class Sample:
    n: i32
    h: u64
    x: f32
    on: bool
    pair: Array[u64, 2]
    weights: Array[f32, 3]
    marks: Buffer[i32]


@ecs.component
class Spot:
    at: Vec2


ROWS = {
    "n": [1, -2, 3],
    "h": [2**64 - 1, 0, 2**53 + 1],
    "x": [0.5, -1.0, 8.0],
    "on": [True, False, True],
    "pair": [[2**64 - 1, 1], [2, 3], [2**53 + 1, 5]],
    "weights": [[0.5, 1, 2], [3, 4, 5], [6, 7, 8]],
    "marks": [[], [1, 2, 3], [4]],
}
TABLES = {
    "to_pandas": lambda query: query.to_pandas(),
    "to_pandas, reindexed": lambda query: query.to_pandas().set_axis([9, 4, 7]),
    "nullable": lambda query: query.to_pandas().convert_dtypes(),
    "to_arrow": lambda query: query.to_arrow(),
    "chunked": lambda query: pa.concat_tables([query.to_arrow()[:1], query.to_arrow()[1:]]),
    "pandas on Arrow": lambda query: query.to_arrow().to_pandas(types_mapper=pd.ArrowDtype),
    "Arrow from pandas": lambda query: pa.Table.from_pandas(query.to_pandas()),
    "polars": lambda query: pl.from_arrow(query.to_arrow()),
}
LIBRARIES = {
    "pandas": pd.Series,
    "pandas nullable": lambda rows: pd.Series(rows).convert_dtypes(),
    "pandas on Arrow": lambda rows: pd.Series(pd.arrays.ArrowExtensionArray(pa.array(rows))),
    "Arrow": pa.array,
    "Arrow chunked": lambda rows: pa.chunked_array([rows[:1], rows[1:]], pa.array(rows).type),
    "polars": pl.Series,
}


def held(world, name):
    return [row.tolist() for row in world.query(Sample).column(Sample, name)]


@pytest.mark.parametrize("export", TABLES.values(), ids=TABLES)
def test_an_exported_table_gives_the_same_rows_again(world, export):
    source = ecs.World()
    source.spawn_batch(3, Sample(**ROWS))
    table = export(source.query(Read[Sample]))
    value = Sample(**{name: table[f"Sample.{name}"] for name in ROWS})
    world.spawn_batch(3, value)
    assert {name: held(world, name) for name in ROWS} == ROWS
    world.add(table["entity"], Sample), world.add(table["entity"], value)
    world.spawn_batch(0, Sample(**{name: table[f"Sample.{name}"][:0] for name in ROWS}))
    assert {name: held(world, name) for name in ROWS} == ROWS


@pytest.mark.parametrize("column", LIBRARIES.values(), ids=LIBRARIES)
def test_a_column_may_hold_lists_or_decimals(world, column):
    given = {"weights": [[1, 2, 3], [4, 5, 6]], "marks": [[7], []], "n": [decimal.Decimal(n) for n in (1, 2)]}
    _, last = world.spawn_batch(
        2, Sample(**{k: column(v) for k, v in given.items()}), Spot(column([[1, 2], [3, 4]]))
    )
    assert {name: held(world, name) for name in given} == given
    assert world.get(last, Spot).at == Vec2(3, 4)
    with pytest.raises(FieldError, match="differ in length"):
        world.spawn_batch(2, Sample(weights=column([[1, 2, 3], [4]])))


@pytest.mark.parametrize("column", [*LIBRARIES.values(), list], ids=[*LIBRARIES, "list"])
def test_a_missing_value_is_named_with_its_place(world, column):
    for name, rows, place in [
        ("n", [1, None], "1"),
        ("h", [None, 2**60], "0"),
        ("on", [True, None], "1"),
        ("pair", [[1, 2], None], "1"),
        ("pair", [[1, 2], [None, 4]], "1, item 0"),
        ("weights", [None, [1, 2, 3]], "0"),
        ("marks", [None, [1]], "0"),
        ("marks", [[1], [2, None]], "1, item 1"),
    ]:
        with pytest.raises(FieldError, match=rf"Sample\.{name} .* at position {place} is missing"):
            world.spawn_batch(2, Sample(**{name: column(rows)}))
    with pytest.raises(ecs.DeclarationError, match="position 1 is missing"):
        world.despawn(column([2**32, None]))
    assert len(world) == 0


@pytest.mark.parametrize("library", list(LIBRARIES)[1:])
def test_a_missing_float_is_nan_with_a_warning(world, library):
    world.spawn_batch(2, Sample(x=pd.Series([0.5, np.nan])))  # there, NaN is a value
    with pytest.warns(RuntimeWarning, match=r"Sample\.x got a missing value at position 1") as caught:
        world.spawn_batch(2, Sample(x=LIBRARIES[library]([0.5, None])))
    assert caught[0].filename == __file__
    np.testing.assert_array_equal(held(world, "x"), [0.5, np.nan] * 2)


@ecs.component(storage="object")
@dataclasses.dataclass(slots=True)
class Name:
    text: str = ""
    title: "str | None" = None
    aliases: list[str] = dataclasses.field(default_factory=list)


@ecs.component(storage="object")
class Note:
    def __init__(self, text):
        self.text = text


@pytest.mark.parametrize("column", [list, tuple, np.array, pd.Series, pa.array, pl.Series])
def test_an_object_given_a_column_warns(world, column):
    texts = column(["a", "b"])
    ids = world.spawn_batch(2, Name("a", aliases=texts), Note("ab"))
    for value, name in (
        (Name(texts), "Name.text"),
        (Name(title=texts), "Name.title"),
        (Note(texts), "Note.text"),
    ):
        for call, first in ((world.spawn_batch, 2), (world.add, ids)):
            with pytest.warns(RuntimeWarning, match=f"whole of {name}.*To give one each"):
                call(first, value)
