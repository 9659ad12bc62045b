"""What the rest of `intake` needs of a table's columns, or of the attributes of a graph's nodes or edges."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np

from ecsjobs.schema.errors import FieldError
from ecsjobs.schema.fields import Field

ColumnValues = np.ndarray | list[Any]  # one for each row


class DataSource(Protocol):
    noun: str  # "column" or "attribute"
    names: Sequence[str]
    count: int

    def cells(self, name: str, field: Field | None) -> ColumnValues:
        """Raises if one is missing. `field` is where they will go."""

    def keeps_nan(self, name: str, field: Field, in_lists: bool) -> bool:
        """Whether NaN is a value there, and not a gap."""

    def place(self, name: str, row: int) -> str:
        """How a message names a cell."""


def missing(source: DataSource, name: str, row: int) -> FieldError:
    fix = "Fill it first, as with `fillna` or `fill_null`, or leave that row out."
    if source.noun != "column":
        fix = "Give it to all or to none, as with `networkx.set_node_attributes` or `set_edge_attributes`."
    return FieldError(f"{source.place(name, row)} is missing. {fix}")
