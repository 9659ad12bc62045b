"""`vector_env`: many worlds as one Gymnasium vector environment."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from ecsjobs.runtime.schedule import Schedule
from ecsjobs.world.world import World

if TYPE_CHECKING:
    from ecsjobs.learning.environment import WorldsEnv


def vector_env(
    template: World,
    count: int,
    *,
    start: Schedule,
    step: Schedule,
    action: type,
    observation: type,
    action_space: Any,
    observation_space: Any,
    dt: float = 1 / 60,
    workers: int | None = None,
) -> WorldsEnv:
    """A `gymnasium.vector.VectorEnv` of `count` copies of `template`.

    `start` begins an episode, and `step` reads the resource `action` and writes `Episode`. Both write the
    resource `observation`. The spaces are those of one world.
    """
    try:
        from ecsjobs.learning.environment import WorldsEnv
    except ModuleNotFoundError as error:
        if error.name != "gymnasium":
            raise
        raise ImportError("`vector_env` needs Gymnasium: pip install 'ecsjobs-runtime[gym]'") from error
    return WorldsEnv(
        template, count, start, step, action, observation, action_space, observation_space, dt, workers
    )
