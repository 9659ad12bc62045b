"""What the server refuses, and how it opens and closes."""

import json
import logging
import socket
import threading
from urllib.parse import urlsplit

import pytest
from explored import *

import ecsjobs as ecs
from ecsjobs.runtime.observers import observers


def test_bad_requests_are_refused_and_the_run_goes_on():
    world, stop = pasture()[0], threading.Event()
    with Program(lambda: schedule.run(world, until=lambda _: stop.is_set()), paused=False) as program:
        page, pause = program.page, b'{"action": "pause"}'
        token, port = f"?{page.query}", urlsplit(program.url).port
        for method, path in (("GET", "/"), ("POST", "/control"), ("POST", "/look"), ("GET", "/absent")):
            for query in ("", "?token=", "?token=%C3%A9", token[:-1], token + "x"):
                assert page.request(path + query, pause, method=method)[0] == 403
            for headers in (
                {"Host": f"example.com:{port}"},
                {"Host": f"localhost.example.com:{port}"},
                {"Host": ""},
                {"Origin": "http://example.com"},
                {"Origin": "null"},
                {"Origin": f"http://127.0.0.1:{port + 1}"},
                {"Origin": f"https://{page.host}"},
            ):
                assert page.request(path + token, pause, headers, method)[0] == 403
        assert page.request("/", None, {"Connection": "Upgrade", "Upgrade": "websocket"}, "GET")[0] == 403
        malformed = [
            b"",
            b"{",
            b"\xff",
            b"[]",
            b"null",
            b"[" * 60_000,
            b'{"__class__": 1}',
            b'{"\\ud800": 1}',
        ]
        for route in ("look", "control", "edit", "timing"):
            assert {page.request(f"/{route}{token}", body)[0] for body in malformed} == {400}
            assert page.request(f"/{route}{token}", b" " * 70_000 + b"{}")[0] == 413
            assert page.request(f"/{route}{token}", iter([b" " * 40_000] * 2))[0] == 413  # with no length
            assert page.request(f"/{route}{token}", None, method="GET")[0] == 405
        for message in ({"wait": 10**9}, {"page": -1}, {"world": "1"}, {"having": [1]}, {"layer": True}):
            assert page.request(f"/look{token}", json.dumps(message))[0] == 400
        for message in ({}, {"action": "exit()"}, {"action": "pace", "pace": float("nan")}):
            assert page.request(f"/control{token}", json.dumps(message))[0] == 400

        own = {"Host": f"localhost:{port}", "Origin": f"http://localhost:{port}"}
        assert page.request(f"/{token}", None, own, "GET")[0] == 200
        unknown = dict.fromkeys(("position", "colour", "heat", "series", "selected"), "__import__('os')")
        for panel in ("map", "entities", "chart"):
            first = page.look(panel=panel, world=99, member=99, page=99, having=["?"], **unknown)
        assert page.look(selected="e" + "9" * 19)["inspected"]["note"] == "not alive"
        assert not page.look(lambda answer: answer["frame"] > first["frame"])["status"]["paused"]
        stop.set()


def test_a_stalled_page_holds_up_neither_the_run_nor_its_end():
    world = ecs.World()
    world.spawn_batch(300_000, Position(1, 1), Animal(0, 4))
    with socket.socket() as deaf, socket.socket() as mute, ecs.explore() as explorer:
        schedule.run(world)
        page, body = Page(explorer.url), '{"panel": "map"}'
        head = f"POST /look?{page.query} HTTP/1.1\r\nHost: {page.host}\r\nContent-Length: {len(body)}\r\n\r\n"
        for each, text in ((deaf, 10 * (head + body)), (mute, head)):  # 20 MB unread; a body that never comes
            each.connect(("127.0.0.1", urlsplit(explorer.url).port))
            each.sendall(text.encode())
        assert deaf.recv(12) == b"HTTP/1.1 200"
        schedule.run(world, 20)
        points = page.look(panel="map")["map"]["points"]
    assert (points["total"], points["stride"], len(points["x"])) == (300_000, 3, 100_000)
    assert set(points["x"]) == {1 + 21 / 8}


def test_it_leaves_nothing_behind(caplog):
    caplog.set_level(logging.INFO)
    threads, world = set(threading.enumerate()), pasture()[0]
    with ecs.explore() as explorer:
        schedule.run(world)
        address = urlsplit(explorer.url)
        assert address.hostname == "127.0.0.1"
        assert f'src="{explorer.url}"' in explorer._repr_html_()
        assert Page(explorer.url).request(f"/?{address.query}", None, method="GET")[0] == 200
        with pytest.raises(EcsError, match=f"cannot use port {address.port}"), ecs.explore(address.port):
            pass
    assert not [each for each in set(threading.enumerate()) - threads if "explorer" in each.name]
    assert (observers, world._runtime.unobserved, caplog.text) == ([], (), "")
    with ecs.explore(port=address.port) as again:
        assert again.url != explorer.url
    with pytest.raises(LimitError, match="65535"):
        ecs.explore(70_000)


def test_the_extra_is_needed_only_to_explore(python):
    source = """
        import sys
        import ecsjobs
        print(sorted({"starlette", "uvicorn"} & set(sys.modules)))
        sys.modules["uvicorn"] = None
        try:
            ecsjobs.explore()
        except ImportError as error:
            print(error)
    """
    assert python(source).splitlines() == [
        "[]",
        "The explorer needs Starlette and uvicorn: pip install 'ecsjobs-runtime[explorer]'",
    ]
