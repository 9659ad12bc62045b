"""Drives the C++ peers of cpp/ through ctypes. Their frames are timed inside C++."""

import ctypes
import weakref
from collections.abc import Callable, Sequence
from ctypes import c_double, c_int, c_long, c_void_p
from pathlib import Path

import numpy as np

from benchmarks.harness import toolchain
from benchmarks.harness.checks import require_close, require_identical
from benchmarks.harness.machine import thread_counts
from benchmarks.harness.side import Side
from benchmarks.reference import boosts, churn
from benchmarks.reference.particles import Particles

LIMIT, ENTT, FUSED_ENTT = "hand-fused C++", "EnTT", "EnTT fused by hand"
SOURCES = Path(__file__).parent / "cpp"


def limit_frame8(particles: Particles) -> Side:
    return side(LIMIT, "limit", "frame8", particles.start, particles.check_close)


def entt_frame8(particles: Particles) -> Side:
    return side(ENTT, "entt_particles", "frame8", particles.start, particles.check_close)


def entt_fused_frame8(particles: Particles) -> Side:
    return side(FUSED_ENTT, "entt_particles", "fused", particles.start, particles.check_close)


def entt_mixed8(particles: Particles) -> Side:
    return side(ENTT, "entt_particles", "mixed8", particles.start, particles.check_close)


def entt_tiny100(start: np.ndarray, through: str) -> Side:
    """`through` is "views" or "pages"."""

    def check(state: np.ndarray, frames: int) -> None:
        require_identical(state, start + frames)

    return side(f"{ENTT}, {through}", "entt_tiny", through, start, check, threads=(1,))


def entt_churn(count: int, through: str) -> Side:
    """`through` is "views" or "group"."""

    def check(state: np.ndarray, frames: int) -> None:
        require_close(churn.by_lineage(state), churn.expected(count, frames))

    return side(f"{ENTT}, {through}", "entt_structural", f"churn_{through}", churn.start(count), check)


def entt_marked_churn(count: int, through: str) -> Side:
    def check(state: np.ndarray, frames: int) -> None:
        require_close(churn.by_lineage(state), churn.marked(churn.expected(count, frames)))

    start = churn.marked(churn.start(count))
    return side(f"{ENTT}, {through}", "entt_structural", f"marked_churn_{through}", start, check)


def entt_add_remove(count: int) -> Side:
    def check(state: np.ndarray, cycles: int) -> None:
        require_identical(state, boosts.expected(count, cycles))

    return side(ENTT, "entt_structural", "add_remove", boosts.start(count), check)


def side(
    name: str,
    source: str,
    export: str,
    start: np.ndarray,
    check_state: Callable[[np.ndarray, int], None],
    threads: Sequence[int] = (),
) -> Side:
    """The peer that cpp/`source`.cpp exports as `export`, starting from the state `start`."""
    library = ctypes.CDLL(str(toolchain.build(SOURCES / f"{source}.cpp", needs_entt=name.startswith(ENTT))))

    def function(verb: str, returns: type | None, *parameters: type) -> Callable:
        exported = library[f"{export}_{verb}"]
        exported.restype, exported.argtypes = returns, parameters
        return exported

    count, array = start.shape[1], np.ctypeslib.ndpointer(start.dtype, ndim=2, flags="C_CONTIGUOUS")
    peer = function("create", c_void_p, array, c_long)(start, count)
    run = function("run", c_double, c_void_p, c_long, c_int)

    def check(frames: int) -> None:
        state = np.full_like(start, np.nan)
        function("read", None, c_void_p, array, c_long)(peer, state, count)
        check_state(state, frames)

    made = Side(name, lambda frames, threads: run(peer, frames, threads), check, threads or thread_counts())
    weakref.finalize(made, function("destroy", None, c_void_p), peer)
    return made
