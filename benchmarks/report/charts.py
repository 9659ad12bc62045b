"""Draws a workload's races as bar charts."""

from pathlib import Path

from benchmarks.harness.results import Race
from benchmarks.harness.side import OURS
from benchmarks.harness.units import duration

OUR_COLOUR, PEER_COLOUR = "#1f6feb", "#9aa4af"
# A bar this many times ours is cut off, or it would flatten the rest.
LONGEST_BAR = 25


def worth_drawing(races: list[Race]) -> list[Race]:
    timed = [race for race in races if not race.ratios_only]
    return [race for race in timed if len(race.best()) > 1 and race.seconds(OURS) is not None]


def draw(races: list[Race], path: Path) -> None:
    # Imported late: only writing the pages needs it.
    import matplotlib
    from matplotlib.figure import Figure

    heights = [len(race.best()) + 1.5 for race in races]
    # A fixed salt and no date, so that the same figures give the same file.
    with matplotlib.rc_context({"svg.hashsalt": OURS, "svg.fonttype": "none", "font.size": 10}):
        figure = Figure(figsize=(7.5, 0.28 * sum(heights)), layout="constrained")
        panels = figure.subplots(len(races), squeeze=False, height_ratios=heights)[:, 0]
        for panel, race in zip(panels, races, strict=True):
            _draw_race(panel, race)
        figure.savefig(path, metadata={"Date": None})


def _draw_race(panel, race: Race) -> None:
    timings = sorted(race.best(), key=lambda timing: timing.seconds, reverse=True)
    limit = LONGEST_BAR * race.seconds(OURS)
    lengths = [min(timing.seconds, limit) for timing in timings]
    colours = [OUR_COLOUR if timing.side.startswith(OURS) else PEER_COLOUR for timing in timings]
    bars = panel.barh([timing.side for timing in timings], lengths, color=colours, height=0.7)
    labels = [duration(t.seconds) + (" (off the scale)" if t.seconds > limit else "") for t in timings]
    panel.bar_label(bars, labels, padding=4)
    panel.set_title(f"{race.title} (shorter is faster)", loc="left", fontsize=10, fontweight="bold")
    panel.set(xlim=(0, 1.4 * max(lengths)), xticks=[])
    panel.tick_params(left=False)
    panel.spines[["top", "right", "bottom"]].set_visible(False)
