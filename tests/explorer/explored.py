"""A small world with one of everything, a program that runs it on a thread, and a stand-in for a page."""

import enum
import http.client
import json
import threading
import time
from dataclasses import dataclass, field
from typing import Annotated
from urllib.parse import urlsplit

import numpy as np
from numpy.typing import NDArray

import ecsjobs as ecs
from ecsjobs import *

MARKUP = '<img src=x onerror="window.ran=1">'


class Mood(enum.IntEnum):
    CALM = 0
    CROSS = 1


class Weather(enum.IntEnum):
    DRY = 0
    WET = 1


@ecs.component
class Position:
    x: f32
    y: f32


@ecs.component
class Animal:
    mood: Mood
    legs: u8
    friend: Entity = NO_ENTITY


@ecs.component
class Gear:
    reach: Vec2
    slots: Array[i32, 3]
    loot: Buffer[f32]
    turn: Quat


@ecs.component(enableable=True)
class Awake: ...


@ecs.component(storage="sparse")
class Fever:
    degrees: f64


@ecs.component(storage="shared")
class Herd:
    number: i32


@ecs.component(storage="object")
@dataclass
class Label:
    text: str
    size: float = 1.0
    notes: list = field(default_factory=list)

    def __repr__(self):
        self.notes.append("shown")  # so a page that called this would change the digest
        return self.text


Odd = ecs.component(type(MARKUP, (), {}))


@ecs.relation(many=True)
class Follows:
    gap: f32 = 2.5


@ecs.resource
class Meadow:
    grass: Annotated[NDArray[np.float32], 2]
    eaten: i64 = 0


@ecs.system
def east(pos: Write[Position], animal: Read[Animal]):
    pos.x += 0.125


@ecs.system
def north(pos: Write[Position], animal: Read[Animal], meadow: AddTo[Meadow], weather: Read[Weather]):
    pos.y += 0.25 if weather == Weather.DRY else 0.0
    meadow.eaten += 1


schedule = ecs.Schedule(east, north)


def pasture(seed=0):
    """25 animals on a square, 10 apart. The middle one has one of everything."""
    world, numbers = ecs.World(seed), np.arange(25)
    world.set_resource(Meadow(np.arange(41 * 41, dtype=np.float32).reshape(41, 41)))
    ids = world.spawn_batch(25, Position(numbers % 5 * 10, numbers // 5 * 10), Animal(numbers % 2, 4))
    leader = ids[12]
    world.add(
        leader, Gear(Vec2(1, 2), [1, 2, 3], [0.5], Quat()), Awake, Fever(39.5), Herd(7), Label(MARKUP), Odd
    )
    world.get(leader, Animal).friend = ids[3]
    world.relate(leader, Follows, ids[7])
    world.set_state(Weather.DRY)
    return world, ids


class Program(threading.Thread):
    """Runs `body()` inside `explore()`, and stays there until the test's `with` block ends."""

    def __init__(self, body, paused=True):
        super().__init__(daemon=True)
        self.body, self.paused, self.error = body, paused, None
        self.opened, self.finished, self.leave = threading.Event(), threading.Event(), threading.Event()

    def run(self):
        try:
            with ecs.explore(paused=self.paused) as explorer:
                self.url, self.page = explorer.url, Page(explorer.url)
                self.opened.set()
                self.body()
                self.finished.set()
                self.leave.wait()
        except Exception as error:
            self.error = error
        finally:
            self.finished.set()

    def finish(self):
        self.page.control("pace")
        self.page.control("play")
        assert self.finished.wait(100)

    def __enter__(self):
        self.start()
        assert self.opened.wait(100), self.error
        return self

    def __exit__(self, kind, *_):
        if not self.finished.is_set():
            self.finish()
        self.leave.set()
        self.join()
        assert kind or not self.error, self.error


class Page:
    def __init__(self, url):
        parts = urlsplit(url)
        self.host, self.query, self.view = parts.netloc, parts.query, {}

    def request(self, path, body=b"{}", headers=(), method="POST"):
        connection = http.client.HTTPConnection(self.host, timeout=100)
        try:
            connection.request(method, path, body, dict(headers))
            response = connection.getresponse()
            return response.status, response.read()
        finally:
            connection.close()

    def send(self, route, **message):
        status, content = self.request(f"/{route}?{self.query}", json.dumps(message))
        assert status == 200, content
        if route in ("control", "edit"):
            return json.loads(content)

        def attached(value):
            if "attached" not in value:
                return value
            return np.frombuffer(content, value["attached"], value["count"], value["start"])

        return json.loads(content[int.from_bytes(content[-4:], "little") : -4], object_hook=attached)

    def control(self, action, **fields):
        self.send("control", action=action, **fields)

    def look(self, until=lambda answer: True, **fields):
        """The fields stay for later looks, as a page's choices do."""
        self.view |= fields
        deadline, wait = time.monotonic() + 100, 0
        while not ("world" in (answer := self.send("look", **self.view, wait=wait)) and until(answer)):
            assert time.monotonic() < deadline, answer
            wait = min(2 * wait + 1, 50)
        return answer

    def held(self, **fields):
        return self.look(lambda answer: answer["status"]["holding"], **fields)

    def step(self, size="frame", **fields):
        self.control(size)
        return self.held(**fields)

    def edit(self, owner, name, text, part=0):
        """Of what is selected. Returns the error."""
        answer = self.look()
        key = section(answer, owner)["owner"]
        target = {name: answer[name] for name in ("world", "member")} | {"selected": self.view["selected"]}
        return self.send("edit", **target, owner=key, name=name, part=part, text=text)["error"]


def section(answer, owner):
    return next(each for each in answer["inspected"]["sections"] if each["name"] == owner)


def shown(answer, owner, name):
    return next(each for each in section(answer, owner)["fields"] if each["name"] == name)


def key_of(choices, name):
    return next(choice[0] for choice in choices if choice[1] == name)


def resource(answer, name):
    return next(each["selected"] for each in answer["resources"] if each["name"] == name)
