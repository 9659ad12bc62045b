"""`World`: entities, their components and links, resources and events."""

from __future__ import annotations

import copy
import enum
import os
import weakref
from collections.abc import Callable, Iterable
from typing import Any, NoReturn, Self, TypeVar

import numpy as np

from ecsjobs.schema import limits, terms
from ecsjobs.schema.arguments import whole_number
from ecsjobs.schema.entity import INDEX_BITS, INDEX_MASK, Entity
from ecsjobs.schema.errors import BusyError, DeclarationError, LimitError, MissingComponentError
from ecsjobs.schema.layout import layout_of
from ecsjobs.schema.states import ASKED, checked_member, state_layout
from ecsjobs.schema.vocabulary import require_enableable
from ecsjobs.storage import transfer
from ecsjobs.storage.commands import changes, encoding, providing, shapes
from ecsjobs.storage.commands.shapes import shape_of
from ecsjobs.storage.relations.linking import between
from ecsjobs.storage.relations.records import IN, OUT
from ecsjobs.storage.store import Store
from ecsjobs.storage.turns import reads, writes
from ecsjobs.world import links, saving
from ecsjobs.world import snapshot as images
from ecsjobs.world.handles import getter, locate, resource_handle, stamp
from ecsjobs.world.history import History, open_history
from ecsjobs.world.ids import Ids, is_one, living_ids, many_ids, one_id
from ecsjobs.world.intake.graphs import spawn_graph
from ecsjobs.world.link_export import to_networkx
from ecsjobs.world.permissions import Permission
from ecsjobs.world.querying import Queries
from ecsjobs.world.rewinding import Snapshot, objects_for
from ecsjobs.world.runtime_access import RuntimeAccess
from ecsjobs.world.typed_query import Query

T = TypeVar("T")
Member = TypeVar("Member", bound=enum.IntEnum)
_STORE = "self._store"
_DESPAWN = shapes.shape_for(shapes.DESPAWN)


class World:
    """Entities and resources. Worlds share nothing, and a call that raises has changed nothing.

    `seed` fixes every `Rng`. `chunk_bytes` is the size of the chunks in which rows are versioned, folded and
    handed to workers. With `strict`, a command on a dead entity raises, where it would be dropped.
    """

    __ecs_term__ = terms.WholeWorld()

    def __init__(self, seed: int = 0, chunk_bytes: int = 16384, strict: bool = False) -> None:
        if whole_number("chunk_bytes", chunk_bytes, 1) > limits.CHUNK_BYTES:
            raise LimitError(f"`chunk_bytes` is at most {limits.CHUNK_BYTES:,}. The default is 16384.")
        self._take(Store(int(chunk_bytes), whole_number("seed", seed)), bool(strict))

    def _take(self, store: Store, strict: bool) -> None:
        self._store, self._strict = store, strict
        self._store.owner = weakref.ref(self)
        self._queries = Queries(self._store)
        self._runtime = RuntimeAccess(self._store)

    @property
    def seed(self) -> int:
        return self._store.seed

    @property
    def chunk_bytes(self) -> int:
        return self._store.chunk_bytes

    @property
    def strict(self) -> bool:
        return self._strict

    @property
    @reads(_STORE)
    def dropped_commands(self) -> int:
        """How many commands have been dropped because their entity was dead."""
        return self._store.playback.native.dropped

    @reads(_STORE)
    def __len__(self) -> int:
        return self._store.state.alive

    def __bool__(self) -> bool:
        return True

    @reads(_STORE)
    def __repr__(self) -> str:
        from ecsjobs.world.display import world_text

        return world_text(self._store)

    @reads(_STORE)
    def _repr_html_(self) -> str:
        from ecsjobs.world.display import world_html

        return world_html(self._store)

    def _refuse_change(self, call: str) -> NoReturn:
        if self._store.turn.in_frame:
            raise BusyError(
                f"`{call}` cannot change a world in the middle of a frame or a query's loop. In a system, "
                "use a `Commands` parameter, or a `World` one with `@job(python=True)`; loop over "
                "`query.entities()`."
            )
        raise BusyError(
            f"`{call}` would move rows while a query is being iterated. Loop over `query.entities()`, "
            "which is a copy, or use `Commands` in a system. An unfinished iterator counts until dropped."
        )

    def _unpinned(self, call: str) -> Store:
        """The store, for a call that moves rows. The hottest calls make this test themselves."""
        if self._store.pins:
            self._refuse_change(call)
        return self._store

    def _outside_systems(self, call: str) -> Store:
        """The store, for a change that moves no row."""
        return self._unpinned(call) if self._store.turn.in_frame else self._store

    def _living_one(self, entity: Any, action: str) -> int:
        if not self.alive(entity):
            raise providing.dead_entity(one_id(entity), action)
        return one_id(entity)

    # Entities and components

    @writes(_STORE)
    def spawn(self, *components: Any) -> Entity:
        """Make one entity. Each component is an instance, or a class for its defaults."""
        store, shape = self._store, shape_of(shapes.SPAWN, components)
        if store.pins:
            self._refuse_change("spawn")
        return Entity(changes.apply_one(store, shape, 0, encoding.payload(store, shape, components)))

    @writes(_STORE)
    def spawn_batch(self, count: int, *components: Any) -> np.ndarray:
        """Make `count` entities. A field is one value for all, or an array or list with one for each."""
        shape, count = shape_of(shapes.SPAWN, components), whole_number("count", count, 0)
        store = self._unpinned("spawn_batch")
        store.entities.check_room(count)
        values = encoding.checked_values(store, shape.layouts, components, count)
        return changes.spawn_many(store, shape, count, values)

    @writes(_STORE)
    def spawn_table(self, table: Any, *components: Any) -> np.ndarray:
        """Make an entity for each row of a pandas or Polars frame or an Arrow table.

        A field comes from the column `Class.field`, or else `field`, or else the instance or default.
        """
        from ecsjobs.world.intake.frames import spawn_table  # late, since it imports narwhals

        return spawn_table(self._unpinned("spawn_table"), table, components)

    @writes(_STORE)
    def spawn_graph(self, graph: Any, relation: Any, *components: Any) -> dict[Any, Entity]:
        """Make an entity for each networkx node and a link for each edge, with fields from attributes."""
        return spawn_graph(self._unpinned("spawn_graph"), graph, relation, components)

    @reads(_STORE)
    def to_networkx(self, relation: type) -> Any:
        """The links as a `DiGraph`, or a `Graph` if symmetric. Nodes are ids; fields are edge attributes."""
        return to_networkx(self._store, relation)

    @writes(_STORE)
    def despawn(self, entities: Ids) -> None:
        """Dead and repeated ids are ignored."""
        if self._store.pins:
            self._refuse_change("despawn")
        if type(entities) is Entity:
            changes.apply_one(self._store, _DESPAWN, entities)
        elif is_one(entities):
            changes.apply_one(self._store, _DESPAWN, one_id(entities))
        else:
            changes.apply_many(self._store, _DESPAWN, self._store.turn.lend(many_ids, entities), {})

    @writes(_STORE)
    def add(self, entities: Ids, *components: Any) -> None:
        """Give components, overwriting those already there. Fields are as in `spawn_batch`."""
        store, shape = self._store, shape_of(shapes.ADD, components)
        if store.pins:
            self._refuse_change("add")
        if type(entities) is Entity or is_one(entities):
            entity = entities if type(entities) is Entity else one_id(entities)
            if not shape.is_simple:  # or an object would be left in the store with no entity
                self._living_one(entity, "add to")
            changes.apply_one(store, shape, entity, encoding.payload(store, shape, components))
        else:
            ids = living_ids(store, entities, "add to")
            values = encoding.checked_values(store, shape.layouts, components, len(ids))
            changes.apply_many(store, shape, ids, values)

    @writes(_STORE)
    def remove(self, entities: Ids, *types: type) -> None:
        """Take components away. One that is absent is ignored."""
        store, shape = self._store, shape_of(shapes.REMOVE, types)
        if store.pins:
            self._refuse_change("remove")
        if type(entities) is Entity or is_one(entities):
            changes.apply_one(store, shape, entities if type(entities) is Entity else one_id(entities))
        else:
            ids = living_ids(store, entities, "remove from", all(layout.cleanup for layout in shape.layouts))
            changes.apply_many(store, shape, ids[np.sort(np.unique(ids, return_index=True)[1])], {})

    @reads(_STORE)
    def alive(self, entity: int) -> bool:
        entity, words = one_id(entity), self._store.entities.words
        start = 3 * (entity & INDEX_MASK)
        return entity > INDEX_MASK and start < len(words) and words[start] == entity >> INDEX_BITS

    @reads(_STORE)
    def has(self, entity: int, component: type) -> bool:
        """True also if the component is switched off. False for a dead entity, but for cleanup components."""
        entity, layout = one_id(entity), layout_of(component, "component")
        place = self._store.place(entity)
        return bool(place and self._store.locate(layout, entity, *place))

    @reads(_STORE)
    def get(self, entity: int, component: type[T]) -> T:
        """A live handle: writes go to the world, and it follows the entity. `copy.copy` detaches it."""
        store = self._store
        kind: Any = component if isinstance(component, type) else layout_of(component, "component").cls
        layout, make = getter(kind)
        entity = entity if type(entity) is Entity else one_id(entity)
        columns, row = locate(store, layout, entity)
        if make is not None:
            return make(store, entity, columns, row, True)
        stamp(store, layout, entity)  # what is done to an object cannot be seen, so getting it is a write
        return store.objects[columns[0].item(row)]

    def enable(self, entities: Ids, component: type) -> None:
        """Switch a component back on."""
        self._switch(shapes.ENABLE, entities, component)

    def disable(self, entities: Ids, component: type) -> None:
        """Switch a component off: it stays, but queries count it as absent."""
        self._switch(shapes.DISABLE, entities, component)

    @writes(_STORE)
    def _switch(self, operation: int, entities: Any, component: type) -> None:
        shape = shape_of(operation, (component,))
        store, (layout,) = self._outside_systems(shape.name), shape.layouts
        listed = [one_id(entities)] if is_one(entities) else entities
        ids = living_ids(store, listed, f"{shape.name} {layout} on")
        changes.set_switches(store, layout, ids, operation == shapes.ENABLE)
        store.epoch += 1  # a kept query's index must not offer what is now off

    @reads(_STORE)
    def enabled(self, entity: int, component: type) -> bool:
        """Whether the entity has the component, switched on."""
        layout = layout_of(component, "component")
        require_enableable(layout)
        try:
            columns, row = locate(self._store, layout, one_id(entity))
        except MissingComponentError:
            return False
        return bool(columns[-1][row])

    @writes(_STORE)
    def clone(self, entity: int, count: int = 1) -> np.ndarray:
        """Copy an entity with its children and links, but without cleanup components or `Prefab`."""
        store = self._unpinned("clone")
        return transfer.clone(store, self._living_one(entity, "clone"), whole_number("count", count, 0))

    @reads(_STORE)
    def query(self, *terms: Any) -> Query:
        """The entities that match. A bare class stands for `Write[C]`."""
        return self._queries.of(terms)  # type: ignore[return-value]  # one class at run time

    @reads(_STORE)
    def inspect(self, entity: int) -> Any:
        """Every component, value and link of an entity, in a form that prints well."""
        from ecsjobs.world.display import Inspection

        return Inspection(self._store, one_id(entity))

    # States, resources and events

    @reads(_STORE)
    def state(self, state: type[Member]) -> Member:
        """The present member of an `IntEnum` class: at first, its first."""
        value = self._store.states.present(state_layout(state))
        return state(value)

    @writes(_STORE)
    def set_state(self, member: enum.IntEnum) -> None:
        """Ask for a change of state, which happens as the next frame starts. The last request wins."""
        layout, value = checked_member(member, "set_state")
        self._outside_systems("set_state").resource(layout).columns[ASKED][0] = value

    @writes(_STORE)
    def set_resource(self, value: Any) -> None:
        """Replace the resource of this value's class."""
        layout, store = layout_of(value, "resource"), self._outside_systems("set_resource")
        storage = store.resource(layout)
        checked = storage.checked(layout.instance(value))
        store.let_go(store.turn.change(storage.set, checked))

    @reads(_STORE)
    def resource(self, resource: type[T]) -> T:
        """A live handle. A resource that was never set has its defaults."""
        storage = self._store.resource(layout_of(resource, "resource"))
        return resource_handle(self._store, storage, Permission.WRITE)

    @writes(_STORE)
    def send(self, event: Any) -> None:
        """Send an event to each of its receivers."""
        layout, store = layout_of(event, "event"), self._outside_systems("send")
        packed = layout.pack(event)
        store.turn.close()
        store.events.send(layout, packed)

    @writes(_STORE)
    def receive(self, event: type[T]) -> list[T]:
        """The events since the last call. A first call gets the last frame's, and those sent around it."""
        layout, store = layout_of(event, "event"), self._outside_systems("receive")
        store.turn.close()
        return store.events.receive(layout)

    @writes(_STORE)
    def forget(self, system: str) -> None:
        """Drop the event queues of a system that will not run again, or those of "world.receive"."""
        if self._store.turn.in_frame:
            self._refuse_change("forget")
        self._store.turn.change(self._forget, system)

    def _forget(self, system: str) -> None:
        self._store.events.forget(system)
        self._store.expect_reordering()

    @writes(_STORE)
    def collect(self, source: Any, every: int = 1) -> History:
        """Record a resource's class or a query at the end of the next frame, and of every `every`th after."""
        return open_history(self._outside_systems("collect"), source, every)

    # Links

    def relate(self, source: Ids, relation: Any, target: Ids) -> None:
        """Link a source to a target, or many in pairs. `relation` is the class, or an instance with data."""
        self._link(shapes.RELATE, source, relation, target)

    def unrelate(self, source: Ids, relation: type, target: Ids) -> None:
        """Cut a link. One that is absent is ignored."""
        self._link(shapes.UNRELATE, source, relation, target)

    @writes(_STORE)
    def _link(self, operation: int, source: Any, relation: Any, target: Any) -> None:
        shape = shape_of(operation, (relation,))
        store = self._unpinned(shape.name)
        (layout,), carries = shape.layouts, operation == shapes.RELATE
        if is_one(source) and is_one(target):
            payload = encoding.pack_word(one_id(target)) + (layout.pack(relation) if carries else b"")
            changes.apply_one(store, shape, one_id(source), payload)
        else:
            links.change_many(store, shape, source, relation, target)

    @reads(_STORE)
    def _linked(self, relation: type, entity: int, side: int) -> np.ndarray:
        storage = self._store.relations.get(layout_of(relation, "relation"))
        if not self.alive(entity) or storage is None:
            return np.zeros(0, np.int64)
        return storage.others(one_id(entity), side)

    def targets(self, source: int, relation: type) -> np.ndarray:
        """What `source` links to, oldest link first."""
        return self._linked(relation, source, OUT)

    def sources(self, relation: type, target: int) -> np.ndarray:
        """What links to `target`, oldest link first."""
        return self._linked(relation, target, IN)

    @reads(_STORE)
    def link(self, source: int, relation: type[T], target: int) -> T:
        """A copy of a link's data. To change it, `relate` again."""
        layout = layout_of(relation, "relation")
        storage, ends = self._store.relations.get(layout), (one_id(source), one_id(target))
        link = between.call(storage.address, *ends) if storage and all(map(self.alive, ends)) else 0
        if storage is None or not link:
            raise KeyError(
                f"{Entity(source)!r} has no {layout} link to {Entity(target)!r}. See `world.targets`."
            )
        return layout.unpack(storage.data[link])

    @reads(_STORE)
    def solve(self, *clauses: Any) -> dict[str, np.ndarray]:
        """A logic query: each distinct binding of the clauses' variables, as a column of ids for each."""
        from ecsjobs.world.logic import solve

        return solve(self._store, clauses)

    # The world as a whole

    def _at_rest(self, call: str) -> Store:
        if self._store.pins and self._store.turn.in_frame:
            raise BusyError(f"`{call}` needs the whole world. Call it between frames, or from a `World` job.")
        return self._store

    @reads(_STORE)
    def digest(self) -> str:
        """A hash of ids, components, links and resources. It does not depend on the order of rows."""
        return images.digest(self._at_rest("digest"))

    @reads(_STORE)
    def check(self) -> None:
        """Raise `EcsError` if an internal invariant is broken."""
        images.check(self._at_rest("check"))

    def merge(self, other: World) -> dict[Entity, Entity]:
        """Copy another world's entities in. Returns the new id of each old one."""
        if not isinstance(other, World):
            raise DeclarationError(f"`merge` takes a World, not {other!r:.80}.")
        # Turns are taken in one order, so that `a.merge(b)` and `b.merge(a)` never wait for each other.
        if id(other) < id(self):
            return other._while_read(lambda: self._merge(other))
        return self._merge(other)

    @reads(_STORE)
    def _while_read(self, call: Callable[[], T]) -> T:
        return call()

    @writes(_STORE)
    def _merge(self, other: World) -> dict[Entity, Entity]:
        store = self._unpinned("merge")
        pairs = other._while_read(lambda: transfer.merge(store, other._at_rest("merge")))
        return {Entity(old): Entity(new) for old, new in pairs.items()}

    @reads(_STORE)
    def snapshot(self, into: Snapshot | None = None) -> Snapshot:
        """All that decides how the world goes on, for `restore`. `into` is an older one to overwrite."""
        self._at_rest("snapshot")
        if into is not None:
            self._runtime.rewinder.require_own(into, "snapshot")
        return self._runtime.rewinder.capture(into)

    @writes(_STORE)
    def restore(self, snapshot: Snapshot) -> None:
        """Put the world back as one of its snapshots found it. Queries, handles and schedules stay good."""
        self._runtime.rewinder.require_own(snapshot, "restore")
        if self._store.turn.in_frame:
            raise BusyError(
                "`restore` cannot put a world back in the middle of a frame. Call it between runs."
            )
        self._unpinned("restore")
        self._runtime.rewinder.restore(snapshot, snapshot._seed, objects_for(snapshot, self))

    def _capture(self, call: str) -> images.Image:
        store = self._at_rest(call)
        return images.capture(store, seed=store.seed, strict=self._strict, chunk_bytes=store.chunk_bytes)

    @classmethod
    def _restore(cls, image: images.Image, _check: object = None) -> Self:
        """Pickles name this method."""
        return cls.__new__(cls)._become(image)

    def _become(self, image: images.Image) -> Self:
        World.__init__(self, **image.settings)
        image.restore(self._store)
        return self

    def copy(self, seed: int | None = None) -> Self:
        """A world that goes on bit for bit as this one would; or, given `seed`, with other random numbers."""
        seed = seed if seed is None else whole_number("seed", seed)
        twin = self.__deepcopy__({})
        twin._store.set_seed(twin.seed if seed is None else seed)
        return twin

    __copy__ = copy

    @reads(_STORE)
    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        twin = memo[id(self)] = type(self).__new__(type(self))
        image = self._capture("copy")
        image.map_objects(lambda _, value: copy.deepcopy(value, memo))
        return twin._become(image)

    @reads(_STORE)
    def __reduce__(self) -> tuple[Any, ...]:
        return self._restore, images.for_pickle(self._store, self._capture("pickle"))

    @reads(_STORE)
    def save(self, path: str | os.PathLike[str], allow_pickle: bool = False) -> None:
        """Write the world to one file, atomically. Object components need `allow_pickle`."""
        saving.save(self._capture("save"), path, allow_pickle)

    @classmethod
    def load(
        cls, path: str | os.PathLike[str], types: Iterable[type] = (), allow_pickle: bool = False
    ) -> Self:
        """Read a saved world. `types` lists your classes that it holds."""
        return saving.load(path, types, allow_pickle, cls._restore)
