"""Writes random cases for `harness`, and the values to run them on."""

import itertools
import math
import warnings

from tests.differential.harness import SLOTS, C, Mode

WHOLE_FIELDS = ["c.s8", "c.s16", "c.n", "c.s64", "c.b", "c.w16", "c.w32", "c.h", "c.on", "c.m"]
REAL_FIELDS = ["c.x", "c.z", "c.y"]
ARITHMETIC = ["+", "-", "*", "/", "//", "%"]
BITWISE = ["&", "|", "^", "<<", ">>"]
COMPARISONS = ["<", "<=", ">", ">=", "==", "!="]
INEXACT = ["sqrt", "sin", "cos", "exp", "log", "tanh", "atan", "fabs"]
WHOLES = ["0", "1", "2", "3", "7", "-1", "-5", "255", "16777217", "2**31", "True", "False", "Mode.FAST"]
WHOLES += ["0x9E3779B97F4A7C15", "0xFFFFFFFFFFFFFFFF", "0xFFFFFFFF"]
REALS = ["0.0", "0.1", "0.5", "2.5", "-1.5", "1e10", "0.3", "3.0", "c.half", "c.v.x", "c.w[1]"]
PRELUDE = """
TABLE = (0, 1.5, 4, 0.1)

def lerp(a, b, t=0.5):
    return a + (b - a) * t

def clamp(value, low, high):
    if value < low:
        return low
    return high if value > high else value

def put(items, index, value):
    items[index] = value

def exchange(c):
    c.a, c.a2 = c.a2, c.a
"""

_RANGES = {"s8": (8, 1), "s16": (16, 1), "n": (32, 1), "s64": (64, 1)}
_RANGES |= {"b": (8, 0), "w16": (16, 0), "w32": (32, 0), "h": (64, 0)}
_FLOATS = [
    0.0,
    -0.0,
    0.1,
    0.3,
    0.5,
    1.0,
    -1.5,
    2.5,
    3.0,
    7.0,
    16777216.0,
    1e10,
    3e9,
    -1e19,
    math.inf,
    math.nan,
]


def values(rng):
    """A value of the component. Half are tame, so that most operations get past their checks."""
    edginess = rng.choice([0.0, 0.4])

    def whole(bits, signed):
        low, high = -signed * 2 ** (bits - 1), 2 ** (bits - signed) - 1
        edges = [0, low, high, high - 1, high // 2 + 1, rng.randint(low, high), max(low, -1)]
        return rng.choice(edges) if rng.random() < edginess else rng.randint(max(low, -4), 9) or 1

    def real():
        return rng.choice(_FLOATS) if rng.random() < edginess else rng.choice([0.1, 2.5, rng.uniform(-4, 9)])

    def several(make, count, *arguments):
        return [make(*arguments) for _ in range(count)]

    return C(
        **{name: whole(*shape) for name, shape in _RANGES.items()},
        **{name: real() for name in ("x", "z", "y")},
        **{
            name: several(real, count)
            for name, count in {"v": 2, "w": 2, "a": 4, "a2": 4, "reals": 3}.items()
        },
        **{name: several(whole, rng.randint(1, 3), 32, 1) for name in ("items", "items2")},
        ints=several(whole, 4, 32, 1),
        wide=several(whole, 4, 64, 0),
        on=rng.random() < 0.5,
        m=rng.choice(list(Mode)),
    )


def every_pair(by_column):
    """Each operator and built-in, over each field type or pair of them, wherever Python defines it."""
    fields, found = [*WHOLE_FIELDS, "c.x", "c.y"], []
    for left, right in itertools.product(fields, repeat=2):
        are_whole = left in WHOLE_FIELDS and right in WHOLE_FIELDS
        operators = ARITHMETIC + COMPARISONS + BITWISE * are_whole
        if by_column:
            mixes_signs = "c.h" in (left, right) and {left, right} & {"c.s8", "c.s16", "c.n", "c.s64", "c.m"}
            operators = [o for o in operators if not (o in BITWISE and mixes_signs)]
            operators = [o for o in operators if not (o == "-" and left == right == "c.on")]
            calls = ["np.minimum", "np.maximum"]
        else:
            found += [f"{left} {word} {right}" for word in ("and", "or")] + [f"{left} in ({right},)"]
            found += [f"{left} ** ({right} % 5 - 1)", *(f"divmod({left}, {right})[{n}]" for n in (0, 1))]
            calls = ["min", "max"]
        found += [f"{left} {o} {right}" for o in operators] + [f"{call}({left}, {right})" for call in calls]
    for field in fields:
        calls = (
            ["np.abs"] if by_column else ["abs", "int", "float", "bool", "round", "math.floor", "not ", "+"]
        )
        calls += ["-"] * (field != "c.on" or not by_column) + ["~"] * (field in WHOLE_FIELDS)
        found += [f"{call}({field})" for call in calls]
    return [f"keep_all(log, {each})" if by_column else f"log.real0 = log.whole0 = {each}" for each in found]


class Writer:
    """Writes one case at a time. `count` is the number of whole expressions that it has written."""

    def __init__(self, rng):
        self.rng, self.count, self._names = rng, 0, itertools.count()
        self._wholes, self._numbers = [], []  # the locals in reach

    def _pick(self, *forms):
        """One of the forms. In each, a `{method}` is replaced by what that method writes."""
        form, writer = self.rng.choice(forms), self

        class Parts(dict):
            def __missing__(self, key):
                name, _, depth = key.partition(" ")
                return getattr(writer, name)(*map(int, depth.split()))

        return form.format_map(Parts())

    def __getattr__(self, name):
        choices = {
            "arithmetic": ARITHMETIC,
            "ring": ["+", "-", "*", "&", "|", "^"],
            "comparison": COMPARISONS,
            "inexact": INEXACT,
            "extreme": ["min", "max"],
            "whole_field": WHOLE_FIELDS,
            "real_field": REAL_FIELDS,
            "field": WHOLE_FIELDS + REAL_FIELDS,
            "small": ["0", "1", "2", "3", "-1", "c.m", "c.b % 4", "c.h % 3"],
            "array": ["c.a", "c.a2"],
            "three": ["[:3]", "[1:]", "[:0:-1]", "[2::-1]"],
            "sequence": ["c.a", "c.items", "c.reals", "c.v", "TABLE", "range(c.b % 4)", "r.p"],
        }[name]
        return lambda: self.rng.choice(choices)

    def whole(self, depth):
        if depth == 0:
            items = ["c.ints[1]", "c.items[0]", "len(c.items)"]
            return self.rng.choice(WHOLE_FIELDS * 3 + WHOLES + items + self._wholes * 8)
        whole, number, truth = (
            f"{{{name} {self.rng.randrange(depth)}}}" for name in ("whole", "number", "truth")
        )
        return self._pick(
            *[f"({whole} {{ring}} {whole})"] * 5,
            *(f"({whole} {operator} {whole})" for operator in ("//", "%")),
            *(f"({whole} {operator} ({whole} % 70 - 2))" for operator in ("<<", ">>")),
            f"(({whole} * {whole} {{ring}} {whole}) & 0xFFFFFFFFFFFFFFFF)",
            f"({{whole_field}} ** {self.rng.randrange(4)})",
            f"({whole} if {truth} else {whole})",
            f"{{extreme}}({whole}, {whole})",
            *(f"{call}({whole})" for call in ("-", "~", "abs")),
            *(f"{call}({number})" for call in ("int", "round", "math.floor", "math.ceil")),
            f"round({whole}, -1)",
            truth,
        )

    def number(self, depth):
        if depth == 0:
            leaves = REAL_FIELDS * 4 + REALS + ["c.a[2]", "r.p[1]", "c.reals[0]"] + self._numbers * 10
            return self.whole(0) if self.rng.random() < 0.3 else self.rng.choice(leaves)
        whole, number, truth = (
            f"{{{name} {self.rng.randrange(depth)}}}" for name in ("whole", "number", "truth")
        )
        return self._pick(
            *[f"({number} {{arithmetic}} {number})"] * 8,
            *[f"{{whole {depth}}}"] * 5,
            f"({number} if {truth} else {number})",
            *(f"({number} {word} {number})" for word in ("and", "or")),
            f"{{extreme}}({number}, {number})",
            *(f"{call}({number})" for call in ("-", "abs", "float", "np.float32")),
            f"({whole} ** ({whole} % 5 - 2))",
            f"round({number}, {self.rng.randrange(-1, 3)})",
            f"({number}, {number}, {number}, 1)[{{small}}]",
            "TABLE[{small}]",
        )

    def truth(self, depth):
        number = f"{{number {self.rng.randrange(depth + 1)}}}"
        return self._pick(
            *[f"({number} {{comparison}} {number})"] * 6,
            f"({number} < {number} <= {number})",
            f"(not {number})",
            f"({number} in ({number}, 0.1, 2.5))",
            f"(({number}, {number}) {{comparison}} ({number}, {number}))",
            f"math.isnan({number})",
            "c.on",
        )

    def any(self, depth=1):
        self.count += 1
        return self.number(depth)

    def test(self):
        self.count += 1
        return self.truth(0)

    def column(self, depth):
        """An expression with a value for each row."""
        if depth == 0:
            return self.rng.choice(WHOLE_FIELDS[:-2] + REAL_FIELDS * 3 + ["c.v[:, 1]", "c.a[:, 2]"])
        column = f"{{column {self.rng.randrange(depth)}}}"
        scalar = self.rng.choice(
            ["1", "3", "100", "0.1", "2.5", "r.p[1]", "np.float32(0.3)", "max(c.x[0], 0.1)"]
        )
        return self._pick(
            *[f"({column} {{arithmetic}} {column})"] * 3,
            *[f"({column} {{arithmetic}} {scalar})"] * 3,
            f"({scalar} {{arithmetic}} {column})",
            f"np.where({column} {{comparison}} {scalar}, {column}, {scalar})",
            f"np.{{extreme}}imum({column}, {scalar})",
            f"np.clip({column}, 1, {scalar})",
            f"(-{column})",
            f"{column}[::-1]",
        )

    def columns(self, depth=1):
        self.count += 1
        return self.column(depth)

    def _case(self, *forms):
        """`T` and `U` in a form become new locals, and are in reach of the lines that follow a `#`."""
        names = {letter: f"{letter.lower()}{next(self._names)}" for letter in "TU"}
        lines = []
        for line in self.rng.choice(forms).split("\n"):
            line, _, reached = line.partition("#")
            for letter, name in names.items():
                line = line.replace(f"@{letter}", name)
            lines.append(self._pick(line.rstrip()))
            self._numbers += [names[letter] for letter in reached]
        self._numbers.clear()
        return "\n".join(lines)

    def entity_case(self):
        return self._case(
            *["\n".join(f"log.real{n} = log.whole{n} = {{any {1 + n // 5}}}" for n in range(SLOTS))] * 400,
            *["{field} = {any 2}", "{field} {arithmetic}= {any}"] * 15,
            *["keep(log, math.{inexact}({any}))", "keep(log, abs({any}) ** {real_field})"] * 3,
            *_LOCALS * 3,
            *_CONTAINERS,
            *_ARRAYS,
        )

    def chunk_case(self):
        return self._case(*["keep_all(log, {columns 2})", "{field} = {columns}"] * 6, *_COLUMNS)


_LOCALS = [
    "@T = {any} #T\nif {test}:\n    @T = {any}\nkeep(log, {any})\nkeep(log, @T)",
    "if {test}:\n    @T = {any}\nelif {test}:\n    @T = {any} #T\nkeep(log, @T)\nkeep(log, {any})",
    "@T = {any 0} #T\nfor @U in {sequence}: #U\n    @T {arithmetic}= {any}\nkeep(log, @T)",
    "@T = {any 0} #T\nfor @U in range(3): #U\n    if {test}:\n        continue\n    @T = {any}\n"
    "    if {test}:\n        break\nelse:\n    @T = {any}\nkeep(log, @T)",
    "@T, @U = {any}, 0 #TU\nwhile (@U := @U + 1) < 3:\n    @T = {any}\nkeep(log, @T)",
    "@T, @U = {any}, {any} #TU\n@T, @U = @U, {any}\nkeep(log, @T - @U)",
    "@T = None\nif {test}:\n    @T = {any}\nif @T is not None:\n    {field} = @T\nkeep(log, @T == 1)",
    "keep(log, (@T := {any}) + @T)",
    "keep(log, lerp({any 0}, {any 0}))\nkeep(log, clamp({any 0}, {any 0}, 2.5))",
    "def @U(@T): #T\n    return {any}\nkeep(log, @U(c.x) + @U(c.n))",
    "def @U(first={any 0}, @T={any 0}): #T\n    return first * 2 + {any}\nkeep(log, @U(c.x) + @U(@T=c.n))",
    "c.half = {any} * 0.5\nc.v.x += {any}\nc.w = c.v * {any 0}",
]
_CONTAINERS = [
    "@T = [{any}, {any}]\n@T[{small}] = {any}\n@T.append({any})\nkeep_all(log, @T)",
    "@T = [{any 0}]\n@T.append({any 0} if {test} else {any 0})\n"
    "@T.insert(0, {any 0} or {any 0})\nkeep_all(log, @T)",
    "@T = [0] * 4\n@U = @T\n@U[{small}] += {any}\nput(@T, 0, {any})\nkeep_all(log, @T[::-1])",
    "@T = [{any 0}, {any 0}, {any 0}]\nkeep(log, sum(@T))\n"
    "keep(log, {extreme}(@T))\nkeep(log, {any 0} in @T)",
    "keep_all(log, sorted([{any}, {any}, {any}], key=abs))",
    "keep_all(log, [@U {arithmetic} {any} for @U in {sequence} if @U {comparison} {any 0}])",
    "keep(log, {extreme}({sequence}))\nkeep(log, sum({sequence}))\nkeep(log, {any} in {sequence})",
    "c.items.append({any})\nc.reals[{small}] {arithmetic}= {any}\nkeep(log, c.items.pop({small}))",
    "@T = c.items\nc.items = [{any}, {any}]\n@T.append({any})\nc.items2 = @T",
]
_ARRAYS = [
    "{array}{three} {arithmetic}= {array}{three}",
    "{array}[: {small}] += {array}[{small} :]",
    "{array}{three} = {array}{three} * {any 0}",
    "@T = {array}{three}\n{array} = {array} {arithmetic} {any 0}\n@T[0] = {any}\nkeep_all(log, @T)",
    "@T = {array}\n@T[{small}] = {any}\n{array}, {array} = {array}[::-1], @T",
    "exchange(c)\nc.ints[{small}] = {any}\nc.wide[{small}] = {any}\nkeep(log, c.wide[0] {ring} c.wide[1])",
    "@T = r.p\nr.p, r.q = r.q {arithmetic} {any 0}, @T\nkeep_all(log, @T)",
]
_COLUMNS = [
    "{real_field} {arithmetic}= {columns}",
    "{real_field}[1:] += {real_field}[:-1] * {columns 0}[0]\nc.x[1:] -= c.x[:-1]",
    "c.h {ring}= 3\nc.b {ring}= 3\nc.n {ring}= c.s8\nkeep_all(log, {columns})",
    "{field}, {field} = {columns 0}, {columns 0}",
    "@T = {field}\n{field} = {columns}\nkeep_all(log, @T)",
    "{real_field}[{columns} > 1] = 0.1",
    "c.v {arithmetic}= c.w\nc.w[:, 0] = {columns}\nc.v, c.w = c.w, c.v",
]


def has_huge_constant(source):
    """Python folds `0xFFFFFFFFFFFFFFFF * 3`, and such a constant is refused."""
    with warnings.catch_warnings(action="ignore"):
        codes = [compile(source, "", "exec")]
    for constants in (code.co_consts if hasattr(code, "co_consts") else code for code in codes):
        if any(type(each) is int and not -(2**63) <= each < 2**64 for each in constants):
            return True
        codes += [each for each in constants if isinstance(each, tuple) or hasattr(each, "co_consts")]
    return False
