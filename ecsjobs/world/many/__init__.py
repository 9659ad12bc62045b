"""`Worlds`: many worlds that run in one call."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator
from types import SimpleNamespace
from typing import Any, NoReturn, Self, overload

import numpy as np

from ecsjobs.schema import limits
from ecsjobs.schema.arguments import whole_number
from ecsjobs.schema.errors import DeclarationError, LimitError
from ecsjobs.storage.turns import reads, writes
from ecsjobs.world.many import resources
from ecsjobs.world.many.members import Members
from ecsjobs.world.world import World

_MEMBERS = "self._members"


class Worlds:
    """One world for each seed, each equal to `template.copy(seed=seed)`. `schedule.run` takes them all."""

    _runtime = SimpleNamespace(fast_path=None)

    def __init__(self, template: World, seeds: Iterable[int]) -> None:
        self._members = Members(_checked_template(template), _checked_seeds(seeds))
        self._numbers = np.arange(len(self._members.seeds))

    @classmethod
    def _of(cls, members: Members, numbers: np.ndarray) -> Self:
        some = cls.__new__(cls)
        some._members, some._numbers = members, numbers
        return some

    def __len__(self) -> int:
        return len(self._numbers)

    def __iter__(self) -> Iterator[World]:
        return map(self._members.world, self._numbers.tolist())

    @overload
    def __getitem__(self, index: int) -> World: ...
    @overload
    def __getitem__(self, index: slice | Iterable[int] | np.ndarray) -> Self: ...
    def __getitem__(self, index: Any) -> World | Self:
        """One world; or, for a slice, a mask or a list of indices, a `Worlds` over those same worlds."""
        if isinstance(index, slice):
            return self._of(self._members, self._numbers[index].copy())
        chosen = np.asarray(index)
        is_mask, is_list = chosen.dtype == bool, chosen.ndim == 1
        if not (is_list if is_mask or not chosen.size else chosen.ndim <= 1 and chosen.dtype.kind in "iu"):
            raise DeclarationError(
                f"A Worlds takes an index, a slice, a list of indices or a mask, not {index!r:.80}."
            )
        if is_mask and len(chosen) != len(self):
            raise IndexError(f"This mask has {len(chosen):,} items, for {len(self):,} worlds.")
        if not is_mask and (outside := chosen[(chosen < -len(self)) | (chosen >= len(self))]).size:
            raise IndexError(f"There is no world {outside.flat[0]} among {len(self):,}.")
        numbers = self._numbers[chosen if is_mask else chosen.astype(np.int64)]
        if not is_list:
            return self._members.world(int(numbers))
        if not is_mask and len(np.unique(numbers)) < len(numbers):
            raise ValueError(
                "These indices name a world twice, and it cannot run twice at once. Use `np.unique`."
            )
        return self._of(self._members, numbers)

    def __repr__(self) -> str:
        return f"<Worlds of {len(self):,}>"

    def reset(self, seeds: Iterable[int], template: World | None = None) -> None:
        """Each becomes `template.copy(seed=seed)`, in place: by default, the template as it first was."""
        if len(listed := _checked_seeds(seeds)) != len(self):
            raise ValueError(
                f"`reset` got {len(listed):,} seeds for {len(self):,} worlds. Give one for each."
            )
        self._members.reset(self._numbers, listed, None if template is None else _checked_template(template))

    @reads(_MEMBERS)
    def column(self, resource: type, field: str | None = None) -> np.ndarray:
        """A copy of a resource's field, or of a state's present member, with a row for each world."""
        layout, chosen = resources.column_of(resource, field)
        return resources.read(self._members, self._numbers, layout, [chosen])[0]

    @writes(_MEMBERS)
    def set_resource(self, value: Any) -> None:
        """Replace a resource in every world. A field is one value for all, or an array with one for each."""
        resources.replace(self._members, self._numbers, value)

    @reads(_MEMBERS)
    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self._of(self._members.copy(self._numbers), np.arange(len(self)))

    def __copy__(self) -> Self:
        return self.__deepcopy__({})

    def __reduce__(self) -> NoReturn:
        raise TypeError("A Worlds cannot be pickled. Pickle its template and seeds, or `list(worlds)`.")


def _checked_template(template: Any) -> World:
    if not isinstance(template, World):
        raise DeclarationError(f"A template is a World, not {template!r:.80}.")
    return template


def _checked_seeds(seeds: Any) -> list[int]:
    if not isinstance(seeds, Iterable) or isinstance(seeds, str | bytes) or getattr(seeds, "ndim", 1) != 1:
        raise DeclarationError(f"`seeds` has a seed for each world, as in `range(100)`, not {seeds!r:.80}.")
    if isinstance(seeds, np.ndarray | range):
        listed: Any = seeds[: limits.WORLDS + 1]
    else:
        listed = list(itertools.islice(seeds, limits.WORLDS + 1))
    if len(listed) > limits.WORLDS:
        raise LimitError(f"A Worlds holds at most {limits.WORLDS:,} worlds. Make several.")
    listed = listed.tolist() if isinstance(listed, np.ndarray) else listed
    return [seed if type(seed) is int else whole_number("seed", seed) for seed in listed]
