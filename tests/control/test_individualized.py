import random
from dataclasses import replace

import gymnasium as gym
import numpy as np
import pytest
import torch

from unseen.control.agent import Agent
from unseen.control.codes import Fixed, WithCode
from unseen.control.exploration import explore
from unseen.control.individualized import IndividualizedPolicy, learn_individualized
from unseen.control.settings import ControlSettings
from unseen.errors import InputError
from unseen.factors.settings import TypeSettings

SETTINGS = ControlSettings(
    exploration_steps=20,
    training_steps=60,
    training_updates=6,
    hidden_sizes=(32,),
    gamma=0.5,
    learning_rate=0.01,
    target_rate=0.2,
    reward_scale=1,
    tuning_interval=5,
    tuning_updates=2,
    buffer_size=2000,
)


class Slider(gym.Env):
    """x′ = x + sign·a/2 + noise from x = ±1, at a cost of |x′|. Standing still for 10 steps returns −10."""

    observation_space = gym.spaces.Box(-np.inf, np.inf, (1,))
    action_space = gym.spaces.Box(-2, 2, (1,))

    def __init__(self, sign, wall=np.inf):
        self.sign, self.wall, self.x = sign, wall, np.zeros(1, np.float32)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.x[:], self.steps = self.np_random.choice([-1, 1]), 0
        return self.x, {}

    def step(self, action):
        self.x += self.sign * action / 2 + 0.05 * self.np_random.normal()  # in place, as some environments do
        self.steps += 1
        return self.x, -abs(float(self.x[0])), bool(abs(self.x[0]) > self.wall), self.steps == 10, {}


def sliders(n, **options):
    return [Slider((-1) ** number, **options) for number in range(n)]


def blind(env):
    return WithCode(env, Fixed(np.zeros(0)))


@pytest.fixture(scope="module")
def policy():
    types = TypeSettings(n_types=2, n_starts=1, use_reward=False, updates=60)
    return learn_individualized(sliders(16), SETTINGS, types)


def test_the_inferred_code_wins_where_no_blind_policy_can(policy):
    exploration = explore(sliders(16), SETTINGS)
    unaware = Agent(SETTINGS).train(sliders(16), np.zeros((16, 0)), exploration)
    assert policy.returns(sliders(20), seed=9).mean() > -4
    assert unaware.returns([blind(env) for env in sliders(20)], seed=9).mean() < -7


def test_a_new_individual_starts_warm_and_is_inferred_and_tuned(policy):
    before = {name: array.copy() for name, array in policy.agent.weights.items()}
    found = [policy.adapt(env, n_episodes=3) for env in sliders(2)]
    assert {int(each.probabilities.argmax()) for each in found} == {0, 1}
    for each in found:
        assert len(each.returns) == 3 and each.returns[1:].mean() > -4 and each.probabilities.max() > 0.99
        assert not np.array_equal(each.policy.agent.weights["actor.mu.0.weight"], before["actor.mu.0.weight"])
    np.testing.assert_equal(policy.agent.weights, before)


def test_a_controller_knows_only_the_steps_that_it_was_shown(policy):
    env = Slider(-1)
    controller, state, total = policy.controller(env), env.reset(seed=4)[0].copy(), 0.0
    np.testing.assert_allclose(controller.probabilities, policy.types.shares, rtol=1e-6)
    for _ in range(10):
        action = controller.act(state)
        following, reward, *_ = env.step(action)
        controller.see(state, action, following, reward)
        state, total = following.copy(), total + reward
    assert total == pytest.approx(policy.returns([Slider(-1)], seed=4)[0], rel=1e-4)


def test_a_saved_policy_acts_the_same(policy, tmp_path):
    policy.save(tmp_path)
    loaded = IndividualizedPolicy.load(tmp_path)
    np.testing.assert_array_equal(loaded.returns(sliders(2)), policy.returns(sliders(2)))


@pytest.mark.parametrize("algorithm", ["ddpg", "td3", "sac"])
def test_each_algorithm_repeats_and_leaves_the_callers_generators_alone(algorithm):
    def generators():
        return random.getstate(), np.random.get_state(), torch.get_rng_state().numpy()  # noqa: NPY002

    before, scratch = generators(), Agent(SETTINGS.model_copy(update={"algorithm": algorithm}))
    (agent, first), (_, second) = (scratch.tune(blind(Slider(1)), 4, seed=1) for _ in range(2))
    np.testing.assert_array_equal(first, second)
    np.testing.assert_equal(generators(), before)
    assert any("qf1" in name for name in agent.weights) == (algorithm != "ddpg")
    frozen = replace(agent, settings=agent.settings.model_copy(update={"tuning_updates": 0}))
    np.testing.assert_equal(frozen.tune(blind(Slider(1)), 1, seed=2)[0].weights, agent.weights)


def test_an_actor_that_is_stuck_at_full_force_is_pulled_back():
    agent = Agent(SETTINGS).tune(blind(Slider(1)), 1, seed=0)[0]
    stuck = agent.weights | {"actor.mu.2.bias": np.array([30.0], dtype=np.float32)}

    def bias_after_tuning(penalty):
        settings = SETTINGS.model_copy(update={"saturation_penalty": penalty, "tuning_rate": 0.1})
        return Agent(settings, stuck).tune(blind(Slider(1)), 2, seed=0)[0].weights["actor.mu.2.bias"].item()

    assert bias_after_tuning(0) == 30
    assert bias_after_tuning(SETTINGS.saturation_penalty) < 29.6


def test_exploration_keeps_each_individuals_steps_and_ends():
    exploration = explore(sliders(3, wall=1.5), SETTINGS)
    log = exploration.log()
    assert np.bincount(log.subject).tolist() == [20, 20, 20]
    assert log.terminal.sum() == (abs(exploration.next_state) > 1.5).sum() > 0
    moved = (log.next_state - log.state)["state_0"] - (-1) ** log.subject * log.action[:, 0] / 2
    assert moved.abs().max() < 0.25


def test_bad_input_names_its_remedy(policy):
    with pytest.raises(InputError, match="separate environment"):
        learn_individualized([Slider(1)] * 4)
    with pytest.raises(InputError, match="discrete actions"):
        learn_individualized([gym.make("CartPole-v1")])
    with pytest.raises(InputError, match="differ in shape"):
        learn_individualized([Slider(1), gym.make("Pendulum-v1")])
    with pytest.raises(InputError, match="another size"):
        policy.adapt(gym.make("Pendulum-v1"), 1)
    with pytest.raises(InputError, match="at least 1"):
        policy.adapt(Slider(1), 0)
