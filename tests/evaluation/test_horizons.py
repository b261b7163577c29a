"""Values by a horizon, against a chain that is solved exactly and against a plain loop."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression

import unseen
from unseen import InputError, Shift, Transitions
from unseen.storage import load, save
from unseen.worlds.fading import HORIZON, RECORD_RATES, FadingWorld
from unseen.worlds.graded import graded_ward

STEPS, LIVING, DEAD = 4, 3, 3
RNG = np.random.default_rng(14)
USUAL = RNG.uniform(0.25, 0.75, size=(STEPS + 2, LIVING))
HAZARD = RNG.uniform(0.02, 0.3, size=(STEPS + 2, LIVING, 2, 1))
MOVES = np.concatenate(
    [RNG.dirichlet(np.ones(LIVING), size=(STEPS + 2, LIVING, 2)) * (1 - HAZARD), HAZARD], axis=3
)
GAINS = RNG.normal(size=(STEPS + 2, LIVING, 2))
"""Everything about the chain changes with the step."""
POLICIES = {
    "always": 1,
    "by step": "s > 0 if step < 2 else 0",
    "more": Shift(odds=3),
    "sick": "1 if s == 2 else usual",
    "usual": "usual",
}


def treats(policy, step):
    s, b = np.arange(LIVING), USUAL[step]
    return {
        "always": np.ones(LIVING),
        "by step": (s > 0) * (step < 2),
        "more": 3 * b / (3 * b + 1 - b),
        "sick": np.where(s == 2, 1, b),
        "usual": b,
    }[policy]


def solved(policy, gamma=1.0, after_death=0.0, steps=STEPS, start=None):
    """After each step, the risk of death and the sum of gains. Usual care follows the policy's steps."""
    alive, risks, sums, total = np.full(LIVING, 1 / LIVING) if start is None else start, [], [], 0.0
    for step in range(steps):
        p = treats(policy if step < STEPS else "usual", step)
        taken = alive[:, None] * np.column_stack([1 - p, p])
        total += gamma**step * ((taken * GAINS[step]).sum() + after_death * (1 - alive.sum()))
        alive = np.einsum("sa,san->n", taken, MOVES[step])[:LIVING]
        risks, sums = [*risks, 1 - alive.sum()], [*sums, total]
    return np.array(risks), np.array(sums)


@cache
def cohort(n=12_000, seed=0):
    rng, rows = np.random.default_rng(seed), []
    who, s = np.arange(n), rng.integers(LIVING, size=n)
    for step in range(STEPS + 2):
        a = 1 * (rng.random(len(s)) < USUAL[step, s])
        after = (rng.random(len(s))[:, None] > MOVES[step, s, a].cumsum(axis=1)[:, :-1]).sum(axis=1)
        gain = GAINS[step, s, a] + rng.normal(size=len(s))
        rows.append(
            pd.DataFrame({"id": who, "t": step, "s": s, "a": a, "gain": gain, "died": 1 * (after == DEAD)})
        )
        who, s = who[after != DEAD], after[after != DEAD]
    table = pd.concat(rows).sort_values(["id", "t"], ignore_index=True)
    wrong = rng.random((2, len(table))) < np.array([[0.1, 0.25], [0.05, 0.2]])[:, table["a"]]
    table = table.assign(chart=table["a"] ^ wrong[0], second=table["a"] ^ wrong[1], u=rng.random(len(table)))
    table["z"] = 1.5 * table["a"] + rng.normal(size=len(table))
    return table.assign(ever=table.groupby("id")["died"].transform("max"))


def log_of(table, action="a", reward="died", **options):
    return Transitions.from_frame(table, "id", "t", ["s"], action, reward, terminal="died", **options)


def after(table, flags):
    return flags.groupby(table["id"]).cumsum() > flags


def run(log, policies=POLICIES, **options):
    return unseen.evaluate(log, policies, **{"horizon": STEPS, "n_folds": 2, "record": "exact"} | options)


def assert_near(rows, truth, most_se):
    """``truth`` takes a row. A bound on the standard error keeps a wide interval from passing."""
    errors = np.array([row.value - truth(row) for row in rows.itertuples()])
    assert len(rows) and (np.abs(errors) < 3.5 * rows["se"]).all() and (rows["se"] < most_se).all()


@pytest.fixture(scope="module")
def risks():
    return run(log_of(cohort()), estimators=["drl", "fqe", "mis", "sis"])


def test_every_step_of_every_curve_is_the_chains_risk(risks):
    assert list(risks.curve.columns) == ["policy", "estimator", "step", "value", "se", "lower", "upper"]
    assert len(risks.curve) == len(POLICIES) * 4 * STEPS and risks.is_risk and risks.gamma == 1
    assert_near(risks.curve, lambda row: solved(row.policy)[0][row.step], 0.02)
    assert_near(risks.usual_care_curve, lambda row: solved("usual")[0][row.step], 0.005)
    last = risks.curve[risks.curve["step"] == STEPS - 1].drop(columns="step").reset_index(drop=True)
    pd.testing.assert_frame_equal(last, risks.estimates[last.columns])
    assert set(risks.estimates.query("estimator == 'drl'")["verdict"]) == {"supported"}


def test_a_risk_has_a_ratio_and_its_events_are_counted(risks):
    row = risks.contrasts.query("policy == 'always' and versus == 'by step' and estimator == 'drl'").iloc[0]
    assert row["ratio_lower"] < solved("always")[0][-1] / solved("by step")[0][-1] < row["ratio_upper"]
    values, parts = risks.estimates.query("estimator == 'drl'")["value"].to_numpy(), risks.influence["drl"]
    of_log = np.linalg.norm(parts[0] / values[0] - parts[1] / values[1])
    assert np.log(row["ratio_upper"] / row["ratio"]) == pytest.approx(1.96 * of_log, rel=0.05)
    by_step = cohort().query("t < @STEPS").groupby("t")["died"]
    assert risks.follow_up["events"].tolist() == by_step.sum().tolist()
    assert (
        risks.follow_up["episodes"].tolist() == by_step.size().tolist() and not risks.follow_up["lost"].any()
    )


def test_a_result_with_a_curve_is_saved_whole(risks, tmp_path):
    save(risks, tmp_path / "result")
    again = load(type(risks), tmp_path / "result")
    pd.testing.assert_frame_equal(again.curve, risks.curve, check_dtype=False)
    assert (again.horizon, again.following_usual_care) == (STEPS, ("more", "sick", "usual"))


def test_a_terminal_reward_accrues_until_the_horizon_and_is_discounted():
    result = run(
        log_of(cohort(), reward="gain", terminal_reward=-3.0), gamma=0.8, estimators=["drl", "mis", "sis"]
    )
    assert_near(result.curve, lambda row: solved(row.policy, 0.8, -3.0)[1][row.step], 0.15)
    assert not result.is_risk and "ratio" not in result.contrasts
    assert result.total_weight == pytest.approx(1 + 0.8 + 0.64 + 0.512)


@pytest.mark.parametrize(
    ("columns", "options"),
    [
        ({}, {"estimators": ["corrected"], "error_rates": [[0.9, 0.1], [0.25, 0.75]]}),
        ({"second_record": "second"}, {"estimators": ["lure", "corrected"]}),
        ({"proxies": ["z"]}, {"estimators": ["lure", "posterior", "corrected"]}),
        ({"validated_action": "checked"}, {"estimators": ["corrected"]}),
    ],
)
def test_each_kind_of_record_gives_the_chains_risk(columns, options):
    table = cohort().assign(checked=lambda rows: rows["a"].where(rows["u"] < 0.1))
    result = run(log_of(table, "chart", **columns), record="uncertain", **options)
    assert_near(result.curve, lambda row: solved(row.policy)[0][row.step], 0.04)
    assert "violated" not in set(result.estimates["verdict"])


def test_an_outcome_long_after_the_horizon_has_usual_care_in_between():
    table = cohort().query("t < @STEPS")
    result = run(log_of(table, reward=None, outcome="ever"), horizon=None, estimators=["drl", "mis", "sis"])
    assert result.horizon == STEPS and result.has_outcome and set(result.curve["step"]) == {STEPS - 1}
    assert_near(result.estimates, lambda row: solved(row.policy, steps=STEPS + 2)[0][-1], 0.03)
    assert result.usual_care["value"].iloc[0] == pytest.approx(
        table.groupby("id")["ever"].max().mean(), abs=1e-3
    )
    longer = run(log_of(cohort(), reward=None, outcome="ever"), estimators=["drl"])
    assert_near(longer.estimates, lambda row: solved(row.policy, steps=STEPS + 2)[0][-1], 0.02)


@pytest.mark.parametrize("action", ["a", "chart"])
@pytest.mark.parametrize("way", ["after the step", "within the step", "with its outcome"])
def test_censoring_that_follows_the_state_and_the_true_action_is_undone(way, action):
    table = cohort()
    leaves = table["u"] < 0.05 + 0.1 * table["s"] + 0.2 * table["a"]
    if way != "within the step":
        leaves &= table["died"] == 0

    table = table.assign(reward=table["died"].mask(leaves & (way == "within the step")))
    table = table.assign(died=table["died"] * ~leaves)[~after(table, leaves)]
    if way == "with its outcome":
        table = table.query("t < @STEPS").assign(
            ever=lambda rows: rows.groupby("id")["died"].transform("max")
        )
        table["ever"] = table["ever"].mask(
            (leaves & (cohort()["t"] < STEPS - 1)).groupby(cohort()["id"]).transform("any")
        )
    roles = {"reward": None, "outcome": "ever"} if way == "with its outcome" else {"reward": "reward"}
    rates = {"record": "uncertain", "estimators": ["corrected"], "error_rates": [[0.9, 0.1], [0.25, 0.75]]}
    result = run(log_of(table, action, **roles), **rates if action == "chart" else {})
    assert_near(result.curve, lambda row: solved(row.policy)[0][row.step], 0.045)
    assert result.follow_up["lost"].iloc[0] == leaves[cohort()["t"] == 0].sum()
    if action == "a":
        assert_near(result.usual_care_curve, lambda row: solved("usual")[0][row.step], 0.01)
        crude = table.query("t < @STEPS").groupby("id")["died"].max().mean()
        assert crude < result.usual_care["lower"].iloc[0]


def test_the_estimate_is_a_plain_loop_over_the_formula():
    rates, gamma, odds = np.array([[0.9, 0.1], [0.25, 0.75]]), 0.9, 3
    log = log_of(cohort(1_000, 1), "chart", "gain", terminal_reward=-1.0)
    options = {"record": "uncertain", "estimators": ["corrected"], "error_rates": rates, "n_repeats": 1}
    result = run(log, {"more": Shift(odds)}, gamma=gamma, errors="random", **options)
    fitted = result.predictions("more", "corrected").merge(
        cohort(1_000, 1), left_on=["subject", "step"], right_on=["id", "t"]
    )

    terms = []
    for _, episode in fitted.groupby("subject"):
        total, next_value = 0.0, 0.0
        for row in episode[::-1].itertuples():
            q, b, h = (row.q_0, row.q_1), row.propensity_1, np.linalg.inv(rates)[int(row.chart)]
            p = odds * b / (odds * b + 1 - b)
            onward = gamma * next_value - row.died * sum(gamma**j for j in range(1, STEPS - row.t))
            term = sum(h[a] * [(1 - p) / (1 - b), p / b][a] * (row.gain + onward - q[a]) for a in (0, 1))
            term += (q[1] - q[0]) * odds / (odds * b + 1 - b) ** 2 * (h[1] - b)
            total, next_value = total + row.state_ratio * term, (1 - p) * q[0] + p * q[1]
        terms.append(next_value + total)
    row = result.estimates.iloc[0]
    assert len(terms) == 1_000 and row["value"] == pytest.approx(np.mean(terms), rel=1e-9)
    assert row["se"] == pytest.approx(np.std(terms) / np.sqrt(len(terms)), rel=0.05)


def test_a_shift_is_valued_where_always_has_no_overlap():
    rng = np.random.default_rng(2)
    x = rng.integers(2, size=4_000)
    a = x * (rng.random(len(x)) < 0.5)
    table = pd.DataFrame({"x": x, "a": a, "y": x + 2 * a + rng.normal(size=len(x))})
    log = Transitions.from_frame(table, None, None, ["x"], "a", outcome="y")
    rows = unseen.evaluate(log, {"always": 1, "more": Shift(3)}, record="exact").estimates.set_index("policy")
    assert rows.loc["always", ["verdict", "check_id"]].tolist() == ["violated", "overlap.unsupported"]
    assert rows.loc["more", "verdict"] == "supported"
    # Kennedy's influence function. Without the term for the fitted behaviour, its spread is a tenth less.
    p, b, q = 0.75 * x, 0.5 * x, x + 2 * a
    influence = np.where(a, 1.5, 1 - 0.5 * x) * (table["y"] - q) + x + 2 * p + 2 * 0.75 * x * (a - b)
    assert rows.loc["more", "se"] == pytest.approx(influence.std() / np.sqrt(len(x)), rel=0.02)
    assert rows.loc["more", "value"] == pytest.approx(influence.mean(), abs=0.2 * rows.loc["more", "se"])


def test_a_shift_of_an_endless_sum_is_the_solved_one():
    world, policies = graded_ward(), {"more": Shift(3), "low": "1 if pressure < 2 else usual"}
    result = unseen.evaluate(
        world.log(world.simulate(3, 1_500), "true_action"), policies, record="exact", n_folds=2
    )
    assert_near(result.estimates, lambda row: world.true_value(policies[row.policy]), 1.5)
    assert result.curve.empty and result.horizon is None and result.total_weight == pytest.approx(10)


def test_missing_outcomes_are_weighted_for_and_a_group_that_has_none_is_unsupported():
    rng = np.random.default_rng(3)
    x, a = rng.integers(2, size=(2, 6_000))
    table = pd.DataFrame({"x": x, "a": a, "y": 3 * x * a + rng.normal(size=len(x))})

    def always(seen):
        log = Transitions.from_frame(
            table.assign(y=table["y"].where(seen)), None, None, ["x"], "a", outcome="y"
        )
        return unseen.evaluate(log, {"always": 1}, record="exact", n_folds=2)

    whole, part = always(x >= 0), always(rng.random(len(x)) < 0.9 - 0.6 * x)
    assert_near(part.estimates, lambda row: 1.5, 0.05)
    assert_near(part.usual_care, lambda row: 0.75, 0.04)
    assert part.overlap["max_weight"].iloc[0] > 2.5 * whole.overlap["max_weight"].iloc[0]
    assert always(x == 0).estimates["check_id"].iloc[0] == "overlap.unsupported"


def test_a_rare_risk_stays_within_its_bounds_and_is_doubted():
    rng = np.random.default_rng(4)
    table = pd.DataFrame(
        {"x": rng.normal(size=400), "a": np.arange(400) % 2, "y": np.isin(np.arange(400), [0, 2, 4, 7])}
    )
    log = Transitions.from_frame(table, None, None, ["x"], "a", outcome="y")
    rows = unseen.evaluate(log, {"always": 1, "never": 0}, record="exact").estimates
    assert (rows["lower"] == 0).all() and (rows["upper"] > rows["value"]).all()
    assert set(rows["check_id"]) == {"overlap.effective_events"}


def test_given_starts_and_a_users_learner_work_under_a_horizon():
    log, policies = log_of(cohort()), {"always": 1, "more": Shift(3)}
    result = run(log, policies, initial_states=pd.DataFrame({"s": [2]}))
    assert_near(result.curve, lambda row: solved(row.policy, start=np.eye(LIVING)[2])[0][row.step], 0.025)
    plain, learned = (
        run(log, policies, curve=False, q_learner=learner) for learner in (None, LinearRegression())
    )
    assert_near(learned.estimates, lambda row: solved(row.policy)[0][-1], 0.02)
    assert not np.allclose(plain.estimates["value"], learned.estimates["value"], atol=1e-6)


def test_the_map_under_a_horizon_is_evaluate_at_those_rates():
    log, policies = log_of(cohort(3_000, 2), "chart"), {"always": 1, "less": Shift(1 / 3)}
    grid = unseen.sensitivity_analysis(
        log, policies, n_folds=2, horizon=STEPS, miss_rates=[0.25], false_rates=[0.1]
    ).grid
    point = grid.query("miss_rate == 0.25 and false_rate == 0.1").iloc[0]
    options = {"record": "uncertain", "estimators": ["corrected"], "error_rates": [[0.9, 0.1], [0.25, 0.75]]}
    row = run(log, policies, **options).contrasts.iloc[0]
    assert point[["difference", "se"]].tolist() == pytest.approx(row[["difference", "se"]].tolist())
    assert point["verdict"] == row["verdict"]


def test_two_types_with_a_fading_effect_and_a_wrong_record():
    world, policies = FadingWorld(2), {"always": 1, "less": Shift(1 / 3)}
    result = unseen.evaluate(
        world.log(world.simulate(5, 600)),
        policies,
        estimators=["lure", "posterior", "corrected"],
        error_rates=RECORD_RATES,
        n_types=2,
        n_folds=2,
        horizon=HORIZON,
    )
    truths = {name: world.true_curve(policy, 50_000)[0] for name, policy in policies.items()}
    assert_near(result.curve, lambda row: truths[row.policy][row.step], 1.0)
    best = world.true_curve(lambda states: 1 - states["type"], 50_000)[0][-1]
    known, usable, _ = result.types.personalised.itertuples()
    assert abs(known.value - best) < 3.5 * known.se and truths["always"][-1] < usable.value < known.value


@pytest.mark.parametrize(
    ("roles", "options", "message"),
    [
        ({}, {"estimators": ["drl", "lstd"]}, "`lstd` .* no meaning under a horizon"),
        ({}, {"horizon": 9}, "no episode has more than 6 step.*Set horizon to 6 or less"),
        ({}, {"horizon": None, "gamma": 1}, "set horizon"),
        ({}, {"horizon": None}, "reads the step.*Set a horizon"),
        ({}, {"horizon": 0}, "horizon is 0"),
        ({"reward": None, "outcome": "ever"}, {"gamma": 0.9}, "an outcome is not discounted"),
    ],
)
def test_a_question_that_has_no_answer_is_refused_with_its_remedy(roles, options, message):
    with pytest.raises(InputError, match=message):
        run(log_of(cohort(1_000, 1), **roles), **options)


def test_deaths_that_are_not_flagged_as_ends_are_refused():
    log = Transitions.from_frame(cohort(1_000, 1), "id", "t", ["s"], "a", "died")
    with pytest.raises(InputError, match="Name the event's column as `terminal` too"):
        run(log)
    with pytest.raises(InputError, match="nothing about a question with a horizon"):
        unseen.rehearse(log, 1.0, horizon=STEPS)
