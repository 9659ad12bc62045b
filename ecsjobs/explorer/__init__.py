"""`explore`: a local page that shows a running program's worlds.

`running` is what happens on the program's thread, between its frames. `reading` turns a world into what the
page shows. `answers` joins the two for each request, and `server` speaks HTTP.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from ecsjobs.schema.arguments import whole_number
from ecsjobs.schema.errors import LimitError

if TYPE_CHECKING:
    from ecsjobs.explorer.lifetime import Explorer

_HIGHEST_PORT = 65535


def explore(port: int = 0, paused: bool = False) -> Explorer:
    """Show the runs that this thread makes inside the `with` block, on a page at `explorer.url`.

    Port 0 picks a free one. With `paused`, the first frame waits for Play or Step on the page.
    """
    return new_explorer(port, paused, "", every_thread=False)


def new_explorer(port: int, paused: bool, title: str, every_thread: bool) -> Explorer:
    if whole_number("port", port, 0) > _HIGHEST_PORT:
        raise LimitError(f"`port` is at most {_HIGHEST_PORT}, not {port}. Give 0 to pick a free one.")
    try:
        from ecsjobs.explorer.lifetime import Explorer
    except ModuleNotFoundError as error:
        if (error.name or "").partition(".")[0] not in ("starlette", "uvicorn"):
            raise
        raise ImportError(
            "The explorer needs Starlette and uvicorn: pip install 'ecsjobs-runtime[explorer]'"
        ) from error
    return Explorer(int(port), bool(paused), title, every_thread)
