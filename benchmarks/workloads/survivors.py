"""The whole simulation of examples/survivors, among a horde. Nothing is drawn."""

import time

from benchmarks.harness.bench import Bench
from benchmarks.harness.checks import require
from benchmarks.harness.race import Pace
from benchmarks.harness.side import OURS, Side
from benchmarks.harness.units import amount
from benchmarks.ours.prediction import predicted_ns
from examples.survivors.game import DT, Game, schedule

# After five seconds the horde has closed its gaps, and each enemy has the most neighbours.
PACE = Pace(rounds=15, round_seconds=0.25, warm_frames=300)
ENDLESS_HEALTH = 1e9
SHARE_OF_FRAME = 0.5  # the rest is for drawing


def _play(game: Game, frames: int) -> float:
    """The player stands still, and takes the first of each offer."""
    start = time.perf_counter()
    for _ in range(frames):
        if game.offers:
            game.choose(game.offers[0])
        game.step(0, 0)
    return time.perf_counter() - start


def _side(game: Game) -> Side:
    game.health.points = game.powers.most_health = ENDLESS_HEALTH
    schedule.compile(game.world)
    return Side(f"{OURS}, {game.workers}", lambda frames, _: _play(game, frames), None, [game.workers])


def measure(bench: Bench) -> None:
    horde = bench.size(100_000, 2_000)
    games = [Game(horde=horde, workers=workers) for workers in (1, 2)]
    sides = list(map(_side, games))
    race = bench.race(f"{amount(horde)} enemies", *sides, pace=PACE)
    predicted = predicted_ns(lambda: sides[0].advance(bench.size(32, 2), 1))

    frames = max(side.frames_run for side in sides)
    for game, side in zip(games, sides, strict=True):
        _play(game, frames - side.frames_run)
        require(game.time.frame == frames, f"the game stopped after {game.time.frame} of {frames} frames")
        require(game.score.kills > 0, "no enemy died")
    digests = [game.world.digest() for game in games]
    require(digests[0] == digests[1], f"the digests on one worker and on two differ: {digests}")

    bench.table(
        f"After {frames:,} frames",
        ["Workers", "Entities", "Digest"],
        [
            [str(game.workers), f"{len(game.world):,}", digest]
            for game, digest in zip(games, digests, strict=True)
        ],
    )
    bench.at_most(
        f"{race.title}: time on two workers against 1/60 s", race.seconds_on(2) / DT, SHARE_OF_FRAME
    )
    bench.at_least("Predicted speed-up on 16 workers", predicted[1] / predicted[16], 10)
    error = race.seconds_on(1) / race.seconds_on(2) / (predicted[1] / predicted[2]) - 1
    bench.at_most("Speed-up on 2 workers, measured against predicted", 100 * abs(error), 15, "%")
