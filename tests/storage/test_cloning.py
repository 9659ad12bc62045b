"""`Prefab`, `clone`, `merge` and `copy`."""

import copy
import itertools
import pickle
import random

import numpy as np
import pytest
from kit import *

import ecsjobs as ecs
from ecsjobs import *
from ecsjobs.schema import limits
from ecsjobs.storage import transfer


@ecs.component(storage="shared")
class Squad:
    leader: Entity


@ecs.component(storage="sparse", enableable=True)
class Grudge:
    against: Array[Entity, 2]


@ecs.relation(many=True)
class Owes:
    witness: Entity


VALUES = [
    Position(1, 2),
    Frozen(),
    Body((1, 2, 3), (4, 5), (6, 7, 8)),
    Trail([1, 2]),
    Burning(3),
    Material(4),
]


@ecs.system
def clone_target(entity: Entity, order: Read[Health], target: Read[Target], commands: Commands):
    commands.add(entity, Target(commands.clone(target.entity)))


CLONE_TARGET = Schedule(clone_target)


@pytest.fixture(params=["call", "command", "command in Python"])
def clone(request, world):
    def by_command(entity):
        orderer = world.spawn(Health, Target(entity))
        CLONE_TARGET.run(world, compiled=request.param == "command")
        made = world.get(orderer, Target).entity
        world.despawn(orderer)
        return made

    return (lambda entity: world.clone(entity)[0]) if request.param == "call" else by_command


def test_a_prefab_matches_only_queries_that_name_it(world, run):
    @ecs.system
    def move(pos: Write[Position], others: Query[Read[Position]]):
        pos.x += len(others)

    prefab = world.spawn(Prefab, Position(1))
    world.clone(prefab, 2)
    run(move)
    assert (xs(world), xs(world, With[Prefab]), xs(world, Prefab | None)) == ([3, 3], [1], [1, 3, 3])
    assert (world.alive(prefab), len(world), prefab in world.query(Position)) == (True, 3, False)


@pytest.mark.parametrize("values", [VALUES, *([value] for value in VALUES), []], ids=lambda v: str(v)[:20])
def test_a_clone_has_values_and_switches_but_no_cleanup_component_or_prefab_tag(world, clone, values):
    original = world.spawn(*values, Shield(5), Socket, Prefab)
    world.disable(original, Shield)
    twin = clone(original)
    world.add(original, *map(type, values))
    assert [world.get(twin, type(value)) for value in values] == values
    assert (world.get(twin, Shield), world.enabled(twin, Shield)) == (Shield(5), False)
    assert not (world.has(twin, Socket) or world.has(twin, Prefab))


def test_a_clone_has_its_own_buffers_and_objects(world, clone):
    original = world.spawn(Trail([1]), Name(["a"]))
    twin = clone(original)
    world.get(twin, Trail).marks.append(2), world.get(twin, Name).text.append("b")
    assert (world.get(original, Trail).marks, world.get(original, Name).text) == ([1], ["a"])


def references(world, entity):
    return [
        world.get(entity, Target).entity,
        *world.get(entity, Trail).friends,
        *world.get(entity, Grudge).against,
        world.get(entity, Squad).leader,
        *world.targets(entity, Owes),
        *(world.link(entity, Owes, other).witness for other in world.targets(entity, Owes)),
    ]


def family(world, outsider):
    """A root, its child and its grandchild, who refers to the others in every way there is."""
    root, child, leaf = world.spawn_batch(3, Position([0, 1, 2]))
    world.relate([child, leaf], ChildOf, [root, child])
    world.add(leaf, Target(child), Trail(friends=[root, outsider, 0]), Grudge((outsider, leaf)), Squad(root))
    world.relate(leaf, Owes([root, child]), [child, root])
    return root, child, leaf


def assert_is_a_family(world, root, outsider):
    (child,) = world.sources(ChildOf, root)
    (leaf,) = world.sources(ChildOf, child)
    assert [world.get(e, Position).x for e in (root, child, leaf)] == [0, 1, 2]
    assert references(world, leaf) == [
        child,
        root,
        outsider,
        0,
        outsider,
        leaf,
        root,
        child,
        root,
        root,
        child,
    ]


def test_a_clone_brings_its_children_with_the_ids_among_them_remapped(world, clone):
    outsider = world.spawn()
    root, _, _ = family(world, outsider)
    assert_is_a_family(world, clone(root), outsider)
    assert_is_a_family(world, root, outsider)
    assert len(world) == 7


@pytest.mark.parametrize("count", [0, 1, 2, 3, 50])
def test_each_of_many_clones_refers_to_its_own_family(world, count):
    outsider = world.spawn()
    twins = world.clone(family(world, outsider)[0], count)
    assert (twins.dtype, len(set(twins)), len(world)) == (np.int64, count, 4 + 3 * count)
    for twin in twins:
        assert_is_a_family(world, twin, outsider)


def test_a_clone_that_named_itself_names_the_clone(world, clone):
    for kind, read in ((Target, "entity"), (Squad, "leader")):
        world.add(original := world.spawn(), kind(original))
        twin = clone(original)
        assert getattr(world.get(twin, kind), read) == twin


def test_a_clone_keeps_its_links_outward_and_gains_none_from_outside(world, clone):
    parent, original, idol, fan = world.spawn_batch(4)
    world.relate(original, ChildOf, parent), world.relate(original, Likes(3), idol)
    world.relate(fan, Likes, original)
    twin = clone(original)
    assert world.sources(ChildOf, parent).tolist() == [original, twin]
    assert (world.link(twin, Likes, idol), world.sources(Likes, twin).size) == (Likes(3), 0)


def test_a_clone_keeps_its_children_in_their_order(world, clone):
    root, ids = world.spawn(), world.spawn_batch(6, Position(np.arange(6)))
    world.add(ids[::2], Frozen), world.relate(ids[[4, 1, 0, 5, 2, 3]], ChildOf, root)
    assert [world.get(e, Position).x for e in world.sources(ChildOf, clone(root))] == [4, 1, 0, 5, 2, 3]


@ecs.component(storage="shared")
class Pair:
    both: Array[Entity, 2]


@ecs.component(storage="sparse")
class Scars:
    by: Buffer[Entity]


@ecs.relation(many=True, symmetric=True)
class Feuds:
    over: Entity


@ecs.relation(many=True, acyclic=True)
class Obeys: ...


def test_a_clone_names_itself_in_any_item_of_a_shared_array(world, clone):
    world.add(original := world.spawn(), Pair((0, original)))
    twin = clone(original)
    assert world.get(twin, Pair).both.tolist() == [0, twin]


@ecs.job
def hear_of_births(trails: Added[Trail], scars: Added[Scars], out: Write[Notes]):
    out.seen.extend(trails)
    out.seen.extend(scars)


@ecs.job(python=True)
def see_changes(changed: Query[Entity, Changed[Scars, Shield]], out: Write[Notes]):
    out.seen.extend(changed.entities())


def tangled(seed):
    """A forest whose entities refer to each other in every way that compiled code can copy."""
    choose, world = random.Random(seed), World(chunk_bytes=64)
    world.despawn(world.spawn_batch(5))
    ids = world.spawn_batch(14, Position(np.arange(14))).tolist()

    def some(count):
        return choose.choices([*ids, 0], k=count)

    for number, entity in enumerate(ids):
        values = [Prefab, Socket, Shield, Material(number % 2), Target(*some(1)), Grudge(some(2))]
        values += [Trail([number] * (number % 3), some(number % 4)), Scars(some(number % 3))]
        world.add(entity, *choose.sample(values, choose.randint(0, 4)))
        for kind in (kind for kind in (Shield, Grudge) if world.has(entity, kind) and choose.random() < 0.5):
            world.disable(entity, kind)
        if number > 1 and choose.random() < 0.8:
            world.relate(entity, ChildOf, choose.choice(ids[:number]))
    for _ in range(70):
        source, target = choose.choices(ids, k=2)
        relation = choose.choice([Owes(*some(1)), Feuds(*some(1)), Wields(), *[Obeys()] * (source < target)])
        world.relate(source, relation, target)
        world.unrelate(choose.choice(ids), type(relation), target)
    return world, ids


@pytest.mark.parametrize("seed", range(25))
def test_compiled_code_clones_as_python_does_to_the_id(seed, monkeypatch):
    (world, ids), watch = tangled(seed), Schedule(hear_of_births, see_changes)
    watch.run(world)
    twin, start, in_python = world.copy(), world.snapshot(), transfer.clone_in_python
    monkeypatch.setattr(transfer, "clone_in_python", None)
    world.clone(ids[2], 2), world.restore(start)  # leaves tables that are known, but count as never made
    for root, count in ((ids[0], 1), (ids[1], 3), (ids[0], 20)):
        assert world.clone(root, count).tolist() == in_python(twin._store, root, count).tolist()
    orderers = [each.spawn(Health, Target(ids[0])) for each in (world, twin)]
    CLONE_TARGET.run(world)
    twin.add(orderers[1], Target(in_python(twin._store, ids[0], 1)[0]))
    twin.resource(Time).frame, twin.resource(Time).elapsed = 2, 2 / 60
    for each in (world, twin):
        watch.run(each), each.check()
    assert (world.digest(), rows(world)) == (twin.digest(), rows(twin))
    assert world.query(Scars).entities().tolist() == twin.query(Scars).entities().tolist()
    for entity, relation in itertools.product(ids, (Owes, Feuds, Wields, Obeys, ChildOf)):
        assert world.sources(relation, entity).tolist() == twin.sources(relation, entity).tolist()


def test_a_family_in_hundreds_of_tables_is_cloned_and_too_many_copies_are_refused_at_once(world, clone):
    root, children = world.spawn(), world.spawn_batch(300, Material(np.arange(300)))
    world.relate(children, ChildOf, root)
    assert [world.get(e, Material).id for e in world.sources(ChildOf, clone(root))] == list(range(300))
    with pytest.raises(LimitError):
        world.clone(root, limits.ENTITIES // 5)


class Stubborn(Name):
    def __deepcopy__(self, memo):
        raise OSError("no copies")


def test_an_object_that_refuses_to_be_copied_leaves_all_as_it_was(world):
    root, _, leaf = family(world, NO_ENTITY)
    world.add(leaf, Stubborn())
    before, empty = world.digest(), World()
    for attempt in (lambda: world.clone(root), lambda: empty.merge(world), world.copy):
        with pytest.raises(OSError, match="no copies"):
            attempt()
    assert (world.digest(), len(empty)) == (before, 0)


def test_merge_brings_everything_in_under_new_ids(world):
    level = World()
    dead = level.spawn(Socket)
    root, _, _ = family(level, dead)
    full = level.spawn(*VALUES, Shield, Socket(2), Prefab, Name(["n"]))
    level.disable(full, Shield), level.despawn(dead), level.set_resource(Tally(1)), level.send(Hit)
    own = world.spawn_batch(10, Health)
    world.set_resource(Tally(2))
    before = level.digest()
    new = world.merge(level)
    assert (len(new), len(world), dead in new) == (4, 14, False) and set(new.values()).isdisjoint(own)
    assert_is_a_family(world, new[root], NO_ENTITY)
    assert [world.get(new[full], type(value)) for value in VALUES] == VALUES
    assert world.has(new[full], Prefab) and not world.enabled(new[full], Shield)
    assert [socket.number for socket in world.query(Socket, With[Prefab])] == [2]
    assert (world.resource(Tally), world.receive(Hit), len(world.query(Socket))) == (Tally(2), [], 0)
    world.get(new[full], Name).text.clear()
    assert level.digest() == before


def test_merge_keeps_the_order_of_links_at_both_ends(world):
    level = World()
    ids, pairs = level.spawn_batch(6), np.random.default_rng(0).integers(0, 6, (40, 2))
    for number, (source, target) in enumerate(ids[pairs]):
        (level.relate if number % 4 else level.unrelate)(source, Likes, target)
    new = world.merge(level)
    for old in ids:
        assert world.targets(new[old], Likes).tolist() == [new[e] for e in level.targets(old, Likes)]
        assert world.sources(Likes, new[old]).tolist() == [new[e] for e in level.sources(Likes, old)]


def test_a_world_merges_itself_and_an_empty_one(world):
    root, _, _ = family(world, NO_ENTITY)
    assert world.merge(World()) == {}
    assert_is_a_family(world, world.merge(world)[root], NO_ENTITY)
    assert len(world) == 6


@pytest.mark.parametrize(
    "duplicate", [World.copy, copy.copy, copy.deepcopy, lambda w: pickle.loads(pickle.dumps(w))]
)
def test_a_copy_is_equal_and_shares_nothing(duplicate):
    world = World(seed=5, chunk_bytes=512, strict=True)
    root, child, _ = family(world, NO_ENTITY)
    full = world.spawn(*VALUES, Name(["n"]), Shield)
    world.despawn([world.spawn(Socket), world.spawn()])
    world.resource(Notes).seen.append(1)
    before, twin = world.digest(), duplicate(world)
    assert (twin.digest(), twin.seed, twin.chunk_bytes, twin.strict) == (before, 5, 512, True)
    assert twin.spawn_batch(3).tolist() == world.copy().spawn_batch(3).tolist()
    twin.get(full, Trail).marks[0] = twin.get(full, Burning).heat = twin.get(root, Position).x = 9
    twin.get(full, Name).text.clear(), twin.resource(Notes).seen.clear()
    twin.disable(full, Shield), twin.despawn(child)
    twin.check()
    assert world.digest() == before


@ecs.component(storage="object")
class Agent:
    def __init__(self, world, friend=None):
        self.world, self.friend = world, friend


def test_a_copied_object_refers_to_the_world_that_holds_it(world):
    entity = world.spawn(Agent(world))
    world.spawn_batch(2, Agent(world)), world.add(world.spawn_batch(2), Agent(world)), world.clone(entity)
    host = World()
    host.merge(world)
    for holder in (world, world.copy(), copy.deepcopy(world), host):
        assert [agent.world is holder for agent in holder.query(Agent)] == [True] * 6


def test_objects_that_referred_to_each_other_still_do_in_each_copy(world):
    root = world.spawn(first := Agent(None))
    world.relate(world.spawn(Agent(None, first)), ChildOf, root)
    host = World()
    copies = [
        (world.copy(), root),
        (host, host.merge(world)[root]),
        *((world, e) for e in world.clone(root, 2)),
    ]
    for holder, entity in copies:
        (child,) = holder.sources(ChildOf, entity)
        assert holder.get(child, Agent).friend is holder.get(entity, Agent) is not first
