"""A state that is wide for its rows is narrowed to what matters, and never in silence."""

import numpy as np
import pandas as pd
import pytest

from unseen import evaluate
from unseen.evaluation.diagnostics.screening import set_aside_check
from unseen.evaluation.followed import follow
from unseen.evaluation.learners.encoding import StateEncoder, StateFeatures
from unseen.evaluation.learners.features import choose_state_features, set_aside
from unseen.evaluation.mixture.structure import LogFeatures, choose_features
from unseen.storage import load, save
from unseen.worlds.wide import ALWAYS, WideState

QUICK = {"estimators": ["posterior"], "n_folds": 2, "n_repeats": 1}
TOO_MANY = 250
"""More columns than 2,000 rows could keep."""


def log_of(world, change=lambda table: table):
    return follow(world.log(change(world.simulate(0))), None)


def features_of(world, change=lambda table: table):
    """EM's, which are the default learners' and those that show the action."""
    return choose_features(log_of(world, change))


def names(features):
    return {column.name for column in (*features.state.continuous, *features.state.discrete)}


def may_bias(world, change=lambda table: table):
    log = log_of(world, change)
    described = StateFeatures.describe(log)
    state = choose_state_features(log, described, len(log))
    return set_aside_check(log, state, set_aside(described, state)).status != "supported"


def test_a_narrow_state_and_a_well_filled_table_are_untouched():
    world = WideState(n_columns=42)
    assert len(names(features_of(world))) == 43 and features_of(world).unscreened is None
    world = WideState(n_levels=90)
    table = features_of(world, lambda table: table.assign(s=0.0))
    assert len(table.state.cells) == 90 and table.unscreened is None


@pytest.mark.parametrize("n_levels", [90, 900])
def test_a_column_of_pure_noise_changes_nothing_and_is_named(n_levels):
    world = WideState(n_levels=n_levels)
    table = world.simulate(0)
    with_it, without = (
        evaluate(world.log(frame), {"always": 1}, **QUICK) for frame in (table, table.drop(columns="site"))
    )
    pd.testing.assert_frame_equal(with_it.estimates, without.estimates)
    assert any("leave out 1 column(s) ('site')" in note for note in with_it.notes)


@pytest.mark.parametrize("confounder", ["one", "square", "product"])
def test_a_confounder_is_found_among_noise_and_the_views_are_narrowed(confounder):
    features = features_of(WideState(TOO_MANY, confounder=confounder))
    expected = {"s", "x0", "x1"} if confounder == "product" else {"s", "x0"}
    assert names(features) == expected and set(features.outcome.continuous) == {
        f"next {name}" for name in expected
    }
    assert not may_bias(WideState(TOO_MANY, confounder=confounder))


def test_earlier_causes_effect_modifiers_and_evidence_of_the_action_are_kept():
    def change(table):
        earlier = table.groupby("id")[["x1", "x2", "true_action"]].shift().fillna(0)
        second = table["x2"] + earlier["x1"]
        return table.assign(
            x2=second,
            x3=table["x3"] + second.groupby(table["id"]).shift().fillna(0),
            x5=table["x5"] + earlier["true_action"],
            r=table["r"] + table["x3"] + table["x4"] * (table["true_action"] - 0.5),
        )

    assert names(features_of(WideState(60), change)) == {"s", "x1", "x2", "x3", "x4", "x5"}


def test_one_level_is_kept_and_all_others_count_as_one():
    world = WideState(n_levels=900, confounder="one")
    log = log_of(world)
    features = choose_features(log)
    encoder = StateEncoder.fit(features.state, log.state)
    assert np.array_equal(encoder.design(log.state)[2], log.state["site"] == "site 0")
    assert features.state.n_linear == 3 and features.state.discrete[0].pools_others


def test_a_factor_that_no_column_measures_well_is_adjusted_for(tmp_path):
    world = WideState(400, confounder="factor")
    log = log_of(world)
    features = choose_features(log)
    assert names(features) == {"s", "component 1"} and not may_bias(world)
    estimate = evaluate(log, {"always": 1}, **QUICK).estimates.iloc[0]
    assert estimate["lower"] < ALWAYS < estimate["upper"]

    save(features, tmp_path / "features.safetensors")
    stored = load(LogFeatures, tmp_path / "features.safetensors")
    designs = [StateEncoder.fit(f.state, log.state).design(log.state) for f in (features, stored)]
    assert np.array_equal(*designs)


@pytest.mark.parametrize("size", [{"n_columns": 100}, {"n_levels": 90}])
def test_many_weak_confounders_are_all_kept_where_the_rows_allow(size):
    world = WideState(**size, confounder="all", strength=0.4)
    log = log_of(world)
    features = choose_features(log)
    assert features.state.n_linear == StateFeatures.describe(log).n_linear and features.unscreened is None


@pytest.mark.parametrize("size", [{"n_columns": TOO_MANY}, {"n_levels": 900}])
def test_more_weak_confounders_than_the_rows_allow_are_reported(size):
    assert may_bias(WideState(**size, confounder="all", strength=0.5))


def test_confounding_that_was_set_aside_reaches_the_verdict():
    world = WideState(n_levels=900, confounder="all")
    log = world.log(world.simulate(0), "true_action")
    estimate = evaluate(log, {"always": 1}, record="exact", n_folds=2, n_repeats=1).estimates.iloc[0]
    assert (estimate["verdict"], estimate["check_id"]) == ("violated", "structure.set_aside")


def test_baseline_columns_that_outnumber_the_subjects_raise_no_alarm():
    def change(table):
        baseline = table.loc[:, "x1":].groupby(table["id"]).transform("first")
        return pd.concat([table.loc[:, :"x0"], baseline], axis=1)

    assert not may_bias(WideState(600, confounder="one"), change)


def test_many_weak_mediators_are_reported():
    def change(table):
        columns = table.loc[:, "x0":]
        earlier = table.groupby("id")["true_action"].shift().fillna(0)
        columns = columns.add(earlier / np.sqrt(TOO_MANY), axis=0)
        reward = table["r"] + 0.5 * columns.sum(axis=1) / np.sqrt(TOO_MANY)
        return pd.concat([table.loc[:, :"s"].assign(r=reward), columns], axis=1)

    assert may_bias(WideState(TOO_MANY), change)


def test_a_policy_reads_a_column_that_was_set_aside():
    world = WideState(60)
    table = world.simulate(0)
    wide, narrow = (
        evaluate(world.log(frame), {"half": "x7 > 0"}, **QUICK)
        for frame in (table, table.loc[:, :"s"].assign(x7=table["x7"]))
    )
    assert any("leave out 60 column(s)" in note for note in wide.notes)
    assert narrow.estimates["value"].between(wide.estimates["lower"], wide.estimates["upper"]).all()


def test_a_state_of_nothing_but_noise_leaves_the_intercept():
    world = WideState(60)
    table = world.simulate(0)
    rng = np.random.default_rng(1)
    log = world.log(table.assign(s=0.0, a=rng.permutation(table["a"]), r=rng.permutation(table["r"])))
    assert choose_features(follow(log, None)).state.size == 1
    estimate = evaluate(log, {"always": 1}, estimators=["drl"], n_folds=2, n_repeats=1).estimates.iloc[0]
    assert estimate["lower"] < table["r"].mean() / (1 - 0.9) < estimate["upper"]
