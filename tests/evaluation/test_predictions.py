"""The table of out-of-fold predictions: it gives the estimates back, and takes a user's own."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from scipy.stats import t as student

import unseen
from unseen.evaluation.results import VARIANCE_PARTS, Evaluation
from unseen.storage import load, save
from unseen.worlds.finite import RECORD_RATES
from unseen.worlds.graded import graded_ward
from unseen.worlds.hidden_actions import Continuous, Typed, flip_rates
from unseen.worlds.one_decision import OneDecision

pytestmark = pytest.mark.filterwarnings("ignore:Rows left out")
ARMS = {"always": 1, "never": 0}
POLICIES = ARMS | {"more": unseen.Shift(3)}
QUICK = {"n_folds": 2, "n_repeats": 1}


@pytest.fixture(scope="module")
def recompute():
    """The manual's own lines."""
    page = (Path(__file__).parents[2] / "docs" / "methods.md").read_text("utf-8")
    (code,) = re.findall(r"^```python\n(.*?)^```", page, re.M | re.S)
    exec(code, names := {})
    assert len([line for line in code.splitlines() if line]) <= 14
    return names["recompute"]


@pytest.fixture(scope="module")
def ward():
    """With deaths, dropout, missing records, text ids, and subjects who have a single row."""
    table = graded_ward().simulate(0, 400).query("t <= id % 7")
    table = table.assign(a=table["a"].mask(table["z"] > 3), id="p" + table["id"].astype(str))
    roles = {"terminal": "end", "terminal_reward": "after_end", "actions": [0, 1]}
    return unseen.Transitions.from_frame(table, "id", "t", list(graded_ward().states), "a", "r", **roles)


@pytest.mark.parametrize("horizon", [None, 4])
def test_the_manuals_lines_give_drl_and_corrected(recompute, ward, horizon):
    result = unseen.evaluate(
        ward,
        POLICIES,
        0.9,
        ["drl", "corrected"],
        2,
        error_rates=RECORD_RATES,
        errors="random",
        horizon=horizon,
        n_repeats=2,
    )
    for row in result.estimates.itertuples():
        assert recompute(result, row.policy, row.estimator) == pytest.approx(row.value, rel=1e-9)
    table = result.predictions("always", "corrected")
    assert len(table) == result.counts["transitions"] and set(table["subject"]) <= set(ward.subject_ids)
    assert table.groupby("subject")["fold"].nunique().max() == 1
    assert table["indicator_1"].to_numpy() == pytest.approx(
        np.linalg.inv(RECORD_RATES)[table["action"].astype(int), 1]
    )
    parts = table.eval("state_ratio * policy_1 / propensity_1 * censoring_weight_1 * missing_weight")
    assert table["weight_1"].to_numpy() == pytest.approx(parts)


def test_they_give_an_outcome_the_types_and_charts_too(recompute):
    table = graded_ward().simulate_deaths(0, 400, 0.05)
    deaths = unseen.evaluate(graded_ward().death_log(table), POLICIES, record="exact", horizon=3, **QUICK)
    log = Typed().log(Typed().simulate(0.2, 0, 100, 8))
    typed = unseen.evaluate(
        log,
        ARMS,
        0.9,
        ["posterior", "corrected"],
        error_rates=flip_rates(0.2),
        errors="random",
        n_types=2,
        personalise=False,
        **QUICK,
    )
    table["chart"] = table["true_action"].where(table["id"] % 3 == 0)
    log = unseen.Transitions.from_frame(
        table,
        "id",
        "t",
        list(graded_ward().states),
        "a",
        terminal="end",
        outcome="died",
        validated_action="chart",
    )
    with_charts = unseen.evaluate(log, ARMS, estimators=["corrected"], horizon=3, **QUICK)
    for result in (deaths, typed, with_charts):
        for row in result.estimates.itertuples():
            assert recompute(result, row.policy, row.estimator) == pytest.approx(row.value, rel=1e-9)


def test_a_stored_result_keeps_its_predictions(ward, tmp_path):
    result = unseen.evaluate(ward, ARMS, **QUICK)
    save(result, tmp_path / "result")
    again = load(Evaluation, tmp_path / "result")
    for per in ("transition", "episode"):
        pd.testing.assert_frame_equal(*(own.predictions("never", "lure", per=per) for own in (result, again)))
    for arguments in (
        ("sometimes", "drl"),
        ("never", "corrected"),
        ("never", "drl", 1),
        ("never", "drl", 0, "row"),
    ):
        with pytest.raises(unseen.InputError):
            result.predictions(*arguments)


@pytest.mark.parametrize("horizon", [None, 4])
def test_no_outcome_of_a_fold_reaches_its_own_predictions(horizon):
    table = graded_ward().simulate(0, 600)
    table = table.assign(a=table["a"].mask(table["z"] > 3), r=table["r"].mask(table["z"] < -1.5))

    def predictions(rows):
        log = graded_ward().log(rows, actions=[0, 1])
        options = {"error_rates": RECORD_RATES, "horizon": horizon, **QUICK}
        return unseen.evaluate(log, {"p": 1}, 0.9, ["corrected"], **options).predictions("p", "corrected")

    before = predictions(table)
    same_fold = before.query("fold == 0 and step == 0")["subject"].unique()  # they keep a transition
    changed = table["id"].isin(same_fold[::2])
    after = predictions(
        table.assign(r=table["r"].mask(changed, 5 * table["r"]).mask(changed & (table["t"] == 1)))
    )
    untouched = [own[own["subject"].isin(same_fold[1::2])].reset_index(drop=True) for own in (before, after)]
    # An endless sum's weights are scaled by the rows per episode of the whole log.
    scale = len(after) / len(before) if horizon is None else 1
    for own in (name for name in untouched[1] if name.startswith(("weight", "state_ratio"))):
        untouched[1][own] *= scale
    for own in untouched:  # a censored reward's placeholder has no weight
        own["reward"] *= own["weight_1"]
    pd.testing.assert_frame_equal(*untouched, rtol=1e-9)


@pytest.mark.parametrize("horizon", [None, 4])
def test_our_own_predictions_handed_back_give_the_same_estimates(ward, horizon):
    options = {"record": "exact", "horizon": horizon, **QUICK}
    first = unseen.evaluate(ward, ARMS, **options)
    tables = {
        name: tuple(
            first.predictions(name, "drl", per=per).sample(frac=1, random_state=0)
            for per in ("transition", "episode")
        )
        for name in ARMS
    }
    again, other = (unseen.evaluate(ward, ARMS, predictions=own, seed=1, **options) for own in (tables, None))
    same_folds = unseen.evaluate(ward, ARMS, predictions=tables, **options)
    assert same_folds.estimates["value"].to_numpy() == pytest.approx(first.estimates["value"], rel=1e-9)
    gaps = [np.abs(own.estimates["value"] - first.estimates["value"]).sum() for own in (again, other)]
    assert gaps[0] < gaps[1] and any("Your own predictions" in note for note in again.notes)


def hidden_confounder():
    frame = OneDecision().simulate(0).assign(subject=range(1_000))
    x = (frame["sbp"] - 120) / 15
    own = frame[["subject"]].assign(propensity_0=expit(-x), propensity_1=expit(x), q_0=2 * x, q_1=2 * x)
    return frame, own, unseen.Transitions.from_frame(frame, "subject", None, ["age"], "a", "y")


def test_a_users_propensity_and_q_give_the_textbook_aipw_estimate():
    frame, own, log = hidden_confounder()
    row = unseen.evaluate(
        log, ARMS, record="exact", predictions=dict.fromkeys(ARMS, own), **QUICK
    ).contrasts.iloc[0]
    b = own[["propensity_0", "propensity_1"]].clip(lower=0.02).to_numpy()
    scores = (frame["y"] - own["q_1"]) * np.where(frame["a"], 1 / b[:, 1], -1 / b[:, 0])
    assert [row["difference"], row["se"]] == pytest.approx([scores.mean(), scores.sem()])


@pytest.mark.parametrize("given", ["propensity", "q"])
def test_either_alone_removes_the_confounding(given):
    _, own, log = hidden_confounder()
    tables = dict.fromkeys(ARMS, own.filter(regex=f"subject|^{given}_"))
    row = unseen.evaluate(log, ARMS, record="exact", predictions=tables, **QUICK).contrasts.iloc[0]
    assert abs(row["difference"]) < 3 * row["se"] < 0.8  # it is 1.7 without them


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda own: {"sometimes": own}, "names no policy"),
        (lambda own: {"always": own[1:]}, "lack 1 of"),
        (lambda own: {"always": pd.concat([own, own])}, "Give each once"),
        (lambda own: {"always": own.drop(columns="q_0")}, "lack 'q_0'"),
        (lambda own: {"always": own.drop(columns="subject")}, "column 'subject'"),
        (lambda own: {"always": own.assign(q_0=np.nan)}, "finite number"),
        (lambda own: {"always": own.assign(propensity_0=0.9)}, "sum to 1"),
        (lambda own: {"always": own[["subject"]]}, "neither propensity nor Q"),
        (lambda own: {"more": own}, "behaviour_learner"),
        (lambda own: own, "map each policy"),
    ],
)
def test_predictions_that_do_not_fit_are_refused_with_the_remedy(change, message):
    _, own, log = hidden_confounder()
    with pytest.raises(unseen.InputError, match=message):
        unseen.evaluate(log, POLICIES, record="exact", predictions=change(own))


def test_the_parts_of_the_variance_add_up_and_each_shows_where_it_applies():
    table = graded_ward().simulate(0, 300)
    log = graded_ward().log(table, second_record="second")
    result = unseen.evaluate(log, ARMS, 0.9, ["posterior", "corrected", "drl"], 2, n_repeats=2)
    errors = pd.concat([result.estimates, result.contrasts, result.versus_usual_care])["se"]
    assert result.variance[[*VARIANCE_PARTS, "range"]].sum(axis=1).to_numpy() == pytest.approx(errors**2)
    has = (result.variance.groupby("estimator")[list(VARIANCE_PARTS)].agg(np.ptp) > 0).T
    assert has.loc["error_rates"].tolist() == [True, False, False] and has.loc["em"].tolist() == [
        False,
        False,
        True,
    ]
    assert has.loc[["scores", "rare_events", "splits"]].all(axis=None)


@pytest.mark.parametrize("horizon", [None, 3])
def test_weights_undo_the_sampling_of_episodes_by_their_outcome(horizon):
    world = Continuous()
    table, options = world.simulate(0, 0, 6_000, 3), {"record": "exact", "horizon": horizon, **QUICK}
    chance = np.where(table.groupby("id")["r"].sum() > table["r"].mean() * 3, 1, 0.3)
    drawn = np.random.default_rng(0).random(6_000) < chance
    whole = world.log(table)
    sample = whole.select_subjects(drawn)
    everybody, plain, weighted = (
        unseen.evaluate(log, {"p": 1}, 0.5, **options).estimates.iloc[0]
        for log in (whole, sample, replace(sample, weight=1 / chance[drawn]))
    )
    assert (
        abs(weighted["value"] - everybody["value"])
        < 2.5 * weighted["se"]
        < abs(plain["value"] - everybody["value"]) / 2
    )


def test_signed_weights_and_clusters_are_ways_of_averaging_the_scores():
    rng, world = np.random.default_rng(0), OneDecision()
    weight, cluster = rng.choice([-0.5, 1.0, 3.0], 1_000), rng.integers(8, size=1_000)
    log = replace(world.log(world.simulate(0)), weight=weight, cluster=cluster)
    result = unseen.evaluate(log, {"always": 1}, record="exact", **QUICK)
    scores = result.predictions("always", "drl").eval("q_1 + indicator_1 * weight_1 * (reward - q_1)")
    value = np.average(scores, weights=weight)
    shares = np.bincount(cluster, np.abs(weight)) / np.abs(weight).sum()
    sums = np.bincount(cluster, weight * (scores - value) / weight.sum()) / np.sqrt(1 - shares)
    se, t = np.linalg.norm(sums - sums.mean()), student.ppf(0.975, 1 / (shares @ shares) - 1)
    row = result.estimates.iloc[0]
    assert [row["value"], row["se"], row["upper"]] == pytest.approx([value, se, value + t * se])
