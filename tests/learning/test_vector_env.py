"""`vector_env`, against Gymnasium's own CartPole and wrappers."""

import copy
import sys
from typing import Annotated

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.wrappers import vector as wrappers
from numpy.typing import NDArray

import ecsjobs as ecs
from ecsjobs import *
from examples import cartpole


def play(env, steps, seed=3):
    """A row of results for each step. World `i` gets the same actions however many worlds there are."""
    actions = np.random.default_rng(0).integers(2, size=(steps, 64))
    env.reset(seed=seed)
    return [env.step(row[: env.num_envs]) for row in actions]


def test_our_cartpole_follows_gymnasiums_step_for_step():
    ours, choose = cartpole.make(8, workers=3), np.random.default_rng(1)
    theirs = [gymnasium.make("CartPole-v1") for _ in range(8)]
    assert ours.single_observation_space == theirs[0].observation_space
    assert ours.single_action_space == theirs[0].action_space
    (seen, _), fresh, ended, endings = ours.reset(seed=5), np.ones(8, bool), np.zeros(8, bool), np.zeros(2)
    for _ in range(520):
        states = np.stack(
            [ours.worlds.column(cartpole.Cart, name) for name in ("x", "speed", "angle", "spin")], 1
        )
        for index, env in enumerate(theirs):
            if fresh[index]:
                env.reset()
                assert np.abs(states[index]).max() <= 0.05
            # A balanced pole doubles any rounding error every few steps, so the long runs are kept level.
            if fresh[index] or index < 2:
                env.unwrapped.state = states[index]
        actions = choose.integers(2, size=8)
        actions[:2] = seen[:2] @ [0.1, 0.3, 3.0, 1.0] > 0
        seen, rewards, terminated, truncated, _ = ours.step(actions)
        for index, env in enumerate(theirs):
            expected = (seen[index], 0, False, False) if ended[index] else env.step(actions[index])[:4]
            assert seen[index] == pytest.approx(expected[0], rel=1e-6, abs=1e-9)
            assert (rewards[index], terminated[index], truncated[index]) == expected[1:]
        fresh, ended = ended, terminated | truncated
        endings += terminated.sum(), truncated.sum()
    assert endings[0] > 50 and endings[1] == 2


def test_gymnasiums_vector_wrappers_work():
    plain = play(cartpole.make(4), 150)
    env = wrappers.RecordEpisodeStatistics(cartpole.make(4))
    env = wrappers.DictInfoToList(wrappers.ClipReward(wrappers.NormalizeObservation(env), 0, 0.5))
    lengths, finished = np.zeros(4), 0
    for (seen, rewards, ended, _, infos), expected in zip(play(env, 150), plain, strict=True):
        lengths += expected[1]
        assert seen.shape == (4, 4) and (rewards == expected[1] / 2).all() and (ended == expected[2]).all()
        for index in np.flatnonzero(ended):
            assert infos[index]["episode"]["l"] == infos[index]["episode"]["r"] == lengths[index]
            lengths[index], finished = 0, finished + 1
    assert finished > 10
    env.close()


def test_a_world_depends_only_on_its_own_first_seed_and_nothing_returned_is_overwritten():
    env = cartpole.make(2, workers=1)
    env.worlds[1].note = "live"  # such a world does as a stored one
    few, many = play(env, 120), play(cartpole.make(40, workers=4), 120)
    for small, large in zip(few, many, strict=True):
        assert all((ours == theirs[:2]).all() for ours, theirs in zip(small[:4], large[:4], strict=True))
    assert len({row[0].tobytes() for row in few}) == 120 and sum(row[2].sum() for row in few) > 4


def test_a_deep_copy_goes_on_by_itself_as_the_original_does():
    env, pushes = cartpole.make(4), np.ones(4, int)
    play(env, 10)
    ends = [[each.step(pushes)[0] for _ in range(30)] for each in (copy.deepcopy(env), env)]
    assert np.array_equal(*ends)


def test_the_seeds_of_resets():
    env = cartpole.make(3)
    first, second = env.reset()[0], env.reset()[0]
    assert len({row.tobytes() for row in (*first, *second)}) == 6
    assert (env.reset(seed=0)[0] == first).all() and (env.reset()[0] == second).all()
    assert (env.reset(seed=np.int64(1))[0][:2] == first[1:]).all()
    assert [world.seed for world in env.worlds] == [1, 2, 3]
    assert (env.reset(seed=[2, 1, 0])[0] == first[::-1]).all()
    masked = env.reset(options={"reset_mask": np.array([False, True, False])})[0]
    assert (masked == [first[2], second[1], first[0]]).all()


@ecs.resource
class Order:
    thrust: f32
    aim: Vec2
    keys: Array[u8, 3]


@ecs.resource
class View:
    picture: Annotated[NDArray[np.uint8], 2]
    total: f64
    count: i32


@ecs.job
def obey(order: Read[Order], view: Write[View], episode: Write[Episode]):
    view.picture[1, 2] += order.keys[2]
    view.total += order.thrust + order.aim.y
    view.count = 6 // order.keys[0]
    episode.reward += 2


ORDERS = spaces.Dict(thrust=spaces.Box(-9, 9, (1,)), aim=spaces.Box(-9, 9, (2,)), keys=spaces.MultiBinary(3))
VIEWS = spaces.Dict(
    picture=spaces.Box(0, 255, (2, 3), np.uint8), total=spaces.Box(-99, 99, ()), count=spaces.Discrete(9)
)
TWO = {"thrust": [[1], [2]], "aim": [[0, 3], [0, 4]], "keys": [[1, 0, 0], [1, 0, 1]]}


def ship_env(shape=(2, 3), **changes):
    template = ecs.World()
    template.set_resource(View(np.zeros(shape)))
    options = {"start": ecs.Schedule(), "step": ecs.Schedule(obey), "action": Order, "observation": View}
    return ecs.vector_env(
        template, 2, **options | {"action_space": ORDERS, "observation_space": VIEWS} | changes
    )


def test_dict_spaces_have_a_field_for_each_key():
    env = ship_env()
    assert env.reset()[0] in env.observation_space
    for _ in range(2):
        seen, rewards, *_ = env.step(TWO)
    assert seen in env.observation_space and rewards.tolist() == [2, 2]
    assert (seen["total"].tolist(), seen["picture"][:, 1, 2].tolist()) == ([8, 12], [0, 2])


def test_what_is_refused():
    for changes, error, text in [
        ({"step": obey}, DeclarationError, "is a Schedule"),
        ({"action_space": spaces.Discrete(2)}, DeclarationError, "needs one field"),
        ({"observation_space": ORDERS}, DeclarationError, "a field for each key"),
        ({"action_space": spaces.Dict(ORDERS.spaces | {"aim": spaces.Text(2)})}, DeclarationError, "Use Box"),
        ({"action_space": spaces.Dict(ORDERS.spaces | {"aim": spaces.MultiBinary(3)})}, FieldError, "agree"),
    ]:
        with pytest.raises(error, match=text):
            ship_env(**changes)
    with pytest.raises(FieldError, match=r"View.picture has shape \(3, 2\)"):
        ship_env((3, 2)).reset()
    env = ship_env()
    with pytest.raises(gymnasium.error.ResetNeeded):
        env.step(TWO)
    env.reset()
    for actions in (TWO | {"aim": [0, 3]}, TWO | {"keys": [[0.5] * 3] * 2}, [1, 2]):
        with pytest.raises(ValueError, match=r"Order|dict of"):
            env.step(actions)
    with pytest.raises(SystemFailed) as caught:
        env.step(TWO | {"keys": [[1, 0, 0], [0, 0, 0]]})
    assert caught.value.world == 1
    with pytest.raises(gymnasium.error.ResetNeeded):
        env.step(TWO)


def test_without_gymnasium_it_names_the_extra(monkeypatch):
    for name in [name for name in sys.modules if name.startswith(("gymnasium", "ecsjobs.learning."))]:
        monkeypatch.delitem(sys.modules, name)
    monkeypatch.setattr(sys, "path", [])
    with pytest.raises(ImportError, match=r"ecsjobs-runtime\[gym\]"):
        ship_env()


def test_an_episode_is_saved_as_a_built_in(world, tmp_path):
    world.set_resource(Episode(1.5, True))
    world.save(tmp_path / "world")
    assert ecs.World.load(tmp_path / "world").resource(Episode) == Episode(1.5, True)
