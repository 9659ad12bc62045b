"""Links' data in bodies, and symmetric relations, against networkx and SciPy."""

import pickle

import networkx as nx
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from kit import *
from scipy import sparse

import ecsjobs as ecs
from ecsjobs import *


@ecs.relation(many=True, symmetric=True)
class Meets:
    times: i32 = 1


@ecs.system
def weigh(me: Entity, pos: Write[Position], likes: Links[Likes], health: Query[Read[Health]]):
    pos.x = pos.y = 0
    for other, link in likes.outgoing(me):
        pos.x += link.strength * health[other].points
    for other, link in likes.incoming(me):
        pos.y += link.strength * health[other].points


def test_outgoing_and_incoming_multiply_by_the_matrix_and_its_transpose_as_links_come_and_go(world, run):
    rng, schedule = np.random.default_rng(0), Schedule(weigh)
    points, matrix = rng.integers(0, 9, 150), np.zeros((150, 150))
    ids = world.spawn_batch(150, Position, Health(points))
    for lap in range(6):
        sources, targets = np.divmod(rng.choice(150 * 150, 500, replace=False), 150)
        matrix[sources, targets] = rng.integers(1, 9, 500)
        world.relate(ids[sources], Likes(matrix[sources, targets]), ids[targets])
        cut = rng.permutation(np.argwhere(matrix))[: 150 * lap]
        world.unrelate(ids[cut[:, 0]], Likes, ids[cut[:, 1]])
        matrix[cut[:, 0], cut[:, 1]] = 0
        run(schedule)
        world.check()
        query, expected = world.query(Position), sparse.csr_array(matrix)
        np.testing.assert_array_equal(query.column(Position, "x"), expected @ points)
        np.testing.assert_array_equal(query.column(Position, "y"), expected.T @ points)


@ecs.job
def list_meetings(people: Query[With[Health]], meets: Links[Meets], out: Write[Notes]):
    for person in people:
        out.seen.append(len(meets.incoming(person)))
        for other, meeting in meets.outgoing(person):
            out.seen.append(other)
            out.seen.append(meeting.times)


LIST = Schedule(list_meetings)


@settings(max_examples=25)
@given(
    st.lists(st.tuples(st.integers(0, 4), st.integers(0, 4), st.integers(0, 3)), max_size=25), st.booleans()
)
def test_a_symmetric_relation_is_an_undirected_graph_with_its_oldest_link_first(changes, compiled):
    world, mirrored, graph = World(), World(), nx.Graph()
    graph.add_nodes_from(ids := world.spawn_batch(5, Health).tolist()), mirrored.spawn_batch(5, Health)
    LIST.run(world, dt=0, compiled=compiled), notes(world)
    for first, second, times in changes:
        ends = ids[first], ids[second]
        for each, (a, b) in ((world, ends), (mirrored, ends[::-1])):
            each.relate(a, Meets(times), b) if times else each.unrelate(a, Meets, b)
        graph.add_edge(*ends, times=times) if times else graph.remove_edges_from([ends])
    world.check()
    assert world.digest() == mirrored.digest()
    for each in (world, pickle.loads(pickle.dumps(world))):
        LIST.run(each, compiled=compiled)
        listed = [[len(graph[e]), *(n for o in graph[e] for n in (o, graph[e][o]["times"]))] for e in ids]
        assert notes(each) == [number for row in listed for number in row]
    for entity in ids:
        assert (
            world.targets(entity, Meets).tolist() == world.sources(Meets, entity).tolist() == [*graph[entity]]
        )
        assert [world.link(o, Meets, entity).times for o in graph[entity]] == [
            data["times"] for data in graph[entity].values()
        ]
    a, b = ecs.variables("a b")
    found = world.solve((a, Meets, b))
    assert sorted(zip(found["a"], found["b"], strict=True)) == sorted(graph.to_directed().edges)


def test_symmetric_links_are_made_and_cut_by_commands_and_saved(world, run, tmp_path):
    @ecs.system
    def mingle(me: Entity, target: Read[Target], meets: Links[Meets], commands: Commands):
        for other, meeting in meets.incoming(me):
            if other != target.entity and meeting.times == 7:
                commands.unrelate(me, Meets, other)
        if not meets.outgoing(me):
            commands.relate(me, Meets(7), target.entity)

    ids = world.spawn_batch(50)
    world.add(ids, Target(np.roll(ids, -1)))
    schedule = run(mingle)
    world.save(tmp_path / "ring.ecs")
    loaded = World.load(tmp_path / "ring.ecs", types=[Target, Meets])
    assert (loaded.targets(ids[5], Meets).tolist(), loaded.digest()) == ([ids[4], ids[6]], world.digest())
    assert "<->" in str(world.inspect(ids[5]))
    run(schedule)
    assert not any(len(world.targets(entity, Meets)) for entity in ids)


def test_a_links_data_is_read_only(world, run):
    @ecs.system
    def flatter(me: Entity, likes: Links[Likes]):
        for _, link in likes.outgoing(me):
            link.strength = 2

    world.relate(first := world.spawn(), Likes, first)
    with pytest.raises(EcsError, match=r"Likes\.strength"):
        run(flatter)
    assert world.link(first, Likes, first).strength == 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "many=True"),
        ({"many": True, "acyclic": True}, "acyclic"),
        ({"many": True, "on_despawn": "despawn"}, "despawn"),
    ],
)
def test_what_a_symmetric_relation_cannot_be(options, message):
    with pytest.raises(DeclarationError, match=message):
        ecs.relation(symmetric=True, **options)


@pytest.mark.parametrize("many", [False, True])
@pytest.mark.parametrize("step", [1, -1])
def test_a_long_chain_of_parents_is_linked_in_either_order_and_still_refuses_a_cycle(many, step):
    @ecs.relation(acyclic=True, many=many)
    class Under: ...

    world = World()
    ids, children = world.spawn_batch(200_000), world.spawn_batch(200_000)
    world.relate(children, Under, ids)
    world.relate(ids[1:][::step], Under, ids[:-1][::step])
    with pytest.raises(CycleError):
        world.relate(ids[0], Under, children[-1])
    world.unrelate(ids[1000], Under, ids[999])
    world.relate(ids[0], Under, children[-1])
    assert world.sources(Under, children[-1]).tolist() == [ids[0]]
