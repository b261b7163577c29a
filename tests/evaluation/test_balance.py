"""Standardised differences, against a plain implementation and against the true actions."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import ndtri

from unseen import Transitions, evaluate
from unseen.evaluation.results import MISSING_LEVEL
from unseen.worlds.confounded import ConfoundedWorld
from unseen.worlds.finite import RECORD_RATES
from unseen.worlds.hidden_actions import draw


def difference(values, first, second):
    """Between two sets of weights, over the known values."""
    known = values.notna()
    means = [np.average(values[known], weights=weights[known]) for weights in (first, second)]
    return (means[0] - means[1]) / values.std(ddof=0)


def test_three_actions_with_levels_and_missing_values_match_a_plain_implementation():
    rng, n = np.random.default_rng(0), 900
    frame = pd.DataFrame(
        {"x": rng.normal(size=n), "site": rng.choice(["a", "b", "c"], n), "y": rng.normal(size=n)}
    )
    odds = np.exp(np.outer(frame["x"] + (frame["site"] == "b"), [0, 0.4, -0.4]))
    frame[["p0", "p1", "p2"]] = chances = odds / odds.sum(axis=1, keepdims=True)
    frame["a"], frame["x"] = draw(chances, rng), frame["x"].mask(rng.random(n) < 0.2)
    log = Transitions.from_frame(
        frame, None, None, ["x", "site"], "a", outcome="y", propensity=["p0", "p1", "p2"]
    )
    result = evaluate(log, {"high": 2}, record="exact", n_folds=2, n_repeats=2)
    columns = {
        ("x", ""): ndtri((frame["x"].rank() - 0.5) / frame["x"].count()),
        ("x", MISSING_LEVEL): frame["x"].isna() * 1.0,
    }
    columns |= {("site", level): (frame["site"] == level) * 1.0 for level in "abc"}
    assert len(result.balance) == 3 * len(columns) and set(result.balance["steps"]) == {"first"}
    for row in result.balance.to_dict("records"):
        values, pair = columns[row["column"], row["level"]], (row["action"], row["versus"])
        assert row["before"] == pytest.approx(difference(values, *(frame["a"] == int(a) for a in pair)))
        weights = ((frame["a"] == int(a)) / frame[f"p{a}"] for a in pair)
        assert row["after"] == pytest.approx(difference(values, *weights))
    for row in result.policy_balance.to_dict("records"):
        weights = (frame["a"] == 2) / frame["p2"], frame["y"] * 0 + 1
        assert row["after"] == pytest.approx(
            difference(columns[row["column"], row["level"]], *weights), abs=0.02
        )
    assert (result.balance["after"].abs() < 3.5 * result.balance["se"]).all()


def test_a_correction_compares_the_true_actions_and_drl_the_recorded_ones():
    world = ConfoundedWorld(horizon=None)
    table = world.simulate(0, 4_000)
    options = {"estimators": ["corrected", "drl"], "error_rates": RECORD_RATES, "n_folds": 2}
    found = evaluate(world.log(table), {"always": 1}, 0.7, **options).balance.set_index(
        ["estimator", "steps"]
    )
    grade = ndtri((table["grade"].rank() - 0.5) / len(table))
    true, recorded = (difference(grade, table[a] == 1, table[a] == 0) for a in ("true_action", "a"))
    assert found.loc[("drl", "all"), "before"] == pytest.approx(recorded) and true > recorded + 0.08
    assert found.loc[("corrected", "all"), "before"] == pytest.approx(true, abs=0.04)
    assert (found["after"].abs() < 3 * found["se"]).all() and len(found) == 4
