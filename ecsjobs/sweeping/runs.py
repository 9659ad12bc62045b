"""The caller's record of a sweep: what is to be sent, and what has come back."""

from __future__ import annotations

import functools
import uuid
from collections.abc import Callable
from typing import Any

from ecsjobs.schema.errors import DeclarationError
from ecsjobs.sweeping import serialization
from ecsjobs.sweeping.results import Results

WAIT_SECONDS = 0.1  # at most: on Windows, Ctrl-C takes effect only when a wait ends


class Runs:
    def __init__(self, function: Callable[..., Any], parameters: list[dict[str, Any]]) -> None:
        self.function, self.parameters, self.name = function, parameters, uuid.uuid4().hex
        self.results: Results[Any] = Results([None] * len(parameters), parameters)
        self.failures: dict[int, BaseException] = {}
        self.on_end: Callable[[int], None] = lambda failed: None

    def __len__(self) -> int:
        return len(self.parameters)

    @functools.cached_property
    def packed_function(self) -> bytes:
        return serialization.pack(self.function, "The function, or something it uses,", self.name)

    def packed_arguments(self, position: int) -> bytes | None:
        """None if they cannot travel, which is then the run's failure."""
        try:
            return serialization.pack(self.parameters[position], "A parameter", self.name)
        except DeclarationError as error:
            self.end(position, None, error)
            return None

    def end(self, position: int, result: Any, failure: BaseException | None = None) -> None:
        self.results._set(position, result)
        if failure is not None:
            self.failures[position] = failure
        self.on_end(len(self.failures))

    def end_with(self, position: int, reply: bytes) -> None:
        self.end(position, *serialization.unpack_reply(reply))
