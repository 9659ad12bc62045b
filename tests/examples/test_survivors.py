"""The example game's rules, with no window."""

import sys

import numpy as np
import pytest

from ecsjobs import Read, With
from examples.survivors import __main__ as command
from examples.survivors import bot, enemies
from examples.survivors.data import (
    Blade,
    Body,
    Enemy,
    Gem,
    Health,
    Mode,
    Player,
    Pose,
    Position,
    Renderer,
    Sprite,
    Wand,
    Waves,
)
from examples.survivors.game import PLAYER_SPEED, UPGRADES, Game

ZOMBIE, DEMON = enemies.BREEDS[0], enemies.BREEDS[-1]
NEVER = 1e9


def quiet_game(wand=False, **options):
    """No waves come, so a test places its own enemies."""
    game = Game(**options)
    game.world.set_resource(Waves(next_in=NEVER))
    game.world.set_resource(Wand(ready_in=0 if wand else NEVER))
    return game


def wait(game, frames, x=0, y=0):
    for _ in range(frames):
        game.step(x, y)


def enemy_places(game):
    found = game.world.query(Read[Position], Read[Body], With[Enemy])
    return found.column(Position, "x") + 1j * found.column(Position, "y"), found.column(Body, "radius")


def deepest_overlap(game):
    place, radius = enemy_places(game)
    overlap = radius + radius[:, None] - abs(place - place[:, None])
    return overlap[~np.eye(len(place), dtype=bool)].max()


def test_the_scripted_player_plays_one_game_on_any_worker_count():
    digests = set()
    for workers in (1, 2, 16):
        game = Game(seed=3, horde=3000, workers=workers)
        game.powers.blades, game.powers.aura, game.powers.might = 3, 96, 3
        bot.play(game, 600)
        game.world.check()
        assert game.score.kills > 50 and game.score.level > 2
        digests.add(game.world.digest())
    assert len(digests) == 1


def test_waves_follow_the_seed_and_come_from_out_of_sight():
    places = []
    for seed in (1, 1, 2):
        wait(game := Game(seed), 1)
        places.append(enemy_places(game)[0].tolist())
        assert min(map(abs, places[-1])) > abs(640 + 360j)
    assert places[0] == places[1] != places[2]


def test_the_player_is_no_faster_on_a_diagonal():
    wait(game := quiet_game(), 60, x=1, y=-1)
    assert (game.position.x, -game.position.y) == pytest.approx([PLAYER_SPEED / 2**0.5] * 2, abs=0.01)


@pytest.mark.parametrize("distance", [500, 5000])
def test_an_enemy_chases_at_its_speed(distance):
    game = quiet_game()
    game.world.spawn(*enemies.parts(ZOMBIE, 0, distance, 1))
    wait(game, max(enemies.STRIDES))
    before = enemy_places(game)[0]
    wait(game, 60)
    assert before - enemy_places(game)[0] == pytest.approx([1j * ZOMBIE.speed], abs=0.05)


def test_a_horde_closes_in_without_overlapping():
    game = quiet_game(horde=2000)
    game.health.points = game.powers.most_health = NEVER
    for _ in range(6):
        wait(game, 100)
        assert deepest_overlap(game) < 3
    assert abs(enemy_places(game)[0]).min() < 30


def test_enemies_on_one_spot_part():
    game = quiet_game()
    game.world.spawn_batch(10, *enemies.parts(ZOMBIE, 400, 0, 1))
    wait(game, 90)
    assert deepest_overlap(game) < 3


def test_a_kill_drops_a_gem_that_buys_a_level():
    game = quiet_game(wand=True)
    game.world.spawn(*enemies.parts(DEMON, 300, 0, 0.1))
    wait(game, 45)
    gem, _ = game.world.query(Read[Gem], Read[Position]).single()
    assert (game.score.kills, gem.experience, game.score.experience) == (1, DEMON.experience, 0)

    wait(game, 120, x=1)
    assert (game.score.level, game.score.experience, len(set(game.offers))) == (2, 1, 3)
    paused = game.world.digest()
    wait(game, 5, x=1)
    assert game.world.digest() == paused

    game.choose(UPGRADES[0])
    wait(game, 1)
    assert len(game.world.query(Read[Blade])) == 1


@pytest.mark.parametrize(("power", "value"), [("blades", 4), ("aura", 160), ("magnet", 160)])
def test_blades_and_the_aura_wound(power, value):
    game = quiet_game()
    setattr(game.powers, power, value)
    health = game.world.get(game.world.spawn(*enemies.parts(DEMON, 140, 0, 1)), Health)
    wait(game, 45)
    assert (health.points < DEMON.health) == (power != "magnet")


def test_bites_end_the_game():
    game = quiet_game()
    game.powers.recovery = 0
    game.world.spawn(*enemies.parts(DEMON, 20, 0, 1))
    wait(game, 300)
    assert game.over and game.world.query(Read[Pose], With[Player]).single().angle > 1
    assert game.time.elapsed == pytest.approx(game.powers.most_health / DEMON.damage, abs=0.04)


def test_nothing_moves_in_the_menu_or_a_pause_and_the_game_goes_on_as_if_there_had_been_none():
    plain, held = Game(horde=300), Game(horde=300, menu=True)
    for mode in (Mode.MENU, Mode.PAUSED):
        held.go_to(mode)
        wait(held, 1)
        before = held.world.digest()
        wait(held, 20)
        assert (held.mode, held.world.digest()) == (mode, before)
        held.go_to(Mode.PLAYING)
        wait(held, 40, x=1), wait(plain, 40, x=1)
    assert held.world.digest() == plain.world.digest()


def test_those_who_walk_are_drawn_from_the_back_to_the_front_and_gems_beneath():
    batches = pytest.importorskip("examples.survivors.batches")
    game = Game(horde=500)
    game.world.spawn(Gem, Position(0, 200), Pose, Renderer(Sprite.GEM))
    _, y, *_, sprite, _ = batches.instances(game.world, 0, 0, 1e4, 1e4).T
    assert len(y) == 502 and sprite[0] == Sprite.GEM and (np.diff(y[1:]) >= 0).all()


def test_there_are_three_offers_when_every_limit_is_reached():
    game = quiet_game()
    for _ in range(200):
        game.score.experience = game.experience_needed
        wait(game, 1)
        assert len(game.offers) == 3
        game.choose(min(game.offers, key=UPGRADES.index))
    assert (game.powers.blades, game.powers.bolts) == (8, 9) and game.powers.reload > 0.1


def test_the_command_prints_the_scripted_game(monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["survivors", "--headless", "--seed=4", "--skip=1", "--frames=30"])
    command.main()
    bot.play(game := Game(seed=4), 90)
    assert capsys.readouterr().out.endswith(f"{game.summary()}\ndigest {game.world.digest()}\n")


@pytest.mark.parametrize(
    "arguments", ["--workers=0", "--horde=-1", "--headless --screenshot=a.png", "--screenshot=absent/a.png"]
)
def test_bad_arguments_are_refused(arguments, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["survivors", *arguments.split()])
    with pytest.raises(SystemExit, match="2"):
        command.main()
    assert arguments.split()[-1].split("=")[0] in capsys.readouterr().err.splitlines()[-1]
