"""docs/reference.md leaves nothing out."""

import inspect
import re
from pathlib import Path

import pytest

import ecsjobs as ecs
from ecsjobs.cli.commands import app

ROOT = Path(__file__).parents[2]
CODE = re.findall(r"`([^`\n]+)`", (ROOT / "docs" / "reference.md").read_text(encoding="utf-8"))
CLASSES = [ecs.World, ecs.Worlds, ecs.Query, ecs.Schedule, ecs.Commands, ecs.Rng, ecs.Entity]
FUNCTIONS = [(name, value) for name in ecs.__all__ if inspect.isfunction(value := getattr(ecs, name))]


def unlisted(names):
    return [
        name for name in names if not any(re.match(rf"(@|with |World\.)?{name}\b", code) for code in CODE)
    ]


def public(cls):
    return [name for name in vars(cls) if not name.startswith("_")]


def parameters(function):
    """Those that a caller gives. A `**` parameter is there only to name a wrong option."""
    given = inspect.signature(function).parameters.values()
    return tuple(p.name for p in given if p.name not in ("self", "cls") and p.kind is not p.VAR_KEYWORD)


def test_every_exported_name_is_listed():
    assert unlisted([*ecs.__all__, "Unheard"]) == ["Unheard"]


@pytest.mark.parametrize("cls", CLASSES)
def test_every_method_is_listed(cls):
    assert unlisted(public(cls)) == []


def test_every_call_is_shown_with_its_parameters():
    methods = [(name, getattr(cls, name)) for cls in CLASSES for name in public(cls)]
    constructors = [
        (cls.__name__, cls)
        for cls in (
            ecs.World,
            ecs.Worlds,
            ecs.Schedule,
            ecs.Grid,
            ecs.SortedBy,
            ecs.Cells,
            ecs.Vec2,
            ecs.Vec3,
            ecs.Quat,
        )
    ]
    shown_in_words = {"chunk_system", "job", "event", "within", "nearest", "offset", "at", "count", "around"}
    shown_in_words.add("k_nearest")
    shown = {
        (call[1], tuple(re.findall(r"(?:^|, )\*?(\w+)", call[2])))
        for code in CODE
        if (call := re.search(r"(\w+)\((.*)\)", code))
    }
    actual = {
        (name, parameters(value))
        for name, value in [*FUNCTIONS, *methods, *constructors]
        if callable(value) and name not in shown_in_words
    }
    assert actual - shown == set()


def test_every_environment_variable_is_listed():
    source = "".join(path.read_text(encoding="utf-8") for path in (ROOT / "ecsjobs").rglob("*.py"))
    assert unlisted(set(re.findall(r"\bECSJOBS_[A-Z_]+", source))) == []


def test_every_command_is_listed():
    assert unlisted(f"ecsjobs {command.callback.__name__}" for command in app.registered_commands) == []
