"""Random schedules and worlds that use every feature. `random_case(seed)` gives the same pair in any process.

The bodies keep to arithmetic that plain Python does to the bit, so `compiled=False` is an oracle for them.
"""

import enum
import random
from typing import Annotated

import numpy as np
from numpy.typing import NDArray

import ecsjobs as ecs
from ecsjobs import *


class Season(enum.IntEnum):
    SPRING = 0
    SUMMER = 1
    WINTER = 2


@ecs.component
class Place:
    x: f32
    y: f32


@ecs.component
class Drift:
    by: Vec2


@ecs.component
class Orbit:
    at: Vec3
    turn: Quat


@ecs.component
class Score:
    value: i32


@ecs.component
class Aim:
    at: Entity


@ecs.component
class Spark:
    left: i32


@ecs.component
class Square:
    x: i16
    y: i16


@ecs.component
class Marked: ...


@ecs.component
class History:
    scores: Buffer[i32]
    last: Array[i16, 2]


@ecs.component
class Bid:
    amount: f32
    by: Entity


@ecs.component(storage="sparse")
class Rash:
    itch: i32 = 1


@ecs.component(storage="shared")
class Team:
    number: u8


@ecs.component(enableable=True)
class Guard:
    strength: i32 = 2


@ecs.component(cleanup=True)
class Lease:
    number: i32


@ecs.component(storage="object")
class Diary:
    def __init__(self):
        self.pages = []


@ecs.resource
class Total:
    x: f32
    count: i64


@ecs.resource
class Best:
    score: i32


@ecs.resource
class Chain:
    hash: i64


@ecs.resource
class Champion:
    score: i32
    who: Entity


@ecs.resource
class Scent:
    level: Annotated[NDArray[np.float32], 2]


@ecs.resource
class Traffic:
    visits: NDArray[np.int32]


@ecs.resource(storage="object")
class Annals:
    def __init__(self):
        self.kin = 0


@ecs.event
class Shout:
    by: Entity
    volume: i32


@ecs.relation(many=True)
class Knows:
    since: i32


@ecs.relation(many=True, symmetric=True)
class Trades:
    worth: f32


def mixed(hash_so_far, value):
    """Depends on order, so that a change of order shows in the digest."""
    return (hash_so_far * 31 + value % 1_000_003) % 1_000_000_007


@ecs.system
def drift(place: Write[Place], drift: Read[Drift], time: Read[Time]):
    place.x += drift.by.x * time.dt
    place.y += drift.by.y * time.dt


@ecs.system(Without[Marked])
def turn(place: Read[Place], drift: Write[Drift]):
    if place.x > 8.0:
        drift.by = -drift.by * 0.9


@ecs.system(With[Marked])
def shrink(place: Write[Place]):
    place.x *= 0.75


@ecs.system(Without[Guard])
def bleed(score: Write[Score]):
    score.value -= 1


@ecs.system
def feed(score: Write[Score], guard: Read[Guard] | None, rash: Read[Rash] | None, team: Read[Team] | None):
    score.value += 1 if guard is None else guard.strength
    if rash is not None and team is not None:
        score.value += rash.itch * team.number


@ecs.system
def toggle(switch: Enabled[Guard], score: Read[Score]):
    switch.value = score.value % 3 != 0


@ecs.system
def scratch(entity: Entity, rash: Write[Rash], commands: Commands):
    rash.itch += 1
    if rash.itch > 3:
        commands.remove(entity, Rash)


@ecs.chunk_system(AnyOf[Guard, Rash])
def level(score: Write[Score], rash: Write[Rash] | None, total: Sum[Total]):
    score.value += len(score.value)
    total.count += 1
    if rash is not None:
        rash.itch[0] += 1


@ecs.system(Changed[Score])
def notice(history: Write[History], score: Read[Score]):
    history.scores.append(score.value)
    history.last[len(history.scores) % 2] = score.value % 100
    if len(history.scores) > 5:
        history.scores.pop(0)


@ecs.system(Changed[Place, Guard], Team(1))
def react(score: Write[Score]):
    score.value += 7


@ecs.system
def add_up(place: Read[Place], total: Sum[Total]):
    total.x += place.x
    total.count += 1


@ecs.system
def rank(score: Read[Score], best: Max[Best]):
    best.score = max(best.score, score.value)


@ecs.system
def envy(score: Write[Score], best: Read[Best], total: Read[Total]):
    score.value += (best.score % 5 + total.count) % 3


@ecs.system
def roll(score: Write[Score], place: Write[Place], rng: Rng):
    score.value += rng.integers(-2, 3)
    place.y = rng.uniform(0.0, 10.0)


@ecs.system
def breed(entity: Entity, place: Read[Place], rng: Rng, commands: Commands):
    luck = rng.random()
    if luck < 0.04:
        child = commands.spawn(place, Score(rng.integers(0, 9)), Team(rng.integers(0, 3)), Lease(1))
        commands.spawn(Place, Aim(child), Score, History([1, 2]), Guard)
        commands.relate(child, ChildOf, entity)
    elif luck < 0.06:
        commands.add(commands.clone(entity), Rash(2))
    elif luck < 0.16:
        commands.despawn(entity)


@ecs.system
def meddle(entity: Entity, aim: Read[Aim], score: Read[Score], commands: Commands):
    choice = score.value % 6
    if choice == 0:
        commands.add(aim.at, Marked, Rash)
    elif choice == 1:
        commands.remove(aim.at, Marked, Drift)
    elif choice == 2:
        commands.disable(aim.at, Guard)
    elif choice == 3:
        commands.relate(entity, Knows(score.value), aim.at)
    elif choice == 4:
        commands.add(aim.at, Team(score.value % 4))
    else:
        commands.unrelate(entity, Knows, aim.at)


@ecs.system
def shout(entity: Entity, score: Read[Score], shouts: Send[Shout]):
    if score.value % 4 == 0:
        shouts.send(Shout(entity, score.value))


@ecs.job
def listen(shouts: Receive[Shout], chain: Write[Chain], scores: Query[Write[Score]]):
    for heard in shouts:
        chain.hash = mixed(chain.hash, heard.by + heard.volume)
        if heard.by in scores:
            scores[heard.by].value += 1


@ecs.job
def register(born: Added[Score], cured: Removed[Rash], chain: Write[Chain]):
    for entity in born:
        chain.hash = mixed(chain.hash, entity)
    for entity in cured:
        chain.hash = mixed(chain.hash, entity + 1)


@ecs.system(Without[Place])
def release(entity: Entity, borrow: Read[Lease], commands: Commands):
    commands.remove(entity, Lease)


@ecs.system
def imitate(score: Write[Score], aim: Read[Aim], others: Query[Read[Score], Changed[Score]]):
    if aim.at in others:
        score.value = others[aim.at].value + 1


@ecs.system
def crowd(
    entity: Entity,
    place: Write[Place],
    aim: Write[Aim],
    near: Annotated[Query[Read[Place]], Grid(Place, cell=1.0, wrap=(10.0, 10.0))],
):
    aim.at = near.nearest(place.x, place.y, 2.0, exclude=entity)
    for other in near.within(place.x, place.y, 0.5):
        place.x += near.offset(other.x - place.x, 0.0)[0] * 0.125


@ecs.system
def inherit(score: Write[Score], parent: Parent[Score]):
    score.value += parent.value % 10


@ecs.system
def gossip(entity: Entity, score: Write[Score], knows: Links[Knows]):
    score.value += len(knows.targets(entity)) + 2 * len(knows.sources(entity))


@ecs.system
def queue(entity: Entity, score: Read[Score], chain: Write[Chain]):
    chain.hash = mixed(chain.hash, entity + score.value)


@ecs.system(python=True)
def write_up(diary: Write[Diary], score: Read[Score]):
    diary.pages[:] = [*diary.pages[-2:], score.value]


@ecs.job(python=True)
def immigrate(world: World):
    world.spawn_batch(max(0, 150 - len(world)), Place(5, 5), Score, Aim, Guard)
    world.despawn(world.query(Entity).entities()[600:])


@ecs.system
def circle(orbit: Write[Orbit], parent: Parent[Orbit] | None, worst: Min[Best]):
    if parent is not None:
        orbit.at = (orbit.at + parent.at) * 0.5
        step = Quat.from_axis_angle(orbit.at.cross(parent.at), orbit.at.x)
        orbit.turn = (step * orbit.turn).normalized().slerp(parent.turn.inverse(), 0.25)
        orbit.at = orbit.at.lerp(orbit.turn.rotate(parent.at), 0.125)
    worst.score = min(worst.score, int(orbit.at.z))


@ecs.system
def swarm(orbit: Write[Orbit], near: Annotated[Query[Read[Orbit], Without[Rash]], Grid(Orbit, cell=2.0)]):
    for other in near.within(orbit.at.x, orbit.at.y, orbit.at.z, 2.0):
        orbit.at += (other.at - orbit.at) * 0.125


@ecs.job(after=breed)
def recruit(templates: Query[With[Prefab]], commands: Commands):
    for template in templates:
        commands.disable(commands.clone(template), Guard)


@ecs.job(python=True)
def colonize(world: World, annals: Write[Annals]):
    heir, founder = ecs.variables("heir founder")
    annals.kin += len(world.solve((heir, Transitive[ChildOf], founder), Not((founder, Marked)))["heir"])
    colony = World()
    first = colony.spawn(Place(1, 1), Score(annals.kin % 9), Team(2), Orbit)
    colony.relate(colony.spawn(Place(2, 2), Score, Aim(first), Rash), ChildOf, first)
    world.clone(world.merge(colony)[first])


@ecs.system(Without[Rash])
def lay(place: Read[Place], scent: AddTo[Scent], traffic: Sum[Traffic]):
    scent.level[int(place.x) % 9, int(place.y) % 11] += place.y * 0.01
    for lane in (0, int(place.x * 500) % 5000):
        traffic.visits[lane] += 1


@ecs.system
def spread(cell: Each[Scent], at: Index, old: Read[Scent], rng: Rng, total: AddTo[Total]):
    i, j = at
    cell.level = (old.level[i - 1, j] + old.level[i, (j + 1) % old.level.shape[1]]) * 0.45
    total.x += cell.level * rng.random()


@ecs.system
def sniff(score: Write[Score], scent: Read[Scent], traffic: Read[Traffic], champion: Read[Champion]):
    score.value += (int(scent.level[score.value % 9, 3]) + int(traffic.visits[0]) + champion.who) % 3


@ecs.system(With[Guard])
def crown(entity: Entity, score: Read[Score], champion: ArgMax[Champion]):
    champion.score, champion.who = score.value % 20, entity


@ecs.system
def bid(entity: Entity, aim: Read[Aim], place: Read[Place], lots: Query[ArgMin[Bid], Without[Marked]]):
    if aim.at in lots:
        lots[aim.at].amount, lots[aim.at].by = place.x, entity


@ecs.system(AnyOf[Rash, Guard])
def infect(
    aim: Read[Aim],
    place: Read[Place],
    rashes: Query[AddTo[Rash]],
    pushed: Query[AddTo[Drift], Max[Guard], Changed[Score]],
):
    if aim.at in rashes:
        rashes[aim.at].itch += 1
    if aim.at in pushed:
        drift, guard = pushed[aim.at]
        drift.by, guard.strength = Vec2(place.x, place.y) * 0.1, int(place.y)


@ecs.system(With[Rash])
def tithe(entity: Entity, score: Parent[Score], aim: Read[Aim], scores: Query[AddTo[Score]]):
    for payee in (entity, aim.at):
        if payee in scores:
            scores[payee].value += score.value % 3


@ecs.system(AnyOf[Guard, Rash])
def barter(
    entity: Entity,
    aim: Read[Aim],
    score: Write[Score],
    trades: Links[Trades],
    knows: Links[Knows],
    commands: Commands,
):
    for partner, trade in trades.outgoing(entity):
        score.value = mixed(score.value, partner + int(trade.worth)) % 50
        if score.value % 4 == 0:
            commands.unrelate(partner, Trades, entity)
    for _, known in knows.incoming(entity):
        score.value += known.since % 3
    commands.relate(entity, Trades(score.value * 0.5), aim.at)


@ecs.system
def flicker(entity: Entity, spark: Write[Spark], commands: Commands):
    """Commands that can be played in parallel."""
    spark.left -= 1
    if spark.left <= 0:
        commands.despawn(entity)
        for _ in range((1, 1, 0, 2, 1)[(entity + (entity >> 32)) % 5]):
            commands.spawn(Spark(1 + entity % 4))


@ecs.system(With[Guard], order="random")
def jostle(
    entity: Entity,
    square: Write[Square],
    score: Write[Score],
    board: Annotated[Query[Entity, Enabled[Guard], With[Guard]], Cells(Square, (16, 12), wrap=True)],
    rng: Rng,
    total: AddTo[Total],
    commands: Commands,
):
    if near := board.around(square.x, square.y):
        other, switch = rng.choice(near)
        switch.value = rng.random() < 0.8
        commands.relate(entity, Knows(score.value), other)
    square.x, square.y = board.random_empty(rng) if len(board) < 150 else (square.y, square.x + 1)
    total.x += np.float32(rng.random())


@ecs.system(Without[Rash], order="random")
def huddle(place: Write[Place], near: Annotated[Query[Read[Place]], Grid(Place, cell=1.0)]):
    for other in near.within(place.x, place.y, 0.4):
        place.x += (other.x - place.x) * 0.25


@ecs.system
def count_heads(
    square: Read[Square], score: Write[Score], board: Annotated[Query[Read[Score]], Cells(Square, (9, 9))]
):
    for other in board.at(square.x, square.y):
        score.value = mixed(score.value, other.value) % 50


@ecs.system(With[Marked])
def gamble(score: Write[Score], place: Write[Place], rng: Rng):
    score.value = rng.poisson(score.value % 40) + rng.binomial(100, rng.beta(0.5, 2)) - rng.permutation(9)[0]
    place.y = (rng.exponential() + rng.lognormal() + rng.gamma(0.5) + rng.choice((1, 2), p=(0.3, 0.7))) % 10


@ecs.system(With[Guard])
def foretell(score: Write[Score], season: Read[Season], commands: Commands):
    score.value += season
    if score.value % 7 == 0:
        commands.set_state(Season(score.value % 3))


@ecs.system
def befriend(
    entity: Entity,
    place: Read[Place],
    score: Write[Score],
    near: Annotated[Query[Read[Score]], Grid(Place, cell=20.0)],
    best: Annotated[Query[Entity, Without[Rash]], SortedBy(Score, "value", descending=True)],
):
    for other in near.k_nearest(place.x, place.y, 3, exclude=entity):
        score.value = mixed(score.value, near[other].value) % 50
    for leader in best:
        score.value += leader % 7
        break


SYSTEMS = [value for value in list(globals().values()) if isinstance(value, type(drift))]
NATIVE_SYSTEMS = [system for system in SYSTEMS if not system.python]
TYPES = [Place, Drift, Score, Aim, Marked, History, Rash, Team, Guard, Lease, Diary]
TYPES += [
    Total,
    Best,
    Chain,
    Shout,
    Knows,
    Orbit,
    Annals,
    Bid,
    Champion,
    Scent,
    Traffic,
    Trades,
    Spark,
    Square,
    Season,
]


@ecs.job
def change_season(rng: Rng, commands: Commands):
    """Not in `SYSTEMS`: it stands outside the groups that follow the season, or they might never run."""
    commands.set_state(Season(rng.integers(0, 3)))


def is_odd_frame(world):
    return world.resource(Time).frame % 2 == 1


def random_items(seed, systems=SYSTEMS):
    choose = random.Random(seed)
    items = choose.sample(systems, choose.randint(4, 14))
    for _ in range(choose.randint(0, 2)):
        items.insert(choose.randrange(len(items)), ecs.sync)
    for _ in range(choose.randint(0, 2)):
        start = choose.randrange(len(items))
        options = choose.choice([{"every": 2}, {"run_if": is_odd_frame}, {"step": 0.011}, {"step": 0.04}])
        options = {"every": 3} if "run_if" in options and systems is NATIVE_SYSTEMS else options
        stop = start + choose.randint(1, 4)
        items[start:stop] = [ecs.group(items[start:stop], **options)]
    if choose.random() < 0.5:
        *seasons, one = choose.sample(list(Season), 3)
        options = choose.choice([{"during": tuple(seasons)}] * 2 + [{"on_enter": one}, {"on_exit": one}])
        stop = choose.randint(1, len(items) - 1) if len(items) > 1 else 1
        items[:stop] = [ecs.group(items[:stop], **options)]
        items.append(change_season)
    return items


def random_schedule(seed):
    return ecs.Schedule(random_items(seed))


def random_world(seed, count=300):
    rng = np.random.default_rng(seed)
    world = ecs.World(seed=seed, chunk_bytes=int(rng.choice([64, 512, 2048])))
    ids = world.spawn_batch(count, Place(*rng.uniform(0, 10, (2, count))), Score(rng.integers(0, 50, count)))

    def some(share):
        return ids[rng.random(count) < share]

    world.add(chosen := some(0.8), Drift(rng.normal(0, 20, (len(chosen), 2))))
    world.add(chosen := some(0.6), Aim(rng.choice(ids, len(chosen))))
    world.add(chosen := some(0.3), Team(rng.integers(0, 2, len(chosen))))
    for component, share in ((Marked, 0.3), (Rash, 0.1), (Guard, 0.5), (History, 0.3), (Diary, 0.03)):
        world.add(some(share), component)
    for child in rng.choice(np.arange(1, count), count // 5, replace=False):
        world.relate(ids[child], ChildOf, ids[rng.integers(child)])
    world.add(chosen := some(0.5), Orbit(rng.uniform(0, 10, (len(chosen), 3))))
    world.add(some(0.5), Bid)
    world.set_resource(Scent(rng.random((9, 11))))
    world.set_resource(Traffic(np.zeros(5000)))
    template = world.spawn(Prefab, Place(3, 3), Score(5), Guard, History([1]), Orbit((1, 2, 3)))
    world.relate(world.spawn(Place(4, 4), Aim(template), Rash), ChildOf, template)
    world.spawn_batch(count // 2, Spark(rng.integers(1, 5, count // 2)))
    world.add(chosen := some(0.6), Square(*rng.integers(0, 12, (2, len(chosen)))))
    return world


def random_case(seed):
    return random_schedule(seed), random_world(seed)
