"""Types in graded, short trajectories that end, and the parts of the column mixture against known values."""

import warnings
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import stats
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import adjusted_rand_score

from unseen import InputError, Transitions, fit_types
from unseen.benchmarks.count_mixture import fit_count_mixture
from unseen.factors import fit, shrinkage
from unseen.factors.layout import Layout
from unseen.factors.saving import load_types, save_types
from unseen.factors.settings import TypeSettings
from unseen.factors.tilt_sums import SubjectSums
from unseen.factors.tilts import Forecast, Tables
from unseen.worlds.latent_types import TypeWorld
from unseen.worlds.short_stays import ShortStays

WORLD = ShortStays("mixed")


@pytest.fixture(scope="module")
def stays():
    return WORLD.sample(600)


@pytest.fixture(scope="module")
def model(stays):
    return fit_types(stays.log, "auto", n_starts=1, updates=100, max_types=3)


def test_a_minority_is_found_nearly_as_by_bayes_rule_and_better_than_by_count_tables(stays, model):
    new = WORLD.sample(2000, seed=1)
    posteriors = model.posterior(new.log).to_numpy(), fit_count_mixture(stays.log, 2, 0)(new.log)
    ours, plain, best = (
        adjusted_rand_score(new.types, found.argmax(axis=1))
        for found in (*posteriors, WORLD.bayes_posterior(new.log))
    )
    assert (model.n_types, model.notes) == (2, ())
    assert ours > 0.85 * best
    assert ours > plain > 0.3
    assert model.shares == pytest.approx([0.7, 0.3], abs=0.06)
    assert np.array_equal(model.codes, np.eye(2))


@pytest.mark.parametrize("case", ["two", "mixed"])
def test_the_worlds_own_posterior_is_calibrated(case):
    world = ShortStays(case)
    people = world.sample(3000)
    posterior = world.bayes_posterior(people.log)
    assert posterior.mean(axis=0) == pytest.approx(world.shares, abs=0.025)
    right = posterior.argmax(axis=1) == people.types
    assert right.mean() == pytest.approx(posterior.max(axis=1).mean(), abs=0.012)


def test_the_first_state_is_evidence(model):
    frame = WORLD.sample(1, seed=2).frame[:1]
    names = list(model.layout.variables.state.names)

    def after_no_news(lactate):
        state = frame[names].iloc[0].copy()
        state["lactate"] = lactate
        return model.tracker().update(state, 0, [np.nan] * len(names))[1]

    # Means of 0 and 0.8 at unit variance make the log odds rise by 0.8 for each unit.
    low, high = (np.log(p / (1 - p)) for p in map(after_no_news, (-1, 1)))
    assert (high - low) / 2 == pytest.approx(0.8, abs=0.3)


def test_the_tilted_likelihood_is_that_of_a_plain_loop(model):
    log, tilts, decoder = WORLD.sample(4, seed=3).log, model.tilts, model.network.decoder
    steps, entries = model.layout.steps(log), Tables(model.layout).entries()
    with torch.no_grad():
        code = model.network.quantiser.codes[:1].T
        residual, log_scale, log_chances = decoder.predict(decoder.context(steps), code)
        surprise, scale = (part.numpy().T for part in decoder.standardise(residual, log_scale))
        df = decoder.degrees_of_freedom().numpy()
    n_continuous, expected = len(df), np.zeros((len(log), 2))
    action = model.layout.variables.values(log).action[:, 0]
    for row, k in np.ndindex(expected.shape):
        before = steps.before[row].numpy()
        for j in np.flatnonzero(steps.observed[row]):
            score = stats.norm.ppf(stats.t.cdf(surprise[row, j], df[j]))
            mean = tilts.slopes[j, k] @ [1, before[j], *steps.condition[row, -3:]]
            expected[row, k] += stats.t.logpdf(surprise[row, j], df[j]) - np.log(scale[row, j])
            expected[row, k] += stats.norm.logpdf(score, mean, tilts.scales[j, k]) - stats.norm.logpdf(score)
        for j in np.flatnonzero(steps.level[row] >= 0):
            n = model.layout.n_levels[j]
            key = [j, np.nan_to_num(before[n_continuous + j], nan=n), action[row]]
            weights = tilts.weights[(entries.to_numpy()[:, :3] == key).all(axis=1), k]
            odds = np.exp(log_chances[:n, j, row].double().numpy()) ** tilts.trust[j] * weights
            expected[row, k] += np.log(odds[steps.level[row, j]] / odds.sum())
    assert model.classifier.row_likelihoods(steps).numpy() == pytest.approx(expected, abs=1e-3)
    forecast = Forecast.of(Tables(model.layout), decoder, code[:, 0], steps).tempered(tilts.trust)
    sums = SubjectSums.of(forecast, log.subject, 4)
    by_subject = sums.likelihoods(tilts, sums.cells.chances @ tilts.weights)
    assert by_subject == pytest.approx(np.eye(4)[log.subject].T @ expected, abs=1e-3)


def test_the_tracker_the_steps_and_a_saved_model_agree(model, tmp_path):
    log = WORLD.sample(3, seed=4).log
    save_types(model, tmp_path / "types.safetensors")
    loaded, by_step = load_types(tmp_path / "types.safetensors"), model.posterior_by_step(log)
    pd.testing.assert_frame_equal(loaded.posterior(log), model.posterior(log), check_exact=True)
    assert by_step.groupby("subject").last().to_numpy() == pytest.approx(model.posterior(log).to_numpy())
    tracker = loaded.tracker()
    for row, (_, step) in enumerate(by_step.index):
        if step == 0:
            tracker.reset()
        seen = log.state.iloc[row], log.action[row], log.next_state.iloc[row], log.reward[row]
        assert tracker.update(*seen, log.terminal[row]) == pytest.approx(by_step.iloc[row].tolist(), abs=1e-4)


def test_an_end_is_predicted_and_not_read_off_the_missing_state(stays, model):
    steps, code = model.layout.steps(stays.log), model.network.quantiser.codes[:1].T
    blank = replace(steps, level=torch.full_like(steps.level, -1))
    decoder = model.network.decoder
    seen, unseen = (decoder.predict(decoder.context(each), code)[2][:2, -1] for each in (steps, blank))
    torch.testing.assert_close(seen, unseen)


def test_grades_are_discrete_a_new_one_counts_as_the_nearest_and_a_clock_is_none():
    frame = WORLD.sample(60, 5).frame
    log = Transitions.from_frame(frame.assign(hour=4 * frame["t"]), "id", "t", ["glucose", "hour"], "a", None)
    layout = Layout.learn(log, TypeSettings())
    state = layout.variables.state
    assert (state.graded, layout.discrete.tolist(), layout.continuous.tolist()) == (("glucose",), [0], [])
    with warnings.catch_warnings(action="error"):
        assert state.row([9, 0])[0, 0] == state.row([3.6, 0])[0, 0] == state.levels[0].index(4)


def test_auto_drops_types_that_predict_no_better_than_one(quick, monkeypatch):
    """The dictionary is made to propose three types, where there are none."""
    propose = fit.warm_dictionary

    def three(network, split, settings):
        return propose(network, split, settings.model_copy(update={"n_types": 3}))

    monkeypatch.setattr(fit, "warm_dictionary", three)
    found = quick(TypeWorld("none").sample(60, 15).log, "auto", updates=60)
    assert (found.n_types, found.notes) == (1, ())
    assert [(tried.n_types, tried.accepted) for tried in found.candidates] == [(3, False), (2, False)]


def test_a_coefficient_is_shrunk_by_its_evidence():
    estimate, information = np.array([1.0, 0.3, 0.05]), np.diag([100.0, 100.0, 100.0])
    expected = estimate * np.maximum(0, 1 - shrinkage.EVIDENCE / (100 * estimate**2))
    assert shrinkage.sparse_solve(information, information @ estimate) == pytest.approx(expected, abs=1e-4)


def test_ratios_are_shrunk_only_in_the_family_where_they_are_noise():
    rng, family = np.random.default_rng(0), np.repeat([0, 1], 200)
    expected, rate = np.full((400, 1), 30.0), np.where(family, rng.gamma(2, 0.5, 400), 1)[:, None]
    observed = rng.poisson(rate * expected)
    found = shrinkage.shrunk_ratios(observed, expected, family)
    assert found[:200] == pytest.approx(1, abs=0.1)
    assert found[200:] == pytest.approx((observed[200:] + 2) / 32, abs=0.01)


def test_the_regression_on_the_first_state_is_logistic():
    rng = np.random.default_rng(0)
    design = np.column_stack([np.ones(4000), rng.normal(size=(4000, 2))])
    kind = (rng.logistic(size=4000) < design @ [-1, 1.5, 0]).astype(int)
    reference = LogisticRegression(C=1e6).fit(design[:, 1:2], kind)
    found = shrinkage.fit_logistic(design, np.eye(2)[kind]) @ [-1, 1]
    assert found == pytest.approx([*reference.intercept_, *reference.coef_[0], 0], abs=0.03)


def test_the_outcome_is_ignored(quick):
    frame = TypeWorld("case1").sample(20, 6).frame
    frame = frame.assign(a=frame["a1"] > 0, died=frame["id"] % 2)
    logs = [
        Transitions.from_frame(frame, "id", "t", ["s1", "s2"], "a", outcome=name) for name in ("died", None)
    ]
    pd.testing.assert_frame_equal(*(quick(log, column_mixture=False).posterior(log) for log in logs))


def test_one_decision_with_only_an_outcome_cannot_tell_types_apart():
    frame = pd.DataFrame({"s": np.arange(40.0), "a": np.arange(40) % 2, "died": np.arange(40) % 3 == 0})
    with pytest.raises(InputError, match="nothing can tell types apart"):
        fit_types(Transitions.from_frame(frame, None, None, ["s"], "a", outcome="died"))
