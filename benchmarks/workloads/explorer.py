"""frame8 inside `explore()` and outside it, on one world, so that all sides see the same memory.

The page is a real one, in headless Chromium, showing the map. It shares this machine's CPUs with the workers.
"""

import contextlib
import functools
import shutil
from collections.abc import Callable, Iterator
from typing import Any

import ecsjobs as ecs
from benchmarks.harness.bench import Bench
from benchmarks.harness.checks import require
from benchmarks.harness.race import Pace
from benchmarks.harness.side import Side, Unavailable
from benchmarks.ours.particles import scene
from benchmarks.ours.scene import DEFAULT_WORKERS, runner
from benchmarks.peers.optional import import_peer
from benchmarks.reference.particles import Particles

PLAIN, UNSEEN, SEEN = "Not exploring", "No page open", "A page open"
# A round is long enough to hold a snapshot and a few of the page's looks.
PACE = Pace(rounds=21, round_seconds=0, round_frames=1)


@contextlib.contextmanager
def _chromium() -> Iterator[Any]:
    if not (path := shutil.which("chromium")):
        raise Unavailable("the explorer's page needs chromium on PATH")
    import_peer("playwright")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as driver:
        options = ["--disable-gpu", "--disable-background-networking"]
        with contextlib.closing(driver.chromium.launch(executable_path=path, args=options)) as browser:
            yield browser.new_page(viewport={"width": 1280, "height": 800})


def measure(bench: Bench) -> None:
    import_peer("starlette")
    import_peer("uvicorn")
    count, settling, timed = bench.size((100_000, 3_000, 30_000), (5_000, 10, 20))
    frame8, world = scene(Particles(count)), ecs.World()
    ids, advance = frame8.populate(world), runner(ecs.Schedule(*frame8.systems), world)
    start, digests = world.snapshot(), set()

    def play(settle: Callable[[], Any] = lambda: None) -> float:
        """Every round runs the same frames, so NumPy replays them once."""
        world.restore(start)
        advance(1, None)
        settle()
        advance(settling - 1, None)
        return advance(timed, None) / timed

    def unseen() -> float:
        with ecs.explore():
            return play()

    def seen(page: Any) -> float:
        def open_page() -> None:
            page.goto(explorer.url)
            page.wait_for_selector("#legend span")

        with ecs.explore() as explorer:
            seconds = play(open_page)
            shown = int(page.text_content("#frame").replace(",", ""))
        require(bench.quick or shown > settling + timed / 4, f"the page fell behind, at frame {shown:,}")
        page.goto("about:blank")
        return seconds

    @functools.cache
    def check() -> None:
        require(len(digests) == 1, "rounds ended with different digests")
        frame8.check(world, ids, settling + timed)

    def side(name: str, one_round: Callable[[], float]) -> Side:
        def run(rounds: int, _workers: int | None) -> float:
            seconds = sum(one_round() for _ in range(rounds))
            digests.add(world.digest())
            return seconds

        return Side(name, run, lambda _: check(), DEFAULT_WORKERS)

    with contextlib.ExitStack() as stack:
        with_page = bench.peer(lambda: side(SEEN, functools.partial(seen, stack.enter_context(_chromium()))))
        race = bench.race(
            "frame8, 100k entities",
            side(PLAIN, play),
            side(UNSEEN, unseen),
            with_page,
            pace=PACE,
            ratios_only=True,
        )
    for name, most in ((UNSEEN, 3), (SEEN, 10)):
        ratio = race.ratio(name, PLAIN)
        bench.at_most(f"{name}: time added to a frame", ratio and 100 * (ratio - 1), most, "%")
