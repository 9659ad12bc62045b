"""What is shown while compiling: a line where someone is watching, and nothing anywhere else."""

import io
import math
import sys
import threading

import pytest
from kit import *

import ecsjobs as ecs
from ecsjobs import Read, Write
from ecsjobs.native import emitting, progress, toolchain


class Pipe(io.StringIO):
    def __init__(self):
        super().__init__()
        self.written = threading.Event()

    def flush(self):
        self.written.set()


class Terminal(Pipe):
    def isatty(self):
        return True


class OutStream(Pipe):
    __module__ = "ipykernel.iostream"


def shown_on(stream, monkeypatch, quiet_seconds, patience):
    """What compiling two systems writes. Each takes until something is shown, or `patience` seconds."""
    optimize = emitting._optimize

    def slowly(*given):
        stream.written.wait(patience)
        return optimize(*given)

    def nudge(pos: Write[Position]):
        pos.x += unique

    def shove(pos: Write[Position]):
        pos.y += unique

    unique = float(id(stream))
    with monkeypatch.context() as patch:
        patch.setattr(toolchain, "BUILD", None)
        patch.setattr(emitting, "_optimize", slowly)
        patch.setattr(progress, "QUIET_SECONDS", quiet_seconds)
        patch.setattr(sys, "stderr", stream)
        ecs.Schedule(ecs.system(nudge, name="red\x1b[31m"), ecs.system(shove))._compiled()
    return stream.getvalue()


@pytest.mark.parametrize("kind", [Terminal, OutStream])
def test_a_terminal_or_notebook_sees_the_system_and_how_far_it_is_and_then_nothing(kind, monkeypatch):
    *lines, blank, last = shown_on(kind(), monkeypatch, quiet_seconds=0, patience=60).split("\r")
    assert r"compiling `red\x1b[31m`, system 1 of 2" in lines[1] and "\x1b" not in "".join(lines)
    assert (blank, last) == (" " * len(lines[-1]), "")


@pytest.mark.parametrize(("kind", "quiet_seconds"), [(Pipe, 0), (Terminal, 1e6)])
def test_a_pipe_or_a_short_wait_sees_nothing(kind, quiet_seconds, monkeypatch):
    assert shown_on(kind(), monkeypatch, quiet_seconds, patience=0.1) == ""


def test_llvm_makes_no_remark_on_a_loop_that_it_cannot_vectorize(world, monkeypatch, capfd):
    @ecs.system
    def wave(pos: Write[Position], health: Read[Health], notes: Read[Notes]):
        pos.x = math.sin(pos.y) * notes.seen[health.points] + notes.seen[health.points + 1]

    monkeypatch.setattr(toolchain, "BUILD", None)
    ecs.Schedule(wave)._compiled()
    assert capfd.readouterr() == ("", "")
