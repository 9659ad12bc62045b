"""All that `runtime` may use of a world beyond its public calls, as `world._runtime`."""

from __future__ import annotations

import weakref
from typing import Any

from ecsjobs.storage.store import Store
from ecsjobs.world.rewinding import Rewinder


class RuntimeAccess:
    """What schedules have bound to a world is kept here, so that it dies with the world."""

    def __init__(self, store: Store) -> None:
        self.store, self.rewinder = store, Rewinder(store)
        self.drivers: weakref.WeakKeyDictionary[Any, Any] = weakref.WeakKeyDictionary()  # by schedule
        self.last_driver: Any = None
        self.unobserved: tuple[Any, ...] = ()  # schedules; see `runtime.observers`
        self.fast_path: Any = None  # set while the last run was one that native code can repeat by itself
