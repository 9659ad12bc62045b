"""`spawn_graph` and `to_networkx`, against one `relate` for each edge."""

import networkx as nx
import numpy as np
import pytest
from kit import *

import ecsjobs as ecs
from ecsjobs import ChildOf, CycleError, DeclarationError, FieldError


@ecs.relation(many=True, symmetric=True)
class Knows:
    strength: f32 = 1.0


@ecs.relation(many=True, acyclic=True)
class Needs: ...


@ecs.relation(many=True)
class Road:
    mood: Mood
    bend: Vec2
    owner: Entity


def weighted(graph):
    graph.add_edges_from([(3, 3), ("far", (1, 2))])
    graph.add_node(frozenset())
    nx.set_edge_attributes(graph, {edge: n for n, edge in enumerate(graph.edges)}, "strength")
    return graph


CASES = {
    "directed": (weighted(nx.gnm_random_graph(30, 200, 1, directed=True)), Likes),
    "undirected": (weighted(nx.gnm_random_graph(30, 100, 2)), Knows),
    "multigraph": (nx.MultiGraph(weighted(nx.cycle_graph(5))), Knows),
    "tree": (nx.gn_graph(30, seed=3), ChildOf),
    "acyclic": (nx.gnc_graph(30, seed=4), Needs),
    "no edges": (nx.empty_graph(3, nx.DiGraph), Likes),
    "no nodes": (nx.Graph(), Knows),
}


@pytest.mark.parametrize("case", CASES)
def test_links_are_as_relate_would_make_them_also_in_used_slots(world, case):
    (graph, relation), twin = CASES[case], world.copy()
    for _ in range(3):
        ids = world.spawn_graph(graph, relation, Health(4))
        assert ids == {node: twin.spawn(Health(4)) for node in graph}
        for source, target, attributes in graph.edges(data=True):
            twin.relate(ids[source], relation(**attributes), ids[target])
        world.check()
        assert world.digest() == twin.digest()
        for entity in ids.values():
            assert list(world.targets(entity, relation)) == list(twin.targets(entity, relation))
            assert list(world.sources(relation, entity)) == list(twin.sources(relation, entity))
        for each in (world, twin):
            each.despawn(list(ids.values())[1::2])


@pytest.mark.parametrize("case", CASES)
def test_a_graph_comes_back_but_for_its_isolated_nodes(world, case):
    graph, relation = CASES[case]
    assert len(world.to_networkx(relation)) == 0
    expected = nx.relabel_nodes(graph, world.spawn_graph(graph, relation))
    expected.remove_nodes_from(list(nx.isolates(expected)))
    found = world.to_networkx(relation)
    assert type(found) is (nx.DiGraph if graph.is_directed() else nx.Graph)
    assert found.adj == type(found)(expected).adj


@pytest.mark.parametrize("relation", [ChildOf, Needs])
def test_spawned_links_guard_against_later_cycles(world, relation):
    ids = world.spawn_graph(nx.path_graph(9, nx.DiGraph), relation)
    with pytest.raises(CycleError):
        world.relate(ids[8], relation, ids[2])


def test_a_system_that_has_run_sees_new_links(world, run):
    @ecs.system
    def add_up(me: Entity, pos: ecs.Write[Position], links: ecs.Links[Knows]):
        pos.x = 0
        for _, link in links.outgoing(me):
            pos.x += link.strength

    graph, schedule = CASES["undirected"][0], ecs.Schedule(add_up)
    for _ in range(2):
        world.spawn_graph(graph, Knows, Position)
        run(schedule)
    assert xs(world) == [sum(edge["strength"] for edge in graph[node].values()) for node in graph] * 2


def test_attributes_of_every_kind(world):
    graph = nx.DiGraph()
    graph.add_node("a", mood="ANGRY", heading=(1, 2), marks=[1, 2], points=np.float64(3), label="x")
    graph.add_node("b", mood=Mood.CALM, heading=Vec2(3, 4), marks=[], points=4)
    graph.add_edge("a", "b", mood=5, bend=np.array([5, 6]), colour=None)
    a, b = world.spawn_graph(graph, Road(owner=2**62 + 1), Mind, Body, Trail, Health, Position).values()
    assert [world.get(a, each) for each in (Mind, Trail, Health)] == [Mind(5), Trail([1, 2]), Health(3)]
    assert (world.get(b, Body).heading, world.get(b, Mind).mood) == (Vec2(3, 4), Mood.CALM)
    found = world.to_networkx(Road)[a][b]
    assert (
        found == {"mood": Mood.ANGRY, "bend": Vec2(5, 6), "owner": 2**62 + 1} and type(found["mood"]) is Mood
    )


def test_opposite_edges_become_one_symmetric_link(world):
    graph = nx.DiGraph()
    graph.add_weighted_edges_from(
        [(0, 1, 2), (1, 0, 2), (2, 1, np.nan), (1, 2, np.nan), (2, 0, 5)], "strength"
    )
    ids = world.spawn_graph(graph, Knows)
    assert [len(world.targets(entity, Knows)) for entity in ids.values()] == [2, 2, 2]
    assert world.link(ids[0], Knows, ids[2]).strength == 5


def with_points(**points):
    graph = nx.path_graph("abc", nx.DiGraph)
    nx.set_node_attributes(graph, points, "points")
    return graph


@pytest.mark.parametrize(
    ("graph", "relation", "error", "message"),
    [
        (nx.path_graph(2), Likes, DeclarationError, "symmetric=True"),
        ([(0, 1)], Likes, DeclarationError, "takes a networkx graph"),
        (nx.DiGraph(), Position, DeclarationError, "a relation is needed"),
        (nx.MultiDiGraph([(0, 1), (0, 1)]), Likes, FieldError, r"edge \(0, 1\) 2 times"),
        (nx.DiGraph([(0, 1), (0, 2)]), Wields, FieldError, "node 0 has edges to 2"),
        (nx.DiGraph([(9, 0), (0, 1), (1, 0)]), Needs, CycleError, r"\[[01], [01]\]"),
        (nx.DiGraph([(0, 1), (1, 1)]), ChildOf, CycleError, r"\[1\]"),
        (nx.DiGraph([(0, 1, {"strength": 1}), (1, 0, {"strength": 2})]), Knows, FieldError, "Knows.strength"),
        (nx.DiGraph([(0, 1, {"strength": 1}), (1, 2)]), Likes, FieldError, r"edge \(1, 2\) is missing"),
        (with_points(a=1, c=2), Likes, FieldError, "`points` of the node 'b' is missing"),
        (with_points(a=1, b=2, c="x"), Likes, FieldError, "`points` of the node 'c' does not fit"),
    ],
)
def test_what_cannot_be_held_changes_nothing(world, graph, relation, error, message):
    twin = world.copy()
    with pytest.raises(error, match=message):
        world.spawn_graph(graph, relation, Health)
    assert world.spawn() == twin.spawn() and world.digest() == twin.digest()
