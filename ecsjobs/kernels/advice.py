"""What to tell a user for each of numba's complaints. The first pattern that matches wins."""

from __future__ import annotations

import re

GENERAL = (
    "A compiled body takes numba's subset of Python (docs/bodies.md). Rewrite the line, or add `python=True`."
)
PRINTING = 'Pass numbers and text one by one, as in `print("x", pos.x)`, or run with `compiled=False`.'
NO_WORLD = "Take `Commands`, `Query` or resource parameters instead."
COMMANDS = (
    "Commands has spawn(*components), despawn(entity), add(entity, *components), remove(entity, *types), "
    "enable(entity, component), disable(entity, component), clone(entity), "
    "relate(source, relation, target), unrelate(source, relation, target) and set_state(member)."
)
RNG = (
    "Rng has random(), uniform(a, b), integers(a, b), normal(mean, sd), exponential(scale), "
    "lognormal(mean, sigma), gamma(shape, scale), beta(a, b), poisson(lam), binomial(n, p), "
    "choice(items, p), shuffle(array) and permutation(n)."
)
FOLDED_ARRAY = (
    "Through `{1}` it has only `shape`, and cells indexed by a whole number for each dimension. To read the "
    "old cells, take a `Read` parameter too."
)
PARAMETERS = {
    "dt": "Take a parameter `time: Read[Time]` and use `time.dt`.",
    "time": "Take a parameter `time: Read[Time]`.",
    "commands": "Take a parameter `commands: Commands`.",
    "rng": "Take a parameter `rng: Rng`.",
    "entity": "Take a parameter `entity: Entity`.",
    "world": NO_WORLD,
}

_ROW = r"(?:Read|Write)\[(\w+)\]"
_FIELDS = "Name a field, as in `pos.x`. For arithmetic on pairs, declare one `Vec2` field."
_UNPACK = "A query gives its data terms in order, and bare when there is one. Add `Entity` to it for the id."
_LOOP = "Loop over it, as in `for item in ...:`."
_ARRAYS = "In a chunk system fields are arrays: use `np.{0}`, or `@system` for one entity at a time."

# A pattern in the complaint, then the problem and the fix, into which the pattern's groups are put.
_RULES = (
    (
        r"STORE_GLOBAL|STORE_DEREF",
        "assigns a global",
        "Globals are constants in a compiled body. Keep state in a resource.",
    ),
    (r"Numba type of <class .builtin_function", "calls a function that has no compiled form", GENERAL),
    (
        r"Illegal IR, del found",
        "has a `del` of a variable",
        "Remove it: a variable is freed after its last use.",
    ),
    (r"(\w+\.\w+) of ((?:Sum|AddTo|Min|Max)\[\w+\])", "uses {0} as a whole array", FOLDED_ARRAY),
    (r"IMPORT_NAME", "has an `import` inside it", "Move the import to the top of the file."),
    (r"format spec in f-strings|FORMAT_WITH_SPEC", "formats a value in an f-string", PRINTING),
    (r"yield in a closure", "has a generator expression", "Write a `for` loop, or a list comprehension."),
    (
        r"Exception object cannot be stored",
        "names the exception that it catches",
        "Write `except Exception:`, or add `python=True`.",
    ),
    (
        r"Cannot unify (.+?) and (.+?) for '(\w+)",
        "gives `{2}` two types, {0} and {1}",
        "Keep one type for each variable.",
    ),
    (r"attribute '(\w+)' of type Commands", "calls `{0}`, which is not a command", COMMANDS),
    (r"attribute '(\w+)' of type Rng", "calls `{0}`, which Rng lacks", RNG),
    (
        r"(?:attribute '\w+' of type|Invalid use of) Send\[(\w+)",
        "misuses `Send[{0}]`",
        "Call its `.send({0}(...))`.",
    ),
    (r"attribute '(\w+)' of type (Receive|Query)\[", "reads `{0}` of a whole {1}", _LOOP),
    (r"sets `(\w+)` of a (Receive|Query)\[", "sets `{0}` of a whole {1}", _LOOP),
    (
        rf"attribute '(\w+)' of type \w*Tuple\((?:int64, )?{_ROW}",
        "reads `{0}` of a tuple of components",
        "Unpack it, as in `for pos, vel in query:`.",
    ),
    (
        r"attribute '(append|extend|pop|insert|remove|clear)' of type \w*Tuple",
        "calls `{0}` on a tuple, or on a global list",
        "Globals are constants here. Send an event, use a `Buffer` field, or add `python=True`.",
    ),
    (
        r"attribute '(\w+)' of type int64",
        "uses `.{0}` of an integer",
        "An entity is only an id. Change it through `Commands`; reach its data with `query[entity]`.",
    ),
    (r"wrong tuple length.*expected (\d+), got (\d+)", "unpacks {1} values into {0} names", _UNPACK),
    (rf"failed to unpack {_ROW}", "unpacks one {0}", f"Name its fields, as in `pos.x, pos.y`. {_UNPACK}"),
    (rf"form of (?:static_)?[gs]etitem\({_ROW}", "indexes a {0}", "Name a field, as in `pos.x`."),
    (r"form of \w+\(.*Read\[Time\]", "computes with the whole of Time", "Use `time.dt` or `time.elapsed`."),
    (rf"form of \w+\(.*?{_ROW}", "computes with the whole of {0}", _FIELDS),
    (
        r"form of (sin|cos|tan|sqrt|exp|log|floor|ceil|hypot)\(.*array\(",
        "calls `math.{0}` on an array",
        _ARRAYS,
    ),
    (r"form of clip\((?!array)", "calls `np.clip` on a number", "Write `min(max(value, low), high)`."),
    (
        r"form of norm\(list",
        "calls `np.linalg.norm` on a list",
        "Use `math.hypot(x, y)` or `Vec2(x, y).length()`.",
    ),
    (
        r"calls `(?:spawn|despawn|add|remove|enable|disable|clone|relate|unrelate|set_state)` wrongly",
        None,
        COMMANDS,
    ),
    (r"calls `(?:random|uniform|integers|normal)` wrongly", None, RNG),
    (
        r"sets `(\w+)` of a class (\w+)",
        "sets `{1}.{0}` on the class",
        "Take a `Write[{1}]` parameter, and set its `{0}`.",
    ),
    (r"passes `(\w+)` a \S*[Ll]ist", "passes `{0}` a list", "Pass each one as its own argument."),
    (r"gives (\S+), which is \w+, a (Rng\.\w+)", "gives {0} the method {1}", "Call it: add `()`."),
)


def advised(complaint: str) -> tuple[str, str] | None:
    """The problem and its fix, if the complaint is a known one."""
    for pattern, problem, fix in _RULES:
        if found := re.search(pattern, complaint):
            return problem.format(*found.groups()) if problem else complaint, fix.format(*found.groups())
    return None
