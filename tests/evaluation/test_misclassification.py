"""`corrected` where errors are differential or lasting: against closed forms, and the exact answer."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from scipy.stats import t as student
from sklearn.linear_model import Ridge

import unseen
from unseen.evaluation.inference import Estimate
from unseen.evaluation.measurement.pairs import pair_matrix
from unseen.worlds.graded import graded_ward
from unseen.worlds.hidden_actions import ThreeActions, Typed
from unseen.worlds.memory import RECORD_RATES, MemoryWorld

ARMS = {"always": 1, "never": 0}
QUICK = {"n_folds": 2, "n_repeats": 1, "estimators": ["corrected"]}
RATES = np.array([[0.9, 0.1], [0.25, 0.75]])
EVENT_RATES = np.array([[0.95, 0.05], [0.5, 0.5]])


def people(by_event=False, n=6_000):
    rng = np.random.default_rng(0)
    true = (rng.random(n) < 0.4) * 1
    event = (rng.random(n) < 0.2 + 0.25 * true) * 1
    recorded = np.where(by_event & (event == 1), EVENT_RATES[true, 1], RATES[true, 1])
    return pd.DataFrame({"true": true, "a": (rng.random(n) < recorded) * 1, "y": event, "u": rng.random(n)})


def crude(table, roles=None, **options):
    log = unseen.Transitions.from_frame(table, None, None, [], "a", "y", **roles or {})
    return unseen.evaluate(log, ARMS, **QUICK | options)


def risk_difference(weights, event):
    """``weights`` is (people, true actions)."""
    return np.diff(event @ weights / weights.sum(axis=0))[0]


def by_matrix(table, rates):
    return risk_difference(np.linalg.inv(rates)[table["a"]], table["y"].to_numpy())


def contrast(result):
    return result.contrasts.iloc[0]


def test_an_empty_state_gives_the_crude_difference():
    table = people()
    found = contrast(crude(table, record="exact", estimators=None))
    risks = table.groupby("a")["y"].agg(["mean", "sem"])
    assert found["difference"] == pytest.approx(risks["mean"].diff().iloc[1], abs=0.1 * found["se"])
    assert found["se"] == pytest.approx(np.hypot(*risks["sem"]), rel=0.02)


def test_the_range_runs_from_the_matrix_method_to_that_of_predictive_values():
    table = people()
    found, vouched = (contrast(crude(table, error_rates=RATES, errors=own)) for own in ("any", "random"))
    joint = RATES.T * np.linalg.solve(RATES.T, np.bincount(table["a"]))
    by_record = risk_difference((joint / joint.sum(axis=1, keepdims=True))[table["a"]], table["y"].to_numpy())
    assert [found["least"], found["most"]] == pytest.approx([by_record, by_matrix(table, RATES)], abs=0.003)
    assert (found["most"], found["upper"]) == pytest.approx((vouched["difference"], vouched["upper"]))
    assert found["lower"] < found["least"] < found["difference"] < vouched["lower"]
    assert "least" not in vouched


def test_a_confounder_has_only_to_erase_the_nearer_end_of_a_range():
    result = crude(people(), error_rates=RATES)
    bounds = result.confounding_bounds(result.confounding["robustness_value"].iloc[0])
    assert bounds["least"].iloc[0] == pytest.approx(0, abs=1e-9)
    assert result.confounding_bounds(0)["least"].iloc[0] == pytest.approx(contrast(result)["least"])


def test_a_validation_tables_counts_add_their_variance_by_the_delta_method():
    table, totals = people(), np.array([200, 120])
    known, counted = (
        contrast(crude(table, error_rates=own, errors="random"))
        for own in (RATES, (RATES * totals[:, None]).round())
    )
    nudges = 1e-6 * np.eye(2)[:, :, None] * [-1, 1]
    slopes = np.array([by_matrix(table, RATES + own) - by_matrix(table, RATES) for own in nudges]) / 1e-6
    assert counted["difference"] == pytest.approx(known["difference"])
    added = slopes**2 @ (RATES.prod(axis=1) / totals)
    assert counted["se"] ** 2 - known["se"] ** 2 == pytest.approx(added, rel=0.1)


def test_rates_by_event_undo_errors_that_follow_it():
    table = people(by_event=True)
    rates = {"event": EVENT_RATES, "no_event": RATES}
    found = contrast(crude(table, error_rates=rates, errors="random"))
    bridge = np.linalg.inv([RATES, EVENT_RATES])[table["y"], table["a"]]
    assert found["difference"] == pytest.approx(risk_difference(bridge, table["y"].to_numpy()), abs=0.005)
    assert found["lower"] < 0.25 < found["upper"]
    counts = {name: (200 * own).round() for name, own in rates.items()}
    assert contrast(crude(table, error_rates=counts, errors="random"))["se"] > 1.3 * found["se"]
    with pytest.raises(unseen.InputError, match="is an event"):
        crude(table.assign(y=table["u"]), error_rates=rates)


@pytest.mark.parametrize("roles", [{}, {"validation_chance": "chance"}], ids=["estimated", "known"])
def test_charts_chosen_by_record_and_outcome_give_the_post_stratified_estimate(roles):
    table = people(by_event=True)
    table["chance"] = 0.05 + 0.15 * table["a"] + 0.2 * table["y"]
    table["chart"] = table["true"].where(table["u"] < table["chance"])
    result = crude(table, {"validated_action": "chart", **roles})
    share = table.groupby(["a", "y"])["chart"].transform("mean").to_numpy()
    expected = risk_difference(np.column_stack([1 - share, share]), table["y"].to_numpy())
    found = contrast(result)
    assert found["difference"] == pytest.approx(expected, abs=0.3 * found["se"])
    assert found["lower"] < 0.25 < found["upper"] < found["lower"] + 0.2 and found["verdict"] == "supported"
    assert result.corrected_by == "validated rows" and "least" not in found


def test_with_every_chart_read_the_record_plays_no_part():
    table = people(by_event=True, n=1_000)
    found = contrast(crude(table, {"validated_action": "true"}))
    exact = contrast(crude(table.assign(a=table["true"]), record="exact"))
    assert found[["difference", "se"]].tolist() == pytest.approx(exact[["difference", "se"]].tolist())


def test_charts_that_happen_to_show_few_errors_do_not_narrow_the_interval():
    table = people().assign(y=np.random.default_rng(1).normal(size=6_000))
    table["chart"] = table["true"].where(table["u"] < 0.05)
    lucky = table.assign(
        chart=table["chart"].mask(table["chart"].notna() & (table["y"].abs() > 0.8), table["a"])
    )
    roles = {"validated_action": "chart", "validation_chance": 0.05}
    assert contrast(crude(lucky, roles))["se"] > 0.6 * contrast(crude(table, roles))["se"]


def test_a_validated_outlier_stands_for_itself_and_a_note_says_so():
    table = people().assign(y=lambda own: own["true"] + np.random.default_rng(1).normal(size=len(own)))
    table["chart"] = table["true"].where(table["u"] < 0.05)
    table.loc[table["chart"].first_valid_index(), "y"] = 300
    result = crude(table, {"validated_action": "chart"})
    exact = contrast(crude(table.assign(a=table["true"]), record="exact"))
    assert contrast(result)["difference"] == pytest.approx(exact["difference"], abs=0.25)
    assert any("stand for fewer others" in note for note in result.notes)


def test_a_second_record_narrows_the_two_phase_interval():
    table = people()
    table["chart"] = table["true"].where(table["u"] < 0.08)
    table["second"] = table["true"] ^ (np.random.default_rng(1).random(len(table)) < 0.02)
    alone, helped = (
        contrast(crude(table, {"validated_action": "chart", **roles}))
        for roles in ({}, {"second_record": "second"})
    )
    assert helped["se"] < 0.7 * alone["se"]


def over_time(world, action, columns=None, **options):
    log = world.log(world.simulate(0), action, **columns or {})
    return unseen.evaluate(log, ARMS, **world.question | QUICK | options)


def agrees(found, exact):
    return abs(found["difference"] - exact["difference"]) < 3 * found["se"]


def test_whole_subjects_reveal_a_history_and_single_rows_say_that_they_cannot():
    world = MemoryWorld("builds", n_subjects=3_000)
    exact = contrast(over_time(world, "true_action", record="exact"))
    result = over_time(world, "differential", {"validated_action": "subject_chart"})
    assert agrees(contrast(result), exact) and contrast(result)["verdict"] == "supported" and result.history
    by_rows = contrast(over_time(world, "differential", {"validated_action": "row_chart"}))
    assert (by_rows["verdict"], by_rows["check_id"]) == ("weak", "record.history")


def test_the_chance_of_a_whole_subject_cannot_differ_between_its_rows():
    world = MemoryWorld(n_subjects=300)
    table = world.simulate(0).assign(chance=lambda own: expit(own["x"]))
    log = world.log(table, "a", validated_action="subject_chart", validation_chance="chance")
    with pytest.raises(unseen.InputError, match="differs between the rows"):
        unseen.evaluate(log, ARMS, **world.question | QUICK)


def test_the_previous_action_is_the_true_one_and_lasting_errors_are_noticed():
    world, columns = MemoryWorld("rebound"), {"previous_action": True}
    exact = contrast(over_time(world, "true_action", columns, record="exact"))
    found, lasting = (
        over_time(world, record, columns, error_rates=RECORD_RATES, errors="random")
        for record in ("a", "lasting")
    )
    assert agrees(contrast(found), exact) and contrast(found)["verdict"] == "supported"
    spanned = contrast(over_time(world, "lasting", columns, error_rates=RECORD_RATES))
    assert spanned["lower"] < exact["difference"] < spanned["upper"]
    assert spanned["lower"] <= contrast(lasting)["lower"]


@pytest.mark.parametrize("persistence", [0, 0.6])
def test_the_pairs_matrix_is_that_of_a_record_that_repeats_itself(persistence):
    rng = np.random.default_rng(0)
    before, now = rng.integers(2, size=(2, 200_000))
    first, fresh = (1 * (rng.random(len(now)) < RATES[own, 1]) for own in (before, now))
    second = np.where((before == now) & (rng.random(len(now)) < persistence), first, fresh)
    seen = pd.crosstab(2 * before + now, 2 * first + second, normalize="index")
    assert pair_matrix(RATES, RATES, persistence) == pytest.approx(seen.to_numpy(), abs=0.01)


def _hidden(world, whole, seed=0):
    table = world.simulate(0.2, seed)
    chosen = table["id"] % 4 == 0 if whole else np.random.default_rng(1).random(len(table)) < 0.25
    table["chart"] = table["true_action"].where(chosen)
    return world.log(table, validated_action="chart"), world.log(table, "true_action")


def _with_dropout():
    table = graded_ward().simulate_deaths(0, 800, 0.05)
    table["chart"] = table["true_action"].where(table["id"] % 3 == 0)
    roles = {"state": list(graded_ward().states), "terminal": "end", "outcome": "died"}
    return (
        unseen.Transitions.from_frame(table, "id", "t", action="a", validated_action="chart", **roles),
        unseen.Transitions.from_frame(table, "id", "t", action="true_action", **roles),
    )


@pytest.mark.parametrize(
    ("logs", "policy", "options"),
    [
        (lambda: _hidden(ThreeActions(), True), 2, {"gamma": 0.7}),
        (lambda: _hidden(ThreeActions(), False), 2, {"gamma": 0.7, "q_learner": Ridge()}),
        (lambda: _hidden(Typed(), False), 1, {"n_types": 2, "personalise": False}),
        (_with_dropout, unseen.Shift(3), {"horizon": 3}),
    ],
    ids=["three actions for ever", "a user's learner", "types", "a shift with censoring"],
)
def test_charts_give_the_exact_records_answer_to_any_question(logs, policy, options):
    wrong, right = logs()
    found, exact = (
        unseen.evaluate(log, {"p": policy}, record=record, **QUICK | options).estimates.iloc[0]
        for log, record in ((wrong, "uncertain"), (right, "exact"))
    )
    assert abs(found["value"] - exact["value"]) < 2 * found["se"] < 8 * exact["se"]
    assert found["verdict"] != "violated"


def test_a_diverged_correction_is_no_estimate_and_is_not_blamed_on_overlap():
    table = people().assign(y=lambda own: own["a"])
    result = crude(table, error_rates=RATES, errors="random")
    assert result.estimates[["value", "lower", "upper"]].isna().all(axis=None)
    assert result.contrasts[["difference", "ratio"]].isna().all(axis=None)
    assert set(result.estimates["check_id"]) == {"record.diverged"}


def test_the_interval_is_close_to_fiellers_for_a_ratio_of_means():
    rng = np.random.default_rng(0)
    below = rng.normal(1, 1.5, 400)
    above = 3 * below + 2 * (below - 1) + rng.normal(size=400)
    ratio = above.sum() / below.sum()
    sources = np.outer([1, 0, 0], (above - ratio * below) / below.sum())
    found = Estimate(
        np.array([ratio]), sources, np.zeros((2, 0)), 399, denominator=(below - below.mean()) / below.sum()
    )
    for bound in found.interval(0.95):
        statistic = (above - bound * below).mean() / (above - bound * below).std(ddof=1) * 20
        assert abs(statistic) == pytest.approx(student.ppf(0.975, 399), rel=0.02)
