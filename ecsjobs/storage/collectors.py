"""A world's open histories, as the frame loop finds them. `collecting` has the recording."""

from __future__ import annotations

from typing import Any

from ecsjobs.native.structs import Many, Struct, pointers_to


class CollectorList(Struct):
    items: Many[int]
    count: int
    collect: int  # the address of `collecting.collect`


class Collectors:
    def __init__(self) -> None:
        self.native = CollectorList()
        self.open: list[Any] = []  # each has a `native` collector, and `refresh`

    def update(self, *added: Any) -> None:
        """Also lets go of those that have been closed."""
        self.open = [each for each in (*self.open, *added) if not each.native.is_closed]
        self.native.count = 0
        self.native.link(items=pointers_to([each.native for each in self.open]), count=len(self.open))

    def refresh(self) -> None:
        """Catch up with the store's tables."""
        if any(each.native.is_closed for each in self.open):
            self.update()
        for each in self.open:
            each.refresh()
