"""`World` and `Commands` against a model made of dicts."""

import copy

import numpy as np
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule
from kit import *

import ecsjobs as ecs
from ecsjobs import *


@ecs.component(storage="sparse", cleanup=True, enableable=True)
class Wire:
    number: i32


@ecs.component
class Facing:
    turn: Quat


@ecs.relation(many=True, symmetric=True)
class Greets: ...


KINDS = [Health, Frozen, Burning, Material, Shield, Socket, Trail, Target, Wire, Name, Body, Facing, Prefab]
COMPILED_KINDS = KINDS.index(Name)
RELATIONS = [ChildOf, Likes, Wields, Greets]
SPAWN, DESPAWN, ADD, REMOVE, ENABLE, DISABLE, RELATE, UNRELATE, CLONE = range(9)


def make(kind, number):
    """A value of each kind from one small number."""
    if kind is Trail:
        return Trail(list(range(number)))
    if kind is Body:
        return Body(Vec3(number, 1, 2), Vec2(3, number), [4, number, 5])
    if kind is Facing:
        return Facing(Quat.from_axis_angle((1, 2, 3), number))
    return kind() if kind in (Frozen, Target, Prefab) else kind(number)


def plain(value):
    return value.text if isinstance(value, Name) else copy.copy(value)


@ecs.resource
class Script:
    """Commands for a system to give: (operation, entity, kind, number, other entity) each."""

    words: Buffer[i64]


def give(commands, operation, entity, kind, value):
    if operation == SPAWN:
        return commands.spawn(value)
    if operation == ADD:
        commands.add(entity, value)
    else:
        commands.remove(entity, kind)
    return NO_ENTITY


def link(commands, operation, entity, relation, other):
    if operation == RELATE:
        commands.relate(entity, relation, other)
    else:
        commands.unrelate(entity, relation, other)


@ecs.job
def obey(script: Read[Script], commands: Commands):
    newest = NO_ENTITY
    for start in range(0, len(script.words), 5):
        operation, kind, number = script.words[start], script.words[start + 2], script.words[start + 3]
        entity, other = script.words[start + 1] or newest, script.words[start + 4] or newest
        made = NO_ENTITY
        if operation == DESPAWN:
            commands.despawn(entity)
        elif operation == CLONE:
            made = commands.clone(entity)
        elif operation == ENABLE:
            commands.enable(entity, Shield)
        elif operation == DISABLE:
            commands.disable(entity, Shield)
        elif operation >= RELATE and kind % 2:
            link(commands, operation, entity, Likes, other)
        elif operation >= RELATE:
            link(commands, operation, entity, Wields, other)
        elif kind == 0:
            made = give(commands, operation, entity, Health, Health(number))
        elif kind == 1:
            made = give(commands, operation, entity, Frozen, Frozen)
        elif kind == 2:
            made = give(commands, operation, entity, Burning, Burning(number))
        elif kind == 3:
            made = give(commands, operation, entity, Material, Material(number))
        elif kind == 4:
            made = give(commands, operation, entity, Shield, Shield(number))
        elif kind == 5:
            made = give(commands, operation, entity, Socket, Socket(number))
        elif kind == 6:
            made = give(commands, operation, entity, Trail, Trail(np.arange(number)))
        elif kind == 7:
            made = give(commands, operation, entity, Target, Target())
        else:
            made = give(commands, operation, entity, Wire, Wire(number))
        newest = made or newest


@ecs.job
def hear(gained: Added[Health], lost: Removed[Health], out: Write[Notes]):
    out.seen.extend(gained)
    out.seen.append(0)
    out.seen.extend(lost)


@ecs.job
def watch(changed: Query[Entity, Changed[Health], Read[Prefab] | None], out: Write[Notes]):
    for entity, _ in changed:
        out.seen.append(entity)


@ecs.job
def donate(
    script: Read[Script], health: Query[AddTo[Health]], shields: Query[Sum[Shield]], wires: Query[AddTo[Wire]]
):
    for entity in script.words:
        if entity in health:
            health[entity].points += 1
        if entity in shields:
            shields[entity].power += 1
        if entity in wires:
            wires[entity].number += 1


@ecs.job
def follow(script: Read[Script], likes: Links[Likes], greets: Links[Greets], out: Write[Notes]):
    for entity in script.words:
        for other, _ in likes.incoming(entity):
            out.seen.append(other)
        for other, _ in greets.outgoing(entity):
            out.seen.append(-other)


@ecs.system(With[Shield], order="random")
def report(entity: Entity, out: Write[Notes]):
    out.seen.append(entity)


OBEY, HEAR, WATCH, DONATE, FOLLOW, REPORT = map(ecs.Schedule, (obey, hear, watch, donate, follow, report))
picks, kinds, numbers = st.integers(0, 40), st.sampled_from(KINDS), st.integers(0, 3)


class Model:
    """It mints ids as the world is documented to: the last slot freed is the first reused."""

    def __init__(self):
        self.held, self.dead, self.off = {}, set(), set()  # `dead` are in `held` while they await cleanup
        self.links, self.known, self.free, self.slots = [], [], [], 0
        self.gained, self.lost, self.written, self.dropped = [], [], set(), 0
        self.mood = Mood.CALM

    def alive(self, entity):
        return entity in self.held and entity not in self.dead

    def spawn(self):
        entity = (self.free.pop() if self.free else self.slots) + 2**32
        self.slots = max(self.slots, entity % 2**32 + 1)
        self.held[entity] = {}
        self.known.append(entity)
        return entity

    def add(self, entity, value):
        if isinstance(value, Health) and Health not in self.held[entity]:
            self.gained.append(entity)
        self.held[entity][type(value)] = plain(value)
        self.written |= {entity} if isinstance(value, Health) else set()

    def remove(self, entity, kind):
        if self.held[entity].pop(kind, None) is not None and kind is Health:
            self.lost.append(entity)
        self.off.discard((entity, kind))
        if entity in self.dead and not self.held[entity]:
            del self.held[entity]
            self.free.append(entity)

    def despawn(self, entity):
        doomed = [entity]
        for entity in doomed:
            if self.alive(entity):
                doomed += [s for s, relation, t in self.links if relation is ChildOf and t == entity]
                self.links = [(s, r, t) for s, r, t in self.links if entity not in (s, t)]
                for kind in set(self.held[entity]) - {Socket, Wire}:
                    self.remove(entity, kind)
                self.dead.add(entity)
                self.remove(entity, Frozen)

    def relate(self, source, relation, target):
        if (source, relation, target) not in self.links:
            replaced = () if relation in (Likes, Greets) else (source, relation)
            self.links = [each for each in self.links if each[:2] != replaced] + [(source, relation, target)]
            if relation is Greets:
                self.relate(target, relation, source)

    def ancestors(self, entity):
        parents = [t for s, relation, t in self.links if s == entity and relation is ChildOf]
        return [entity, *(self.ancestors(parents[0]) if parents else ())]

    def has_children(self, entity):
        return any(relation is ChildOf and t == entity for _, relation, t in self.links)

    def clone(self, entity):
        twin = self.spawn()
        for kind, value in self.held[entity].items():
            if kind not in (Socket, Wire, Prefab):
                self.add(twin, Name(value) if kind is Name else value)
        self.off |= {(twin, Shield)} if (entity, Shield) in self.off else set()
        for _, relation, target in [each for each in self.links if each[0] == entity]:
            self.relate(twin, relation, twin if target == entity else target)
        return twin

    def merge_itself(self, new):
        """`new` is the world's mapping. Which entity gets which of the next ids is the world's choice."""
        assert set(new) == set(filter(self.alive, self.held))
        old = {twin: entity for entity, twin in new.items()}
        for twin in [self.spawn() for _ in new]:
            for kind, value in self.held[old[twin]].items():
                self.add(twin, Name(value) if kind is Name else value)
        self.off |= {(new[entity], kind) for entity, kind in self.off if entity in new}
        self.links += [(new[source], relation, new[target]) for source, relation, target in self.links]

    def command(self, operation, entity, kind, number, other):
        """Returns the entity made."""
        linking = operation in (RELATE, UNRELATE)
        is_cleaning = operation == REMOVE and KINDS[kind] in (Socket, Wire) and entity in self.held
        if operation == SPAWN:
            self.add(made := self.spawn(), make(KINDS[kind], number))
            return made
        if operation == DESPAWN:
            self.despawn(entity)
        elif not (self.alive(entity) or is_cleaning) or (linking and not self.alive(other)):
            self.dropped += 1
        elif operation == CLONE:
            return self.clone(entity)
        elif operation == ADD:
            self.add(entity, make(KINDS[kind], number))
        elif operation == REMOVE:
            self.remove(entity, KINDS[kind])
        elif operation == RELATE:
            self.relate(entity, Likes if kind % 2 else Wields, other)
        elif operation == UNRELATE:
            self.links = [
                each for each in self.links if each != (entity, Likes if kind % 2 else Wields, other)
            ]
        elif Shield in self.held[entity]:
            (self.off.discard if operation == ENABLE else self.off.add)((entity, Shield))
        return None


class WorldAgainstModel(RuleBasedStateMachine):
    @initialize()
    def start(self):
        self.world, self.model, self.snapshots = ecs.World(chunk_bytes=64), Model(), []
        HEAR.run(self.world)
        notes(self.world)
        self.spawn_many(3, [Health], 1)

    def pick(self, number):
        """Any id ever made, the dead among them."""
        return self.model.known[-1 - number % len(self.model.known)]

    @rule(count=st.integers(0, 5), chosen=st.lists(kinds, unique=True, max_size=4), number=numbers)
    def spawn_many(self, count, chosen, number):
        values = [make(kind, number) for kind in chosen]
        ids = [self.world.spawn(*values)] if count == 1 else self.world.spawn_batch(count, *values)
        for entity in ids:
            assert entity == self.model.spawn()
            for value in values:
                self.model.add(int(entity), value)

    @rule(chosen=st.lists(picks, max_size=3))
    def despawn(self, chosen):
        ids = list(map(self.pick, chosen))
        self.world.despawn(ids[0] if len(ids) == 1 else ids)
        for entity in ids:
            self.model.despawn(entity)

    @rule(chosen=st.lists(picks, max_size=3), kind=kinds, number=numbers, adding=st.booleans())
    def add_or_remove(self, chosen, kind, number, adding):
        ids, model = list(map(self.pick, chosen)), self.model
        call, value = (self.world.add, make(kind, number)) if adding else (self.world.remove, kind)
        cleaning = not adding and kind in (Socket, Wire)
        if not all(entity in model.held if cleaning else model.alive(entity) for entity in ids):
            with pytest.raises(DeadEntityError):
                call(ids[0] if len(ids) == 1 else ids, value)
            return
        call(ids[0] if len(ids) == 1 else ids, value)
        for entity in dict.fromkeys(ids):
            (model.add if adding else model.remove)(entity, value)

    @rule(pick=picks, kind=st.sampled_from([Shield, Wire]), on=st.booleans())
    def switch(self, pick, kind, on):
        if self.model.alive(entity := self.pick(pick)) and kind in self.model.held[entity]:
            if pick % 2:
                self.world.query(Enabled[kind], Read[Prefab] | None)[entity][0].value = on
            else:
                (self.world.enable if on else self.world.disable)(entity, kind)
            (self.model.off.discard if on else self.model.off.add)((entity, kind))

    @rule(pick=picks, number=numbers)
    def write_through_a_handle(self, pick, number):
        if Health in self.model.held.get(entity := self.pick(pick), ()):
            self.world.get(entity, Health).points = number
            self.model.add(entity, Health(number))

    @rule(source=picks, relation=st.sampled_from(RELATIONS), other=picks)
    def relate(self, source, relation, other):
        source, target, model = self.pick(source), self.pick(other), self.model
        if not (model.alive(source) and model.alive(target)):
            with pytest.raises(DeadEntityError):
                self.world.relate(source, relation, target)
        elif relation is ChildOf and source in model.ancestors(target):
            with pytest.raises(CycleError):
                self.world.relate(source, relation, target)
        else:
            self.world.relate(source, relation, target)
            model.relate(source, relation, target)

    @precondition(lambda self: self.model.links)
    @rule(pick=picks)
    def unrelate(self, pick):
        source, relation, target = self.model.links.pop(pick % len(self.model.links))
        self.world.unrelate(source, relation, target)
        if relation is Greets and source != target:
            self.model.links.remove((target, relation, source))

    @rule(pick=picks, count=numbers)
    def clone(self, pick, count):
        if self.model.alive(entity := self.pick(pick)) and not self.model.has_children(entity):
            expected = [self.model.clone(entity) for _ in range(count)]
            assert self.world.clone(entity, count).tolist() == expected

    @precondition(lambda self: len(self.world) < 10)
    @rule()
    def merge_a_copy(self):
        self.model.merge_itself(self.world.merge(self.world.copy()))

    @rule(compiled=st.booleans())
    def changed_reports_every_write_and_then_nothing(self, compiled):
        holders = {entity for entity, held in self.model.held.items() if Health in held}
        WATCH.run(self.world, compiled=compiled)
        assert self.model.written & holders <= set(notes(self.world)) <= holders
        WATCH.run(self.world, compiled=compiled)
        assert notes(self.world) == []
        self.model.written = set()

    @rule(
        script=st.lists(
            st.tuples(
                st.integers(0, 8), st.none() | picks, st.integers(0, COMPILED_KINDS - 1), numbers, picks
            ),
            max_size=8,
        ),
        compiled=st.booleans(),
    )
    def give_commands(self, script, compiled):
        """An entity of None is the newest that this script has made, by its provisional id."""
        words, newest, model = [], 0, self.model
        script = [
            (op, 0 if e is None else self.pick(e), *rest, self.pick(other)) for op, e, *rest, other in script
        ]
        for operation, entity, kind, number, other in script:
            if operation == CLONE and model.has_children(entity or newest):
                continue
            words += [operation, entity, kind, number, other]
            made = model.command(operation, entity or newest, kind, number, other)
            newest = made or (-1 if operation == CLONE else newest)
        self.world.set_resource(Script(words))
        OBEY.run(self.world, compiled=compiled)

    @rule(chosen=st.lists(picks, max_size=6), compiled=st.booleans())
    def fold_into_entities(self, chosen, compiled):
        ids, model = list(map(self.pick, chosen)), self.model
        self.world.set_resource(Script(ids))
        DONATE.run(self.world, compiled=compiled)
        for entity, held in model.held.items():
            for kind, field in ((Health, "points"), (Shield, "power"), (Wire, "number")):
                if kind in held and Prefab not in held and (entity, kind) not in model.off:
                    old = 0 if kind is Shield else getattr(held[kind], field)
                    held[kind] = kind(old + ids.count(entity))
        model.written |= {entity for entity in ids if Prefab not in model.held.get(entity, ())}

    @rule(compiled=st.booleans())
    def follow_links_in_a_body(self, compiled):
        self.world.set_resource(Script(self.model.known))
        FOLLOW.run(self.world, compiled=compiled)
        expected = []
        for entity in self.model.known:
            expected += [s for s, relation, t in self.model.links if relation is Likes and t == entity]
            expected += [-t for s, relation, t in self.model.links if relation is Greets and s == entity]
        assert notes(self.world) == expected

    @rule(compiled=st.booleans())
    def take_turns_and_collect(self, compiled):
        history, model = self.world.collect(self.world.query(Shield)), self.model
        REPORT.run(self.world, compiled=compiled)
        history.close()
        expected = {
            entity: held[Shield].power
            for entity, held in model.held.items()
            if Shield in held and Prefab not in held and (entity, Shield) not in model.off
        }
        table = history.to_arrow().to_pydict()
        assert dict(zip(table["entity"], table["Shield.power"], strict=True)) == expected
        assert sorted(notes(self.world)) == sorted(expected)

    @rule(descending=st.booleans())
    def sort_and_search(self, descending):
        shown = {entity: held for entity, held in self.model.held.items() if Prefab not in held}
        sign = -1 if descending else 1
        points = {entity: sign * held[Health].points for entity, held in shown.items() if Health in held}
        ranked = self.world.query(SortedBy(Health, "points", descending))
        assert list(ranked) == sorted(points, key=lambda entity: (points[entity], entity))
        gaps = {entity: held[Body].place.length() for entity, held in shown.items() if Body in held}
        nearest = self.world.query(Grid(Body, 1.0, field="place")).k_nearest(0, 0, 0, 3)
        assert nearest.tolist() == sorted(gaps, key=lambda entity: (gaps[entity], entity))[:3]

    @precondition(lambda self: self.model.gained or self.model.lost)
    @rule()
    def hear_of_transitions(self):
        HEAR.run(self.world)
        assert notes(self.world) == [*self.model.gained, 0, *self.model.lost]
        self.model.gained, self.model.lost = [], []

    @rule(asked=st.lists(st.sampled_from(Mood), min_size=1, max_size=2))
    def change_state(self, asked):
        for member in asked:
            self.world.set_state(member)
        assert self.world.state(Mood) is self.model.mood
        self.world.set_resource(Script([]))
        OBEY.run(self.world)
        self.model.mood = asked[-1]

    @rule()
    def go_on_in_a_copy(self):
        twin = self.world.copy()
        assert twin.digest() == self.world.digest()
        self.world, self.snapshots = twin, []

    @rule(overwrites=st.booleans())
    def take_a_snapshot(self, overwrites):
        older = self.snapshots.pop(0)[0] if overwrites and self.snapshots else None
        self.snapshots.append((self.world.snapshot(into=older), copy.deepcopy(self.model), self.world.copy()))

    @precondition(lambda self: self.snapshots)
    @rule(pick=picks)
    def restore_a_snapshot(self, pick):
        snapshot, model, twin = self.snapshots[pick % len(self.snapshots)]
        self.world.restore(snapshot)
        self.model = copy.deepcopy(model)
        assert rows(self.world) == rows(twin)

    @rule()
    def go_on_as_one_of_many(self):
        worlds = ecs.Worlds(self.world, [0, 0])
        worlds.set_resource(Script([]))
        OBEY.run(worlds, workers=1)
        self.world, self.snapshots = worlds[1], []

    @invariant()
    def the_world_equals_the_model(self):
        world, model = self.world, self.model
        world.check()
        assert world.state(Mood) is model.mood
        assert (len(world), world.dropped_commands) == (sum(map(model.alive, model.held)), model.dropped)
        for entity in model.known:
            assert world.alive(entity) == model.alive(entity)
            held = {kind: plain(world.get(entity, kind)) for kind in KINDS if world.has(entity, kind)}
            assert held == model.held.get(entity, {})
            for relation in RELATIONS:
                links = [(s, t) for s, r, t in model.links if r is relation]
                assert world.targets(entity, relation).tolist() == [t for s, t in links if s == entity]
                assert world.sources(relation, entity).tolist() == [s for s, t in links if t == entity]
        for kind in KINDS:
            on = {
                entity
                for entity, held in model.held.items()
                if kind in held and (entity, kind) not in model.off
            }
            shown = {entity for entity, held in model.held.items() if kind is Prefab or Prefab not in held}
            assert sorted(world.query(With[kind]).entities()) == sorted(on & shown)
            assert set(world.query(Without[kind]).entities()) == set(filter(model.alive, shown)) - on


TestWorldAgainstModel = WorldAgainstModel.TestCase
TestWorldAgainstModel.settings = settings(max_examples=60, stateful_step_count=30)
