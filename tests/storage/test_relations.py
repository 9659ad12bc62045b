"""Links, their policies, and the `Links` and `Parent` parameters."""

import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from kit import *

import ecsjobs as ecs
from ecsjobs import *


@ecs.relation(many=True, acyclic=True)
class Needs: ...


@ecs.relation(many=True, on_despawn="despawn")
class BoundTo: ...


@ecs.component
class Depth:
    own: i64 = 1
    total: i64 = 0


@ecs.system
def accumulate(depth: Write[Depth], parent: Parent[Depth] | None):
    depth.total = depth.own + (0 if parent is None else parent.total)


def totals(world, ids):
    query = world.query(Depth, Prefab | None)
    found = dict(zip(query.entities().tolist(), query.column(Depth, "total").tolist(), strict=True))
    return [found[entity] for entity in ids]


def test_a_new_target_replaces_the_old_unless_there_may_be_many(world):
    source, first, second = world.spawn_batch(3)
    for relation in (Wields, Likes):
        world.relate(source, relation, first), world.relate(source, relation, second)
    assert (world.targets(source, Wields).tolist(), world.sources(Wields, first).tolist()) == ([second], [])
    assert world.targets(source, Likes).tolist() == [first, second]
    assert world.targets(first, Needs).dtype == world.sources(Likes, first).dtype == np.int64


def test_relating_again_changes_the_data_alone(world):
    source, first, second = world.spawn_batch(3)
    world.relate(source, Likes([2, 3]), [first, second])
    world.relate(source, Likes, first)
    assert [(e, world.link(source, Likes, e).strength) for e in world.targets(source, Likes)] == [
        (first, 1),
        (second, 3),
    ]


def test_unrelate_cuts_that_link_alone(world):
    a, b, c = world.spawn_batch(3)
    world.relate([a, a, b], Likes, [b, c, a]), world.relate(a, Wields, b)
    world.unrelate(a, Likes, b), world.unrelate(a, Likes, b), world.unrelate(a, Wields, c)
    assert [world.targets(e, Likes).tolist() for e in (a, b)] == [[c], [a]]
    assert world.targets(a, Wields).tolist() == [b]


def test_links_never_split_tables(world):
    ids = world.spawn_batch(100, Position)
    world.relate(ids[1:], ChildOf, ids[:-1]), world.relate(ids, Likes, ids[::-1])
    assert [run.tolist() for run in world.query(Entity).arrays()] == [ids.tolist()]


def test_a_despawn_leaves_no_dangling_link(world):
    grandparent, parent, child, fan = world.spawn_batch(4)
    world.relate([parent, child], ChildOf, [grandparent, parent]), world.relate(fan, Likes, [parent, child])
    world.despawn(child)
    successor = world.spawn()
    assert (world.sources(ChildOf, parent).size, world.targets(successor, ChildOf).size) == (0, 0)
    world.relate(successor, ChildOf, fan)
    assert (world.targets(child, ChildOf).size, world.targets(fan, Likes).tolist()) == (0, [parent])
    world.despawn(grandparent)
    assert sorted(world.query(Entity)) == [fan, successor] and world.targets(fan, Likes).size == 0


pairs = st.lists(st.tuples(st.integers(0, 7), st.integers(0, 7)), min_size=6, max_size=20)


@given(pairs, st.integers(0, 7))
def test_a_despawn_takes_exactly_the_sources_that_lead_to_it_through_any_cycles(links, doomed):
    world, graph = World(), nx.empty_graph(8, nx.DiGraph)
    ids = world.spawn_batch(8)
    for source, target in links:
        world.relate(ids[source], BoundTo, ids[target]), graph.add_edge(source, target)
    world.despawn(ids[doomed])
    world.check()
    assert {n for n in graph if not world.alive(ids[n])} == {doomed} | nx.ancestors(graph, doomed)


@given(pairs)
def test_exactly_the_links_that_would_close_a_cycle_are_refused(links):
    world, graph = World(), nx.empty_graph(8, nx.DiGraph)
    ids = world.spawn_batch(8)
    for source, target in links:
        if nx.has_path(graph, target, source):
            with pytest.raises(CycleError):
                world.relate(ids[source], Needs, ids[target])
        else:
            world.relate(ids[source], Needs, ids[target]), graph.add_edge(source, target)
    world.check()
    assert [world.targets(e, Needs).tolist() for e in ids] == [ids[list(graph[n])].tolist() for n in graph]


def test_a_cycle_is_refused_with_its_ids_and_the_old_parent_stays(world):
    top, parent, child = map(Entity, world.spawn_batch(3))
    world.relate([parent, child], ChildOf, [top, parent])
    before = world.digest()
    for source, target in ((parent, parent), (parent, child), (top, child)):
        with pytest.raises(CycleError) as raised:
            world.relate(source, ChildOf, target)
        assert repr(source) in str(raised.value) and repr(target) in str(raised.value)
    assert world.digest() == before


def test_a_cycle_late_in_a_large_batch_undoes_it_all(world):
    ids = world.spawn_batch(20_000)
    world.relate(ids[:3], ChildOf, ids[5])
    before = world.digest()
    with pytest.raises(CycleError):
        world.relate(ids, ChildOf, np.roll(ids, -1))
    assert world.digest() == before


def test_commands_link_unlink_and_name_their_system_in_a_cycle(world, run):
    @ecs.system
    def adopt(entity: Entity, target: Read[Target], commands: Commands):
        commands.relate(entity, Likes(strength=2), target.entity)
        commands.unrelate(entity, Wields, target.entity)
        commands.relate(entity, ChildOf, target.entity)

    parent = world.spawn()
    child = world.spawn(Target(parent))
    world.relate(child, Wields, parent)
    schedule = run(adopt)
    assert (world.link(child, Likes, parent), world.targets(child, Wields).size) == (Likes(2), 0)
    world.add(parent, Target(child))
    with pytest.raises(CycleError, match="`adopt`"):
        run(schedule)
    assert [world.targets(e, ChildOf).tolist() for e in (parent, child)] == [[], [parent]]


def test_links_gives_a_body_both_ends_of_any_entity(world, run):
    @ecs.system
    def list_links(target: Read[Target], trail: Write[Trail], likes: Links[Likes]):
        trail.friends.clear()
        trail.friends.extend(likes.targets(target.entity))
        trail.friends.append(NO_ENTITY)
        for fan in likes.sources(target.entity):
            trail.friends.append(fan)

    ids = world.spawn_batch(60, Trail)
    world.add(ids, Target([*ids[:-3], NO_ENTITY, -1, 2**62 + 2**31]))
    schedule = run(list_links)
    links = list(dict.fromkeys(map(tuple, np.random.default_rng(0).choice(ids, (400, 2)))))
    for source, target in links:
        world.relate(source, Likes, target)
    world.despawn(ids[0]), world.spawn_batch(1000), world.add(ids[1], Target(ids[0]))
    links = [link for link in links if ids[0] not in link]
    run(schedule)
    for target, trail in world.query(Target, Trail):
        asked = target.entity
        assert trail.friends == [
            *(t for s, t in links if s == asked),
            0,
            *(s for s, t in links if t == asked),
        ]


def test_parents_run_first_whatever_the_order_of_rows_and_tables(world, run):
    rng, schedule = np.random.default_rng(0), Schedule(accumulate)
    own = rng.integers(1, 100, 500)
    ids = rng.permutation(world.spawn_batch(500))
    world.add(ids[::-1], Depth(own[::-1])), world.add(ids[::3], Frozen)
    for _ in range(2):  # the second time, every link is new
        parents, expected = [rng.integers(max(0, n - 30), n) for n in range(5, 500)], own.copy()
        world.relate(ids[5:], ChildOf, ids[parents])
        for child, parent in enumerate(parents, 5):
            expected[child] += expected[parent]
        run(schedule)
        assert totals(world, ids) == expected.tolist()
    assert "one worker" not in schedule.explain()


def test_links_made_by_command_reorder_the_next_phase(world, run):
    @ecs.system(With[Frozen])
    def grow_a_root(entity: Entity, commands: Commands):
        commands.remove(entity, Frozen)
        commands.relate(entity, ChildOf, commands.spawn(Depth, Frozen))

    leaf = world.spawn(Depth, Frozen)
    run(grow_a_root, sync, accumulate, frames=20)
    assert totals(world, [leaf]) == [21]


@pytest.mark.parametrize("kind", [Health, Burning, Material, Shield])
def test_a_required_parent_leaves_out_those_whose_parent_lacks_the_component(world, run, kind):
    @ecs.system
    def mark(pos: Write[Position], parent: Parent[kind]):
        pos.x = 1

    parents = [world.spawn(kind), world.spawn(kind, Prefab), world.spawn(), world.spawn(kind)]
    (world.disable if kind is Shield else world.remove)(parents[-1], kind)
    world.relate(world.spawn_batch(5, Position)[:4], ChildOf, parents)
    run(mark)
    assert xs(world) == [1, 1, 0, 0, 0]


def test_depth_has_no_limit():
    world, count = World(), 100_000
    ids = world.spawn_batch(count, Depth)[::-1]
    world.relate(ids[1:], ChildOf, ids[:-1])
    with pytest.raises(CycleError):
        world.relate(ids[0], ChildOf, ids[-1])
    Schedule(accumulate).run(world, workers=1)
    assert totals(world, ids) == list(range(1, count + 1))
    (twin,) = world.clone(ids[-5000])
    world.check()
    world.despawn(ids[0])
    assert (len(world), world.alive(twin)) == (0, False)


def test_a_deep_chain_runs_on_several_workers_and_as_plain_python(world, run):
    ids = world.spawn_batch(1200, Depth)[::-1]
    world.relate(ids[1:], ChildOf, ids[:-1])
    run(accumulate)
    assert totals(world, ids) == list(range(1, 1201))


def test_one_target_may_have_a_great_many_sources():
    world = World()
    hub, ids = world.spawn(), world.spawn_batch(200_000)
    world.relate(ids, ChildOf, hub), world.relate(hub, Likes, ids)
    world.despawn(ids[::2])
    assert np.array_equal(world.sources(ChildOf, hub), ids[1::2])
    assert np.array_equal(world.targets(hub, Likes), ids[1::2])
    world.despawn(hub)
    assert len(world) == 0
