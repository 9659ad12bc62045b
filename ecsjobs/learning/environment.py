"""The Gymnasium vector environment over a `Worlds`."""

from __future__ import annotations

import copy
from typing import Any

import numpy as np
from gymnasium.error import ResetNeeded
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from ecsjobs.learning.spaces import ResourceSpace
from ecsjobs.runtime.schedule import Schedule
from ecsjobs.runtime.workers import checked_workers
from ecsjobs.schema.arguments import checked_dt, whole_number
from ecsjobs.schema.builtin import EPISODE
from ecsjobs.schema.errors import DeclarationError
from ecsjobs.storage.turns import writes
from ecsjobs.world.many import Worlds, resources
from ecsjobs.world.world import World

_NEXT_EPISODE = 2**64  # added to a seed, so that no episode has the seed of another world's
_CLEARED = {name: np.zeros(1, field.type.dtype) for name, field in EPISODE.fields.items()}


class WorldsEnv(VectorEnv[Any, Any, Any]):
    """See `vector_env`."""

    def __init__(
        self,
        template: World,
        count: int,
        start: Schedule,
        step: Schedule,
        action: type,
        observation: type,
        action_space: Any,
        observation_space: Any,
        dt: float,
        workers: int | None,
    ) -> None:
        for name, schedule in (("start", start), ("step", step)):
            if not isinstance(schedule, Schedule):
                raise DeclarationError(
                    f"`{name}` is a Schedule, as in `ecs.Schedule(...)`, not {schedule!r:.80}."
                )
        self._start, self._step, self._dt = start, step, checked_dt(dt)
        self._workers = workers if workers is None else checked_workers(workers)
        self._action = ResourceSpace("action", action, action_space)
        self._observation = ResourceSpace("observation", observation, observation_space)
        self.num_envs, first = whole_number("count", count, 1), getattr(template, "seed", 0)
        self.worlds = Worlds(template, range(first, first + self.num_envs))
        self.metadata = {"autoreset_mode": AutoresetMode.NEXT_STEP, "render_modes": []}
        self.single_action_space, self.single_observation_space = action_space, observation_space
        self.action_space = batch_space(action_space, self.num_envs)
        self.observation_space = batch_space(observation_space, self.num_envs)
        self._members, self._all = self.worlds._members, self.worlds._numbers
        self._next_seeds = np.array(range(first, first + self.num_envs), object)
        self._ended: np.ndarray | None = None

    def __deepcopy__(self, memo: dict[int, Any]) -> WorldsEnv:
        """One that goes on as this one would, with the same schedules."""
        twin = copy.copy(self)
        for name in ("worlds", "_next_seeds", "_ended", "_np_random", "action_space", "observation_space"):
            setattr(twin, name, copy.deepcopy(getattr(self, name), memo))
        twin._members = twin.worlds._members
        return twin

    def reset(self, *, seed: Any = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        """World `i` gets `seed + i`, or `seed[i]`; with no seed, that of its next episode."""
        chosen = self._all
        if options and "reset_mask" in options:
            if self._ended is None:
                raise ResetNeeded("Call `reset` without a `reset_mask` first.")
            chosen = self.worlds[np.asarray(options["reset_mask"], bool)]._numbers
        if seed is not None and np.ndim(seed) == 0:
            super().reset(seed=(seed := whole_number("seed", seed, 0)))
            seed = range(seed, seed + self.num_envs)
        if seed is not None:
            if (
                len(seeds := [each if each is None else whole_number("seed", each) for each in seed])
                != self.num_envs
            ):
                raise ValueError(
                    f"`reset` got {len(seeds):,} seeds for {self.num_envs:,} worlds. Give one for each."
                )
            given = [number for number in chosen.tolist() if seeds[number] is not None]
            self._next_seeds[given] = [seeds[number] for number in given]
        ended, self._ended = self._ended, None
        self._begin_episodes(chosen)
        observations = self._observe()
        self._ended = np.zeros(self.num_envs, bool) if ended is None else ended
        self._ended[chosen] = False
        return observations, {}

    def _begin_episodes(self, numbers: np.ndarray) -> None:
        self._members.reset(numbers, self._next_seeds[numbers].tolist(), None)
        self._next_seeds[numbers] += _NEXT_EPISODE
        self._run(self._start, numbers, 0.0)

    def _run(self, schedule: Schedule, numbers: np.ndarray, dt: float) -> None:
        try:
            schedule.run(Worlds._of(self._members, numbers), dt=dt, workers=self._workers)
        except Exception as error:
            if (index := getattr(error, "world", None)) is not None:  # among some of the worlds
                error.world = numbers.item(index)  # type: ignore[attr-defined]
                error.__notes__[-1] = f"World {numbers[index]} of {self.num_envs:,} failed."
            raise

    def step(self, actions: Any) -> tuple[Any, np.ndarray, np.ndarray, np.ndarray, dict[str, Any]]:
        """A world whose episode has ended ignores its action, and begins the next."""
        if (ended := self._ended) is None:
            raise ResetNeeded("Call `reset` before the first `step`, and after one that raised.")
        self._act(self._action.to_fields(actions, self.num_envs))
        self._ended, restarted = None, np.flatnonzero(ended)
        self._run(self._step, np.flatnonzero(~ended), self._dt)
        if len(restarted):
            self._begin_episodes(restarted)
        observations, (rewards, terminated, truncated) = self._observe(), self._outcomes()
        rewards[restarted] = terminated[restarted] = truncated[restarted] = 0
        self._ended = terminated | truncated
        return observations, rewards, terminated, truncated, {}

    @writes("self._members")
    def _act(self, actions: dict[str, np.ndarray]) -> None:
        resources.write(self._members, self._all, self._action.layout, actions)
        resources.write(self._members, self._all, EPISODE, _CLEARED)

    @writes("self._members")
    def _observe(self) -> Any:
        space = self._observation
        return space.from_columns(resources.read(self._members, self._all, space.layout, list(space.spaces)))

    @writes("self._members")
    def _outcomes(self) -> list[np.ndarray]:
        return resources.read(self._members, self._all, EPISODE, list(EPISODE.fields.values()))
