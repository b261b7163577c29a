"""The pieces, against plain slow implementations and closed forms."""

import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import logsumexp
from scipy.stats import norm

import unseen
from unseen.evaluation.fold import TEST
from unseen.evaluation.learners.logistic import fit_softmax, logistic_ridge
from unseen.evaluation.measurement.hidden import HiddenModel
from unseen.evaluation.mixture.bridges import record_bridge
from unseen.evaluation.nuisances.propensity import PropensitySource
from unseen.evaluation.numerics import FeatureMatrix, one_hot
from unseen.evaluation.policy_fit import PolicyFit, SharedNuisances
from unseen.evaluation.scores import lure
from unseen.evaluation.settings import ModelSettings, Question
from unseen.evaluation.task import Task
from unseen.worlds.hidden_actions import Continuous, Tabular, ThreeActions, flip_rates


def hidden_evidence(fold, classes):
    return HiddenModel(("lure",)).fit(PropensitySource(fold, None, None), classes)


def test_lure_equals_a_plain_loop_over_the_papers_formula(em_folds):
    world = Continuous()
    log, gamma = world.log(world.simulate(0.2, seed=1)), world.gamma
    policies = {"rule": world.target}
    starts, corrections = {}, {}
    task = Task.from_log(log, Question(policies=policies, gamma=gamma), ModelSettings())
    for split, classes in em_folds(log):
        shared, actions = SharedNuisances(split, task.estimand, None), hidden_evidence(split, classes)
        fit = PolicyFit(shared, actions, (shared.fit(shared.basis(task.rules(1)["rule"][0]), actions, 0),))
        (at,), test, sample = fit.held_out, split.logs.test, classes.samples.test
        errors = classes.model.errors.table[:, :, 0]
        views = []
        for model, view in zip(classes.model.vectors, sample.views, strict=True):
            means = [model.mean(view.vector, a) for a in (0, 1)]
            views.append((view.vector.targets, means, model.covariances[0]))
        for i in range(len(test)):
            total = 0.0
            for a in (0, 1):
                h = (test.action[i] - errors[1 - a, 1]) / (errors[a, 1] - errors[1 - a, 1])
                bridges = []
                for values, means, covariance in views:
                    direction = np.linalg.solve(covariance, means[a][:, i] - means[1 - a][:, i])
                    x, own, other = (direction @ v[:, i] for v in (values, means[a], means[1 - a]))
                    keep = (own - other) ** 2 / (
                        (own - other) ** 2 + 0.1 * direction @ covariance @ direction
                    )
                    bridges.append(keep * (x - other) / (own - other) + 1 - keep)
                theta = at.mean_reward[a, i]
                inner = bridges[0] * (test.reward[i] - theta) + bridges[1] * (
                    gamma * at.next_value[i] - (at.q[a, i] - theta)
                )
                total += at.weight[a, i] * h * inner
            corrections.setdefault(test.subject_ids[test.subject[i]], []).append(total)
        starts |= dict(zip(test.subject_ids, at.start_value, strict=True))
    expected = np.mean(list(starts.values())) + np.sum(list(corrections.values())) / len(starts)
    row = unseen.evaluate(log, policies, gamma, ["lure"], n_folds=2).estimates.iloc[0]
    assert row["value"] == pytest.approx(expected, rel=1e-9)
    by_subject = [starts[i] + np.sum(corrections[i]) for i in starts]
    assert row["se"] == pytest.approx(np.std(by_subject, ddof=1) / np.sqrt(len(starts)), rel=0.05)


@pytest.fixture(scope="module")
def exact():
    """A large tabular sample with every nuisance at its true value."""
    world, rng, n = Tabular(), np.random.default_rng(0), 400_000
    gamma, policy, state = world.gamma, np.array(world.target), rng.integers(3, size=n)
    behaviour = world.behaviour(np.arange(3.0)[:, None])
    action = (rng.random(n) < behaviour[state, 1]).astype(int)
    step = world.step(state[:, None], action, rng)
    moves = np.einsum("a,san->sn", policy, world.moves)
    v = np.linalg.solve(np.eye(3) - gamma * moves, world.mean_rewards @ policy)
    visits = (1 - gamma) * np.linalg.solve(np.eye(3) - gamma * moves.T, np.full(3, 1 / 3))
    return {
        "state": state,
        "following": step.next_state[:, 0].astype(int),
        "reward": step.reward,
        "proxy": action + rng.normal(0, 0.7, n),
        "record": np.where(rng.random(n) < 0.2, 1 - action, action),
        "v": v,
        "mv": world.moves @ v,
        "theta": world.mean_rewards,
        "reward_means": world.mean_rewards,
        "omega": 3 * visits[:, None] * policy / behaviour,
        "errors": flip_rates(0.2),
        "next_means": world.moves[:, :, 0],
        "proxy_means": np.array([[0.0, 1.0]] * 3),
    }


def estimate(parts, route):
    state, gamma = parts["state"], 0.7

    def bridge(values, means):
        return (values - means[state].T[::-1]) / (means[state].T - means[state].T[::-1])

    q = parts["theta"] + gamma * parts["mv"]
    v = q @ np.array([0.2, 0.8])
    residual = parts["reward"] + gamma * v[parts["following"]] - q[state].T
    record = record_bridge(parts["errors"][:, :, None], parts["record"])
    if route == "proxy":
        views = [bridge(parts["proxy"], parts["proxy_means"])] * 2
    else:
        views = (
            bridge(parts["following"] == 0, parts["next_means"]),
            bridge(parts["reward"], parts["reward_means"]),
        )
    of_reward = parts["reward"] - parts["theta"][state].T
    rows = lure(record * views[0], record * views[1], parts["omega"][state].T, residual, of_reward).sum(
        axis=0
    )
    return v.mean() + rows.mean() / (1 - gamma), rows.std() / np.sqrt(len(rows)) / (1 - gamma)


SPOILED = {
    "omega": lambda value: np.ones_like(value),
    "errors": lambda value: np.eye(2),
    "next_means": lambda value: value + 0.15,
    "reward_means": lambda value: value + 0.3,
    "proxy_means": lambda value: value + 0.3,
    "theta": lambda value: value * np.array([1.0, 0.4]),
    "mv": lambda value: value + np.array([0.5, -0.5]),
}


@pytest.mark.parametrize("route", ["next state", "proxy"])
@pytest.mark.parametrize(
    ("spoiled", "consistent"),
    [
        ((), True),
        (("omega", "errors"), True),
        (("omega", "next_means", "reward_means", "proxy_means"), True),
        (("theta", "mv"), True),
        (("omega", "theta", "mv"), False),
        (("errors", "next_means", "reward_means", "proxy_means"), False),
    ],
)
def test_multiple_robustness(exact, route, spoiled, consistent):
    value, se = estimate(exact | {name: SPOILED[name](exact[name]) for name in spoiled}, route)
    assert (abs(value - Tabular().true_value()[0]) < 3.5 * se) == consistent


def test_the_tabular_worlds_closed_form_is_the_papers_and_matches_rollouts():
    world = Tabular()
    assert world.true_value()[0] == pytest.approx(4.1173, abs=1e-4)
    returns = world.returns(None, 20_000)[0]
    assert returns.mean() == pytest.approx(4.1173, abs=3.5 * returns.std() / np.sqrt(len(returns)))


def test_bridges_of_three_actions_pick_out_the_true_action(em_folds):
    world = ThreeActions()
    table = world.simulate(0.2, seed=0, n_subjects=800).sort_values(["id", "t"])
    split, classes = next(em_folds(world.log(table)))
    evidence = hidden_evidence(split, classes)
    truth = one_hot(table.loc[table["id"].isin(split.logs.test.subject_ids), "true_action"].to_numpy(), 3)
    truth /= truth.sum(axis=1, keepdims=True)
    assert evidence.record_bridges.test @ truth.T == pytest.approx(np.eye(3), abs=0.06)
    for view in (0, 1):
        bridge = evidence.view_bridges[TEST, 0][view]
        expected = np.eye(3) + np.einsum("abn,bn->ab", bridge.leak, truth)
        assert bridge.values @ truth.T == pytest.approx(expected, abs=0.08)
        assert np.abs(expected - np.eye(3)).max() < 0.2


def test_em_and_its_influence_match_direct_maximisation_and_the_stacked_sandwich(em_folds):
    world = Continuous()
    split, classes = next(em_folds(world.log(world.simulate(0.3, seed=2, n_subjects=400, n_steps=10))))
    structure = classes.built_in.structure
    assert structure.varying is None and not structure.class_variance and not structure.state.terms

    def log_joint(parameters, log):
        x = np.column_stack([np.ones(len(log)), log.state])
        y = np.column_stack([log.next_state, log.reward])
        behaviour, errors, means, scales, shared = np.split(parameters, [3, 5, 23, 26])
        joint = []
        for a in (0, 1):
            noise = y - x @ means.reshape(2, 3, 3)[a]
            noise[:, 1] -= shared * noise[:, 0]
            part = norm.logpdf(noise, scale=np.exp(scales)).sum(axis=1)
            part -= np.logaddexp(0, (1 - 2 * a) * (x @ behaviour)) + np.logaddexp(
                0, (1 - 2 * log.action) * errors[a]
            )
            joint.append(part)
        return np.array(joint)

    def posterior(parameters, log):
        joint = log_joint(parameters, log)
        return np.exp(joint - logsumexp(joint, axis=0))

    def gradient(function, at, step=1e-4):
        return np.array(
            [(function(at + step * e) - function(at - step * e)) / (2 * step) for e in np.eye(len(at))]
        )

    def scores(parameters, log):
        return gradient(lambda p: logsumexp(log_joint(p, log), axis=0), parameters)

    train, test = split.logs
    start = np.zeros(27)
    start[3:5], start[5:8], start[14:17] = (-1, 1), (-0.5, 0.5, 1), (0.5, -0.5, 2)
    best = minimize(lambda p: -logsumexp(log_joint(p, train), axis=0).mean(), start, tol=1e-6).x
    assert classes.posterior.train[0] == pytest.approx(posterior(best, train), abs=0.03)

    values = np.array([0 * train.reward, train.reward - train.state["s1"]])
    slope = gradient(lambda p: (posterior(p, train) * values).sum(), best)
    information = -gradient(lambda p: scores(p, train).sum(axis=1), best, 1e-3)
    expected = np.bincount(test.subject, np.linalg.solve(information, slope) @ scores(best, test))
    found = classes.types.through_em(values[None], np.zeros((1, train.n_subjects)))
    assert np.linalg.norm(found - expected) < 0.1 * np.linalg.norm(expected)


@pytest.mark.parametrize("seed", range(3))
def test_the_behaviour_policy_is_recovered_through_a_noisy_record(seed):
    rng = np.random.default_rng(seed)
    design, slopes = np.vstack([np.ones(30_000), rng.normal(size=30_000)]), rng.normal(0, 0.6, (2, 2))
    odds = np.exp(np.vstack([np.zeros(30_000), slopes @ design]))
    errors = 0.7 * np.eye(3) + 0.3 * rng.dirichlet(np.ones(3), 3)
    record = (rng.random(30_000) > (errors.T @ odds / odds.sum(axis=0)).cumsum(axis=0)).sum(axis=0)
    fitted = fit_softmax(FeatureMatrix(design), one_hot(record, 3)[None], likelihood=errors[:, record])
    assert fitted.coefficients[0] == pytest.approx(slopes, abs=0.12)


@pytest.mark.parametrize("k", [2, 3])
def test_the_fit_through_rates_that_do_not_suit_the_record_reaches_an_optimum(k):
    rng = np.random.default_rng(k)
    block = FeatureMatrix(np.vstack([np.ones(4_000), rng.normal(size=(3, 4_000))]))
    scores = rng.normal(0, 1.5, (k, 4)) @ block.values + rng.gumbel(size=(k, 4_000))
    counts, errors = one_hot(scores.argmax(axis=0), k), 0.4 * np.eye(k) + 0.6 / k
    penalty = logistic_ridge(block) * np.array([1e-3, 1, 1, 1])

    def loss(flat):
        logits = np.vstack([np.zeros(4), flat.reshape(-1, 4)]) @ block.values
        chances = errors.T @ np.exp(logits - logsumexp(logits, axis=0))
        return 0.5 * (penalty * flat.reshape(-1, 4) ** 2).sum() - np.vdot(counts, np.log(chances))

    found = fit_softmax(block, counts[None], likelihood=errors @ counts).coefficients.ravel()
    assert loss(found) - minimize(loss, found).fun < 1e-4
