"""`parameter_grid`, and a sweep's results as a table."""

import collections
import copy
import itertools
import json
import pickle
import threading
from concurrent.futures import ThreadPoolExecutor

import networkx as nx
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from kit import Mood, Position

import ecsjobs as ecs


def swept(function, runs):
    with ThreadPoolExecutor(1) as threads:
        return ecs.sweep(function, runs, threads, progress=False)


def cells(table):
    return {name: [None if pd.isna(cell) else cell for cell in column] for name, column in table.items()}


def table_of(*results):
    return cells(swept(lambda n: results[n], ecs.parameter_grid(n=range(len(results)))).to_pandas())


def test_the_last_name_varies_fastest():
    grid = ecs.parameter_grid(a=(n for n in (1, 2)), values="text", c=np.array([0.5, 1.5]), d=Mood, e={2, 1})
    assert grid == [
        {"a": a, "values": "text", "c": c, "d": d, "e": e}
        for a in (1, 2)
        for c in (0.5, 1.5)
        for d in (Mood.CALM, Mood.ANGRY)
        for e in (1, 2)
    ]
    assert type(grid[0]["c"]) is float and ecs.parameter_grid() == [{}]
    for column in (pd.Series([1, 2]), pl.Series([1, 2]), pa.array([1, 2])):
        assert ecs.parameter_grid(n=column) == [{"n": 1}, {"n": 2}]


def test_what_has_parts_may_still_be_one_value():
    wholes = None, 3, b"ab", {"a": 1}, ecs.Vec2(1, 2), ecs.World(), nx.path_graph(2), pd.DataFrame({"a": [1]})
    for whole in (*wholes, pl.DataFrame({"a": [1]}), pa.table({"a": [1]}), Position, Mood.CALM):
        (run,) = ecs.parameter_grid(value=whole)
        assert run["value"] is whole


def test_an_empty_or_endless_grid_is_refused():
    with pytest.raises(ecs.DeclarationError, match="`b` has no values"):
        ecs.parameter_grid(a=[1], b=[])
    for huge in (range(10**30), itertools.count()):
        with pytest.raises(ecs.LimitError, match="With `c`"):
            ecs.parameter_grid(a=range(1000), b=range(1000), c=huge)


def test_results_are_still_a_list():
    results = swept(lambda n: n / 2, ecs.parameter_grid(n=[1, 2]))
    assert isinstance(results, list) and results == [0.5, 1.0]
    assert repr(results) == json.dumps(results) == "[0.5, 1.0]"
    for twin in (results, pickle.loads(pickle.dumps(results)), copy.copy(results), copy.deepcopy(results)):
        assert twin == results and cells(twin.to_pandas()) == {"n": [1, 2], "result": [0.5, 1.0]}
    odd = swept(lambda rule, lock: rule(), [{"rule": lambda: 4, "lock": threading.Lock()}])
    rule, lock, result = pickle.loads(pickle.dumps(odd)).to_pandas().iloc[0]
    assert rule() == result == 4 and "lock" in lock
    assert swept(dict, []).to_pandas().shape == (0, 0)


def test_results_that_have_moved_are_not_joined_to_the_wrong_parameters():
    results = swept(lambda n: n / 2, ecs.parameter_grid(n=[3, 1, 2]))
    results[0] = 7.0
    assert cells(results.to_pandas())["result"] == [7, 0.5, 1]
    for change in (list.sort, list.reverse, list.pop):
        change(twin := pickle.loads(pickle.dumps(results)))
        with pytest.raises(ecs.EcsError, match="no longer match"):
            twin.to_pandas()


def test_each_kind_of_result():
    class Recorded:
        def to_pandas(self):
            return pd.DataFrame({"a": [7, 8]}, index=[5, 9])

    big, Pair = 2**62 + 1, collections.namedtuple("Pair", "a b")
    assert table_of({"a": big}, {"b": "x"}, Pair(1, "y"), 2.5, None) == {
        "n": [0, 1, 2, 3, 4],
        "a": [big, None, 1, None, None],
        "b": [None, "x", "y", None, None],
        "result": [None, None, None, 2.5, None],
    }
    frames = pd.DataFrame({"a": [big, 2]}), pl.DataFrame({"a": [3]}), pa.table({"a": [4]}), Recorded()
    assert table_of(*frames, pd.DataFrame({"a": []}), {"a": 9}, None) == {
        "n": [0, 0, 1, 2, 3, 3, 4, 5, 6],
        "a": [big, 2, 3, 4, 7, 8, None, 9, None],
    }
    grouped = pd.DataFrame({"kind": ["u", "v"], "a": [1, 2]}).groupby("kind").agg(["min"])
    assert table_of(grouped) == {"n": [0, 0], "kind": ["u", "v"], "a.min": [1, 2]}
    assert table_of(pd.Series({"u": 1, "v": 2})) == {"n": [0, 0], "index": ["u", "v"], "result": [1, 2]}


def test_a_clash_of_names_loses_nothing():
    assert table_of({"n": 0, "a": 5}, {"n": 1, "a": 6}) == {"n": [0, 1], "a": [5, 6]}
    assert table_of({"n": 9, "result.n": 8}) == {"n": [0], "result.n#2": [9], "result.n": [8]}
    assert table_of(pd.DataFrame([[7, 8]], columns=["n", "n"])) == {"n": [0], "result.n": [7], "n#2": [8]}
    assert cells(swept(lambda result: 2, [{"result": 1}]).to_pandas()) == {
        "result": [1],
        "result.result": [2],
    }


def test_a_failed_sweep_has_a_table_with_gaps():
    with pytest.raises(ecs.EcsError) as caught:
        swept(lambda n, size=0: {"a": 6 // n}, [{"n": 2, "size": (1, 2)}, {"n": 0}])
    table = pickle.loads(pickle.dumps(caught.value)).results.to_pandas()
    assert cells(table) == {"n": [2, 0], "size": [(1, 2), None], "a": [3, None]}


def test_a_histogram_keeps_the_values_that_it_counts():
    table = table_of(pd.Series([7, 7, 9]).value_counts())
    assert (table["value"], table["count"]) == ([7, 9], [2, 1])
