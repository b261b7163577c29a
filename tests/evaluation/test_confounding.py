"""The bound on unmeasured confounding, against closed forms, an exactly solved world and DoubleML."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from unseen import InputError, Shift, Transitions, evaluate
from unseen.benchmarks import confounding as benchmark
from unseen.benchmarks.real_studies import run_study
from unseen.evaluation.analyses import confounding, held_out
from unseen.evaluation.results import ALL_COLUMNS, RANDOMISED, USUAL_CARE, Evaluation
from unseen.storage import load
from unseen.worlds.confounded import ConfoundedWorld
from unseen.worlds.finite import RECORD_RATES
from unseen.worlds.hidden_actions import draw

CHANCES, NOISE = np.array([0.25, 0.6]), 2.0
"""Of treatment in two equally common states, and the outcome's standard deviation."""
QUICK = {"n_folds": 2, "n_repeats": 1, "curve": False}
PAIR = {"always": 1, "never": 0}


def decisions(n=20_000, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.integers(2, size=n)
    true = 1 * (rng.random(n) < CHANCES[x])
    outcome = true + x + NOISE * rng.normal(size=n)
    return pd.DataFrame({"x": x, "true": true, "a": draw(RECORD_RATES[true], rng), "y": outcome})


def one_decision(frame, action="true", state=("x",), **options):
    return Transitions.from_frame(frame, None, None, list(state), action, outcome="y", **options)


def row(table, policy, versus):
    (found,) = table[(table["policy"] == policy) & (table["versus"] == versus)].to_dict("records")
    return found


@pytest.fixture(scope="module")
def exact():
    policies = PAIR | {"more": Shift(3), "coin": [0.5, 0.5], USUAL_CARE: 1, "as ever": "usual"}
    return evaluate(one_decision(decisions()), policies, record="exact", **QUICK)


def test_the_scale_is_the_noise_times_the_root_mean_square_weight(exact):
    b = decisions().groupby("x")["true"].mean().to_numpy()
    table = exact.confounding.drop_duplicates(["policy", "versus"], keep="last")
    squares = {
        ("always", "never"): 1 / (b * (1 - b)),
        ("always", USUAL_CARE): (1 - b) / b,
        ("more", USUAL_CARE): (9 * b + 1 - b) / (3 * b + 1 - b) ** 2 - 1,
        ("coin", USUAL_CARE): 0.5 / (b * (1 - b)) - 1,
    }
    for pair, square in squares.items():
        assert row(table, *pair)["scale"] == pytest.approx(NOISE * np.sqrt(square.mean()), rel=0.03)


def test_a_policy_named_usual_care_is_still_a_policy(exact):
    same, real = exact.confounding.query("policy == 'always' and versus == @USUAL_CARE").to_dict("records")
    assert (same["scale"], same["note"]) == (0, confounding.ALIKE) and np.isnan(same["robustness_value"])
    assert real["robustness_value"] > 0.1 and real["benchmark"] == "x"
    assert row(exact.confounding, "as ever", USUAL_CARE)["note"] == confounding.ALIKE


def test_the_bounds_reach_zero_at_the_robustness_values(exact):
    found = row(exact.confounding, "always", "never")

    def at(*strength, **options):
        return row(exact.confounding_bounds(*strength, **options), "always", "never")

    assert at(found["robustness_value"])["least"] == pytest.approx(0, abs=1e-9)
    assert at(found["robustness_value_interval"])["lower"] == pytest.approx(0, abs=1e-9)
    assert (at(0)["lower"], at(0)["upper"]) == pytest.approx((found["lower"], found["upper"]))
    assert at(0.09, 0.2, correlation=-0.5)["bias"] == pytest.approx(0.5 * 0.3 * 0.5 * found["scale"])


@pytest.mark.parametrize("strength", [(5,), (0.1, 1.0), (-0.1,), (float("nan"),), (0.1, 0.1, 2)])
def test_a_strength_must_be_shares(exact, strength):
    with pytest.raises(InputError, match="two shares"):
        exact.confounding_bounds(*strength)


def test_a_wrong_record_gets_the_true_actions_scale_and_not_its_own_noise():
    log = one_decision(decisions(), "a")
    table = evaluate(log, PAIR, estimators=["corrected"], error_rates=RECORD_RATES, **QUICK).confounding
    expected = NOISE * np.sqrt(np.mean(1 / (CHANCES * (1 - CHANCES))))
    assert row(table, "always", "never")["scale"] == pytest.approx(expected, rel=0.04)


def test_three_actions_and_a_log_of_which_only_some_subjects_are_kept(monkeypatch):
    monkeypatch.setattr(held_out, "KEPT_ROWS", 6_000)
    rng, shares = np.random.default_rng(0), [0.5, 0.3, 0.2]
    frame = decisions().assign(true=rng.choice(3, 20_000, p=shares))
    frame["y"] = frame["true"] + NOISE * rng.normal(size=len(frame))
    table = evaluate(one_decision(frame), {"high": 2, "low": 1}, record="exact", **QUICK).confounding
    found = row(table, "high", "low")
    assert abs(found["scale"] - NOISE * np.sqrt(1 / 0.2 + 1 / 0.3)) < 3 * found["scale_se"] < 0.4


def test_nhefs_agrees_with_doubleml(shared):
    """DoubleML 0.11.4 with linear models and squares; docs/confounding.md has the method."""
    if not (shared / "real-studies").is_dir():
        pytest.skip("needs the public studies")
    found = row(run_study("nhefs", shared / "real-studies").confounding, "quit", "keep smoking")
    assert found["robustness_value"] == pytest.approx(0.1681, abs=0.01)
    assert found["benchmark"] == "age"
    assert [found["benchmark_outcome"], found["benchmark_treatment"]] == pytest.approx(
        [0.030, 0.047], abs=0.01
    )


def test_the_worlds_strength_and_value_follow_from_its_definition():
    world = ConfoundedWorld(horizon=1)
    table = world.simulate(0, 200_000)
    by_state = table.groupby(["grade", "frail"])["true_action"].transform("mean")
    by_grade = table.groupby("grade")["true_action"].transform("mean")
    long, short = ((1 / (b * (1 - b))).mean() for b in (by_state, by_grade))
    with_it, without = (
        (table["r"] - table.groupby(["grade", "true_action", *more])["r"].transform("mean")).var()
        for more in (["frail"], [])
    )
    strength = world.strength(1, 0)
    assert strength.treatment == pytest.approx(1 - short / long, abs=0.004)
    assert strength.outcome == pytest.approx(1 - with_it / without, abs=0.004)
    lasting = ConfoundedWorld(lasts=True)
    totals = lasting.simulate(0, 20_000).groupby("id")["r"].sum()
    assert abs(totals.mean() - lasting.true_value(None)) < 3 * totals.sem()
    assert lasting.strength(1, 0).treatment > ConfoundedWorld().strength(1, 0).treatment


@pytest.mark.parametrize("cell", ["anew,horizon,wrong", "lasting,endless,wrong"])
def test_the_bound_holds_the_truth_that_the_interval_misses(cell):
    runs = benchmark.run_log(cell, 0, n_subjects=1_000)
    table = benchmark.performance(runs)
    assert (table["holds"] == 1).all() and table["bound_over_bias"].median() < 3
    first = runs.iloc[0]
    assert abs(first["difference"] - first["truth"]) > first["least"] - first["lower"]


def test_a_measured_column_gets_the_strength_that_a_hidden_twin_would_have():
    """The twin explains as much, but of what is left once the column is adjusted for."""
    world = ConfoundedWorld(lasts=True, horizon=None)
    log = world.log(world.simulate(0), "true_action", ("grade", "frail"))
    table = evaluate(log, PAIR, world.gamma, record="exact", **QUICK).confounding_benchmarks
    found = table.query("policy == 'always' and versus == 'never'").set_index("column")
    expected = world.strength(1, 0)
    assert found.loc["frail", "outcome"] == pytest.approx(expected.outcome / (1 - expected.outcome), rel=0.3)
    assert found.loc["frail", "treatment"] == pytest.approx(
        expected.treatment / (1 - expected.treatment), rel=0.3
    )
    assert found.index[0] == ALL_COLUMNS


def kept_arm(n=3_000, n_steps=4, switching=0.0, **options):
    """Treatment does nothing. A hidden u of ±1 gives it a chance of 0.5 + 0.15·u, and adds u/2 to rewards."""
    rng = np.random.default_rng(0)
    u = rng.choice([-1, 1], n)
    arm, step = rng.random(n) < 0.5 + 0.15 * u, np.tile(np.arange(n_steps), n)
    frame = pd.DataFrame({"id": np.repeat(np.arange(n), n_steps), "t": step, "x": rng.normal(size=len(step))})
    frame["a"] = 1 * (arm[frame["id"]] ^ ((rng.random(len(step)) < switching) & (step > 0)))
    frame["r"] = u[frame["id"]] / 2 + rng.normal(size=len(step))
    frame["x_next"] = frame.groupby("id")["x"].shift(-1).fillna(0.0)
    log = Transitions.from_frame(
        frame, "id", "t", ["x"], "a", "r", ["x_next"], previous_action=True, **options
    )
    return evaluate(log, PAIR, horizon=n_steps, record="exact", **QUICK)


def test_a_confounder_of_a_choice_that_is_kept_counts_at_every_step():
    left = 1 - 0.3**2  # the variance of u within an arm
    bounds = kept_arm().confounding_bounds(left / 4 / (left / 4 + 1), 0.3**2)
    assert row(bounds, "always", "never")["bias"] == pytest.approx(4 * 0.3, rel=0.1)


def test_a_trial_has_nothing_to_bound_until_someone_chooses():
    result = kept_arm(400, propensity=0.5)
    assert set(result.confounding["note"]) == {RANDOMISED} and result.confounding_benchmarks.empty
    assert result.confounding["robustness_value"].isna().all()
    assert not result.confounding_bounds(0.3)["bias"].any()
    later, every = (
        row(kept_arm(1_000, 2, switching=0.5, **given).confounding, "always", "never")["scale"]
        for given in ({"propensity": 0.5}, {})
    )
    # The first step's weights are ±2. The second's are ±4, on the half of the rows that kept their action.
    assert later == pytest.approx(every * np.sqrt(8) / (2 + np.sqrt(8)), rel=0.05)


def test_a_violated_or_unclear_contrast_says_so():
    frame = decisions(2_000).assign(
        y=lambda own: own["y"] - own.groupby(["x", "true"])["y"].transform("mean")
    )
    table = evaluate(one_decision(frame), PAIR, record="exact", **QUICK).confounding
    unclear = row(table, "always", "never")
    assert (unclear["robustness_value_interval"], unclear["note"]) == (0, confounding.NOT_CLEAR)
    frame["true"] *= frame["x"]
    violated = row(
        evaluate(one_decision(frame), PAIR, record="exact", **QUICK).confounding, "always", "never"
    )
    assert (violated["verdict"], violated["note"], violated["benchmark"]) == (
        "violated",
        confounding.VIOLATED,
        "",
    )
    assert np.isnan([violated["robustness_value"], violated["robustness_value_interval"]]).all()


def test_a_result_from_before_says_what_to_do(exact):
    old = load(Evaluation, Path(__file__).parents[1] / "stored" / "8fadbbd" / "evaluation.safetensors")
    assert list(old.confounding.columns) == list(exact.confounding.columns) and old.balance.empty
    with pytest.raises(InputError, match="Run evaluate again"):
        old.confounding_bounds(0.1)


@pytest.mark.parametrize("seed", range(3))
def test_the_benchmark_of_a_column_reaches_a_hidden_twin_that_made_the_whole_effect(seed):
    rng, n = np.random.default_rng(seed), 10_000
    seen, twin, noise = rng.normal(size=(3, n))
    frame = pd.DataFrame(
        {"x": seen, "a": 1 * (rng.random(n) < expit((seen + twin) / 2)), "y": seen + twin + noise / 2}
    )
    log = Transitions.from_frame(frame, None, None, ["x"], "a", "y")
    row = evaluate(log, PAIR, record="exact", **QUICK).confounding.iloc[0]
    assert row["benchmark_strength"] >= row["robustness_value_interval"] > 0.1
