"""A compiled body gives what Python gives. Each table is one body, run compiled and as plain Python."""

import functools
import math
import operator
import re

import numba
import numpy as np
import pytest
from numba.extending import overload, register_jitable

import ecsjobs as ecs
from tests.differential.harness import Body, C, Mode, source_of

F = np.float32
NAN, GOLDEN = math.nan, 0x9E3779B97F4A7C15


def case(source, expected, **fields):
    """`expected` is the numbers kept or the exception. A lone expression is kept."""
    if "keep" not in source and not isinstance(expected, list) and " = " not in source and "\n" not in source:
        source, expected = f"keep(log, {source})", expected if isinstance(expected, type) else [expected]
    return source, expected, fields


INTEGERS = [
    case("2 ** -c.n", 0.5),
    case("2 ** c.n", 2**62, n=62),
    case("(-3) ** c.n", -27, n=3),
    case("operator.pow(2, -c.n)", 0.5),
    case("0 ** -c.n", ZeroDivisionError),
    case("(10, 20, 30)[2 ** c.n]", 30),
    case("(10, 20, 30)[2 ** -c.n]", TypeError),
    case("len(range(2 ** c.n)) + len(np.zeros(2 ** c.n - 1))", 15, n=3),
    case("(2 ** c.n - 1) & 5", 5, n=3),
    *(
        case(
            f"keep_all(log, (({value}) // {divisor}, ({value}) % {divisor}))",
            list(divmod(exact, divisor)),
            n=n,
        )
        for divisor in (7, 2**31 - 1)
        for n in (-(2**31), 2**31 - 1)
        for value, exact in (("c.n + 1", n + 1), ("c.n * 2", n * 2), ("c.n * 5", n * 5))
    ),
    case("~c.on", -2, on=True),
    case("~(c.n > 0)", -2),
    case("~(c.x > 0)", 1),  # NumPy's bool
    case("~(not c.n)", -1),
    case("1 << -c.n", ValueError),
    case("c.h >> -c.n", ValueError),
    case("c.s64 >> c.b", -1, s64=-5, b=200),
    case(f"((c.n * {GOLDEN}) & 0xFFFFFFFFFFFFFFFF) >> 60", 13, n=3),
    case(f"((c.n * {GOLDEN}) % 2**64) >> 60", (-3 * GOLDEN % 2**64) >> 60, n=-3),
    case(f"{GOLDEN} % c.n", GOLDEN % -7, n=-7),
    case(f"c.n % {GOLDEN}", GOLDEN - 7, n=-7),
    case("c.h // c.n", -3, h=5, n=-2),
    case("c.n == 0xFFFFFFFFFFFFFFFF", 0, n=-1),
    case("max(c.h, c.n)", 5, h=5, n=-2),
    case("min(c.h, c.n)", -2, h=5, n=-2),
    case("c.h - 2", -1, h=1),
    case("abs(c.h - 7) + (-c.h < 0)", 3, h=5),
    case("c.h / 2**64", 0.5, h=2**63),
    case("c.s64 == 2.0**53", 0, s64=2**53 + 1),
    case("(np.uint64(c.n) - np.uint64(2)) >> np.uint64(60)", 15),
    case("(1, 2)[c.h]", IndexError, h=2**64 - 1),
    case("round(c.n, -1)", 20, n=25),
    case("round(2.675 * c.n, 2)", 2.67),
    case(
        """
        h = 0xCBF29CE484222325
        for byte in c.items:
            h = ((h ^ byte) * 0x100000001B3) & 0xFFFFFFFFFFFFFFFF
        keep(log, h >> 32)
        """,
        [functools.reduce(lambda h, b: (h ^ b) * 0x100000001B3 % 2**64, [1, 2], 0xCBF29CE484222325) >> 32],
    ),
]

TUPLES = [
    *(case("(1.5, 2.5, 4.0)[c.n]", item, n=n) for n, item in ((-3, 1.5), (-1, 4.0), (1, 2.5))),
    *(case("(1.5, 2.5, 4.0)[c.n]", IndexError, n=n) for n in (-4, 3)),
    *(case("STEPS[c.n][0]", IndexError, n=n) for n in (-6, 5)),
    case("STEPS[c.h][0]", IndexError, h=2**64 - 1),
    case("STEPS[c.n][c.b]", IndexError, b=2),
    case("for n in range(-5, 5):\n    keep_all(log, STEPS[n])", [0, 1, 1, 0, 0, -1, -1, 0, 7, 8] * 2),
    case("for n in range(5):\n    keep(log, STEPS[n][n % 2])", [0, 0, 0, 0, 7]),
    case("for n in range(6):\n    keep(log, (c.n, 3, c.n * 2, 5, -c.n, 8)[n])", [9, 3, 18, 5, -9, 8], n=9),
    case("for n in range(5):\n    keep(log, (1, 3, 4, 5, c.n)[n])", [1, 3, 4, 5, 9], n=9),
    case("for n in range(5):\n    keep(log, (n, n + 1, 0, 0, n * n)[4 - n])", [0, 0, 0, 4, 4]),
    case("for n in range(5):\n    keep(log, (True, False, False, c.on, True)[n])", [1, 0, 0, 1, 1], on=True),
    case("for n in range(5):\n    keep(log, (1, 0.5, c.x, 3, 2)[n] * 2)", [2, 1, 3, 6, 4], x=1.5),
    case("keep_all(log, ((1, 0.5), (2, 0.25), (c.n + 3, 4.0))[c.n])", [5, 4.0], n=2),
    case("(((1, 2), (3, 4)), ((5, 6), (7, 8)))[c.n][c.b][-c.n]", 6, b=0),
    case("len(((), ())[c.n])", 0),
]

LOCALS = [
    case("if c.n > 5:\n    a = [1.0]\na.append(2.0)", UnboundLocalError),
    case("if c.n > 5:\n    k = 3\nkeep(log, k)", UnboundLocalError),
    case("if c.n < 5:\n    k2 = 3\nkeep(log, k2)", [3]),
    case("for i in range(c.n - 1):\n    pass\nkeep(log, i)", UnboundLocalError),
    case("if c.n > 5:\n    j = 3\nkeep_all(log, [j for j in range(2)])\nkeep(log, j)", UnboundLocalError),
    case(
        "def squares(k):\n    for _ in 0, 1:\n        s = [j * j for j in range(k)]\n    return s\n"
        "keep_all(log, squares(c.n + 1))",
        [0, 1],
    ),
    case(
        "def late(k):\n    for _ in range(k):\n        last = 1\n    return last\nlate(0)", UnboundLocalError
    ),
    case("def next_():\n    if c.n > 5:\n        a = [1.0]\n    a.append(2.0)\nnext_()", UnboundLocalError),
    case("def slow():\n    if c.n > 5:\n        _vel = 2.0\n    keep(log, _vel)\nslow()", UnboundLocalError),
    case("xs = [0, 0]\nxs[1] = 2.5\nkeep_all(log, xs)", [0, 2.5]),
    case("ys = [0] * 2\nalias = ys\nalias[1] += c.x\nkeep_all(log, ys)", [0, 0.5], x=0.5),
    case("zs = list(range(2))\nzs[0] = 0.5\nzs.append(c.x)\nkeep_all(log, sorted(zs))", [0.5, 1, 2], x=2),
    case("ws = [0, 0]\nput(ws, 2.5)\nkeep_all(log, ws)", [2.5, 0]),
    case("vs = [c.x]\nput(value=0.1, items=vs)\nkeep_all(log, vs)", [0.1]),
    case("us = [c.x]\nput(*(us, 0.1))\nkeep_all(log, us)", [0.1]),
    case(
        "ts = [0]\nts.insert(*divmod(c.n, 4))\nts.append(*Point(0.5, 0)[:1])\nkeep_all(log, ts)", [1, 0, 0.5]
    ),
    case("keep_all(log, (scaled(1), scaled(1, 3), scaled(c.n, plus=4), shifted(by=c.n)))", [2.5, 3.5, 6, 2]),
    case("grid = [[0] * 2 for _ in range(2)]\ngrid[c.n][0] = 1.5\nkeep_all(log, grid[1])", [1.5, 0]),
    case("es = [1]\nes.append(0.5)\nfor p, q in enumerate(es):\n    keep(log, p + q)", [1, 1.5]),
    case(
        "d = {1: 0}\nd[1] = 2.5\nkeep(log, d[1])\nkeep(log, d.get(7, 0.5))\nkeep(log, 1.5 in d)",
        [2.5, 0.5, 0],
    ),
    case("d2 = {}\nd2[c.n] = 0\nd2[c.n] += 0.1\nkeep(log, d2[1])", [0.1]),
    case("s = {1}\ns.add(1.5)\ns.add(1.0)\nkeep(log, len(s))", [2]),
    case("[1, 2].count(1.5) + len({0.5, c.n / 2}) + {0.5: 1, 1.5: 2}[c.n / 2]", 2),
    case(
        "tally = {}\nfor item in c.items:\n    tally[1] = tally.get(1, 0) + item / 2\nkeep(log, tally[1])",
        [1.5],
    ),
    case("ms = [1, 2, 3]\ndel ms[c.m]\nms[:1] = [0.5]\nkeep_all(log, reversed(ms))", [3, 0.5]),
    case(
        "n = 1\ndef bump():\n    nonlocal n\n    n += 1\n    return 10\nkeep(log, n + (c.n and bump()) + n)",
        [13],
    ),
    case('len(str(c.h - 5)) + len(f"{2 ** c.n}")', 3),
    case("keys = {max(c.x, 0.1): 1}\nkeys[c.n] = 2\nkeep(log, keys[0.1] + keys[1.0])", [3]),
    case("flags = {(c.n > 0, c.x == 0) if c.n else (False, False): 1}\nkeep(log, flags[True, True])", [1]),
    case("seen = set(c.ints)\nseen.add(2**40)\nseen.add(2 ** -c.n)\nkeep(log, len(seen))", [3]),
    case("inner = [0]\nouter = (inner, 1)\nouter[0][0] = 0.5\nkeep(log, inner[0])", [0.5]),
    case("pt = Point(c.x, 1)\nfor _ in c.a:\n    pt = Point(min(pt.a + 1, 2.1), 1)\nkeep(log, pt.a)", [2.1]),
    case("reaches(c.a, 0) + is_even(c.n)", 1),
    case("found = [0]\ncollect(c.n + 1, found)\nkeep_all(log, found)", [0, 1, 0.5]),
    case(
        "heap = [(0, 1)]\nheapq.heappush(heap, (-c.x, 2))\nkeep_all(log, heapq.heappop(heap))",
        [-0.5, 2],
        x=0.5,
    ),
    case("16777217 if c.n else c.x", 16777217),
    case("(0.1 if c.n else c.x) * 3", 0.1 * 3),
    case("max(c.x, 0.1)", 0.1),
    case("(c.s64 if c.n else 0.5) + 1", 2**60 + 1, s64=2**60),
    case("t = 0\nfor u in c.a:\n    t += u / 3\nkeep(log, t)", [sum(F([1, 2, 3, 4]) / 3)]),
    case("keep_all(log, np.array([16777217, c.x]))", [16777217, 0]),
    case("for v in (c.n, 0.1, c.x):\n    keep(log, v)", [1, 0.1, 0]),
    case("MIXED[c.n]", 1.5),
    case("o = None\nif c.n:\n    o = c.x + 1\nif o is not None:\n    c.y = o\nkeep(log, c.y)", [1]),
    case("o2 = c.x if c.n > 5 else None\nkeep(log, 1 if o2 else 2)\nkeep(log, o2 == 3)", [2, 0]),
    case("o3 = 2 ** -c.n if c.n else None\nif o3 is not None:\n    c.y = o3\nkeep(log, c.y)", [0.5]),
    case("left = 3\nwhile (left := left - c.n) > 0:\n    keep(log, left)", [2, 1]),
    case("while (got := len(c.items)) > 0:\n    keep(log, got * c.items.pop())", [4, 1]),
]

# A branch within an expression leaves the callee, or an operand, on Python's stack.
BRANCHES = [
    case("a = [0]\na.append(0.5 if c.n else 1.5)\nkeep_all(log, a)", [0, 0.5]),
    case("b = [c.x]\nb.insert(0, c.y or 0.1)\nkeep_all(log, b)", [0.1, 0]),
    case("d = [0]\nd.extend([max(c.y, 0.5) if 0 < c.n < 2 else 1])\nkeep_all(log, d)", [0, 0.5]),
    case("e = {1}\ne.add(c.n and 1.5)\nkeep(log, len(e))", [2]),
    case("f = {1: 0}\nf.setdefault(2, 0.5 if c.n else 1)\nkeep(log, f[2])", [0.5]),
    case("g = [1]\nheapq.heappush(g, 0.5 if c.n else 2)\nkeep(log, g[0])", [0.5]),
    case("h = list([c.x] if c.n else [c.z])\nh.append(0.1)\nkeep_all(log, h)", [0, 0.1]),
    case("i = [0]\nadd = i.append\nadd(0.5)\nkeep_all(log, i)", [0, 0.5]),
    case("keep_all(log, [j * c.n for j in range(2 if c.n else 3)])", [0, 1]),
    case("def twice(k):\n    return k * 2 * c.n\nkeep(log, twice(0.25 if c.n else 1))", [0.5]),
    case("c.v.x += 1 if c.n else 2\nkeep(log, c.v.x)", [1]),
    case("def push(k):\n    c.v.y = k\n    c.v.x += 2 if k else 3\npush(1)\nkeep(log, c.v.x + c.v.y)", [3]),
    case("m = [0, 1]\noperator.setitem(m, 0, 0.5)\noperator.delitem(m, c.m - 1)\nkeep_all(log, m)", [0.5]),
    case("o = [0]\noperator.iadd(o, [0.5])\nkeep_all(log, o)", [0, 0.5]),
    case("operator.ipow(2, -c.n)", 0.5),
]

INNER_FUNCTIONS = [
    case("def a(i, j=2):\n    return i * 10 + j\nkeep(log, a(1, j=5))", [15]),
    case("def b(i=1, j=2):\n    return i * 10 + j\nkeep(log, b(5))\nkeep(log, b(j=c.n, i=3))", [52, 31]),
    case("d = lambda i, j=0.5: i + j\nkeep(log, d(1) + d(1, j=2))", [4.5]),
    case("k = c.n\ndef e(i=k):\n    return i * 10 + k\nk = 7\nkeep(log, e())", [17]),
    case("def f(i, j=None):\n    return i if j is None else i + j\nkeep(log, f(1) * 10 + f(1, 2))", [13]),
    case(
        "def g(j=None):\n    if j is None:\n        j = 0.5\n    return j * 2\nkeep(log, g() + g(c.n))", [3]
    ),
    case("def h(*items, by):\n    return sum(items) * by\nkeep(log, h(1, 2, c.n, by=2))", [8]),
    case("def m(i):\n    i += 1\n    return i\ni = c.n\nkeep(log, m(i) * 10 + i)", [21]),
    case(
        "def adder(i):\n    return lambda j: i + j\no = adder(c.n)\np = adder(5)\nkeep(log, o(1) * p(1))",
        [12],
    ),
    case("def q(i):\n    while (i := i - 1) > 0:\n        keep(log, i)\nq(3)", [2, 1]),
    case("def s(t):\n    return sorted(t, key=lambda i: -i)[0]\nkeep(log, s([1, 2]))", [2]),
    case(
        """
        total = 1
        def outer():
            step = 0
            def inner():
                nonlocal total
                total += step
                total *= 3
            step = c.n
            inner()
            inner()
        outer()
        keep(log, total)
        """,
        [21],
    ),
    case(
        "def u(i):\n    if i == 0:\n        seen = 1\n    return seen\nfor j in 0, 1:\n    u(j)",
        UnboundLocalError,
    ),
]

EVERYDAY = [
    case("for place, _ in enumerate(c.items, start=c.n):\n    keep(log, place)", [1, 2]),
    case("c.x in (0.1, 0.2)", 1, x=0.1),
    case("c.x in [0.1, c.y]", 1, x=0.1),
    case("c.x not in (0.1, 0.2)", 0, x=0.1),
    case("0.1 in c.a", 1, a=[0.1] * 4),
    case("0.1 in c.reals", 1, reals=[0.1]),
    case("1.5 in c.items", 0),
    case("c.n in {1, 2}", 1),
    case("(c.x, 1) == (0.1, 1)", 1, x=0.1),
    case("[c.x] == [0.1]", 1, x=0.1),
    case("1 if c.m else 2", 2),
    case("not c.m", 0, m=Mode.FAST),
    case("(5, 6, 7)[c.m] + [1, 2, 3][c.m] + c.a[c.m] + c.items[c.m] + (5, 6)[Mode.ON]", 18, m=Mode.ON),
    case("len(range(c.m))", 2, m=Mode.FAST),
    case("c.m = c.n + 6", ecs.FieldError),
    case("c.m = c.n / 2", ecs.FieldError),
    case("c.m = c.n + 1\nkeep(log, c.m is Mode.FAST)", [1]),
    case("Mode(c.n + 6)", ValueError),
    case("np.array([i * 0.5 for i in range(3)]).max()", 1),
    case("keep_all(log, np.array([i * v for i, v in enumerate(c.items)]))", [0, 2]),
    case("keep_all(log, [p * q for p, q in zip(c.items, c.a) if q > 1])", [4]),
    case("np.array([[i + j / 2 for j in range(2)] for i in range(2)])[1, 1]", 1.5),
    case("wraps(c.n)", 45),
    case("overloaded(c.n)", 2),
    case("jitable(c.n)", 0.5),
    case("vectorized(0.25)", 0.5),
    case("c.half = 4\nc.half += 1\nkeep(log, c.y)", [10]),
    case("sum(c.items) + sum(c.items, 0.5) + max(c.items) + min(c.reals, default=7)", 15.5),
    case("sum(c.reals)", F(0.1) + F(0.2), reals=[0.1, 0.2]),
    case("max(c.reals)", ValueError),
    case("any(c.items) + all(c.ints) + np.sum(c.items)", 4),
    case("max(c.items, key=lambda item: -item)", 1),
    case("min((2, c.x), (2, -1))[1]", -1),
    case("keep_all(log, sorted(range(20), key=lambda k: k % 2))", [*range(0, 20, 2), *range(1, 20, 2)]),
    case("ks = [1, 2, 3]\nks.sort(key=lambda k: 2 ** -(k % 2), reverse=True)\nkeep_all(log, ks)", [2, 1, 3]),
    case("c.v[1] + c.v[c.n - 1] + c.v[-1]", 7, v=(1, 3)),
    case("c.v[c.n + 1]", IndexError),
    case("c.v == (0, 0)", 0),
    case("c.items += [5]\nkeep_all(log, c.items)", [1, 2, 5]),
    case("np.zeros(2, dtype=int).itemsize + c.a.astype(float).itemsize + np.ones(2, bool)[0]", 17),
]

ARRAYS = [
    case("keep_all(log, (c.a > 1) << (c.a > 2))", [0, 1, 2, 2]),
    case("(c.a * c.wide[0])[0]", 2**24 + 1, wide=[2**24 + 1] * 4),  # NumPy's uint64 widens a float32
    case("(c.a * c.h)[0]", 2**24, h=2**24 + 1),  # and Python's int does not
    case("c.a, c.a2 = c.a2, c.a\nkeep_all(log, c.a)\nkeep_all(log, c.a2)", [5, 6, 7, 8, 1, 2, 3, 4]),
    case("t = c.a\nc.a = c.a2\nc.a2 = t\nkeep(log, c.a[0])\nkeep(log, c.a2[0])", [5, 1]),
    case("c.a, c.a2 = c.a2[::-1], c.a[::-1]\nkeep(log, c.a[0])\nkeep(log, c.a2[0])", [8, 4]),
    case("grid = np.arange(9).reshape(3, 3)\nkeep_all(log, grid[PICKED].ravel())", [0, 1, 2, 6, 7, 8]),
    case("grid = np.ones((3, 3))\ngrid[PICKED] = 0\nkeep(log, grid.sum())", [3]),
    case("rows = PICKED\nc.a[rows] += 10\nkeep_all(log, c.a)", [11, 2, 13, 4]),
    case("keep_all(log, c.a[MASK])", [1, 4]),
    case("np.arange(9).reshape(3, 3)[PAIRS[c.n]].sum()", 33),
    case("np.arange(9).reshape(3, 3)[PICKED if c.n else PAIRS[1]].sum()", 24),
    case("np.arange(9).reshape(3, 3)[MIXED_INDEXES[1]]", 2),
    case("for rows in PAIRS:\n    keep(log, np.arange(9).reshape(3, 3)[rows].sum())", [24, 33]),
    case("c.a[NONE].sum() + c.a[PAIRS[1][0]]", 2),
    case("old = np.array(c.a)\nswap(c)\nkeep_all(log, old)", [1, 2, 3, 4]),
    case("swap(c)\nkeep(log, c.a[0])\nkeep(log, c.a2[0])", [5, 1]),
    case("pair = c.a, c.a2\nc.a = pair[1]\nc.a2 = pair[0]\nkeep(log, c.a2[0])", [1]),
    case("c.items, c.items2 = c.items2, c.items\nkeep_all(log, c.items)\nkeep_all(log, c.items2)", [3, 1, 2]),
    case(
        "old = c.items\nc.items = [9]\nold.append(4)\nkeep_all(log, old)\nkeep_all(log, c.items)",
        [1, 2, 4, 9],
    ),
    case("r.p, r.q = r.q, r.p\nkeep(log, r.p[0])\nkeep(log, r.q[0])", [5, 1]),
    case("before = r.p\nr.p = r.p * 2\nkeep(log, (r.p - before)[3])", [4]),
    case("c.v, c.w = c.w, c.v\nkeep(log, c.w.x)", [1], v=(1, 2)),
    case(
        "live = c.a\nc.a += 1\nlive[0] = 9\nkeep_all(log, c.a)\nc.a = 0\nkeep(log, live[1])", [9, 3, 4, 5, 0]
    ),
    case("c.a[1:] += c.a[:-1]\nkeep_all(log, c.a)", [1, 3, 5, 7]),
    case("c.a += c.a[::-1]\nkeep_all(log, c.a)", [5, 5, 5, 5]),
    case("c.a -= c.a[:1]\nkeep_all(log, c.a)", [0, 1, 2, 3]),
    case("np.add(c.a[:-1], 1, c.a[1:])\nkeep_all(log, c.a)", [1, 2, 3, 4]),
    case("np.negative(c.a[::-1], out=c.a)\nkeep_all(log, c.a)", [-4, -3, -2, -1]),
    case("c.a[np.array([1, 2, 3])] = c.a[:3]\nkeep_all(log, c.a)", [1, 1, 2, 3]),
    case("square = c.a.reshape(2, 2)\nsquare += square.T\nkeep_all(log, c.a)", [2, 5, 5, 8]),
    case("c.a += c.a2[:2]\npass", ValueError),
    case("c.a[c.a[:2] > 1].size", IndexError),
    case("c.a.flat[c.n + 7]", IndexError),
    case("(c.a // 0.1)[0]", 9),
    case("np.multiply(c.a2[:2], 2, c.a)\npass", ValueError),
    case("c.a[:2] *= c.a2\npass", ValueError),
    case(
        "c.ints[0] = 3e9\nc.ints[1:] = c.a[1:] * 1e9\nkeep(log, c.ints[0])\nkeep(log, c.ints[2])",
        [-1294967296] * 2,
    ),
    case("(c.ints * c.a)[0]", 16777217, ints=[16777217] * 4),
    case("np.clip(c.ints, 0.5, 2)[0]", 0.5),
    case("math.isnan(np.clip(c.a, 0, c.x)[0])", 1, x=NAN),
    case("c.items = [1, c.h, 2.5]\nkeep_all(log, c.items)", [1, 5, 2], h=2**63 + 5),
]

COLUMNS = [
    case("c.h = c.h + 1\nkeep_all(log, c.h)", [2**60 + 2], h=2**60 + 1),
    case(
        "c.h += 1\nc.b += 1\nc.b -= c.b // 2\nkeep_all(log, c.h)\nkeep_all(log, c.b)",
        [2**60 + 2, 1],
        h=2**60 + 1,
    ),
    case("keep_all(log, np.where(c.h > -1, c.h, 0))", [2**63 + 1], h=2**63 + 1),
    case(f"keep_all(log, (c.h * {GOLDEN}) >> 60)", [13], h=3),
    case("keep_all(log, c.s8 << c.b)\nkeep_all(log, c.s8 / c.b)", [0, 5 / 131], s8=5, b=131),
    case("keep_all(log, 1 / (c.y % -2.5))", [-math.inf], y=5),
    case("c.n = 3e9\nkeep_all(log, c.n)", [-1294967296]),
    case("c.n = c.y\nkeep_all(log, c.n)", [-1294967296], y=3e9),
    case("c.x, c.z = c.z, c.x\nkeep_all(log, c.x)\nkeep_all(log, c.z)", [2, 1], x=1, z=2),
    case("c.x, c.y = c.y, c.x\nkeep_all(log, c.x)\nkeep_all(log, c.y)", [2, 1], x=1, y=2),
    case("c.v, c.w = c.w, c.v\nkeep_all(log, c.w[0])", [1, 2], v=(1, 2)),
    case("ys = c.v[:, 1]\nc.v = c.w\nkeep_all(log, ys)", [2], v=(1, 2)),
    case("xs = c.z\nc.v = c.w\nxs += 1\nkeep_all(log, c.z)", [1]),
    case("c.v += c.v[:, ::-1]\nkeep_all(log, c.v[0])", [3, 3], v=(1, 2)),
    case("c.m = c.n + 6", ecs.FieldError),
    case("c.v *= (0.5, 2)\nkeep_all(log, c.v[0])", [0.5, 4], v=(1, 2)),
    case("c.m += 6\npass", ecs.FieldError),
]

PRELUDE = """
import collections

MIXED = (0, 1.5, 4)
STEPS = [(0, 1), (1, 0), (0, -1), (-1, 0), (7, 8)]
PICKED, MASK, PAIRS, NONE = [0, 2], [True, False, False, True], [[0, 2], [1, 2]], []
MIXED_INDEXES = ([0, 2], (0, 2))

def put(items, value):
    items[0] = value

Point = collections.namedtuple("Point", "a b")

def scaled(value, by=2, *, plus=0.5):
    return value * by + plus

def shifted(value=1, *, by):
    return value + by

def reaches(items, place):
    if place >= len(items):
        return False
    return items[place] > 3 or reaches(items, place + 1)

def is_even(n):
    return True if n == 0 else not is_even(n - 1)

def collect(n, found):
    if n:
        found.append(n / 2)
        collect(n - 1, found)

def spread(*items, by=1):
    return by

def swap(c):
    c.a, c.a2 = c.a2, c.a
"""


@numba.njit(locals={"t": numba.uint8})
def wraps(v):
    t = v + 300
    return t


def overloaded(v):
    raise NotImplementedError


overload(overloaded, inline="always")(lambda v: lambda v: v + 1)


@register_jitable
def jitable(v):
    return 2**-v


@ecs.component
class Level:
    value: ecs.i32

    def __bool__(self):
        return self.value > 3


TABLES = {
    "integers": INTEGERS,
    "tuples": TUPLES,
    "locals": LOCALS,
    "branches": BRANCHES,
    "inner functions": INNER_FUNCTIONS,
    "everyday": EVERYDAY,
    "arrays": ARRAYS,
    "columns": COLUMNS,
}


def body_of(kind, sources):
    helpers = {
        "vectorized": numba.vectorize(lambda v: v * 2),
        "wraps": wraps,
        "overloaded": overloaded,
        "jitable": jitable,
        "operator": operator,
    }
    return Body.of(kind, source_of(kind, sources, PRELUDE), helpers)


@pytest.mark.parametrize("table", TABLES)
def test_each_case_gives_pythons_result(table):
    cases = TABLES[table]
    body, wrong = body_of("chunk_system" if cases is COLUMNS else "system", [each[0] for each in cases]), []
    for number, (source, expected, fields) in enumerate(cases):
        for compiled in (True,) if "overloaded" in source else (True, False):
            outcome = body.run(number, [C(**fields)], compiled)
            if (outcome.error or outcome.kept) != expected:
                wrong.append((source, compiled, body.failure if outcome.error else outcome.kept, expected))
    assert wrong == []


def test_a_store_through_a_query_survives_a_comprehension():
    body = body_of("job", ["c.a[0] = len([item for item in c.items])"])
    assert body.run(0, [C()], compiled=True).stored[0, "a"].tolist() == [2, 2, 3, 4]


def test_the_errors_name_the_variable_and_the_enum():
    body = body_of("job", ["if c.n > 5:\n    found = 1\nc.n = found", "c.m = c.n + 6"])
    for compiled in (True, False):
        for number, name in enumerate(["'found'", "Mode"]):
            assert body.run(number, [C()], compiled).error
            assert name in str(body.failure)


def test_an_exception_that_leaves_through_finally_says_how_to_see_it():
    body = body_of("system", ["try:\n    c.x = c.a[c.n + 4]\nfinally:\n    c.y = 4\n    keep(log, c.y)"])
    outcome = body.run(0, [C()], compiled=True)
    assert (outcome.error, outcome.kept) == (RuntimeError, [4])
    assert "compiled=False" in str(body.failure)
    assert body.run(0, [C()], compiled=False).error is IndexError


def test_a_narrow_column_computes_in_64_bits_only_when_compiled():
    body = body_of("chunk_system", ["keep_all(log, (c.b + 100) // 2)"])
    assert [body.run(0, [C(b=200)], compiled).kept for compiled in (True, False)] == [[150], [22]]


def test_an_array_made_of_a_u64_is_unsigned_only_when_compiled():
    body = body_of("system", ["keep(log, (np.full(2, c.h) - 6)[0] < 0)"])
    assert [body.run(0, [C(h=5)], compiled).kept for compiled in (True, False)] == [[0], [1]]


@pytest.mark.parametrize(
    ("source", "line", "fix"),
    [
        ("old = c.a\nswap(c)\nkeep_all(log, old)", "swap(c)", "a.copy()"),
        ("old = np.asarray(c.a)\nswap(c)\nkeep_all(log, old)", "swap(c)", "a.copy()"),
        ("for i in range(c.x):\n    pass", "for i in range(c.x):", "int(...)"),
        ("v = c.v\nv.x += 1 if c.n else 2", "v.x += 1", "Vec2("),
        ("t = [c.x]\nadd = t.append if c.n else t.append\nadd(c.y)", "add(c.y)", "where it is made"),
        ("def f():\n    _vel = c.v\n    _vel.x += 1\nf()", "_vel.x += 1", "Vec2("),
        ("def f(i):\n    return i\nf(1, 2)", "f(1, 2)", "one argument for each"),
        ("spread(1, 2)", "spread(1, 2)", "one tuple"),
        ("c.ints += 0.5", "c.ints += 0.5", "Assign it"),
        ("c.h = c.n * 2**64", "c.h = c.n * 2**64", "64 bits"),
        ("c.y = c.x & 1", "c.y = c.x & 1", "int(...)"),
    ],
)
def test_what_cannot_mean_the_same_is_refused_with_its_line_and_a_fix(source, line, fix):
    with pytest.raises(ecs.CompileError, match=f"(?s){re.escape(line)}.*{re.escape(fix)}"):
        body_of("system", [source]).run(0, [C()], compiled=True)


@pytest.mark.parametrize("method", ["__bool__", "__len__"])
@pytest.mark.parametrize("least", [1, 3])  # the same body, which must not be served from the cache
def test_a_component_decides_whether_it_is_true(world, run, method, least):
    def has_enough(self):
        return self.count >= least if method == "__bool__" else max(self.count - least + 1, 0)

    namespace = {"__annotations__": {"count": ecs.i32, "tests": ecs.i32}, method: has_enough}
    Stock = ecs.component(type("Stock", (), namespace))

    @ecs.system
    def judge(stock: ecs.Write[Stock], maybe: ecs.Read[Level] | None):
        stock.tests = (1 if stock else 0) + 2 * (not stock) + 4 * bool(Stock(2)) + 8 * bool(maybe)

    ids = [world.spawn(Stock(count), Level(count)) for count in range(5)]
    run(judge)
    expected = [(1 if count >= least else 2) + 4 * (least <= 2) + 8 * (count > 3) for count in range(5)]
    assert [world.get(entity, Stock).tests for entity in ids] == expected
