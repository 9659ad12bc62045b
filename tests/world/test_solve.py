"""`world.solve`, against SQLite and by example."""

import contextlib
import itertools
import random
import sqlite3

import numpy as np
import pytest
from kit import Burning, Frozen, Health, Likes, Material, Name, Shield, Socket, Tally, Wields

import ecsjobs as ecs
from ecsjobs import ChildOf, Not, Prefab, Transitive


@ecs.component(storage="sparse", enableable=True)
class Glowing: ...


COMPONENTS = [Frozen, Health, Burning, Shield, Glowing, Name, Socket, Material, Prefab]
RELATIONS = [Likes, Wields, ChildOf]
x, y, z, w = VARIABLES = ecs.variables("x y z w")


def rows(found):
    return list(zip(*(column.tolist() for column in found.values()), strict=True))


def random_world(dice):
    world, ids = ecs.World(), []
    for _ in range(2):  # the second round reuses slots and links
        for _ in range(7):
            chosen = [c for c in COMPONENTS if dice.random() < (0.15 if c is Prefab else 0.6)]
            ids.append(world.spawn(*(Material(dice.randrange(2)) if c is Material else c for c in chosen)))
            for component in (Shield, Glowing):
                if component in chosen and dice.random() < 0.4:
                    world.disable(ids[-1], component)
        living = [entity for entity in ids if world.alive(entity)]
        for _ in range(22):
            with contextlib.suppress(ecs.CycleError):
                world.relate(dice.choice(living), dice.choice([Likes, *RELATIONS]), dice.choice(living))
        world.despawn(dice.choice([e for e in living if len(world.sources(ChildOf, e)) == 0]))
    return world, ids


def random_clauses(dice, ids, depth=0):
    def place():
        return dice.choice(ids) if dice.random() < 0.1 else dice.choice(VARIABLES[: 3 + bool(depth)])

    clauses = []
    for _ in range(dice.randint(1, 2 if depth else 4)):
        kind, relation = dice.random(), dice.choice([Likes, *RELATIONS])
        if kind < 0.25 and depth < 2:
            clauses.append(Not(*random_clauses(dice, ids, depth + 1)))
        elif kind < 0.55:
            clauses.append((place(), dice.choice([*COMPONENTS, Material(0), Material(1)])))
        else:
            clauses.append((place(), Transitive[relation] if dice.random() < 0.4 else relation, place()))
    return clauses


def label(middle):
    return middle.__name__ if isinstance(middle, type) else repr(middle)


def database_of(world, ids):
    """The same facts, read through the one-entity calls."""
    database = sqlite3.connect(":memory:")
    database.executescript("CREATE TABLE thing (id, alive); CREATE TABLE has (id, what); ")
    database.execute("CREATE TABLE link (source, what, target)")
    for entity in ids:
        held = [c for c in COMPONENTS if world.has(entity, c)]
        facts = [label(c) for c in held if c not in (Shield, Glowing) or world.enabled(entity, c)]
        facts += [label(world.get(entity, Material))] if Material in held else []
        links = [(entity, label(r), int(target)) for r in RELATIONS for target in world.targets(entity, r)]
        database.execute("INSERT INTO thing VALUES (?, ?)", (entity, world.alive(entity)))
        database.executemany("INSERT INTO has VALUES (?, ?)", [(entity, fact) for fact in facts])
        database.executemany("INSERT INTO link VALUES (?, ?, ?)", links)
    database.execute("""
        INSERT INTO link WITH RECURSIVE path (source, what, target) AS (
            SELECT * FROM link UNION
            SELECT path.source, what, link.target
            FROM path JOIN link USING (what) WHERE link.source = path.target
        ) SELECT source, 'Transitive[' || what || ']', target FROM path""")
    return database


def as_sql(clauses, outer=()):
    """The variables that these clauses introduce, and their FROM and WHERE."""

    def value(place):
        return f"{place}.id" if place in VARIABLES else str(int(place))

    def has(place, what):
        return f"EXISTS (SELECT 1 FROM has WHERE id = {value(place)} AND what = '{what}')"

    plain = [clause for clause in clauses if not isinstance(clause, Not)]
    mentioned = dict.fromkeys(place for clause in plain for place in clause[::2])
    own = [place for place in mentioned if place in VARIABLES and place not in outer]
    tests = [f"{v}.alive" for v in own if (v, Socket) not in plain]
    tests += [f"NOT {has(v, 'Prefab')}" for v in own if (v, Prefab) not in plain]
    for clause in clauses:
        if isinstance(clause, Not):
            tests.append(f"NOT EXISTS (SELECT 1 {as_sql(clause._clauses, [*outer, *own])[1]})")
        elif len(clause) == 2:
            tests.append(has(clause[0], label(clause[1])))
        else:
            tests.append(f"({value(clause[0])}, '{label(clause[1])}', {value(clause[2])}) IN link")
    return own, f"FROM {', '.join(['(SELECT 1)', *(f'thing {v}' for v in own)])} WHERE {' AND '.join(tests)}"


@pytest.mark.parametrize("seed", range(15))
def test_it_agrees_with_sqlite(seed):
    dice, answered = random.Random(seed), 0
    world, ids = random_world(dice)
    with contextlib.closing(database_of(world, ids)) as database:
        for _ in range(150):
            clauses = random_clauses(dice, ids)
            own, sql = as_sql(clauses)
            if own:
                expected = database.execute(f"SELECT {', '.join(f'{v}.id' for v in own)} {sql}").fetchall()
                found = world.solve(*clauses)
                assert list(found) == [str(variable) for variable in own]
                assert rows(found) == sorted(expected), clauses
                answered += bool(expected)
    assert answered > 20


def test_a_negation_over_three_variables_tells_rows_apart(world):
    a, b, c = ids = world.spawn_batch(3, Health).tolist()
    world.relate([a, b], Likes, [b, c])
    found = world.solve((x, Health), (y, Health), (z, Health), Not((x, Likes, y), (y, Likes, z)))
    assert rows(found) == [triple for triple in itertools.product(ids, repeat=3) if triple != (a, b, c)]


@pytest.fixture
def chain(world):
    """Each links to the one before it. The closure would have five billion pairs."""
    ids = world.spawn_batch(100_000, Health)
    world.relate(ids[1:], Likes, ids[:-1])
    return ids


def test_a_path_from_a_bound_end_has_no_depth_limit_and_builds_no_closure(world, chain):
    path = Transitive[Likes]
    assert np.array_equal(world.solve((x, Health), (x, path, chain[0]))["x"], chain[1:])
    assert np.array_equal(world.solve((chain[-1], path, x))["x"], chain[:-1])
    world.add(chain[5], Frozen)
    assert np.array_equal(world.solve((x, Health), (x, path, y), (y, Frozen))["x"], chain[6:])
    assert np.array_equal(world.solve((x, Health), Not((x, path, y), (y, Frozen)))["x"], chain[:6])


def test_clauses_in_any_order_make_no_needless_product(world, chain):
    for clauses in itertools.permutations([(x, Health), (y, Health), (x, Likes, y)]):
        assert len(world.solve(*clauses)["x"]) == len(chain) - 1
    assert rows(world.solve((x, Health), (y, Health), (z, Health), Not((z, Health)))) == []
    assert rows(world.solve((x, Health), Not((y, Health), (z, Health)))) == []


def test_the_narrowest_link_is_followed_first(world):
    """Taken as listed, the fans of the one idol would be paired up: ten billion rows."""
    idol, fans, axe = world.spawn(Frozen), world.spawn_batch(100_000), world.spawn_batch(2, Health)
    world.relate(fans, Likes, idol)
    world.relate(fans[7], Wields, axe[0])
    world.relate(fans[8:], Wields, axe[1])
    world.add(axe[0], Burning)
    world.add(world.spawn_batch(3), Burning)
    found = world.solve((x, Frozen), (y, Likes, x), (z, Likes, x), (y, Wields, w), (w, Burning))
    assert set(found["y"].tolist()) == {fans[7]}
    assert np.array_equal(found["z"], fans)


def test_an_answer_past_the_limit_is_refused(world, chain):
    for clauses in ([(x, Health), (y, Health)], [(x, Transitive[Likes], y)]):
        with pytest.raises(ecs.LimitError, match="Narrow a variable"):
            world.solve(*clauses)


def test_an_empty_world_gives_empty_columns(world):
    found = world.solve((x, Health), (x, Likes, y), Not((y, Wields, z)))
    assert {name: (len(ids), ids.dtype) for name, ids in found.items()} == dict.fromkeys("xy", (0, np.int64))


def test_one_name_gives_a_variable_that_also_unpacks():
    (unpacked,) = ecs.variables("x")
    assert unpacked == ecs.variables("x") == x


@pytest.mark.parametrize(
    ("clauses", "message"),
    [
        (lambda: [], "needs a clause with a variable"),
        (lambda: [Not((x, Health))], "outside `Not`"),
        (lambda: [x, Health], "A clause is a tuple"),
        (lambda: [(x, Health), Not(x, Frozen)], "A clause is a tuple"),
        (lambda: [("x", Health)], "ecs.variables"),
        (lambda: [(x, Likes)], "two ends"),
        (lambda: [(x, Health, y)], "a relation is needed"),
        (lambda: [(x, Tally)], "a component is needed"),
        (lambda: [(x, Health(3))], "Only a shared"),
        (lambda: [(x, Likes(2.0), y)], "link's data"),
        (lambda: [(x, ecs.Without[Health])], "bare class"),
        (lambda: [(x, Transitive(Likes), y)], "brackets"),
        (lambda: [(x, Transitive[Health], y)], "a relation is needed"),
        (lambda: [Not()], "needs a clause"),
        (lambda: ecs.variables("a a"), "distinct names"),
    ],
)
def test_a_wrong_clause_names_the_fix(world, clauses, message):
    with pytest.raises(ecs.DeclarationError, match=message):
        world.solve(*clauses())
