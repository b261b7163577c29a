import gymnasium as gym
import numpy as np
import pytest

from unseen.errors import InputError
from unseen.worlds.pendulum import Pendulum, PendulumWorld


@pytest.mark.parametrize(("gravity", "sign"), [(10.0, 1.0), (3.0, 1.0), (16.0, -1.0)])
def test_without_noise_it_is_gymnasiums_pendulum(gravity, sign):
    ours, theirs = Pendulum(gravity, sign, noise=0.0), gym.make("Pendulum-v1", g=gravity)
    ours.reset(seed=1), theirs.reset(seed=1)
    for torque in np.random.default_rng(0).uniform(-2, 2, (50, 1)):
        (state, reward, *_), (expected, expected_reward, *_) = ours.step(torque), theirs.step(sign * torque)
        np.testing.assert_allclose([*state, reward], [*expected, expected_reward], atol=1e-6)


def test_the_velocity_has_the_stated_noise():
    pendulum, after = Pendulum(), []
    pendulum.reset(seed=0)
    for _ in range(2000):
        pendulum.state = np.zeros(2)
        pendulum.step(np.zeros(1))
        after.append(pendulum.state)
    np.testing.assert_allclose(np.std(after, axis=0), [0.005, 0.1], rtol=0.05)


def test_types_take_turns_and_start_alike():
    world = PendulumWorld("gravity")
    individuals = world.individuals(4)
    assert world.types(4) == [0, 1, 2, 0]
    assert [env.unwrapped.g for env in individuals] == [3, 10, 16, 3]
    assert len({env.reset(seed=3)[0].tobytes() for env in individuals}) == 1
    with pytest.raises(InputError, match="'torque_sign'"):
        PendulumWorld("sign")
