"""The HTTP server: Starlette on uvicorn, on a thread of its own, at the loopback address.

Other users of the machine, and any site that the browser has open, can reach that address. So `_Guard` stands
before every route: the token keeps them out, and the `Host` and `Origin` checks hold even if it leaks.
"""

from __future__ import annotations

import asyncio
import base64
import contextlib
import hashlib
import html
import re
import secrets
import socket
import string
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from importlib import resources
from typing import Any, Self, TypeVar

import uvicorn
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, HTTPConnection, Request
from starlette.responses import HTMLResponse, JSONResponse, PlainTextResponse, Response
from starlette.routing import Route
from starlette.types import ASGIApp, Receive, Scope, Send

from ecsjobs.explorer.answers import Answers
from ecsjobs.explorer.messages import ControlMessage, EditMessage, LookMessage, TimingMessage, parse
from ecsjobs.schema.errors import EcsError

M = TypeVar("M")

MOST_BODY_BYTES = 1 << 16
_ADDRESS = "127.0.0.1"
_LOCAL_HOST = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:\d{1,5})?")  # any port, for `ssh -L`
_HEADERS = {
    "Cache-Control": "no-store",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}
_LAST_WORD_SECONDS = 1.0  # the most that closing waits for an open page to learn how the program ended
_STYLES = {"profiling": ["report.css"], "explorer": ["explorer.css"]}
_SCRIPTS = {
    "profiling": [
        "common.js",
        "timeline.js",
        "gestures.js",
        "strip.js",
        "layout.js",
        "graph.js",
        "panels.js",
    ],
    "explorer": [
        "dom.js",
        "scales.js",
        "points.js",
        "map.js",
        "steering.js",
        "inspector.js",
        "lists.js",
        "chart.js",
        "timing.js",
        "client.js",
        "app.js",
    ],
}


class _Guard:
    def __init__(self, app: ASGIApp, token: str) -> None:
        self._app, self._token = app, token.encode()

    def _problem(self, request: HTTPConnection) -> str | None:
        hosts = request.headers.getlist("host")
        if len(hosts) != 1 or not _LOCAL_HOST.fullmatch(hosts[0]):
            return f"The explorer answers only at {_ADDRESS} or localhost."
        if request.headers.getlist("origin") not in ([], [f"http://{hosts[0]}"]):
            return "The explorer answers only its own page."
        if not secrets.compare_digest(request.query_params.get("token", "").encode(), self._token):
            return "The token is missing or wrong. Open the whole address that the explorer gave."
        return None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        problem = self._problem(HTTPConnection(scope))
        await (PlainTextResponse(problem, 403, _HEADERS) if problem else self._app)(scope, receive, send)


def _assets(names: dict[str, list[str]]) -> str:
    paths = (resources.files(f"ecsjobs.{at}") / "assets" / name for at in names for name in names[at])
    return "\n".join(path.read_text(encoding="utf-8") for path in paths)


def _page(title: str) -> Response:
    """One document, so that nothing else needs the token. Its policy lets only its own script run."""
    script = _assets(_SCRIPTS)
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    policy = (
        f"default-src 'none'; script-src 'sha256-{digest}'; style-src 'unsafe-inline'; connect-src 'self'; "
        "img-src data:; base-uri 'none'; form-action 'none'"
    )
    text = string.Template(_assets({"explorer": ["explorer.html"]})).substitute(
        title=html.escape(title.encode(errors="replace").decode() or "explorer"),
        style=_assets(_STYLES),
        script=script,
    )
    return HTMLResponse(text, headers=_HEADERS | {"Content-Security-Policy": policy})


async def _message(request: Request, kind: type[M]) -> M:
    body = b""
    try:
        async for piece in request.stream():
            if len(body := body + piece) > MOST_BODY_BYTES:
                raise HTTPException(413, f"A message has at most {MOST_BODY_BYTES:,} bytes.")
        return parse(kind, body)
    except (ValueError, ClientDisconnect) as error:
        raise HTTPException(400, ascii(str(error))) from None


class PageServer:
    def __init__(self, answers: Answers, port: int, title: str) -> None:
        self._answers, self._title, token = answers, title, secrets.token_urlsafe(24)
        try:
            self._socket = socket.create_server((_ADDRESS, port))
        except OSError as error:
            raise EcsError(
                f"The explorer cannot use port {port}: {error.strerror}. Give another, or 0 for a free one."
            ) from None
        # asyncio leaves Nagle's algorithm on for this kind of socket, which would delay each answer by 40 ms.
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.url = f"http://{_ADDRESS}:{self._socket.getsockname()[1]}/?token={token}"
        routes = [Route("/", self._index)]
        routes += [
            Route(f"/{each.__name__}", each, methods=["POST"])
            for each in (self.look, self.timing, self.control, self.edit)
        ]
        app = _Guard(Starlette(routes=routes), token)
        # With no `log_config` or `log_level`, uvicorn leaves the program's logging as it is.
        options: dict[str, Any] = {
            "http": "h11",
            "ws": "none",
            "lifespan": "off",
            "log_config": None,
            "proxy_headers": False,
        }
        self._server = uvicorn.Server(uvicorn.Config(app, **options))
        self._visitor = ThreadPoolExecutor(1, "ecsjobs explorer")  # so a frame waits for one request at most
        self._loop, self._closing, self._unseen = asyncio.new_event_loop(), asyncio.Event(), asyncio.Event()
        self._unseen.set()  # until a browser loads the page
        self._thread = threading.Thread(target=self._run, name="ecsjobs explorer", daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *error: object) -> None:
        self._loop.call_soon_threadsafe(self._closing.set)
        self._thread.join()

    def _run(self) -> None:
        with self._socket, self._visitor, asyncio.Runner(loop_factory=lambda: self._loop) as runner:
            runner.run(self._serve())

    async def _serve(self) -> None:
        """Not `Server.serve`, which writes to the program's log, and waits for slow clients as it stops."""
        config, state = self._server.config, self._server.server_state
        config.load()

        def connection() -> asyncio.Protocol:
            protocol: Any = config.http_protocol_class
            made = protocol(config=config, server_state=state, app_state={})
            made.access_log = False  # the token is in each address
            return made

        listener = await self._loop.create_server(connection, sock=self._socket)
        self._tick()
        await self._closing.wait()
        if self._answers.is_watched:
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._unseen.wait(), _LAST_WORD_SECONDS)
        listener.close()
        for each in list(state.connections):
            each.transport.abort()
        await asyncio.gather(*state.tasks)

    def _tick(self) -> None:
        self._loop.call_later(self._answers.runs.tick(), self._tick)

    async def _index(self, request: Request) -> Response:
        self._unseen.clear()
        return _page(self._title)

    async def _visit(self, function: Callable[..., Any], *arguments: Any) -> Any:
        return await self._loop.run_in_executor(self._visitor, function, *arguments)

    async def look(self, request: Request) -> Response:
        """The page's wait between looks is spent here, so that it can be told when the server closes."""
        message = await _message(request, LookMessage)
        if message.wait:
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._closing.wait(), message.wait / 1000)
            if await request.is_disconnected():
                return Response(status_code=204)
        content = await self._visit(self._answers.look, message, self._closing.is_set())
        return Response(content, headers=_HEADERS, media_type="application/octet-stream")

    async def timing(self, request: Request) -> Response:
        await _message(request, TimingMessage)
        content = await asyncio.to_thread(self._answers.timing, await self._visit(self._answers.spans))
        return Response(content, headers=_HEADERS, media_type="application/octet-stream")

    async def control(self, request: Request) -> Response:
        if (message := await _message(request, ControlMessage)).action == "leave":
            self._loop.call_soon(self._unseen.set)  # once this has been answered
        else:
            await self._visit(self._answers.control, message)
        return JSONResponse({}, headers=_HEADERS)

    async def edit(self, request: Request) -> Response:
        problem = await self._visit(self._answers.edit, await _message(request, EditMessage))
        return JSONResponse({"error": problem.encode(errors="replace").decode()}, headers=_HEADERS)
