"""The past: its summaries against plain loops, and values where it matters against the worlds' own."""

from functools import cache

import numpy as np
import pandas as pd
import pytest

import unseen
from unseen.evaluation.cumulative import LEAST_FOLLOWERS
from unseen.evaluation.followed import follow
from unseen.evaluation.history.columns import with_history, with_rule_columns
from unseen.evaluation.history.past import Past
from unseen.evaluation.learners.chain import TiedRidge
from unseen.evaluation.learners.logistic import MANY_CATEGORIES, fit_softmax
from unseen.evaluation.learners.ridge import DESIGN, FREE, OFF, Penalty
from unseen.evaluation.numerics import FeatureMatrix, one_hot
from unseen.expression import PAST_VARIABLES
from unseen.storage import load, save
from unseen.worlds.hidden_actions import Typed
from unseen.worlds.memory import RECORD_RATES, MemoryWorld

pytestmark = pytest.mark.filterwarnings("ignore:Rows left out")

QUICK = {"n_folds": 2, "n_repeats": 1}
ARMS = {"always": 1, "never": 0}
WRONG = {"errors": "random", "estimators": ["corrected"], "error_rates": RECORD_RATES}
BUILDS, LATE = MemoryWorld("builds"), MemoryWorld(late_confounder=0.5)


def run(world, policy=1, options=None, **columns):
    log = world.log(world.simulate(0), "a" if options is WRONG else "true_action", **columns)
    options = options or {"record": "exact"}
    return unseen.evaluate(log, {"policy": policy, "never": 0}, **QUICK, **world.question, **options)


@cache
def true_value(world, policy):
    return world.true_value(policy, 30_000)[0]


def true_contrast(world, policy):
    return true_value(world, policy) - true_value(world, 0)


def assert_right(result, world, policy=1):
    row, truth = result.contrasts.iloc[0], true_contrast(world, policy)
    assert row["verdict"] == "supported", row["reason"]
    assert row["difference"] == pytest.approx(truth, abs=3 * row["se"]) and row["se"] < 0.4


def ragged(seed):
    """Three actions, episodes of any length, stale values, and some records missing."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame([(i, t) for i in range(60) for t in range(rng.integers(1, 11))], columns=["id", "t"])
    table["x"] = pd.Series(rng.normal(size=len(table))).mask(rng.random(len(table)) < 0.4).ffill().fillna(0)
    table["a"] = np.where(rng.random(len(table)) < 0.05, np.nan, rng.integers(3, size=len(table)))
    return table.assign(r=rng.normal(size=len(table)))


def followed(table, horizon=8):
    return follow(unseen.Transitions.from_frame(table, "id", "t", ["x"], "a", "r"), horizon)


@pytest.mark.parametrize("seed", range(3))
def test_the_summaries_are_those_of_a_plain_loop(seed):
    table = ragged(seed)
    log = with_rule_columns(followed(table), PAST_VARIABLES)
    summaries = {own.name: own.now(log) for group in Past.of(log).treatment for own in group}
    for i, (subject, step) in enumerate(zip(log.subject, log.step, strict=True)):
        before = table["a"][table["id"] == subject].to_list()[:step]
        held = next((n for n, a in enumerate(before[::-1]) if a != before[-1]), step)
        expected = {
            "previous_action": before[-1] if step else -1,
            "steps_treated": np.sign(before).sum(),
            "steps_since_change": np.nan if held < step and np.isnan(before[-1 - held]) else held,
        }
        assert log.state.iloc[i][list(expected)].to_dict() == pytest.approx(expected, nan_ok=True)
        if not np.isnan(before).any():
            fading = sum(a * 0.5 ** (n / 2) for n, a in enumerate(before[::-1])) * (1 - 0.5**0.5)
            assert summaries["dose, fading by half in 2 steps"][i] == pytest.approx(fading / 2)
            assert summaries["action 2, in total"][i] == before.count(2)
            assert summaries["dose, 3 steps before"][i] == (before[-3] / 2 if step >= 3 else 0)
            assert summaries["dose, at the first step"][i] == (before[0] / 2 if step else 0)


def test_the_nadir_is_the_lowest_value_so_far():
    table = ragged(0).fillna(0).assign(x=lambda own: np.sin(own.index.to_numpy() ** 2))
    log = followed(table)
    (nadir,) = (own for own in Past.of(log).values[0] if own.name == "x, lowest so far")
    lowest = log.state["x"].groupby(log.episode).cummin()
    found = pd.Series(nadir.now(log))  # on the learners' scale
    assert found[log.step > 0].rank().to_list() == lowest[log.step > 0].rank().to_list()


@pytest.mark.parametrize("horizon", [8, None])
def test_no_summary_reads_its_own_step_or_a_later_one(horizon):
    table = ragged(0).fillna(0)
    later = table["t"] >= 4
    other = table.assign(
        a=table["a"].mask(later, 2 - table["a"]),
        r=table["r"] + later,
        x=table["x"].mask(table["t"] > 4, -table["x"]),
    )
    log, changed = followed(table, horizon), followed(other, horizon)
    past = Past.of(log)
    assert past.stale and past.values
    for own in (
        own for group in (*past.treatment, *past.stale, *past.values, *past.products) for own in group
    ):
        assert own.now(log)[log.step <= 4] == pytest.approx(own.now(changed)[log.step <= 4], abs=1e-9), (
            own.name
        )


@pytest.mark.parametrize(
    "world",
    [
        BUILDS,
        MemoryWorld("wears off"),
        MemoryWorld("delayed", horizon=None),
        MemoryWorld(stale=0.5),
        MemoryWorld(nadir=0.6),
        LATE,
        MemoryWorld(late_confounder=1.0, is_guided_late=False),
    ],
    ids=str,
)
def test_an_exact_record_gives_the_right_value_whatever_the_memory(world):
    result = run(world)
    assert result.history
    assert_right(result, world)


def test_an_outcome_that_follows_the_first_action_alone():
    rng, rows = np.random.default_rng(0), np.arange(6_000)
    table = pd.DataFrame({"id": rows // 3, "t": rows % 3, "x": rng.normal(size=6_000)})
    table["a"] = rng.integers(2, size=6_000)
    table["y"] = np.repeat(2 * table["a"].to_numpy()[::3] + rng.normal(0, 0.5, 2_000), 3)
    log = unseen.Transitions.from_frame(table, "id", "t", ["x"], "a", outcome="y")
    row = unseen.evaluate(log, ARMS, record="exact", **QUICK).contrasts.iloc[0]
    assert row["difference"] == pytest.approx(2, abs=3 * row["se"]) and row["se"] < 0.1
    assert row["verdict"] == "supported"


@pytest.mark.parametrize("horizon", [8, None])
def test_a_past_that_only_guides_the_treatment_is_left_out_unless_it_defines_usual_care(horizon):
    world = MemoryWorld(horizon=horizon)
    log = follow(world.log(world.simulate(0)), horizon)
    assert with_history(log).history == ()
    assert with_history(log, follows_usual_care=True).history == ("treated, 1 step before",)


@pytest.mark.parametrize(
    ("policy", "columns"),
    [
        ("1 if steps_treated < 4 else 0", {}),
        ("1 if previous_action == 1 or step >= 2 else usual", {}),
        ("previous_action == 1 or (x < 0 and x_lag1 < 0)", {"lags": {"x": 1}}),
        ("0 if previous_action == 0 or (previous_action == 1 and steps_since_change >= 3) else 1", {}),
        (unseen.Shift(3), {}),
    ],
)
def test_policies_that_read_the_past(policy, columns):
    assert_right(run(BUILDS, policy, **columns), BUILDS, policy)


def test_a_function_is_shown_only_the_past_that_it_asks_for():
    def by_frame(states):
        assert list(states) == ["x", "z", "step"]
        return states["x"] < 0

    world = MemoryWorld("builds", n_subjects=400)
    policies = {"a": lambda s: s.steps_treated < 4, "b": "steps_treated < 4", "c": by_frame}
    starts = pd.DataFrame({"x": [0.0], "z": 0.0})
    result = unseen.evaluate(
        world.log(world.simulate(0)),
        policies,
        record="exact",
        initial_states=starts,
        **QUICK,
        **world.question,
    )
    assert len(result.history) > 1 and result.estimates["value"][0] == result.estimates["value"][1]


def test_complete_cumulative_weights_are_those_of_a_plain_product(tmp_path):
    world = MemoryWorld("builds", horizon=4)
    table = world.simulate(0).sort_values(["id", "step"], ignore_index=True)
    result = unseen.evaluate(world.log(table, previous_action=True), ARMS, record="exact", horizon=4, **QUICK)
    rows, start = (result.predictions("always", "drl", per=per) for per in ("transition", "episode"))
    ratios = (rows["indicator_1"] / rows["propensity_1"]).to_numpy().reshape(-1, 4)
    before = np.cumprod(np.column_stack([np.ones(len(ratios)), ratios[:, :-1]]), axis=1)
    residuals = (rows["reward"] + rows["next_value"] - rows["q_1"]).to_numpy().reshape(-1, 4)
    plain = (
        start["start_value"].mean() + (before / before.mean(axis=0) * ratios * residuals).sum(axis=1).mean()
    )
    found = result.cumulative_weights
    assert found["is_complete"].all() and found["value"][0] == pytest.approx(plain, abs=0.02 * found["se"][0])
    assert found["value"][2] == pytest.approx(found["value"][0] - found["value"][1])

    still = table.groupby("id")["true_action"].cumprod().groupby(table["step"]).sum()
    assert result.followers.query("policy == 'always'")["episodes"].to_list() == still.to_list()
    save(result, tmp_path / "result")
    stored = load(type(result), tmp_path / "result")
    assert stored.history == result.history and stored.followers.equals(result.followers)


def test_the_advice_mends_predictions_that_forget_the_past():
    log, options = BUILDS.log(BUILDS.simulate(0), previous_action=True), QUICK | BUILDS.question
    forgetful = unseen.evaluate(log, ARMS, estimators=["drl"], **options)  # a wrong record gets no history
    given = {name: forgetful.predictions(name, "drl") for name in ARMS}
    result = unseen.evaluate(log, ARMS, record="exact", predictions=given, **options)
    assert tuple(result.contrasts.iloc[0][["verdict", "check_id"]]) == ("violated", "heterogeneity.history")
    assert "Quote the value by cumulative weights" in " ".join(result.diagnostics["advice"])
    row, truth = result.cumulative_weights.iloc[-1], true_contrast(BUILDS, 1)
    assert row["is_complete"] and row["value"] == pytest.approx(truth, abs=3 * row["se"])
    assert truth - result.contrasts["difference"][0] > 3 * row["se"]


def test_a_late_effect_whose_sign_follows_the_state():
    world = MemoryWorld(late_modifier=0.5, habit=0.5, horizon=4)
    result = run(world, "z > 0")
    assert "z when treated, 1 step before" in result.history
    assert_right(result, world, "z > 0")


def test_a_past_that_only_tells_the_types_apart_is_left_out():
    assert (
        with_history(follow(Typed().log(Typed().simulate(0.0, 0), action="true_action"), None)).history == ()
    )


def test_a_benefit_that_builds_is_not_taken_for_types():
    assert run(BUILDS, options={"record": "exact", "n_types": "auto"}).types.n_types == 1


def test_weights_reach_back_only_while_enough_follow():
    result = run(MemoryWorld(habit=0, n_subjects=600))
    assert result.followers.query("step == 7")["episodes"].max() < LEAST_FOLLOWERS
    assert not result.cumulative_weights["is_complete"].any()
    assert "part of the way" in result.diagnostics.query("id == 'heterogeneity.history'")["meaning"].iloc[0]


def test_followers_events_are_counted():
    table = pd.DataFrame({"id": np.arange(400) // 2, "t": np.arange(400) % 2, "x": np.sin(np.arange(400))})
    table["a"] = np.random.default_rng(0).integers(2, size=400)
    table["died"] = (table["t"] == 1) & (table["id"] % 3 == 0)
    log = unseen.Transitions.from_frame(table, "id", "t", ["x"], "a", "died", terminal="died")
    last = unseen.evaluate(log, {"never": 0}, record="exact", horizon=2, **QUICK).followers.iloc[-1]
    untreated = table.groupby("id").filter(lambda own: not own["a"].any())
    assert (last["episodes"], last["events"]) == (len(untreated) / 2, untreated["died"].sum())


@pytest.mark.parametrize("world", [BUILDS, MemoryWorld(stale=0.5), LATE], ids=str)
def test_a_wrong_record_is_not_supported_where_the_past_matters(world):
    result = run(world, options=WRONG)
    assert not result.history and result.cumulative_weights.empty
    assert tuple(result.contrasts.iloc[0][["verdict", "check_id"]]) == ("weak", "record.history")
    advice = result.diagnostics.query("id == 'record.history'")["advice"].iloc[0]
    assert ("lags: {'z': 2}" in advice) == (world is LATE) and "Validate whole subjects" in advice
    assert any("carried forward" in note for note in result.notes) == (world.stale > 0)


def test_a_wrong_record_stays_supported_with_a_habit_or_with_the_lags_that_were_advised():
    assert_right(run(MemoryWorld(), options=WRONG), MemoryWorld())
    assert_right(run(LATE, options=WRONG, lags={"z": 2}), LATE)


@pytest.mark.parametrize("unit", [1e-5, 1e6])
def test_the_units_change_nothing(unit):
    world = MemoryWorld(stale=0.5, horizon=4)
    table = world.simulate(0)
    tables = table, table.assign(r=unit * table["r"], x=unit * table["x"])
    first, second = (with_history(follow(world.log(own), 4)).history for own in tables)
    assert first and first == second
    result = unseen.evaluate(world.log(tables[1], "a"), ARMS, **WRONG, **QUICK, **world.question)
    assert result.contrasts["check_id"][0] == "record.history"


def test_a_rule_that_reads_a_wrong_record_is_in_doubt():
    result = run(MemoryWorld(n_subjects=400), "steps_treated < 2", WRONG)
    assert result.diagnostics.query("id == 'record.previous_action'")["status"].to_list() == ["weak"]


@pytest.mark.parametrize("tie", [0.0, 30.0, OFF])
def test_actions_solved_one_at_a_time_are_as_if_solved_together(tie):
    rng, kinds, penalty = np.random.default_rng(0), np.array([FREE, DESIGN, DESIGN]), Penalty(3.0, tie=tie)
    x, right = rng.normal(size=(5, 3, 20)), rng.normal(size=(5, 3, 1))
    grams, together = x @ x.swapaxes(1, 2), penalty.matrix(kinds, 5)
    for a in range(5):
        together[3 * a : 3 * a + 3, 3 * a : 3 * a + 3] += grams[a]
    found = TiedRidge.of([penalty], kinds).solver(grams[None])(right[None])
    assert found.ravel() == pytest.approx(np.linalg.solve(together, right.ravel()), abs=1e-6)


def test_a_logistic_fit_with_many_categories_solves_its_score_equations():
    rng, k = np.random.default_rng(0), MANY_CATEGORIES + 4
    design = FeatureMatrix(np.vstack([np.ones(3_000), rng.normal(size=(3, 3_000))]))
    counts = one_hot(
        (rng.normal(size=(k, 4)) @ design.values + rng.gumbel(size=(k, 3_000))).argmax(axis=0), k
    )
    fit = fit_softmax(design, counts[None], penalty=np.full(4, 2.0))
    scores = (counts - fit.predict(design))[1:] @ design.values.T
    assert scores == pytest.approx(2 * fit.coefficients[0], abs=0.02)
