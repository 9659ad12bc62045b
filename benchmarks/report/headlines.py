"""The few comparisons that the README and the top of docs/performance.md give."""

from benchmarks.harness.results import Race, Result, Table
from benchmarks.harness.side import OURS, UNFUSED
from benchmarks.harness.units import duration, number

# A heading, then the peer and our side whose times are divided.
FRAME8_COLUMNS = [
    ("Against EnTT", "EnTT", OURS),
    ("With `fuse=False`, against EnTT", "EnTT", UNFUSED),
    ("Against EnTT fused by hand", "EnTT fused by hand", OURS),
    ("Against one C++ loop over columns", "hand-fused C++", OURS),
    ("Against numba", "numba", OURS),
    ("Against NumPy", "NumPy", OURS),
]
OUTSIDE = ["simple_insert", "frag_iter", "schedule", "heavy_compute", "seven_systems"]
# Workloads, and the peer that each is held against.
PEERS = {
    **dict.fromkeys([*OUTSIDE, "mixed8", "tiny100", "churn", "add_remove"], "EnTT"),
    **dict.fromkeys(["schelling", "flocking", "wolf_sheep"], "Mesa"),
    "cartpole": "EnvPool",
}


def frame8(results: dict[str, Result]) -> Table:
    races = [race for name in ("frame8", "frame8_10m") if name in results for race in results[name].races]
    rows = [
        [race.title, duration(race.seconds(OURS)), *(_speed(race, *sides) for _, *sides in FRAME8_COLUMNS)]
        for race in races
    ]
    return Table("", ["", "A frame", *(heading for heading, *_ in FRAME8_COLUMNS)], rows)


def others(results: dict[str, Result]) -> Table:
    rows = [
        [link(name), race.title, peer, _speed(race, peer, OURS)]
        for name, peer in PEERS.items()
        if name in results
        for race in results[name].races
        if race.ratio(peer, OURS) is not None
    ]
    return Table("", ["Workload", "Case", "Peer", "Our speed against it"], rows)


def hardware(results: dict[str, Result]) -> str:
    processors = dict.fromkeys(result.machine["CPU"] for result in results.values())
    return f"Measured on: {'; '.join(processors)}."


def link(workload: str) -> str:
    return f"[{workload}](benchmarks.md#{workload})"


def _speed(race: Race, peer: str, ours: str) -> str:
    ratio = race.ratio(peer, ours)
    return "not measured" if ratio is None else f"{number(ratio)}x"
