"""`Explorer`: starts and stops the server and the observer of runs together."""

from __future__ import annotations

import contextlib
import html
import traceback
from typing import Self

from ecsjobs.explorer.answers import Answers
from ecsjobs.explorer.running.controls import Controls
from ecsjobs.explorer.running.runs import RunObserver
from ecsjobs.explorer.server import PageServer
from ecsjobs.runtime.observers import observing
from ecsjobs.schema.errors import EcsError


class Explorer:
    """What `with explore()` gives. `url` is the page's address, token included."""

    url: str

    def __init__(self, port: int, paused: bool, title: str, every_thread: bool) -> None:
        self._port, self._paused, self._title, self._every_thread = port, paused, title, every_thread
        self._open: contextlib.ExitStack | None = None

    def __enter__(self) -> Self:
        if self._open:
            raise EcsError("This explorer is open already. Call `explore()` again for another.")
        self._controls = Controls(self._paused)
        runs = RunObserver(self._controls, self._every_thread)
        with contextlib.ExitStack() as stack:
            stack.callback(runs.past.clear)
            self.url = stack.enter_context(PageServer(Answers(runs), self._port, self._title)).url
            stack.enter_context(observing(runs))
            self._open = stack.pop_all()
        return self

    def end(self, sentence: str, failure: str = "") -> None:
        """Tell the page how the program ended. It can go on looking."""
        self._controls.end(sentence, failure)

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        assert self._open
        with self._open:
            self._open = None
            self._controls.release()
            if isinstance(error, Exception):
                self.end("The program failed.", "".join(traceback.format_exception(error)))
            elif isinstance(error, KeyboardInterrupt):
                self.end("Ctrl-C stopped the program.")
            else:
                self.end("The program has left `with explore()`.")

    def __repr__(self) -> str:
        return f"<Explorer at {self.url}>" if self._open else "<Explorer, closed. Use `with explore():`>"

    def _repr_html_(self) -> str | None:
        if not self._open:
            return None
        style = "width:100%;height:800px;border:0"
        return f'<iframe title="ecsjobs explorer" style="{style}" src="{html.escape(self.url)}"></iframe>'
