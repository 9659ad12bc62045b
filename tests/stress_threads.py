"""The stress run's rounds in which several threads drive one world."""

import collections
import contextlib
import copy
import pickle
import random
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import ecsjobs as ecs
from ecsjobs import Buffer, Entity, Query, Read, Time, Write, i64

THREADS = ThreadPoolExecutor(4)  # kept, as the heaps of threads that have ended would look like a leak


def require(holds, otherwise):
    if not holds:
        sys.exit(f"FAILED: {otherwise}")


class Guest:
    """One thread's dice and counts."""

    def __init__(self, seed):
        self.choose, self.counts = random.Random(seed), collections.Counter()

    def insist(self, call, *arguments, **named):
        """A refused call has changed nothing, so it is tried again."""
        while True:
            try:
                result = call(*arguments, **named)
            except ecs.BusyError:
                self.counts["calls refused with BusyError"] += 1
                time.sleep(0.0005)  # lets the loop or the frame that is in the way end
            else:
                self.counts["calls beside other threads"] += 1
                return result


def together(choose, counts, *functions):
    guests, interval = [Guest(choose.random()) for _ in functions], sys.getswitchinterval()
    sys.setswitchinterval(choose.choice([1e-6, 1e-4, interval]))
    try:
        results = list(THREADS.map(lambda function, guest: function(guest), functions, guests))
    finally:
        sys.setswitchinterval(interval)
    for guest in guests:
        counts.update(guest.counts)
    return results


def share_frames(case, choose, counts):
    """Two threads run a case's frames between them. A third copies the world, and finishes the copy."""
    world, first = case.start.copy(), choose.randint(0, case.frames)

    def run(guest, left):
        while left:
            frames = guest.choose.choice([1, 1, 1, guest.choose.randint(1, left // 16 + 1)])
            guest.insist(case.schedule.run, world, frames, workers=guest.choose.choice([1, 1, 1, 3]))
            left -= frames

    def look(guest):
        for _ in range(guest.choose.randint(1, 8)):
            guest.insist(world.check)
            twin = guest.insist(
                guest.choose.choice([copy.copy, lambda w: pickle.loads(pickle.dumps(w))]), world
            )
        case.schedule.run(twin, case.frames - twin.resource(Time).frame, workers=2)
        return twin

    runners = (lambda guest: run(guest, first), lambda guest: run(guest, case.frames - first))
    for finished in (world, together(choose, counts, look, *runners)[0]):
        finished.check()
        found = finished.digest(), finished.dropped_commands
        require(found == case.expected, f"case {case.seed} on threads gave {found}, not {case.expected}")
        counts["digests compared on threads"] += 1


@ecs.component
class Account:
    owner: int
    notes: Buffer[i64]


@ecs.component
class Clock:
    ticks: int
    tocks: int  # the same, between frames


@ecs.component(storage="shared")
class Branch:
    number: int


@ecs.component(storage="sparse")
class Flagged: ...


@ecs.relation(many=True)
class Owes: ...


@ecs.system
def tick(entity: Entity, clock: Write[Clock], accounts: Query[Read[Account]]):
    clock.ticks += entity in accounts


@ecs.system
def tock(clock: Write[Clock], account: Read[Account]):
    clock.tocks += len(account.notes) >= 0


@ecs.job
def pass_through(commands: ecs.Commands):
    commands.despawn(commands.spawn(Clock()))


SCHEDULES = ecs.Schedule(tick, tock), ecs.Schedule(tick, pass_through, ecs.sync, tock)


def keep_books(world, owner, guest, calls):
    """Change this thread's own entities, and a dict of their notes beside them."""
    books, choose, insist = {}, guest.choose, guest.insist
    for number in range(calls):
        entity, action = choose.choice([*books] or [None]), choose.randrange(9)
        if action == 0 or entity is None:
            made = insist(world.spawn_batch, choose.randint(1, 200), Account(owner), Clock).tolist()
            books |= {each: [] for each in made}
        elif action == 1:
            books[insist(world.spawn, Account(owner, [number]), Clock, Branch(number % 5))] = [number]
        elif action == 2:
            insist(world.despawn, gone := choose.sample([*books], len(books) // 2))
            books = {each: books[each] for each in books.keys() - gone}
        elif action == 3:
            insist(world.add, entity, choose.choice([Flagged, Branch(number % 5)]))
        elif action == 4:
            insist(world.relate, [*books][:20], Owes, entity)
        elif action == 5:
            books[insist(world.clone, entity).item()] = books[entity].copy()
        elif action == 6:
            insist(insist(world.get, entity, Account).notes.extend, range(number))
            books[entity] += range(number)
        elif action == 7:
            clock = insist(copy.copy, insist(world.get, entity, Clock))
            require(clock.ticks == clock.tocks, f"a handle showed half a frame: {clock}")
        else:
            with contextlib.suppress(ecs.BusyError):
                own = {e for e, account in world.query(Entity, Read[Account]) if account.owner == owner}
                require(own == books.keys(), "a loop missed an entity, or met a stranger")
    return books


def share_changes(choose, counts, calls):
    """Three threads change one world, while a fourth runs frames on it. Each acts `calls` times."""
    world = ecs.World(chunk_bytes=1024)
    witness, schedule = world.spawn(Account(-1), Clock), choose.choice(SCHEDULES)

    def run(guest):
        workers = guest.choose.choice([1, 3])
        for _ in range(calls):
            guest.insist(schedule.run, world, workers=workers)
        return {witness: []}

    keepers = [lambda guest, owner=owner: keep_books(world, owner, guest, calls) for owner in range(3)]
    expected = dict(collections.ChainMap(*together(choose, counts, run, *keepers)))
    world.check()
    found = {entity: account.notes.copy() for entity, account in world.query(Entity, Read[Account])}
    require(found == expected and len(world) == len(found), "threads lost or mixed up a change")
    require(world.get(witness, Clock) == Clock(calls, calls), "threads lost a frame")
    counts["worlds changed by four threads"] += 1
