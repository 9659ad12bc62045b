"""Whatever a body's value depends on, a new schedule sees it change."""

import itertools
import textwrap

import numpy as np
import pytest

import ecsjobs as ecs
from ecsjobs.native import cache, linker

PRELUDE = """
import enum, math, types
import numba, numba.extending, numpy as np, pandas as pd
import ecsjobs as ecs

class Served:
    def __init__(self, **values): self._values = values
    def __getattr__(self, name):
        if name not in self._values: raise AttributeError(name)
        return self._values[name]
"""


@ecs.component
class Out:
    x: ecs.f64


def value_of(world, setup, expression, namespace):
    """What a body computes from `expression` after `setup`, where `;` ends a statement before it."""
    *statements, expression = expression.split("; ")
    body = "".join(f"    {line}\n" for line in (*statements, f"out.x = {expression}"))
    namespace |= {"__name__": "settings", "Out": Out}
    exec(f"{PRELUDE}{textwrap.dedent(setup)}\n@ecs.system\ndef body(out: ecs.Write[Out]):\n{body}", namespace)
    entity = world.spawn(Out)
    ecs.Schedule(namespace["body"]).run(world)
    return world.get(entity, Out).x


# Each gives N, whatever N is.
KEPT = {
    "__getattr__": ("CFG = Served(speed=N)", "CFG.speed"),
    "__getattr__, nested": ("CFG = Served(car=Served(speed=N))", "CFG.car.speed"),
    "__getattr__, in a closure": ("f = (lambda c: lambda: c.speed)(Served(speed=N))", "f()"),
    "__getattr__, in an inner function": ("CFG = Served(speed=N)", "f = lambda: CFG.speed; f()"),
    "a pandas row": ("CFG = pd.DataFrame({'speed': [N]}).iloc[0]", "CFG.speed"),
    "a row of itertuples": ("[CFG] = pd.DataFrame({'speed': [N]}).itertuples()", "CFG.speed"),
    "__getattribute__": ("CFG = type('C', (), {'__getattribute__': lambda s, n: N})()", "CFG.speed"),
    "a metaclass": ("CFG = type('M', (type,), {'speed': property(lambda c: N)})('C', (), {})", "CFG.speed"),
    "a module's __getattr__": ("m = types.ModuleType('m'); m.__getattr__ = Served(k=N).__getattr__", "m.k"),
    "a descriptor": ("CFG = type('C', (), {'k': type('D', (), {'__get__': lambda *_: N})()})()", "CFG.k"),
    "a property, by an alias": ("CFG = type('C', (), {'k': property(lambda s: N)})()", "c = CFG; c.k"),
    "a class named as Python's": ("C = type('C', (), {'k': N, '__module__': 'code'})", "c = C; c.k"),
    "a function's attribute": ("def f(): pass\nf.k = N", "f.k"),
    "a function's attribute, by an alias": ("def f(): pass\nf.k = N", "g = f; g.k"),
    "an enum's attribute": ("E = enum.IntEnum('E', 'A'); E.A.k = N", "E.A.k"),
    "an enum that hides its value": (
        "E = enum.IntEnum('E', {'A': int(N)}); E.__repr__ = lambda s: 'A'",
        "E.A + 0.0",
    ),
    "register_jitable": ("f = numba.extending.register_jitable(lambda: N)", "f()"),
    "njit's locals": (
        """
        @numba.njit(locals={'t': numba.uint8 if N == 1 else numba.uint16})
        def f(v):
            t = v + 257
            return 1 + t // 256
        """,
        "f(int(out.x))",
    ),
    "a setter": (
        "Out.dial = property(None, lambda out, v: put(out))\ndef put(out): out.x = N",
        "out.dial = 0; out.x",
    ),
    "a frozenset": ("S = frozenset([N, 9.0])", "1.0 if 1.0 in S else 2.0"),
    "the sign of a NaN": ("K = math.copysign(math.nan, 1.5 - N)", "1 + (np.float64(K).view(np.int64) < 0)"),
    "an array's order": ("A = np.array([[0, 1], [2, 0]]); A = A if N == 1 else A.T", "A[0, 1]"),
    "a range": ("R = range(int(N), 9)", "R.start"),
    "a component's property": (
        "C = ecs.component(type('C', (), {'__annotations__': {'a': ecs.f32}, 'k': property(lambda s: N)}))",
        "C(0.0).k",
    ),
}
NOT_KEPT = {
    "__getattr__, by an alias": ("CFG = Served(speed=N)", "c = CFG; c.speed"),
    "a float that hides its value": ("K = type('F', (float,), {'__repr__': lambda s: 'F'})(N)", "K"),
    "getattr": ("m = types.ModuleType('m'); m.k = N", "getattr(m, 'k')"),
    "vectorize": ("f = numba.vectorize(['f8(f8)'])(lambda v: v + N)", "f(out.x)"),
    "an overload": ("def f(): pass\nnumba.extending.overload(f)(lambda: lambda: N)", "f()"),
    "an overloaded method": (
        """
        if N == 1:
            numba.extending.overload_method(numba.types.Array, 'scaled')(lambda a: lambda a: 1.0)
        A = np.zeros(1)
        """,
        "A.scaled() * N",
    ),
}


@pytest.fixture
def written(monkeypatch):
    """The keys of what is written to the cache, which seems to have no bodies."""
    world = ecs.World()
    value_of(world, "", "0.0", {})  # loads the runtime
    keys = []
    monkeypatch.setattr(linker, "_loaded", {})
    monkeypatch.setattr(cache, "read", lambda key: None)
    monkeypatch.setattr(cache, "write", lambda key, payload: keys.append(key))
    return keys


@pytest.mark.parametrize("case", KEPT | NOT_KEPT)
def test_a_change_is_seen_and_only_what_is_fingerprinted_is_kept(world, written, case):
    setup, expression = (KEPT | NOT_KEPT)[case]
    assert [value_of(world, setup, expression, {"N": n}) for n in (1.0, 2.0)] == [1.0, 2.0]
    assert len(set(written)) == (2 if case in KEPT else 0)


def test_a_number_is_not_taken_by_how_it_prints(world):
    with np.printoptions(legacy="1.13"):
        values = [1.0, float(np.nextafter(np.float32(1), np.float32(2)))]
        assert [value_of(world, "K = np.float32(N)", "K", {"N": n}) for n in values] == values


def test_a_value_that_changes_while_it_compiles_is_not_kept(world, written):
    setup = "CFG = type('C', (), {'k': property(lambda s: float(next(N)))})()"
    assert value_of(world, setup, "CFG.k", {"N": itertools.count()}) > 0
    assert not written
    assert value_of(world, setup, "CFG.k", {"N": itertools.repeat(0)}) == 0


def test_only_the_attributes_that_a_body_names_are_asked_for(world):
    asked = set()
    setup = "CFG = type('C', (), {'__getattr__': lambda s, name: ASKED.add(name) or 3.0})()"
    assert value_of(world, setup, "CFG.speed + out.x", {"ASKED": asked}) == 3.0
    assert {name for name in asked if not name.startswith("_")} == {"speed"}


def test_an_overloaded_operator_is_compiled_anew_and_the_users_copy_stays(python):
    script = """
        import operator, numba, numba.extending, ecsjobs as ecs

        @numba.extending.overload(operator.matmul)
        def dot(a, b):
            if isinstance(a, numba.types.UniTuple):
                return lambda a, b: a[0] * b[0] * K

        @ecs.component
        class Out:
            x: ecs.f64

        @ecs.system
        def body(out: ecs.Write[Out]):
            out.x = (out.x, out.x) @ (out.x, out.x)

        for K in (2.0, 3.0):
            world = ecs.World()
            entity = world.spawn(Out(1.0))
            ecs.Schedule(body).run(world)
            print(world.get(entity, Out).x, numba.njit(lambda a: a @ a)((1.0, 1.0)))
    """
    assert python(script).splitlines() == ["2.0 2.0", "3.0 2.0"]


def test_an_errors_class_is_part_of_the_body(python):
    script = """
        import ecsjobs as ecs

        for word in ("one", "two"):
            class Wrong(Exception):
                def __init__(self, word=word):
                    super().__init__(word)

            @ecs.job
            def fail():
                raise Wrong

            try:
                ecs.Schedule(fail).run(world := ecs.World())
            except ecs.EcsError as error:
                print(error.__cause__)
    """
    assert python(script).split() == ["one", "two"]
