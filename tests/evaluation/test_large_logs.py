"""What keeps EM and the ratio sound and quick on large, gappy or thin logs."""

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize
from scipy.stats import multivariate_normal, norm
from sklearn.tree import DecisionTreeClassifier

import unseen
from unseen.evaluation.followed import follow
from unseen.evaluation.measurement.survey import Survey
from unseen.evaluation.mixture.gaussian import Gaussian
from unseen.evaluation.mixture.sample import ContinuousPart
from unseen.evaluation.numerics import FeatureMatrix, cross_product
from unseen.evaluation.settings import ModelSettings
from unseen.worlds.hidden_actions import Continuous, Typed


@pytest.mark.parametrize("size", [3, 20])
@pytest.mark.parametrize("share", [0.0, 0.2, 1.0])
@pytest.mark.parametrize("lowest", [0, -1])
def test_skipping_vanished_weights_leaves_the_cross_product_alone(size, share, lowest):
    rng = np.random.default_rng(0)
    left, right = rng.normal(size=(2, size, 9_001))
    weights = rng.uniform(lowest, 1, 9_001) * np.where(rng.random(9_001) < share, 1, 1e-30)
    for other in (left, right):
        assert cross_product(left, weights, other) == pytest.approx((left * weights) @ other.T, abs=1e-8)


def test_partly_missing_targets_give_the_maximum_likelihood_fit():
    rng = np.random.default_rng(0)
    design = np.vstack([np.ones(2_000), rng.normal(size=2_000)])
    noise = rng.multivariate_normal([0, 0], [[1, 0.7], [0.7, 1]], 2_000).T
    targets = np.array([[1.0, 2.0], [-1.0, 0.5]]) @ design + noise
    seen = noise[0] < 0.5  # the complete rows alone are a biased sample
    stacked = np.vstack([design, targets[0], targets[1] * seen])
    vector = ContinuousPart(FeatureMatrix(stacked), 2, seen * 1.0, [(np.array([0]), np.flatnonzero(~seen))])

    def deviance(theta):
        left = targets - theta[:4].reshape(2, 2) @ design
        root = np.array([[theta[4], 0], theta[5:]])
        whole = multivariate_normal.logpdf(left[:, seen].T, cov=root @ root.T).sum()
        return -whole - norm.logpdf(left[0, ~seen], scale=abs(theta[4])).sum()

    best = minimize(deviance, [1, 2, -1, 0.5, 1, 0.7, 0.7]).x
    root, model = np.array([[best[4], 0], best[5:]]), None
    for _ in range(30):
        model = Gaussian.fit(vector, np.ones((1, 2_000)), None, False, previous=model)
        model.log_likelihood(vector)
    assert model.coefficients.ravel() == pytest.approx(best[:4], abs=2e-3)
    assert model.covariances[0] == pytest.approx(root @ root.T, abs=5e-3)


def test_em_on_some_subjects_says_so_and_widens_only_the_interval_that_rests_on_it():
    world = Typed((1.0,), (1.0,))  # its action's marks are faint, so EM matters
    log = world.log(world.simulate(0.3, 0, n_subjects=1_000))
    whole, part = (
        unseen.evaluate(log, {"rule": world.target}, 0.9, ["lure", "posterior"], 2, max_rows=rows)
        for rows in ("auto", 3_600)
    )
    assert any("random sample of about 20% of the subjects" in note for note in part.notes)
    assert not any("random sample" in note for note in whole.notes)
    assert (
        (part.estimates["value"] - world.true_value(n_rollouts=20_000)[0]).abs() < 3 * part.estimates["se"]
    ).all()
    lure, posterior = part.estimates["se"] / whole.estimates["se"]
    assert lure < 1.25 and posterior > 1.25


def test_ems_share_of_the_variance_follows_the_rows_that_it_is_given(em_folds):
    world = Continuous()
    log = world.log(world.simulate(0.2, 1, n_subjects=3_000, n_steps=10))
    variances = []
    for rows in (30_000, 10_000):
        split, classes = next(em_folds(log, max_rows=rows))
        treated = np.zeros_like(classes.posterior.train)
        treated[:, 1] = 1
        influence = classes.types.through_em(treated, np.zeros_like(classes.types.posterior.train))
        variances.append(influence @ influence)
    used = Survey.of(follow(log, None), ModelSettings(max_rows=rows)).mixture.em_subjects
    assert not influence[~used[split.held_out]].any()
    assert variances[1] / variances[0] == pytest.approx(3, rel=0.3)


def test_linear_types_lose_the_curves_that_their_mixture_seemed_to_have():
    world = Typed(shift=0.6)
    log = world.log(world.simulate(0.2, seed=0))
    one, two = (
        Survey.of(follow(log, None), ModelSettings(n_types=count)).mixture.structure.state.terms
        for count in (1, 2)
    )
    assert len(two) < len(one) and not {term.kind for term in two} & {"product", "cube"}


def test_a_rare_region_that_leads_back_into_itself_cannot_make_the_ratio_extreme():
    world = Continuous()
    table = world.simulate(0.0, 0)
    rare = (table["id"] < 4) & (table["t"] == 20)
    table.loc[rare, ["s1", "next_s1", "a"]] = 30.0, 31.2, 1
    result = unseen.evaluate(world.log(table), {"always": 1}, 0.9, record="exact")
    plain = unseen.evaluate(world.log(table[~rare]), {"always": 1}, 0.9, record="exact")
    assert result.overlap["max_weight"][0] < 3 * plain.overlap["max_weight"][0]


def test_lures_interval_allows_for_an_error_matrix_from_few_subjects_where_the_proxy_is_missing():
    world, rng = Continuous(), np.random.default_rng(0)
    table = world.simulate(0.25, 0, n_subjects=2_000, n_steps=10)
    proxy = 2 * table["true_action"] + rng.normal(size=len(table))
    log = world.log(table.assign(z=proxy.where(rng.random(len(table)) < 0.2)))
    whole, part = (
        unseen.evaluate(log, {"always": 1}, 0.7, ["lure"], 2, max_rows=rows).estimates["se"][0]
        for rows in ("auto", 2_000)
    )
    assert part > 1.4 * whole


def test_long_trajectories_keep_enough_subjects_for_their_types():
    world = Typed()
    log = world.log(world.simulate(0.2, 0, n_subjects=100, n_steps=60))
    found = Survey.of(follow(log, None), ModelSettings(n_types="auto", max_rows=1_000))
    assert found.n_types == 2 and found.mixture.em_subjects.all()


def test_a_learner_never_weighs_its_own_training_rows_in_sample(em_folds):
    world = Continuous()
    log = world.log(world.simulate(0.2, 0, n_subjects=600, n_steps=10))
    split, classes = next(em_folds(log, max_rows=2_000, behaviour_learner=DecisionTreeClassifier()))
    used = classes.built_in.subjects.training_rows
    hits = (classes.behaviour.train[0].argmax(axis=0) == split.logs.train.action)[used]
    assert hits.mean() == pytest.approx(0.5, abs=0.06)  # the behaviour is a fair coin


def test_a_type_without_a_training_subject_is_no_crash():
    alike, odd = Typed((1.0,), (1.0,)), Typed((-3.0,), (1.0,))
    table = pd.concat([alike.simulate(0.1, 0, 11, 150), odd.simulate(0.1, 1, 1, 150).assign(id=11)])
    found = unseen.sensitivity_analysis(
        alike.log(table), {"always": 1, "never": 0}, n_folds=2, n_types=2, miss_rates=[0.1], false_rates=[0]
    )
    assert np.isfinite(found.grid["difference"]).all()
