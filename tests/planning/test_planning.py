"""Plans: edges and their reasons, order, sync points, stages and `explain`. Nothing here is compiled."""

import inspect
import itertools
from typing import Annotated

import networkx as nx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from kit import *

import ecsjobs as ecs
from ecsjobs import *


def declare(name, *annotations, filters=(), kind=ecs.system, **options):
    def body(*arguments): ...

    if kind is not ecs.job:
        annotations = (Entity, *annotations)
    body.__signature__ = inspect.Signature(
        inspect.Parameter(f"p{n}", inspect.Parameter.POSITIONAL_ONLY, annotation=annotation)
        for n, annotation in enumerate(annotations)
    )
    return kind(body, *filters, name=name, **options)


def stages(*items):
    return " ".join(",".join(s.systems) + " |" * s.sync for s in Schedule(*items).plan.stages)


def order(*items):
    """Every system writes one resource, so the stages are the order."""
    return stages(*items).replace(" ", "")


def chained(name, *annotations, **options):
    return declare(name, Write[Tally], *annotations, **options)


PAIRS = [
    ([Read[Health]], [Read[Health]], False),
    ([Write[Health]], [Read[Health]], True),
    ([Write[Health]], [Write[Health]], True),
    ([Write[Health]], [Write[Position]], False),
    ([Write[Health] | None], [Read[Health] | None], True),
    ([Write[Health]], [With[Health]], False),
    ([Write[Health]], [Changed[Health]], True),
    ([Write[Health]], [Query[Read[Health]]], True),
    ([Write[Health]], [Parent[Health]], True),
    ([Write[Position]], [Annotated[Query[Entity], Grid(Position, cell=1)]], True),
    ([Write[Health], With[Frozen]], [Write[Health], Without[Frozen]], False),
    ([Write[Health], Read[Position]], [Write[Health], Without[Position]], False),
    ([Write[Health], Read[Position] | None], [Write[Health], Without[Position]], True),
    ([Write[Health], AnyOf[Frozen, Position]], [Write[Health], Without[Frozen]], True),
    ([Write[Health], With[Burning]], [Write[Health], Without[Burning]], True),
    ([Write[Health], With[Shield]], [Write[Health], Without[Shield]], True),
    ([Write[Health], With[Frozen]], [Query[Read[Health], Without[Frozen]]], False),
    ([Write[Health], With[Frozen]], [Query[Read[Health]], Without[Frozen]], True),
    ([Write[Health], With[Frozen]], [Parent[Health], Without[Frozen]], True),
    ([Write[Tally], With[Frozen]], [Read[Tally], Without[Frozen]], True),
    ([Enabled[Shield]], [With[Shield]], True),
    ([Enabled[Shield]], [Without[Shield]], True),
    ([Enabled[Shield]], [Query[AnyOf[Shield, Frozen]]], True),
    ([Write[Shield]], [Without[Shield]], False),
    ([Read[Tally]], [Read[Tally]], False),
    ([Sum[Tally]], [Read[Tally]], True),
    ([Sum[Tally]], [Max[Tally]], True),
    ([Send[Hit]], [Send[Hit]], False),
    ([Commands, Rng, Read[Time], Links[Likes]], [Commands, Rng, Read[Time], Links[Likes]], False),
]


@pytest.mark.parametrize(("first", "second", "conflicts"), PAIRS, ids=str)
def test_which_pairs_conflict(first, second, conflicts):
    def make(name, terms):
        filters = [term for term in terms if repr(term).startswith(("With", "AnyOf", "Changed"))]
        return declare(name, *(term for term in terms if term not in filters), filters=filters)

    a, b = make("a", first), make("b", second)
    assert (stages(a, b), stages(b, a)) == (("a b |", "b a |") if conflicts else ("a,b |", "b,a |"))


DATA, TAGS = [Position, Velocity, Health], [Frozen, Mind]
uses = st.tuples(
    st.dictionaries(st.sampled_from([*DATA, Tally]), st.sampled_from([Read, Write]), max_size=3),
    st.dictionaries(st.sampled_from(TAGS), st.sampled_from([With, Without])),
    st.sampled_from([False, False, False, True]),
)


def touched(data, filters, python):
    """By brute force: each (thing, archetype) that a system could touch, and whether it would write it."""
    archetypes = [
        held
        for size in range(6)
        for held in itertools.combinations(DATA + TAGS, size)
        if all(kind in held for kind in data if kind is not Tally)
        and all((tag in held) == (word is With) for tag, word in filters.items())
    ]
    cells = {
        (kind, None if kind is Tally else held): data[kind] is Write for kind in data for held in archetypes
    }
    return cells | ({"the calling thread": True} if python else {})


@settings(max_examples=150)
@given(st.lists(st.one_of(uses, uses, uses, uses, st.none()), max_size=12))
def test_the_graph_is_the_reduction_of_all_conflicts_and_the_stages_its_generations(listed):
    items, phases = [], [{}]
    for number, use in enumerate(listed):
        if use is None:
            items.append(sync), phases.append({})
            continue
        data, filters, python = use
        terms, filters = ([word[kind] for kind, word in each.items()] for each in (data, filters))
        items.append(declare(f"s{number}", *terms, filters=filters, python=python))
        phases[-1][f"s{number}"] = touched(*use)
    expected, generations = nx.DiGraph(), []
    for number, phase in enumerate(filter(None, phases), 1):
        depths = dict.fromkeys(phase, 0)
        expected.add_edges_from((name, f"sync {number}") for name in phase)
        expected.add_edges_from((f"sync {number - 1}", name) for name in phase if number > 1)
        for (a, first), (b, second) in itertools.combinations(phase.items(), 2):
            if any(first[cell] or second[cell] for cell in first.keys() & second.keys()):
                expected.add_edge(a, b)
                depths[b] = max(depths[b], depths[a] + 1)
        last = max(depths.values())
        generations += [(tuple(n for n in phase if depths[n] == d), d == last) for d in range(last + 1)]
    plan = Schedule(items).plan
    assert isinstance(plan.graph, nx.DiGraph) and set(plan.graph) == set(expected)
    assert set(plan.graph.edges) == set(nx.transitive_reduction(expected).edges)
    assert all(reason for _, _, reason in plan.graph.edges(data="reason"))
    assert [(stage.systems, stage.sync) for stage in plan.stages] == generations


def test_an_edge_gives_every_reason():
    a = declare("a", Write[Position], Read[Tally], Send[Hit], python=True)
    b = declare("b", Query[Read[Position]], Write[Tally], Receive[Hit], kind=ecs.job, python=True, after=a)
    assert Schedule(a, b).plan.graph.edges["a", "b"]["reason"].split("; ") == [
        "`a` writes Position, which `b` reads",
        "`a` reads Tally, which `b` writes",
        "`a` sends Hit, which `b` receives",
        "`b` runs after `a`",
        "both run in Python, on the calling thread",
    ]


@pytest.mark.parametrize(
    ("asked", "expected"),
    [
        ({}, "abcde|"),
        ({"d": {"after": "b"}, "a": {"before": "c"}}, "abcde|"),
        ({"b": {"after": "d"}}, "acdbe|"),
        ({"d": {"before": "b"}}, "adbce|"),
        ({"a": {"after": ["c", "e"]}}, "bcdea|"),
        ({"e": {"before": "d"}, "d": {"before": "a"}}, "edabc|"),
        ({"a": {"after": "b"}, "b": {"after": "d"}}, "cdbae|"),
        ({"e": {"before": "b", "after": "d"}}, "adebc|"),
    ],
)
def test_only_what_asks_to_be_moved_is_moved(asked, expected):
    assert order([chained(name, **asked.get(name, {})) for name in "abcde"]) == expected


@settings(max_examples=200)
@given(st.lists(st.tuples(st.sampled_from("abcdef"), st.booleans(), st.sampled_from("abcdef")), max_size=6))
def test_any_requests_are_met_or_named_as_a_cycle(requests):
    def others(name, is_after):
        return [other for own, after, other in requests if (own, after) == (name, is_after)]

    systems = [chained(name, after=others(name, True), before=others(name, False)) for name in "abcdef"]
    pairs = [(other, own) if after else (own, other) for own, after, other in requests]
    orders = ["".join(each) for each in itertools.permutations("abcdef")]
    possible = [each for each in orders if all(each.index(a) < each.index(b) for a, b in pairs)]
    if not possible:
        with pytest.raises(ScheduleError, match="cycle"):
            Schedule(systems)
        return
    result = order(systems)[:-1]
    assert result in possible and (result == "abcdef" or "abcdef" not in possible)
    bystanders = [name for name in result if not any(name in pair for pair in pairs)]
    assert bystanders == sorted(bystanders)


def test_a_cycle_is_named_link_by_link():
    systems = [
        chained("a", after="c"),
        chained("b", after="a", before="c"),
        chained("c"),
        chained("d", after="a"),
    ]
    with pytest.raises(ScheduleError) as raised:
        Schedule(systems)
    for link in ("`a` runs after `c`", "`b` runs after `a`", "`b` runs before `c`"):
        assert link in str(raised.value)
    assert "`d`" not in str(raised.value)


def test_a_stepped_group_moves_whole_and_says_so_in_a_cycle():
    a, b, c = chained("a", after="c"), chained("b"), chained("c")
    assert (order(group(a, b, step=1), c), order(group(a, b), c)) == ("c|ab|", "bca|")
    with pytest.raises(ScheduleError, match=r"group\(step=1\) moves as a whole"):
        Schedule(group(a, b, step=1), chained("c", after="b"))


def test_an_unlisted_system_orders_nothing_but_an_unknown_name_raises():
    assert order(chained("a", after=chained("absent")), chained("b")) == "ab|"
    with pytest.raises(ScheduleError, match="Did you mean `move`"):
        Schedule(chained("move"), chained("a", after="mvoe"))


def test_two_systems_cannot_share_a_name():
    a = chained("a")
    for items in ([a, a], [a, group(chained("a"), step=1)]):
        with pytest.raises(ScheduleError, match="named `a`"):
            Schedule(items)
    assert order(a, ecs.system(a, name="b")) == "ab|"


def test_where_sync_points_stand():
    a, b, c, giver = chained("a"), chained("b"), chained("c"), chained("g", Commands)
    assert order([a, [[sync, b], sync]], sync, c) == "a|b|c|"
    assert order(sync, giver, a) == "ga|"
    assert order(giver, a, chained("b", after=giver), chained("c", after=giver)) == "ga|bc|"
    assert order(a, chained("g", Commands, before=a), b) == "g|ab|"
    assert order(a, chained("b", after=a)) == "ab|"
    assert order(a, declare("w", World, kind=ecs.job, python=True), b) == "a|w|b|"
    assert order(a, group(b, step=1), c) == "a|b|c|"
    assert order(a, group(b, every=2), c) == "abc|"


def test_a_system_may_be_named_like_a_sync_point():
    assert stages(chained("sync 1"), sync, chained("sync 2")) == "sync 1 | sync 2 |"


@pytest.mark.parametrize("item", [Position, "a", None, {sync}, ecs.group, b"a"])
def test_a_schedule_refuses_what_is_no_item(item):
    with pytest.raises(DeclarationError):
        Schedule(item)


def fused(*items):
    lines = Schedule(*items).explain().splitlines()
    return [line.partition(": ")[2] for line in lines if line.startswith("Fused")]


def test_what_is_fused():
    a, b, c = (declare(name, Write[Position]) for name in "abc")
    assert fused(a, b, c) == ["a, b, c"]
    assert fused(a, sync, b, c) == fused(a, group(b, c, every=2)) == ["b, c"]
    for apart in (
        declare("x", Query[Read[Position]]),
        declare("x", Parent[Position]),
        declare("x", Write[Tally]),
        declare("x", python=True),
        declare("x", kind=ecs.chunk_system),
    ):
        assert fused(a, b, apart, c) == ["a, b"]
    assert fused(a, declare("sum", Sum[Tally]), declare("use", Read[Tally]), c) == ["a, sum", "use, c"]


def test_explain_gives_stages_reasons_fusion_and_what_runs_on_one_worker():
    schedule = Schedule(
        declare("move", Write[Position], Read[Velocity]),
        declare("heal", Write[Health]),
        declare("cull", Read[Position], Commands),
        declare("rank", Write[Tally], after="cull"),
        group(declare("bite", Query[Write[Health]]), every=2),
        declare("draw", Read[Health], python=True),
    )
    assert schedule.explain().splitlines() == [
        "Stage 1: move, heal",
        "Stage 2: cull",
        "  cull waits for move: `move` writes Position, which `cull` reads",
        "Sync point 1: `rank` runs after `cull`, and `cull` has Commands",
        "Stage 3: rank, bite",
        "  rank runs on one worker: `p1: Write[Tally]` writes a resource",
        "  bite runs on one worker: `p1: Query[Write[Health]]` writes other entities",
        "  bite is in group(every=2)",
        "Stage 4: draw",
        "  draw waits for bite: `bite` writes Health, which `draw` reads",
        "  draw runs on one worker, the calling thread: it has python=True",
        "Sync point 2: the frame ends",
        "Fused into one pass over the rows: move, heal, cull",
    ]


def test_an_empty_schedule_has_an_empty_plan():
    plan = Schedule([], sync).plan
    assert (plan.stages, len(plan.graph), str(plan)) == ((), 0, "An empty schedule.")


def test_a_chain_longer_than_pythons_stack_is_planned():
    names = [f"s{n}" for n in range(1500)]
    systems = [declare(name, Write[Health], after=names[n + 1 : n + 2]) for n, name in enumerate(names)]
    assert stages(systems) == " ".join([*reversed(names), "|"])


def test_buffers_are_not_copied_for_a_query_while_another_system_may_grow_them():
    @ecs.component(storage="sparse")
    class Bag:
        items: Buffer[i32]

    @ecs.component(enableable=True)
    class Route:
        stops: Buffer[i32]

    def beside_a_writer(component, own, *query):
        copier = declare("copier", own, Query[query], filters=[With[Frozen]])
        return stages(copier, declare("writer", Write[component], filters=[Without[Frozen]]))

    assert beside_a_writer(Bag, Write[Bag], Read[Bag], With[Frozen]) == "copier writer |"
    assert beside_a_writer(Route, Enabled[Route], With[Route]) == "copier writer |"
    assert beside_a_writer(Route, Write[Route], Read[Route], With[Frozen]) == "copier,writer |"
    assert beside_a_writer(Burning, Write[Burning], Read[Burning], With[Frozen]) == "copier,writer |"
