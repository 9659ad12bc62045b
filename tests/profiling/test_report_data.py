"""What the report is drawn from. test_report.py has the page itself."""

import itertools
import time

import networkx as nx
import pytest
from kit import Health, Position, Velocity
from profiled import every_kind, heal, move, traced

import ecsjobs as ecs
from ecsjobs import *
from ecsjobs.profiling import report


def named_edges(view):
    names = [label["name"] for label in view["labels"]]
    return {(names[edge["earlier"]], names[edge["later"]]): edge for edge in view["graph"]["edges"]}


def test_the_critical_edges_are_the_summarys_one_chain():
    data = report.page_data(every_kind()._analysis())
    (view,), (profile,) = data["views"], data["figures"]["profiles"]
    chain = nx.DiGraph(ends for ends, edge in named_edges(view).items() if edge["critical"])
    order = list(nx.topological_sort(chain))
    assert set(chain.edges) == set(itertools.pairwise(order))
    idle = {row["name"] for row in profile["systems"] if not row["elapsed_ns"]}
    assert [name for name in order if name not in idle] == profile["critical_path"]
    critical = [row["name"] for row in profile["systems"] if row["critical"]]
    assert critical == [name for name in profile["critical_path"] if not name.startswith("sync")]


def test_each_edge_has_the_plans_reasons_for_its_own_ends():
    (timings,) = (analysis := every_kind()._analysis()).timings
    (view,) = report.page_data(analysis)["views"]
    names = [label["name"] for label in view["labels"]]
    assert len(set(names)) == len(names) and {"huddle (grid)", "huddle (grid 2)"} <= set(names)
    for edge in view["graph"]["edges"]:
        earlier, later = (timings.labels[edge[end]] for end in ("earlier", "later"))
        if "sync" in (earlier.kind, later.kind):
            assert edge["reason"].startswith("a sync point: ")
        elif earlier.systems == later.systems:
            assert edge["reason"].startswith(f"both are steps of `{later.systems[0]}`")
        else:
            pairs = set(itertools.product(earlier.systems, later.systems)) & set(timings.plan.graph.edges)
            reasons = "; ".join(timings.plan.graph.edges[pair]["reason"] for pair in pairs)
            assert sorted(edge["reason"].split("; ")) == sorted(reasons.split("; "))
    fused = names.index("notice + react + add_up + rank")
    inside = timings.plan.graph.subgraph(timings.labels[fused].systems).edges(data="reason")
    assert sorted(view["graph"]["inside"][fused]) == sorted(reason for *_, reason in inside) != []


def test_the_chain_passes_through_an_idle_job_without_naming_it(world):
    @ecs.system
    def unmatched(pos: Write[Position], health: Read[Health]): ...

    world.spawn_batch(100, Position, Velocity)
    world.spawn_batch(100, Health)
    trace = traced([move, unmatched, heal], world)
    (profile,) = trace.summary().profiles
    assert profile.critical_path == ["move", "heal", "sync 1"]
    assert [row.critical for row in profile.systems] == [True, False, True]
    (view,) = report.page_data(trace._analysis())["views"]
    critical = [ends for ends, edge in named_edges(view).items() if edge["critical"]]
    assert critical == [("move", "unmatched"), ("unmatched", "heal"), ("heal", "sync 1")]


def test_plain_python_runs_one_job_at_a_time(world):
    world.spawn(Position, Velocity, Health)
    (view,) = report.page_data(traced([move, heal], world, compiled=False)._analysis())["views"]
    assert named_edges(view)["move", "heal"]["reason"] == "both run in Python, on the calling thread"


@pytest.mark.parametrize("most_spans", [1, 100, 599, 600])
def test_the_slowest_frames_are_among_those_kept(world, most_spans):
    @ecs.job(python=True)
    def stall(clock: Read[Time]):
        if clock.frame in (200, 280):
            time.sleep(0.02)

    trace = traced([stall], world, frames=300, workers=4)
    (timings,) = (analysis := trace._analysis()).timings
    (view,) = report.page_data(analysis, most_spans)["views"]
    frames, (lane, *idle) = view["frames"], view["lanes"]
    kept, slowest = frames["number"], timings.frame_ns.argsort()[::-1].tolist()
    assert len(kept) == max(most_spans // 2, 1)  # a frame has two spans
    assert set(slowest[: max(most_spans // 20, 1)]) <= set(kept)
    assert max(frames["length"]) == trace.summary().profiles[0].frame_ns["max"]
    assert kept[: frames["unbroken"]] == list(range(frames["unbroken"])) and frames["unbroken"] not in kept
    assert lane["counts"] == [2] * len(kept)
    assert (
        lane["length"]
        == (timings.spans["end"] - timings.spans["start"]).reshape(-1, 2)[kept].ravel().tolist()
    )
    assert [other["start"] for other in idle] == [[], [], []]
