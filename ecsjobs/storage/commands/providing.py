"""The Python half of playback: provides what a command stopped for, and does what playback deferred."""

from __future__ import annotations

import ctypes
import functools

import numpy as np

from ecsjobs.schema.entity import Entity
from ecsjobs.schema.errors import CycleError, DeadEntityError
from ecsjobs.storage.commands import batches, shapes, side_effects, statuses
from ecsjobs.storage.commands.cloning.records import CloningMemory
from ecsjobs.storage.commands.cloning.rows import clone_family
from ecsjobs.storage.commands.parallel.job import play_window
from ecsjobs.storage.commands.playback import play
from ecsjobs.storage.commands.records import NO_TABLE, Transition
from ecsjobs.storage.commands.shapes import HEADER, CommandShape
from ecsjobs.storage.commands.transitions import batch_function, plan_transition
from ecsjobs.storage.records import TableRecord
from ecsjobs.storage.relations import cycles, linking
from ecsjobs.storage.store import Store


def dead_entity(entity: int, action: str) -> DeadEntityError:
    return DeadEntityError(
        f"Cannot {action} {Entity(entity)!r}: it was despawned, or never existed in this world. "
        "Test with `world.alive(entity)` first."
    )


def provide(store: Store, status: int) -> None:
    """Give the command at the cursor what it stopped for, or raise its error."""
    playback = store.playback.native
    shape, entity = shapes.shape_at(playback.needs_shape), playback.needs_entity
    payload = functools.partial(ctypes.string_at, playback.cursor + HEADER)  # takes a count of bytes
    count, playback.needs_count = playback.needs_count or 1, 0
    match status:
        case statuses.NEEDS_TRANSITION:
            place = None if shape.operation == shapes.SPAWN else store.place(entity)
            source, values = place and place[0], payload(shape.payload_size)
            transition = plan_transition(store, source, shape, values)
            if transition.effect_count:
                playback.effects_function = side_effects.apply_effects.address
            words = [int.from_bytes(values[at : at + 8], "little", signed=True) for at in shape.shared_words]
            table = source.address if source else NO_TABLE
            store.playback.add_transition(table, playback.needs_shape, words, transition)
        case statuses.NEEDS_ROWS:
            dense = {each.dense.address: each.dense for each in store.sparse.values()}
            number = TableRecord.from_address(playback.needs).number
            store.reserve_rows(dense.get(playback.needs) or store.numbered[number], count)
        case statuses.NEEDS_BATCH:
            transition = Transition.from_address(playback.needs)
            store.playback.make_room_for_batches()
            transition.batch = batch_function(transition)
        case statuses.NEEDS_SLOTS:
            store.reserve_slots(count)
        case statuses.NEEDS_LINKS:
            next(each for each in store.relations.values() if each.address == playback.needs).reserve(count)
        case statuses.NEEDS_CLONING:
            prepare_cloning(store)
        case statuses.DEAD:
            raise dead_entity(entity, _action(shape))
        case statuses.CYCLE:
            target = Entity(int.from_bytes(payload(8), "little"))
            raise CycleError(
                f"Cannot relate {Entity(entity)!r} to {target!r}: {shape.layouts[0]} is acyclic, and this "
                "link would close a cycle. Unrelate a link of that cycle first."
            )
        case _:
            raise MemoryError(f"No memory to {_action(shape)} an entity.")


def prepare_cloning(store: Store) -> CloningMemory:
    playback = store.playback
    if playback.cloning is None:
        playback.cloning = CloningMemory(playback.native)
    playback.native.link(clone_family=clone_family.address, cloning=playback.cloning.address)
    return playback.cloning


def load_playback(clones: bool) -> list[int]:
    """Bring in now the compiled code that playback would fetch when first needed."""
    batched = batches.spawn_and_despawn, batches.move_rows, batches.put_sparse, batches.drop_sparse
    links = linking.change_links, linking.list_links, cycles.reparent, cycles.is_ancestor, cycles.is_reachable
    return [
        function.address
        for function in (side_effects.apply_effects, play_window, *[clone_family] * clones, *batched, *links)
    ]


def _action(shape: CommandShape) -> str:
    names = ", ".join(layout.name for layout in shape.layouts)
    joint = {shapes.ADD: " to", shapes.REMOVE: " from", shapes.SPAWN: " as"}.get(
        shape.operation, " on" if names else ""
    )
    return f"{shape.name} {names}{joint}".strip()


def do_deferred(store: Store) -> None:
    """Do what playback left for Python: retire empty tables, and let go of removed objects."""
    deferred, store.playback.native.deferred = store.playback.native.deferred, 0
    if deferred & statuses.RETIRE_TABLES:
        store.retire_empty_shared_tables()
    keys = store.playback.released.items(np.int64).tolist()
    store.playback.released.size = 0
    released = [store.objects.pop(key) for key in keys]
    if deferred & statuses.LOST_A_BUFFER:
        raise MemoryError("No memory for a buffer's items; it was left empty.")
    store.let_go(released)


def play_on(store: Store, status: int) -> int:
    """Finish the commands that `play` began with `status`. Returns the last entity changed or made."""
    try:
        while status < 0 and status != statuses.DEFERRED:
            provide(store, status)
            status = play.call(store.playback.address, 0, 0)
    except BaseException:
        store.playback.drop_cascade()
        store.playback.native.deferred |= statuses.RETIRE_TABLES
        raise
    return store.playback.native.needs_entity
