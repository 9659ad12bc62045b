"""Generates a body from a seed, and compares each of its cases compiled and as plain Python."""

import collections
import random
import re
from dataclasses import dataclass, field

import ecsjobs as ecs
from tests.differential import generator, table
from tests.differential.harness import KINDS, Body, source_of

_TRIALS = 3  # sets of values for each case
_LAST_BITS = 1e-5


@dataclass
class Report:
    counts: collections.Counter = field(default_factory=collections.Counter)
    differences: list = field(default_factory=list)
    refusals: list = field(default_factory=list)


def cases_of(seed, size):
    """The kind of system, and each case with its number of expressions."""
    rng = random.Random(seed)
    kind = rng.choices(KINDS, weights=(10, 1, 7))[0]
    by_column = kind == "chunk_system"
    size = size // 4 if by_column else size  # each operation on arrays is a loop to compile
    writer, cases = generator.Writer(rng), []
    while len(cases) < size:
        before, source = writer.count, writer.chunk_case() if by_column else writer.entity_case()
        if not generator.has_huge_constant(source):
            cases.append((source, max(writer.count - before, 1)))
    return kind, cases


def _compiled(kind, cases, rows, report):
    """The body, and the cases that are left in it when those that are refused are taken out."""
    while True:
        source = source_of(kind, [case for case, _ in cases], generator.PRELUDE)
        body = Body.of(kind, source, rows=rows)
        try:
            body.schedule.compile(body.world)
            return body, cases
        except ecs.CompileError as error:
            line = re.search(r"<body \d+>:(\d+)", str(error))
            above = "\n".join(source.splitlines()[: int(line[1])]) if line else ""
            number = above.count("if log.case ==") - 1
            if number < 0:
                report.differences.append(f"refused with no line of a case:\n{error}")
                return None, []
            report.refusals.append(f"{cases[number][0]}\n{error}")
            cases = cases[:number] + cases[number + 1 :]


def _verdict(kind, body, number, source, values):
    plain, compiled = (body.run(number, values, compiled) for compiled in (False, True))
    if plain.agrees_with(compiled):
        return "same", None
    watch = table.Watch()
    tree = table.watched(source_of(kind, [source], generator.PRELUDE))
    listed = Body.of(kind, tree, {"watch": watch}, len(values)).run(0, values, compiled=False)
    if listed.error is table.Excused:
        return "excused", None
    if listed.agrees_with(compiled, _LAST_BITS * watch.is_inexact):
        return "listed", None
    return "different", _described(source, values, listed, compiled)


def _described(source, values, expected, compiled):
    names = dict.fromkeys(re.findall(r"\bc\.(\w+)", source.replace("c.half", "c.y")))
    given = {name: [getattr(row, name) for row in values] for name in names}
    stored = [name for name in expected.stored if repr(expected.stored[name]) != repr(compiled.stored[name])]
    sides = (
        side.error or (side.kept, [(n, side.stored[n].tolist()) for n in stored])
        for side in (expected, compiled)
    )
    return "{}\n  given {}\n  plain {}\n  compiled {}".format(source, given, *sides)


def compare(kind, cases, seed):
    rng, report, rows = random.Random(seed), Report(), 3 if kind == "chunk_system" else 1
    body, cases = _compiled(kind, cases, rows, report)
    for number, (source, expressions) in enumerate(cases):
        verdicts = []
        for _ in range(_TRIALS):
            verdict, text = _verdict(kind, body, number, source, [generator.values(rng) for _ in range(rows)])
            verdicts.append(verdict)
            if text:
                report.differences.append(f"{kind} of seed {seed}: {text}")
                break
        report.counts.update(verdicts)
        report.counts["expressions"] += expressions * (set(verdicts) != {"excused"})
    return report
