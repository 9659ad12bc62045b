"""Spans, the summary's figures and Chrome's format, against what the test itself knows of the run."""

import collections
import contextvars
import itertools
import json
import re
import threading
import time

import networkx as nx
import pytest
from kit import Frozen, Health, Position, Velocity
from profiled import heal, move
from schedules import random_case

import ecsjobs as ecs
from ecsjobs import *
from ecsjobs.native import linker


@ecs.system(Without[Frozen])
def freeze(entity: Entity, health: Read[Health], commands: Commands):
    commands.add(entity, Frozen)


@ecs.system(python=True)
def look(pos: Read[Position]): ...


@pytest.fixture
def crowd(world):
    world.spawn_batch(500, Position, Velocity(1, 0))
    world.spawn_batch(70, Health)
    return world


def traced(schedule, world, spans_per_worker=10_000, **options):
    with ecs.record(spans_per_worker) as trace:
        schedule.run(world, **options)
    return trace


def entities_by_frame_and_name(trace):
    counts = collections.Counter()
    for span in trace.spans:
        counts[span.frame, span.name] += span.entities
    return +counts


@pytest.mark.parametrize("compiled", [True, False])
@pytest.mark.parametrize("workers", [1, 3])
def test_spans_count_each_entity_and_command_once(crowd, workers, compiled):
    before = time.perf_counter_ns()
    schedule = ecs.Schedule(move, heal, freeze, look)
    trace = traced(schedule, crowd, frames=2, workers=workers, fuse=False, compiled=compiled)
    after = time.perf_counter_ns()
    each_frame = {"move": 500, "heal": 70, "look": 500}
    expected = {(frame, name): count for frame in (0, 1) for name, count in each_frame.items()}
    assert entities_by_frame_and_name(trace) == expected | {(0, "freeze"): 70}
    assert [(span.frame, span.commands) for span in trace.spans if span.kind == "sync"] == [(0, 70), (1, 0)]
    assert all(before <= span.start_ns <= span.end_ns <= after for span in trace.spans)
    assert {span.worker for span in trace.spans} <= set(range(workers))
    assert {span.worker for span in trace.spans if span.kind == "sync" or span.name == "look"} == {0}

    (profile,) = trace.summary().profiles
    assert (profile.frames, profile.workers, profile.entities) == (2, workers, 570)
    assert {row.name: row.entities for row in profile.systems} == each_frame | {"freeze": 35}
    assert [row.commands for row in profile.syncs] == [35]


def test_fused_systems_show_as_their_group(crowd):
    trace = traced(ecs.Schedule(move, heal), crowd)
    assert {span.systems for span in trace.spans} == {("move", "heal"), ()}
    assert "move + heal" in trace.summary() and "fuse=False" in trace.summary()


def test_the_summary_agrees_with_the_spans(crowd):
    schedule = ecs.Schedule(move, ecs.group(heal, step=1 / 180), ecs.group(look, every=2))
    schedule.run(crowd, frames=2, workers=3)
    trace = traced(schedule, crowd, frames=10, workers=3)
    (profile,) = trace.summary().profiles
    work, busy = collections.Counter(), collections.Counter()
    for span in trace.spans:
        work[span.name] += (span.end_ns - span.start_ns) / 10
        busy[span.worker] += (span.end_ns - span.start_ns) / 10
    found = {row.name: row.work_ns for row in profile.systems} | {
        s.name: s.applying_ns for s in profile.syncs
    }
    assert found == pytest.approx(work)
    assert [row.entities for row in profile.systems] == [500, 3 * 70, 500 / 2]
    assert profile.worker_use == pytest.approx([busy[n] / profile.frame_ns["mean"] for n in range(3)])
    assert profile.critical_path == ["move", "sync 1", "heal", "sync 2", "look", "sync 3"]
    assert profile.critical_ns <= profile.frame_ns["mean"]
    assert "Prediction" in str(trace) and {1, 64} <= profile.predicted_ns.keys()


def test_only_runs_inside_are_recorded_and_each_setting_has_its_profile(crowd):
    schedule = ecs.Schedule(move)
    schedule.run(crowd)
    with ecs.record() as trace:
        schedule.run(crowd, frames=2, workers=1)
        assert {span.frame for span in trace.spans} == {0, 1}
        for _ in range(12):
            schedule.run(crowd.copy(), workers=2)
        ecs.Schedule(heal).run(crowd, workers=1)
    schedule.run(crowd)
    assert {span.frame for span in trace.spans} == set(range(15))
    found = {(p.systems[0].name, p.workers, p.frames) for p in trace.summary().profiles}
    assert found == {("move", 1, 2), ("move", 2, 12), ("heal", 1, 1)}


def test_overflow_is_counted_and_shown_and_spoils_no_figure(crowd):
    trace = traced(ecs.Schedule(move), crowd, spans_per_worker=10, frames=50, workers=1)
    summary = trace.summary()
    assert summary.lost_spans == 50 * 3 - 10  # the system, the sync point and the frame
    assert "140 spans lost" in summary and "first 3 frames" in summary
    assert (summary.profiles[0].frames, summary.profiles[0].systems[0].entities) == (3, 500)


@pytest.mark.parametrize("room", range(1, 40, 3))
def test_overflow_on_any_worker_leaves_whole_frames(crowd, room):
    summary = traced(ecs.Schedule(move, look), crowd, spans_per_worker=room, frames=20, workers=4).summary()
    assert summary.lost_spans > 0
    assert {row.entities for profile in summary.profiles for row in profile.systems} <= {500}


def test_compile_time_stands_apart(crowd):
    @ecs.system(name="new")
    def never_compiled(pos: Write[Position]):
        pos.y = 0.7316

    @ecs.job(python=True)
    def compile_in_a_frame():
        ecs.Schedule(never_compiled).compile(ecs.World())

    trace = traced(ecs.Schedule(compile_in_a_frame), crowd)
    (span,) = (span for span in trace.spans if span.systems)
    compiles = [(start, end) for name, start, end in trace._analysis().capture.compiles if name == "new"]
    ((start, end),) = compiles
    summary = trace.summary()
    assert summary.compile_ns >= end - start > 0
    assert 0 < summary.profiles[0].systems[0].work_ns <= span.end_ns - span.start_ns - (end - start)


def test_compiles_that_overlap_are_saved_in_lanes_of_their_own(crowd, tmp_path):
    with ecs.record() as trace:
        for name, start, end in ("a", 0, 5), ("b", 1, 7), ("c", 5, 9), ("d", 6, 8):
            for observer in linker.observers:
                observer(name, start * 1000, end * 1000)
    trace.save(tmp_path / "trace.json")
    lanes = collections.defaultdict(list)
    for event in json.loads((tmp_path / "trace.json").read_text())["traceEvents"]:
        if event.get("cat") == "compile":
            lanes[event["tid"]].append((event["name"][-1], event["ts"]))
    assert list(lanes.values()) == [
        [("a", 0), ("a", 5), ("c", 5), ("c", 9)],
        [("b", 1), ("b", 7)],
        [("d", 6), ("d", 8)],
    ]


def test_a_failed_frame_keeps_its_spans_and_stays_out_of_the_figures(crowd):
    failures = [False, True, False]

    @ecs.job(python=True)
    def flaky(pos: Query[Read[Position]]):
        assert not failures.pop()

    schedule = ecs.Schedule(move, flaky)
    with ecs.record() as trace:
        with pytest.raises(ecs.SystemFailed):
            schedule.run(crowd, frames=2)
        schedule.run(crowd)
    assert sum(span.entities for span in trace.spans) == 3 * 500
    (profile,) = trace.summary().profiles
    assert (profile.frames, profile.systems[0].entities) == (2, 500)


@pytest.mark.parametrize("on_a_thread", [False, True])
def test_a_run_during_another_is_left_out_so_that_two_pools_never_share_a_buffer(crowd, on_a_thread):
    inner, other = ecs.Schedule(move), crowd.copy()

    @ecs.job(python=True)
    def nest():
        if on_a_thread:
            thread = threading.Thread(target=contextvars.copy_context().run, args=(inner.run, other))
            thread.start()
            thread.join()
        else:
            inner.run(other)
        with pytest.raises(ecs.BusyError, match="after `run`"):
            trace.summary()

    with ecs.record() as trace:
        ecs.Schedule(heal, nest).run(crowd, frames=3, workers=2)
    assert {span.name for span in trace.spans} == {"heal", "nest", "sync 1"}
    assert "Left out: 3 runs" in trace.summary()
    assert set(other.query(Position).column(Position, "x")) == {3}


@pytest.mark.parametrize("items", [None, (), (move,), (ecs.group(move, step=100.0),)])
def test_traces_of_next_to_nothing(items, world, tmp_path):
    with ecs.record() as trace:
        if items is not None:
            ecs.Schedule(*items).run(world, frames=2)
    assert ("No frame was recorded" if items is None else "2 frames") in trace.summary()
    trace.save(tmp_path / "trace.json")
    assert "traceEvents" in json.loads((tmp_path / "trace.json").read_text())


def test_bad_arguments(crowd, tmp_path):
    for bad, error in ((0, ValueError), (1.5, ValueError), (10**12, ecs.LimitError)):
        with pytest.raises(error, match="spans_per_worker"), ecs.record(bad):
            pass
    with pytest.raises(ValueError, match=r"`\.html`.*`\.json`"):
        traced(ecs.Schedule(move), crowd).save(tmp_path / "trace.txt")
    assert not list(tmp_path.iterdir())


def uses(system):
    """(class, how, whether only on its own rows), read from the signature's text and not by the planner."""
    for parameter in (*(p.term for p in system.parameters), *system.filters):
        text = repr(parameter)
        for word, names in re.findall(
            r"(Read|Write|Sum|Max|Send|Receive|Parent|Enabled|Changed)\[([\w, ]+)\]", text
        ):
            how = {"Write": "w", "Sum": "w", "Max": "w", "Enabled": "w", "Send": "s"}.get(word, "r")
            yield from ((name, how, not text.startswith(("Query", "Parent"))) for name in names.split(", "))


def must_be_apart(first, second):
    texts = [repr([p.term for p in s.parameters]) + repr(s.filters) for s in (first, second)]
    different_rows = any(
        f"Without[{name}]" in one and f"[{name}]" in other.replace(f"Without[{name}]", "")
        for one, other in (texts, texts[::-1])
        for name in ("Marked", "Place")
    )
    return any(
        name == other_name and (how != other_how or how == "w") and not (different_rows and own and other_own)
        for (name, how, own), (other_name, other_how, other_own) in itertools.product(
            uses(first), uses(second)
        )
    )


@pytest.mark.parametrize("fuse", [True, False])
def test_conflicting_systems_never_overlap_and_tracing_changes_no_bit(fuse):
    checked = 0
    for seed in range(16):
        (schedule, world), (_, untraced) = random_case(seed), random_case(seed)
        trace = traced(schedule, world, frames=6, workers=4, fuse=fuse)
        schedule.run(untraced, frames=6, workers=1)
        assert world.digest() == untraced.digest()
        assert trace.summary().profiles[0].frames == 6

        systems, turn = schedule._plan.systems, []
        order = {name: place for place, name in enumerate(systems)}
        apart = {p for p in itertools.combinations(systems, 2) if must_be_apart(*map(systems.get, p))}
        for span in trace.spans:
            if span.kind != "sync":
                turn.append(span)
                continue
            assert all(earlier.end_ns <= span.start_ns for earlier in turn)
            for one, other in itertools.permutations(turn, 2):
                # Spans of one fused group do overlap: each has its own rows.
                if one.systems != other.systems and apart & set(
                    itertools.product(one.systems, other.systems)
                ):
                    assert order[one.systems[0]] < order[other.systems[0]]
                    assert one.end_ns <= other.start_ns, (seed, one, other)
                    checked += 1
            turn = []
    assert checked > 500


@pytest.mark.parametrize("seed", range(6))
def test_chrome_format(seed, tmp_path):
    schedule, world = random_case(seed)
    trace = traced(schedule, world, frames=4, workers=3, fuse=False)
    trace.save(tmp_path / "trace.json")
    events = collections.defaultdict(list)
    for event in (everything := json.loads((tmp_path / "trace.json").read_text())["traceEvents"]):
        events[event["ph"]].append(event)

    expected = sorted((span.name, span.worker + 1) for span in trace.spans)
    assert sorted((event["name"], event["tid"]) for event in events["X"]) == expected
    lanes = {event["tid"] for event in events["M"] if event["name"] == "thread_name"}
    assert lanes >= {event["tid"] for event in everything}
    assert len(events["C"]) == 4 and events["C"][-1]["args"] == {"alive": len(world)}

    for lane in lanes:
        opened, busy_until = [], 0
        for event in (event for event in everything if event["tid"] == lane and event["ph"] in "BEX"):
            assert event["ts"] >= busy_until
            busy_until = event["ts"] + event.get("dur", 0)
            if event["ph"] == "B":
                opened.append(event["name"])
            elif event["ph"] == "E":
                assert opened.pop() == event["name"]
            elif lane == 1:
                assert opened == [f"frame {event['args']['frame']}"]
        assert not opened

    def enclosing(flow):
        (found,) = (
            e for e in events["X"] if e["tid"] == flow["tid"] and 0 <= flow["ts"] - e["ts"] <= e["dur"]
        )
        return found["name"].split(" (")[0]

    ends = {event["id"]: event for event in events["f"]}
    assert len(ends) == len(events["s"]) > 0
    for start in events["s"]:
        assert start["ts"] < ends[start["id"]]["ts"]
        assert nx.has_path(schedule.plan.graph, enclosing(start), enclosing(ends[start["id"]]))
