"""How episodes stop under a horizon. The hazard is constant and the treatment does nothing, unless said."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import unseen
from unseen import InputError, Shift, Transitions
from unseen.evaluation.followed import up_to
from unseen.evaluation.stops import AT_HORIZON, CENSORED, ENDS, GOES_ON, NOT_SEEN_OUT

pytestmark = pytest.mark.filterwarnings("ignore:Rows left out")
STEPS, HAZARD, NAN = 6, 0.15, np.nan
RISK = 1 - (1 - HAZARD) ** STEPS


def cohort(seed=0, n=3_000, hazards=(HAZARD, HAZARD)):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame({"id": np.repeat(np.arange(n), STEPS), "t": np.tile(np.arange(STEPS), n)})
    table = table.assign(
        x=rng.normal(size=len(table)), a=rng.integers(2, size=len(table)), u=rng.random(len(table))
    )
    table["died"] = 1 * (rng.random(len(table)) < np.array(hazards)[table["a"]])
    table = until(table, table["died"] == 1)
    return table.assign(ever=table.groupby("id")["died"].transform("max"))


def until(table, flags):
    return table[flags.groupby(table["id"]).cumsum() <= flags]


def log_of(table, **roles):
    return Transitions.from_frame(table, "id", "t", ["x"], "a", **roles)


def always(log, policy=1, **options):
    return unseen.evaluate(
        log, {"policy": policy}, record="exact", n_folds=2, curve=False, **options
    ).estimates.iloc[0]


@pytest.mark.parametrize(
    ("columns", "stops"),
    [
        ({"a": [0, 1, 0], "r": [0, 0, 0]}, [GOES_ON, GOES_ON, AT_HORIZON]),
        ({"a": [0, 1, 0, 1], "r": [0, 0, 0, 0]}, [GOES_ON, GOES_ON, AT_HORIZON]),
        ({"a": [0, 1], "r": [0, 1], "end": [0, 1]}, [GOES_ON, ENDS]),
        ({"a": [0, 1], "r": [0, 0]}, [GOES_ON, CENSORED]),
        ({"a": [0, 1], "r": [0, NAN]}, [GOES_ON, NOT_SEEN_OUT]),
        ({"a": [0, NAN], "r": [0, NAN]}, [GOES_ON]),
        ({"a": [0, 1, 0], "r": [0, NAN, 0]}, [GOES_ON, GOES_ON, AT_HORIZON]),
        ({"t": [0, 2], "a": [0, 1], "r": [0, 0]}, [CENSORED, AT_HORIZON]),
        ({"a": [0, 1], "y": [5, 5]}, [GOES_ON, ENDS]),
        ({"a": [0, 1], "y": [NAN, NAN]}, [GOES_ON, CENSORED]),
        ({"a": [0, 1], "y": [NAN, NAN], "end": [0, 1]}, [GOES_ON, ENDS]),
        ({"a": [0, NAN], "y": [NAN, 5]}, [ENDS]),
        ({"a": [0, NAN], "y": [NAN, NAN]}, [GOES_ON]),
        ({"a": [0, 1, NAN], "y": [5, 5, 5]}, [GOES_ON, GOES_ON]),  # the others have a decision at that step
    ],
)
def test_each_way_of_stopping(columns, stops):
    own = pd.DataFrame({"t": range(len(columns["a"])), "end": 0} | columns).assign(id=0)
    others = pd.DataFrame({"id": np.repeat([1, 2], 3), "t": [0, 1, 2] * 2, "a": 1, "r": 0, "y": 2, "end": 0})
    table = pd.concat([own, others]).assign(x=1.0)
    followed = up_to(
        log_of(table, terminal="end", **{"outcome": "y"} if "y" in columns else {"reward": "r"}), 3
    )
    assert followed.stop[followed.episode == 0].tolist() == stops


def test_an_outcome_that_is_lost_after_the_horizon_does_not_make_early_deaths_too_common():
    table = cohort()
    leaves = (table["u"] < 0.2) & (table["died"] == 0)
    table = until(table.assign(ever=table["ever"].mask(leaves.groupby(table["id"]).transform("any"))), leaves)
    row = always(log_of(table, outcome="ever", terminal="died"), horizon=2)
    assert abs(row["value"] - RISK) < 2.5 * row["se"] < 0.06 and row["verdict"] == "supported"


def test_early_stops_with_and_without_an_outcome_are_doubted_until_the_ends_are_flagged():
    table = cohort()
    table["ever"] = table["ever"].mask(table.groupby("id")["u"].transform("first") < 0.3)
    assert always(log_of(table, outcome="ever"))["check_id"] == "losses.unclear_stops"
    row = always(log_of(table, outcome="ever", terminal="died"))
    assert abs(row["value"] - RISK) < 2.5 * row["se"] and row["verdict"] == "supported"


def test_missed_visits_beside_deaths_are_doubted_and_missing_actions_are_not():
    table = cohort()
    is_missed = (table["u"] < 0.2) & (table["t"] > 0)
    roles = {"reward": "died", "terminal": "died"}
    row = always(log_of(table[~is_missed | (table["died"] == 1)], **roles), horizon=STEPS)
    assert row["check_id"] == "losses.skipped_steps"
    row = always(log_of(table.assign(a=table["a"].mask(is_missed)), **roles), horizon=STEPS)
    assert abs(row["value"] - RISK) < 2.5 * row["se"] and row["verdict"] == "supported"


def test_a_missing_last_action_is_not_taken_for_usual_care():
    table = cohort(hazards=(0, 0)).query("t < 2")
    table["y"] = table["a"].where(table["t"] == 1) + table["x"]
    row = always(
        log_of(table.assign(a=table["a"].mask((table["t"] == 1) & (table["u"] < 0.25))), outcome="y")
    )
    assert abs(row["value"] - 1) < 2.5 * row["se"] < 0.1


def test_a_rare_contraindication_adds_up_over_the_steps():
    table = cohort(n=6_000, hazards=(0.03, 0.03))
    table["x"] = 1 * (table["u"] < 0.02)
    log = log_of(table.assign(a=table["a"] * (1 - table["x"])), reward="died", terminal="died")
    result = unseen.evaluate(log, {"always": 1}, record="exact", n_folds=2, curve=False, horizon=STEPS)
    assert result.overlap["unsupported_share"].iloc[0] == pytest.approx(1 - 0.98**STEPS, abs=0.02)
    assert result.estimates["verdict"].iloc[0] == "weak"


def test_a_shift_follows_a_known_propensity_that_the_state_does_not_explain():
    rng = np.random.default_rng(1)
    site = rng.integers(2, size=4_000)
    table = pd.DataFrame(
        {"x": rng.normal(size=len(site)), "p": 0.2 + 0.6 * site, "y": 2 * site + rng.normal(size=len(site))}
    )
    table["a"] = 1 * (rng.random(len(site)) < table["p"])
    row = always(Transitions.from_frame(table, None, None, ["x"], "a", outcome="y", propensity="p"), Shift(3))
    assert abs(row["value"] - 1) < 2.5 * row["se"] < 0.1


def test_logs_that_would_mislead_are_refused():
    table = cohort().assign(x_next=0.5)
    with pytest.raises(InputError, match="as `terminal` too"):
        always(log_of(table, reward="died", next_state=["x_next"]), horizon=STEPS)
    with pytest.raises(InputError, match="stored without its incomplete rows"):
        always(replace(log_of(table, reward="died", terminal="died"), incomplete=None), horizon=3)


def test_a_learned_policy_is_not_misled_by_treated_survivors_who_leave():
    table = cohort(n=6_000, hazards=(0.22, 0.15)).query("t < 3")
    table = until(table, (table["a"] == 1) & (table["u"] < 0.5))
    log = log_of(table, reward="died", terminal="died")
    policy = unseen.learn_policy(log, n_types=1, horizon=3, record="exact", higher_is_better=False)
    assert policy.probabilities(pd.DataFrame({"x": 0.0, "step": [0, 1, 2]}), 0)[:, 1].tolist() == [1, 1, 1]
    assert len(policy.infer_types(log_of(table.query("t < 2")))) == log.n_subjects
    with pytest.raises(InputError, match="no column 'step'"):
        policy.probabilities(pd.DataFrame({"x": [0.0]}), 0)


def test_with_one_decision_a_function_sees_only_the_state():
    log = Transitions.from_frame(cohort().query("t == 0"), "id", None, ["x"], "a", outcome="died")
    row = always(log, lambda states: states.to_numpy() @ [1.0] > 0)
    assert abs(row["value"] - HAZARD) < 2.5 * row["se"]


def test_in_a_fair_trial_with_a_proxy_the_outcome_is_the_third_view():
    rng, n = np.random.default_rng(2), 3_000
    a = rng.integers(2, size=n)
    table = pd.DataFrame(
        {"x": rng.normal(size=n), "a": a ^ (rng.random(n) < 0.2), "z": 1.5 * a + rng.normal(size=n)}
    )
    table["y"] = rng.random(n) < 0.2 + 0.4 * a
    log = Transitions.from_frame(table, None, None, ["x"], "a", outcome="y", proxies=["z"])
    row = unseen.evaluate(log, {"all": 1, "none": 0}, estimators=["lure"], n_folds=2).contrasts.iloc[0]
    assert abs(row["difference"] - 0.4) < 2.5 * row["se"] < 0.08 and row["verdict"] == "supported"
