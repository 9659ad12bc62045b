"""States, and the groups that run during, on entering and on leaving them."""

import enum
import pickle
import random
import signal

import pytest
from kit import *

import ecsjobs as ecs
from ecsjobs import *
from ecsjobs.schema import limits
from ecsjobs.storage.states import States


class Mode(enum.IntEnum):
    MENU = 7  # the first member, though not the least
    PLAYING = 0
    PAUSED = -(2**40)


class Sky(enum.IntEnum):
    DAY = 0
    NIGHT = 1


@ecs.resource
class Orders:
    """What `direct` does in the next frame."""

    modes: Buffer[i64]
    hit: i64
    fails: bool


@ecs.job
def direct(orders: Write[Orders], commands: Commands, hits: Send[Hit]):
    for mode in orders.modes:
        commands.set_state(Mode(mode))
    orders.modes.clear()
    if orders.hit:
        hits.send(Hit(orders.hit))
    orders.hit = 0


@ecs.job
def note_mode(mode: Read[Mode], sky: Read[Sky], out: Write[Notes]):
    out.seen.append(mode)
    out.seen.append(100 if sky == Sky.NIGHT else 200)


@ecs.job
def hear(hits: Receive[Hit], out: Write[Notes]):
    out.seen.append(-1)
    for hit in hits:
        out.seen.append(hit.amount)


def marker(number):
    @ecs.job(python=True, name=f"mark {number}")
    def mark(out: Write[Notes]):
        out.seen.append(number)

    return mark


def test_a_change_happens_as_the_next_frame_starts_and_the_last_request_wins(world, run):
    untouched, schedule = world.digest(), Schedule(direct, sync, note_mode)
    assert world.state(Mode) is Mode.MENU
    world.set_state(Mode.PAUSED)
    assert world.state(Mode) is Mode.MENU and world.digest() != untouched
    assert "States: Mode.MENU (next PAUSED)" in repr(world)
    world.set_state(Mode.MENU)
    assert world.digest() == untouched
    world.set_state(Sky.NIGHT)
    world.set_resource(Orders([Mode.PLAYING, Mode.PAUSED]))
    run(schedule, frames=2)
    assert notes(world) == [Mode.MENU, 100, Mode.PAUSED, 100]
    world.set_resource(Orders([Mode.PLAYING, Mode.PAUSED]))
    run(schedule, frames=2)
    assert world.state(Mode) is Mode.PAUSED and notes(world) == [Mode.PAUSED, 100] * 2
    world.set_state(Mode.PLAYING)
    Schedule().run(world, dt=0)
    assert world.state(Mode) is Mode.PLAYING


@ecs.component
class Button:
    goes_to: Mode


@ecs.system
def press(button: Read[Button], mode: Read[Mode], commands: Commands):
    commands.spawn(Health)
    if button.goes_to != mode:
        commands.set_state(button.goes_to)


def test_of_many_entities_the_last_in_order_wins_on_any_workers(world, run):
    world.spawn_batch(500, Button([Mode.PLAYING] * 400 + [Mode.PAUSED] + [Mode.MENU] * 99))
    run(press, frames=2)
    assert (world.state(Mode), len(world), world.dropped_commands) == (Mode.PAUSED, 1500, 0)


# Two schedules. A group is (its options, what it holds); "hear" reads events, and a number is noted.
LISTED = [
    [
        ({"on_enter": Mode.MENU}, [1]),
        ({"on_exit": Mode.MENU}, [2]),
        ({"during": (Mode.PLAYING, Mode.PAUSED)}, [({"during": Sky.DAY, "every": 2}, ["hear"])]),
        ({"during": Mode.PLAYING}, [({"on_enter": Mode.PLAYING}, [3]), 4]),
        ({"every": 3}, [({"on_exit": Mode.PAUSED}, [5])]),
    ],
    [({"on_enter": Mode.PLAYING}, [1]), ({"during": (Mode.PAUSED, Sky.NIGHT)}, [6])],
]


def built(items):
    return [
        hear
        if item == "hear"
        else marker(item)
        if isinstance(item, int)
        else group(built(item[1]), **item[0])
        for item in items
    ]


SCHEDULES = [Schedule(direct, built(items)) for items in LISTED]


class Model:
    def __init__(self):
        self.present = {Mode: Mode.MENU, Sky: Sky.DAY}
        self.asked, self.seen, self.turns = dict(self.present), {}, {}
        self.unread, self.last_frames, self.between, self.is_known = [], [], [], False

    def is_in(self, members):
        members = members if isinstance(members, tuple) else (members,)
        return any(self.present[type(member)] is member for member in members)

    def frame(self, number, modes, hit):
        self.present = dict(self.asked)
        self.asked[Mode] = modes[-1] if modes else self.asked[Mode]
        if number == 0 and not self.is_known:
            self.unread, self.is_known = self.last_frames + self.between, True
        self.unread += [hit] * bool(hit)
        noted = list(self.run(LISTED[number], (number,), True))
        hears = self.is_in((Mode.PLAYING, Mode.PAUSED)) and self.is_in(Sky.DAY)
        self.last_frames = (self.between + [hit] * bool(hit)) * hears
        self.unread, self.between = self.unread * hears, []
        return noted

    def run(self, items, path, runs):
        for place, item in enumerate(items):
            if isinstance(item, tuple):
                yield from self.run(item[1], (*path, place), self.allows(item[0], (*path, place), runs))
            elif runs:
                yield from [-1, *self.unread] if item == "hear" else [item]
                self.unread = [] if item == "hear" else self.unread

    def allows(self, options, path, runs):
        runs = runs and self.is_in(options.get("during", tuple(Mode)))
        for option in {"on_enter", "on_exit"} & set(options):
            now, before, member = self.present[Mode], self.seen.get(path), options[option]
            is_due = now != before and member is (now if option == "on_enter" else before)
            self.seen[path] = before if is_due and not runs else now
            runs = runs and is_due
        self.turns[path] = self.turns.get(path, 0) + runs
        return runs and (self.turns[path] - 1) % options.get("every", 1) == 0


@pytest.mark.parametrize("seed", range(12))
def test_groups_and_their_events_follow_a_model_through_copies_saves_and_snapshots(seed, tmp_path):
    choose, world, model, kept = random.Random(seed), World(), Model(), None
    for step in range(1, 150):
        match choose.randrange(14):
            case 0 | 1:
                world.set_state(member := choose.choice([*Mode, *Sky, Sky.DAY, Mode.PLAYING]))
                model.asked[type(member)] = member
            case 2 | 3:
                world.send(Hit(step))
                model.unread.append(step)
                model.between.append(step)
            case 4:
                world.save(tmp_path / "world")
                loaded = World.load(tmp_path / "world", [Mode, Sky, Orders, Notes, Hit])
                twins = loaded, world.copy(), pickle.loads(pickle.dumps(world)), Worlds(world, [0])[0]
                assert {twin.digest() for twin in twins} == {world.digest()}
                world, kept = choose.choice(twins), None
            case 5 if kept:
                world.restore(kept[0])
                model = pickle.loads(kept[1])
            case 5 | 6:
                kept = world.snapshot(), pickle.dumps(model)
            case _:
                number, hit = choose.random() < (0.3 if step > 2 * seed else 1), choose.choice([0, step])
                modes = choose.choices(list(Mode), k=choose.choice([0, 0, 0, 1, 2]))
                world.set_resource(Orders(modes, hit))
                SCHEDULES[number].run(world, compiled=seed % 3 > 0)
                assert notes(world) == model.frame(int(number), modes, hit), step
        assert {state: world.state(state) for state in (Mode, Sky)} == model.present


def test_a_groups_turns_and_time_stand_still_out_of_its_state(world):
    @ecs.job(python=True)
    def physics(time: Read[Time], out: Write[Notes]):
        out.seen.append(time.frame)

    asked = []
    watching = group(marker(9), run_if=lambda world: asked.append(world.state(Mode)), during=Mode.PLAYING)
    schedule = Schedule(group(physics, step=1.0, during=Mode.PLAYING), watching)
    for mode, frames in ((Mode.PLAYING, 3), (Mode.PAUSED, 50), (Mode.PLAYING, 1)):
        world.set_state(mode)
        schedule.run(world, frames=frames, dt=0.5)
    assert notes(world) == [0, 1]
    assert asked == [Mode.PLAYING] * 4  # `run_if` sees the frame's own state, and is not asked out of it


def test_added_waits_for_a_paused_group_with_no_warning(world):
    @ecs.job(python=True)
    def greet(born: Added[Health], out: Write[Notes]):
        out.seen.extend(born)

    schedule = Schedule(group(greet, hear, during=Mode.PLAYING), direct)
    schedule.run(world)
    entity = world.spawn(Health)
    world.set_resource(Orders(hit=5))
    schedule.run(world, frames=limits.PENDING_FRAMES + 5)
    Schedule().run(world.copy(), frames=limits.PENDING_FRAMES + 5)
    world.set_state(Mode.PLAYING)
    schedule.run(world)
    assert notes(world) == [entity, -1]


def test_a_failed_frame_out_of_state_leaves_no_events_and_a_plain_listing_hears_all(world):
    @ecs.job(python=True)
    def fail(orders: Read[Orders]):
        assert not orders.fails

    schedule = Schedule(direct, group(hear, during=Mode.PLAYING), sync, fail)
    world.set_resource(Orders(hit=3, fails=True))
    with pytest.raises(SystemFailed):
        schedule.run(world)
    world.set_resource(Orders(hit=4))
    world.set_state(Mode.PLAYING)
    schedule.run(world)
    assert notes(world) == [-1, 4]
    world.set_state(Mode.MENU)
    schedule.run(world)
    world.set_resource(Orders(hit=5))
    Schedule(hear, direct).run(world, frames=2)
    assert notes(world) == [-1, -1, 5]


def test_a_failed_frame_uses_up_a_change_only_for_the_groups_that_finished(world):
    @ecs.job(python=True)
    def fail(orders: Read[Orders]):
        assert not orders.fails

    first, second = (group(marker(number), on_enter=Mode.MENU) for number in (1, 2))
    schedule = Schedule(first, sync, fail, sync, second)
    world.set_resource(Orders(fails=True))
    for _ in range(2):
        with pytest.raises(SystemFailed):
            schedule.run(world)
    world.set_resource(Orders())
    schedule.run(world, frames=3)
    assert notes(world) == [1, 2]


@ecs.job
def wander(rng: Rng, commands: Commands, hits: Send[Hit]):
    hits.send(Hit(rng.integers(1, 100)))
    if rng.random() < 0.4:
        commands.set_state(Mode.PLAYING if rng.random() < 0.5 else Mode.PAUSED)


def test_stored_worlds_each_have_their_own_state():
    schedule = Schedule(wander, group(hear, during=Mode.PLAYING), group(note_mode, on_exit=Mode.PAUSED))
    worlds, alone = Worlds(World(), range(30)), [World(seed) for seed in range(30)]
    assert worlds.column(Mode).tolist() == [Mode.MENU] * 30
    for _ in range(4):
        schedule.run(worlds, frames=3, workers=2)
        for world in alone:
            schedule.run(world, frames=3)
    assert not worlds._members.live
    held = worlds[3]
    assert worlds.column(Mode).tolist() == [world.state(Mode) for world in alone]
    assert len(set(worlds.column(Mode))) > 1 and held.state(Mode) is alone[3].state(Mode)
    assert [world.digest() for world in worlds] == [world.digest() for world in alone]


def test_steps_and_explain_show_states(world):
    schedule = Schedule(direct, group(note_mode, on_enter=Mode.PAUSED), group(hear, during=tuple(Sky)))
    assert "note_mode is in group(on_enter=Mode.PAUSED)" in schedule.explain()
    assert "hear is in group(during=(Sky.DAY, Sky.NIGHT))" in schedule.explain()
    world.set_resource(Orders([Mode.PAUSED]))
    steps = [(step.frame, step.system) for step in schedule.steps(world, frames=2)]
    assert steps == [(0, "direct"), (0, "hear"), (0, "direct"), (1, "direct"), (1, "note_mode"), (1, "hear")]


def test_load_needs_a_state_that_matters_with_its_members_as_they_were(world, tmp_path):
    def redeclared(*members):
        return enum.IntEnum("Mode", members, module=Mode.__module__)

    world.set_state(Mode.PAUSED)
    Schedule().run(world)
    world.save(path := tmp_path / "world")
    with pytest.raises(EcsError, match=r"uses Mode .* Add it to `types`"):
        World.load(path)
    with pytest.raises(EcsError, match="saved as an enum with MENU = 7"):
        World.load(path, [redeclared(("MENU", 1), ("PLAYING", 0), ("PAUSED", -(2**40)))])
    grown = redeclared(("INTRO", 9), *Mode.__members__.items())
    assert World.load(path, [grown]).state(grown) is grown.PAUSED
    Schedule(group(marker(1), during=Mode.PAUSED)).run(untouched := World())
    untouched.save(path)
    assert World.load(path, [grown]).state(grown) is grown.MENU


class Colour(enum.Enum):
    RED = 1


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: World().state(Mode.MENU), "class, `Mode`, not one member"),
        (lambda: World().state(Colour), "is an `enum.IntEnum` class"),
        (lambda: World().set_state(Mode), "as in `Mode.PAUSED`"),
        (lambda: World().set_state(1), "as in `Mode.PAUSED`"),
        (lambda: World().resource(Mode), "`world.state"),
        (lambda: World().set_resource(Mode.MENU), "`world.set_state"),
        (lambda: Write[Mode], r"commands.set_state"),
        (lambda: Read[Mode] | None, "always in some Mode"),
        (lambda: Query[Read[Mode]], "Read.Mode."),
        (lambda: group(hear, during=Colour.RED), "`during` takes a member"),
        (lambda: group(hear, during=()), "would never run"),
        (lambda: group(hear, on_enter=tuple(Mode)), "`on_enter` takes a member"),
        (lambda: group(hear, on_enter=Mode.PLAYING, on_exit=Mode.MENU), "not both"),
        (lambda: group(hear, on_exit=Mode.PLAYING, every=2), "runs once"),
        (lambda: Schedule(group(hear, on_exit=Mode.PLAYING, during=Mode.PLAYING)), "will never run"),
        (lambda: Worlds(World(), [0]).column(Mode, "present"), r"column\(Mode\)"),
        (lambda: Worlds(World(), [0]).column(Tally), "field of Tally: value"),
    ],
)
def test_mistakes_are_named(mistake, message):
    with pytest.raises((EcsError, ValueError, RuntimeWarning), match=message):
        mistake()


def test_mistakes_in_a_system_are_named(world):
    def bare(mode: Mode): ...

    def by_number(commands: Commands):
        commands.set_state(1)

    with pytest.raises(DeclarationError, match=r"`mode: Read\[Mode\]`"):
        ecs.job(bare)
    with pytest.raises(CompileError, match=r"(?s)passes `set_state` a.*Mode\(number\)"):
        Schedule(ecs.job(by_number)).run(world)


SCRIPT = """
import enum
import ecsjobs as ecs

class Mode(enum.IntEnum):
    A = 0
    B = 1

@ecs.job
def leave(commands: ecs.Commands):
    commands.set_state(Mode.B)

world = ecs.World()
ecs.Schedule(leave).run(world, frames=2)

class Mode(enum.IntEnum):  # as when a notebook's cell is run again
    A = 0
    B = 1

print(world.state(Mode) is Mode.B)
"""


def test_cached_code_finds_its_state_and_so_does_a_cell_that_is_run_again(python):
    assert [python(SCRIPT) for _ in range(2)] == ["True"] * 2


@pytest.mark.parametrize("presses", [1, 2])
def test_ctrl_c_while_a_world_first_meets_a_state_leaves_it_able_to_change(monkeypatch, presses):
    add, to_come = States.add, iter(range(presses))

    def interrupted(*arguments):
        for _ in to_come:
            signal.raise_signal(signal.SIGINT)
        add(*arguments)

    world, schedule = World(), Schedule(group(direct, during=Mode.MENU))
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(States, "add", interrupted)
        schedule.run(world, compiled=False)
    world.set_state(Mode.PLAYING)
    schedule.run(world, compiled=False)
    assert world.state(Mode) is Mode.PLAYING
