"""Which chunks each operation marks as changed, and the exact notices of `Added` and `Removed`."""

import pytest
from kit import *

import ecsjobs as ecs
from ecsjobs import *

ROWS = 4  # to a chunk


@ecs.component(enableable=True)
class Watched:
    value: i32
    place: Vec2
    pair: Array[i16, 2]
    items: Buffer[i32]


@ecs.component(storage="sparse", enableable=True)
class SparseWatched:
    value: i32
    place: Vec2
    pair: Array[i16, 2]
    items: Buffer[i32]


@ecs.component
class Ballast:
    """Wide enough that every table here has chunks of the same number of rows."""

    weight: Array[i64, 24]


@ecs.resource
class Chosen:
    entity: Entity


def systems_for(W):
    @ecs.system(Changed[W])
    def watch(entity: Entity, switch: Enabled[W], out: Write[Notes]):
        out.seen.append(entity)

    @ecs.system
    def declares_write(w: Write[W]): ...

    @ecs.chunk_system(With[Frozen])
    def chunks_of_one_table(w: Write[W] | None): ...

    @ecs.system
    def reads(w: Read[W], other: Write[Ballast]): ...

    @ecs.system(With[Frozen])
    def has_switch(switch: Enabled[W]): ...

    @ecs.job
    def looks_up(chosen: Read[Chosen], query: Query[Write[W]]):
        query[chosen.entity].value = 1

    @ecs.job
    def commands(chosen: Read[Chosen], which: Read[Tally], commands: Commands):
        if which.value == 0:
            commands.add(chosen.entity, W(1))
        elif which.value == 1:
            commands.disable(chosen.entity, W)
        elif which.value == 2:
            commands.despawn(chosen.entity)
        elif which.value == 3:
            commands.add(chosen.entity, Frozen)
        elif which.value == 4:
            commands.spawn(W, Ballast)
        elif which.value == 5:
            commands.clone(chosen.entity)
        else:
            commands.add(chosen.entity, Ballast)

    @ecs.job(python=True)
    def world_job(world: World):
        world.get(world.resource(Chosen).entity, W).value = 1

    listed = (watch, declares_write, chunks_of_one_table, reads, has_switch, looks_up, commands, world_job)
    return {system.name: Schedule(system) for system in listed}


SCHEDULES = {kind: systems_for(kind) for kind in (Watched, SparseWatched)}
A, B = "a0 a1 a2 a3", "b0 b1"

# Table `a` has 14 rows, so its chunk 3 is half full; `b` has 6 and the tag Frozen. `e` lies in chunk a1.
OPERATIONS = [
    ("pass", ""),
    # Reading
    ("w.get(e, W).value, w.get(e, W).place, list(w.get(e, W).items)", ""),
    ("[each.value for each in w.query(W)], w.query(W).column(W, 'value')", ""),
    ("kept = list(w.query(Read[W]).arrays())", ""),
    ("w.digest(), w.check(), w.copy(), w.inspect(e)", ""),
    ("run('reads')", ""),
    # Writing from Python
    ("w.get(e, W).value = 0", "a1"),
    ("w.get(e, W).place.x = 1", "a1"),
    ("w.get(e, W).pair[0] = 1", "a1"),
    ("w.get(e, W).items.append(1)", "a1"),
    ("w.get(e, W).items[0] = 1", "a1"),
    ("w.get(e, W).items.clear()", "a1"),
    ("w.query(W)[b[5]].value = 1", "b1"),
    ("for each in w.query(W, Frozen): each[0].value += 1", B),
    ("w.add(e, W(1))", "a1"),
    ("w.add([a[0], a[9], b[4]], W(1))", "a0 a2 b1"),
    ("w.get(e, Ballast).weight = 1", ""),
    ("w.add(e, Ballast)", ""),
    # Zero-copy arrays
    ("for each in w.query(W, Without[Frozen]).arrays(): each.value[0] = 1", A),
    ("kept = list(w.query(W, With[Frozen]).arrays())", B),
    ("list(w.query(W, With[Frozen]).arrays()); w.spawn()", B),
    ("kept = list(w.query(Ballast).arrays())", ""),
    # Switching
    ("w.disable(e, W)", "a1"),
    ("w.enable([a[0], b[0]], W)", "a0 b0"),
    # Spawning
    ("w.spawn(W, Ballast)", "a3"),
    ("w.spawn_batch(3, W, Ballast)", "a3 a4"),
    ("w.clone(b[0], 2)", "b1"),
    ("w.spawn(Position)", ""),
    # Moving: the table's last row fills the gap, and so arrives in that chunk
    ("w.add(e, Frozen)", "a1 b1"),
    ("w.add(a[-1], Frozen)", "b1"),
    ("w.remove(b[0], Frozen)", "a3 b0"),
    ("w.despawn(e)", "a1"),
    ("w.despawn(a[-1])", ""),
    ("w.despawn([a[0], b[1]])", "a0 b0"),
    # What moves no row
    ("w.add(e, Burning); w.remove(e, Burning)", ""),
    ("w.remove(e, Position)", ""),
    ("w.relate(e, Likes, a[0])", ""),
    # Systems
    ("run('declares_write')", f"{A} {B}"),
    ("run('chunks_of_one_table')", B),
    ("run('has_switch')", B),
    ("run('looks_up')", "a1"),
    ("run('world_job')", "a1"),
    # Commands: overwrite, disable, despawn, move, spawn, clone, overwrite another component
    ("run('commands', 0)", "a1"),
    ("run('commands', 1)", "a1"),
    ("run('commands', 2)", "a1"),
    ("run('commands', 3)", "a1 b1"),
    ("run('commands', 4)", "a3"),
    ("run('commands', 5)", "a3"),
    ("run('commands', 6)", ""),
]


@pytest.mark.parametrize("compiled", [True, False], ids=["compiled", "python"])
@pytest.mark.parametrize("kind", SCHEDULES)
@pytest.mark.parametrize(("operation", "expected"), OPERATIONS)
def test_which_chunks_an_operation_changes(operation, expected, kind, compiled):
    world = World(chunk_bytes=ROWS * 256)
    a, b = world.spawn_batch(14, kind(items=[0]), Ballast), world.spawn_batch(6, kind, Ballast, Frozen)
    world.set_resource(Chosen(a[5]))

    def run(name, which=0):
        world.set_resource(Tally(which))
        SCHEDULES[kind][name].run(world, compiled=compiled, workers=3)

    def reported():
        run("watch")
        return notes(world)

    def members(chunks):
        tables = {"a": world.query(Ballast, Without[Frozen]), "b": world.query(Ballast, Frozen)}
        return [e for name, n in chunks.split() for e in tables[name].entities()[int(n) * ROWS :][:ROWS]]

    assert reported() == [*a, *b]
    names = globals() | {"w": world, "W": kind, "a": a, "b": b, "e": a[5], "run": run}
    exec(operation, names)
    names.clear()
    assert reported() == members(expected)
    assert reported() == []


@ecs.system(Changed[Health])
def watch(entity: Entity, out: Write[Notes]):
    out.seen.append(entity)


@ecs.system
def heal(health: Write[Health]):
    health.points += 1


def test_a_writable_array_counts_as_changed_for_as_long_as_it_is_held(world, run):
    ids = world.spawn_batch(40, Health).tolist()
    tail = next(world.query(Health).arrays()).points[30:]
    schedule = run(watch, frames=3)
    assert notes(world) == ids * 3
    tail[0] = 1
    del tail
    run(schedule, frames=3)
    assert notes(world) == ids


def test_a_write_is_seen_once_by_a_system_held_off_for_a_hundred_frames(world, run):
    ids = world.spawn_batch(40, Health)
    schedule = run(group(watch, every=101), frames=20)
    assert notes(world) == ids.tolist()
    world.get(ids[20], Health).points = 1
    run(schedule, frames=300)
    assert notes(world) == ids[16:32].tolist()


@pytest.mark.parametrize("watches_first", [True, False])
def test_a_write_is_seen_once_whether_it_comes_before_or_after_in_the_frame(world, run, watches_first):
    entity, writer = world.spawn(Health), group(heal, every=3)
    schedule, seen = Schedule([watch, writer] if watches_first else [writer, watch]), []
    for _ in range(6):
        run(schedule)
        seen.append(notes(world) == [entity])
    assert seen == ([1, 1, 0, 0, 1, 0] if watches_first else [1, 0, 0, 1, 0, 0])


@pytest.mark.parametrize("fuse", [True, False])
def test_own_writes_do_not_count_but_pass_on_to_others(world, run, fuse):
    @ecs.system(Changed[Health])
    def follow(health: Write[Health], pos: Write[Position]):
        pos.x += 1

    @ecs.system(Changed[Position, Frozen])
    def follow_on(vel: Write[Velocity]):
        vel.x += 1

    ids = world.spawn_batch(24, Health, Position, Velocity, Frozen)
    schedule = run(follow, follow_on, frames=3, fuse=fuse)
    world.get(ids[9], Health).points = 1
    run(schedule, frames=3, fuse=fuse)
    assert xs(world) == world.query(Velocity).column(Velocity, "x").tolist() == [1] * 8 + [2] * 8 + [1] * 8


def test_one_term_needs_either_component_changed_and_two_terms_both(world, run):
    @ecs.job
    def count(
        either: Query[Changed[Health, Position]],
        both: Query[Changed[Health], Changed[Position]],
        out: Write[Notes],
    ):
        out.seen.extend((len(either), len(both)))

    ids, _ = world.spawn_batch(24, Health, Position), world.spawn(Health)
    schedule = run(count)
    world.add(ids[[0, 8]], Health), world.add(ids[[8, 16]], Position)
    run(schedule, frames=2)
    assert notes(world) == [24, 24, 24, 8, 0, 0]


def test_a_new_shared_value_or_a_fetched_object_is_a_change(world, run):
    @ecs.system(Changed[Material, Name])
    def notice(entity: Entity, out: Write[Notes]):
        out.seen.append(entity)

    entity, _ = world.spawn(Material(1), Name), world.spawn(Material(3), Name)
    schedule = run(notice)
    for operation, expected in (
        (lambda: world.add(entity, Material(2)), [entity]),
        (lambda: world.get(entity, Name), [entity]),
        (lambda: world.query(Name, Material(2)).single(), [entity]),
        (lambda: list(world.query(Read[Name], Material)), []),
    ):
        notes(world), operation(), run(schedule)
        assert notes(world) == expected


def test_what_a_system_has_seen_lives_in_the_world_under_its_name(world, run):
    ids = world.spawn_batch(40, Health)
    run(watch), notes(world)
    world.get(ids[0], Health).points = 1
    twin = world.copy()
    Schedule(watch).run(twin, compiled=not run.compiled)
    run(watch, ecs.system(watch, Changed[Health], name="newcomer"))
    assert (notes(twin), notes(world)) == ([*ids[:16]], [*ids[:16], *ids])


def hearing(kind):
    @ecs.job(name="hear")
    def hear(gained: Added[kind], lost: Removed[kind], out: Write[Notes]):
        out.seen.extend(gained)
        out.seen.append(NO_ENTITY)
        out.seen.extend(lost)

    return hear


@pytest.mark.parametrize("kind", [Health, Frozen, Burning, Material, Shield, Name])
def test_added_and_removed_give_each_transition_even_one_since_undone(world, run, kind):
    (old, doomed), bare = world.spawn_batch(2, kind), world.spawn()
    world.despawn(world.spawn(kind))
    schedule = run(hearing(kind))
    assert notes(world) == [old, doomed, 0]
    world.add(bare, kind), world.remove(bare, kind), world.add([bare, bare], kind)
    world.add(old, kind, Position), world.remove(old, Position)
    world.despawn([doomed, doomed])
    world.despawn(brief := world.spawn(kind))
    later = [*world.spawn_batch(2, kind), *world.clone(old)]
    run(schedule, frames=2)
    assert notes(world) == [bare, bare, brief, *later, 0, bare, doomed, brief, 0]


def test_a_switch_or_a_new_shared_value_is_no_transition(world, run):
    entity = world.spawn(Shield, Material(1))
    world.disable(entity, Shield)
    schedule = run(hearing(Shield), ecs.job(hearing(Material), name="hear_too"))
    world.enable(entity, Shield), world.add(entity, Material(2))
    run(schedule)
    assert notes(world) == [entity, 0, entity, 0, 0, 0]


def test_a_cleanup_component_is_removed_when_it_is_taken_off_the_dead(world, run):
    entity = world.spawn(Socket)
    schedule = run(hearing(Socket))
    world.despawn(entity), run(schedule)
    world.remove(entity, Socket), run(schedule)
    assert notes(world) == [entity, 0, 0, 0, entity]


def test_transitions_by_command_and_by_cascade_arrive_at_the_sync_point(world, run):
    @ecs.system(With[Frozen])
    def replace(entity: Entity, commands: Commands):
        commands.despawn(entity)
        commands.spawn(Health)

    parent, child = world.spawn(Frozen), world.spawn(Health)
    world.relate(child, ChildOf, parent)
    run(replace, hearing(Health), sync, ecs.job(hearing(Health), name="hear_too"))
    (born,) = world.query(Entity)
    assert notes(world) == [child, 0, child, born, 0, child]
