"""Every kind of record, nuisances that fit the data, and checks that measure harm."""

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize
from scipy.special import expit
from sklearn.dummy import DummyClassifier

import unseen
from unseen.evaluation.analyses.sensitivity import rates_if_correlated
from unseen.evaluation.followed import follow
from unseen.evaluation.learners.ridge import DESIGN, FREE, HalfSums, Penalty
from unseen.evaluation.measurement.further_views import FurtherViews, Views
from unseen.evaluation.measurement.rate_table import ViewTable, fit_table
from unseen.evaluation.measurement.survey import Survey
from unseen.evaluation.numerics import one_hot
from unseen.evaluation.settings import ModelSettings
from unseen.storage import load, save

pytestmark = pytest.mark.filterwarnings("ignore:Rows left out")

FIRST, SECOND = np.array([[0.95, 0.05], [0.2, 0.8]]), np.array([[0.97, 0.03], [0.24, 0.76]])
POLICIES, EFFECT = {"always": 1, "never": 0}, 3.0
CONTRAST = (EFFECT + 0.9 * 0.5 * 0.5 / (1 - 0.9 * 0.5)) / (1 - 0.9)
"""The action's own effect, and that through s, which it moves by a half and which then halves each step."""


def table(seed=0, n=600, steps=10, selectivity=1.2, lag=0.0, trait=0.0):
    rng = np.random.default_rng(seed)
    (s, x, own), before, parts = rng.normal(size=(3, n)), np.zeros(n), []
    for t in range(steps):
        action, noise = (rng.random(n) < expit(selectivity * s)) * 1, rng.normal(size=n)
        reward = EFFECT * action + s / 2 + 0.3 * x + trait * own + noise
        then = (
            s / 2 + lag * before + (action - 0.5) / 2 + 0.7 * rng.normal(size=n),
            x / 2 + rng.normal(size=n),
        )
        columns = {"s": s, "x": x, "true": action, "r": reward, "noise": noise, "s2": then[0], "x2": then[1]}
        parts.append(pd.DataFrame({"id": range(n), "t": t, **columns}))
        before, (s, x) = s, then
    frame = pd.concat(parts, ignore_index=True)
    first, second, chance = rng.random((3, len(frame)))
    return frame.assign(
        a=(first < FIRST[frame["true"], 1]) * 1,
        second=(second < SECOND[frame["true"], 1]) * 1,
        proxy=1.5 * frame["true"] + rng.normal(size=len(frame)),
        chance=chance,
    )


def log_of(frame, action="a", **roles):
    return unseen.Transitions.from_frame(frame, "id", "t", ["s", "x"], action, "r", ["s2", "x2"], **roles)


def run(log, estimators=None, **options):
    return unseen.evaluate(log, POLICIES, 0.9, estimators, 2, errors="random", **options)


def assert_right(result, verdict="supported"):
    for row in result.contrasts.query("verdict != 'naive'").to_dict("records"):
        assert row["verdict"] == verdict, row["reason"]
        assert row["difference"] == pytest.approx(CONTRAST, abs=3 * row["se"]) and row["se"] < CONTRAST / 15


@pytest.fixture(scope="module")
def frame():
    return table()


@pytest.mark.parametrize(
    ("role", "values"),
    [
        ("second_record", lambda f: f["second"]),
        ("second_record", lambda f: f["second"].where(f["id"] % 2 == 0)),
        ("second_record", lambda f: f["second"].where(f["chance"] < 0.3 + 0.6 * (f["r"] > 1.5))),
        ("proxies", lambda f: f["proxy"]),
        ("proxies", lambda f: f["proxy"] + f["s"] + f["x"] / 2),
        ("proxies", lambda f: np.exp(f["proxy"])),
        ("proxies", lambda f: np.where(f["proxy"] > 0.7, "high", "low")),
    ],
    ids=["second", "some subjects", "by outcome", "proxy", "follows the state", "skewed", "named"],
)
def test_a_second_view_gives_the_rates_and_the_value_without_em(frame, role, values, monkeypatch):
    monkeypatch.setattr("unseen.evaluation.mixture.pilot.select_model", None)
    result = run(log_of(frame.assign(view=values(frame)), **{role: "view"}), ["lure", "corrected"])
    assert_right(result)
    rates = result.rate_intervals
    assert (np.abs(rates["rate"] - FIRST.ravel()) < 3 * rates["se"]).all() and rates["se"].max() < 0.05
    assert result.error_rates.equals(result.corrected_rates) and result.folds.empty


def test_a_second_record_adds_corrected_and_its_result_can_be_stored(frame, tmp_path):
    result = run(log_of(frame, second_record="second"))
    assert result.estimates["estimator"].unique().tolist() == ["lure", "corrected", "drl"]
    save(result, tmp_path / "result")
    again = load(type(result), tmp_path / "result")
    assert again.rates_source == "second record" and again.learners.equals(result.learners)
    assert (
        again.record_agreement["rows"].tolist() == pd.crosstab(frame["a"], frame["second"]).stack().tolist()
    )


def test_the_value_survives_a_spoiled_behaviour_policy(frame):
    assert_right(
        run(log_of(frame, second_record="second"), ["corrected"], behaviour_learner=DummyClassifier())
    )


def test_a_fair_coin_cannot_give_the_rates_so_lure_turns_to_the_outcome():
    result = run(log_of(table(selectivity=0), proxies="proxy"), ["lure", "corrected"])
    found = result.contrasts.set_index("estimator")
    assert found.loc["corrected", ["verdict", "check_id"]].tolist() == ["violated", "record.treatment_varies"]
    assert found.loc["lure", "verdict"] == "supported" and result.rates_source == "EM"


def test_a_proxy_that_shares_the_rewards_noise_is_objected_to_and_the_advice_mends_it(frame):
    log = log_of(frame.assign(z=frame["proxy"] + frame["noise"] / 2), proxies="z")
    result = run(log, ["lure", "corrected"])
    assert set(result.contrasts["check_id"]) == {"independence.views_and_outcome"}
    assert set(result.contrasts["verdict"]) == {"violated"}
    assert_right(run(log, ["corrected"], error_rates=result.error_rates))


def test_no_estimate_jumps_as_a_view_or_a_missing_record_comes_to_follow_the_outcome():
    frame = table(n=200)

    def with_proxy(tie):
        return log_of(
            frame.assign(r=frame["r"] + 4 * tie * (frame["proxy"] - 1.5 * frame["true"])), proxies="proxy"
        ), None

    def with_missing(tie):
        return log_of(
            frame.assign(
                a=frame["a"].mask(frame["chance"] < 0.1), r=frame["r"] + 4 * tie * (frame["chance"] < 0.1)
            )
        ), FIRST

    for make, check in ((with_proxy, "independence.views_and_outcome"), (with_missing, "losses.outcome")):
        results = [
            run(log, ["corrected"], error_rates=rates, n_repeats=1)
            for log, rates in map(make, np.linspace(0, 0.2, 9))
        ]
        p_values = [own.diagnostics.set_index("id").loc[check, "value"] for own in results]
        values, errors = np.array([own.estimates[["value", "se"]].iloc[0] for own in results]).T
        assert max(p_values) > 0.1 and min(p_values) < 0.01
        assert (
            np.abs(np.diff(values, 2)).max() < 0.25 * errors.min()
            and np.abs(np.diff(np.log(errors))).max() < 0.1
        )


def test_two_views_may_each_be_missing_for_reasons_of_their_own(frame):
    second = frame["second"].where(frame["chance"] < 0.3 + 0.6 * (frame["r"] > 1.5))
    result = run(
        log_of(frame.assign(second=second), second_record="second", proxies="proxy"), ["lure", "corrected"]
    )
    assert_right(result)
    assert result.rates_source == "second record and proxy"
    assert result.error_rates.to_numpy() == pytest.approx(FIRST, abs=0.03)


def test_a_second_record_that_is_kept_more_after_a_recorded_dose_is_allowed_for_and_doubted(frame):
    kept = frame["second"].where(frame["chance"] < 0.3 + 0.6 * frame["a"])
    result = run(log_of(frame.assign(second=kept), second_record="second"), ["corrected"])
    assert_right(result, "weak")
    assert result.contrasts["check_id"][0] == "record.absence"


@pytest.mark.parametrize("role", ["second_record", "proxies"])
def test_a_view_that_was_made_from_the_record_is_doubted(frame, role):
    copy = frame["a"] if role == "second_record" else 1.5 * frame["a"] + frame["proxy"] - 1.5 * frame["true"]
    result = run(log_of(frame.assign(copy=copy), **{role: "copy"}), ["lure", "corrected"])
    assert result.diagnostics.set_index("id").loc["record.copied_view", "status"] == "weak"


@pytest.mark.parametrize("claim", [{"record": "exact"}, {"error_rates": [[0.99, 0.01], [0.05, 0.95]]}])
def test_a_second_record_can_contradict_what_was_said_of_the_first(frame, claim):
    result = run(log_of(frame, second_record="second"), ["corrected"], **claim)
    assert result.contrasts["check_id"][0] == "record.against_views"


def test_validated_rows_expose_records_that_err_together(frame):
    copied = frame["a"].where(frame["id"] % 2 == 0, frame["second"])
    both = frame.assign(second=copied, v=frame["true"].where(frame["chance"] < 0.3))
    result = run(log_of(both, second_record="second", validated_action="v"))
    assert result.contrasts["check_id"].tolist()[:2] == ["record.validated_fit", "none"]
    assert result.rates_source == "validated rows"


def test_rows_may_be_validated_because_the_records_disagree(frame):
    checked = frame["chance"] < np.where(frame["a"] != frame["second"], 0.6, 0.15)
    log = log_of(frame.assign(v=frame["true"].where(checked)), second_record="second", validated_action="v")
    assert_right(run(log))


def test_steps_lost_by_their_record_are_weighted_back(frame):
    thinned = frame.assign(r=frame["r"].mask((frame["a"] == 0) & (frame["chance"] < 0.5)))
    for log, rates in ((log_of(thinned), FIRST), (log_of(thinned, second_record="second"), None)):
        assert_right(run(log, ["corrected"], error_rates=rates), "weak")


def test_a_propensity_that_the_log_does_not_follow_is_objected_to(frame):
    right = log_of(frame.assign(p=expit(1.2 * frame["s"])), "true", propensity="p")
    assert_right(run(right, record="exact"))
    for action, options in (("true", {"record": "exact"}), ("a", {"error_rates": FIRST})):
        result = run(log_of(frame, action, propensity=0.5), ["corrected"], **options)
        assert result.contrasts["check_id"][0] == "overlap.propensity"


def test_errors_that_vary_with_the_state_are_noticed():
    frame = table(n=2_000)
    wrong = frame["chance"] < 0.45 * expit(-3 * frame["s"].abs() + 2)
    frame["a"] = frame["true"].mask(wrong, 1 - frame["true"])
    checks = run(log_of(frame, second_record="second"), ["corrected"]).diagnostics.set_index("id")
    assert checks.loc["record.constant_rates", "status"] == "violated"


def test_the_table_has_the_optimum_and_the_errors_of_a_plain_likelihood():
    def cells(parameters):
        chance, (first, second) = expit(parameters[:3]), expit(parameters[3:]).reshape(2, 2)
        laws = [np.column_stack([1 - p, p]) for p in (chance, first, second)]
        return np.einsum("sa,ai,aj->sij", *laws)

    truth = np.array([-1.5, 0.0, 1.5, -2.5, 1.4, -3.0, 1.1])
    counts = np.array([np.random.default_rng(0).multinomial(5_000, p.ravel()) for p in cells(truth)])
    plain = minimize(lambda p: -np.vdot(counts, np.log(cells(p))), truth).x

    def fitted(counts):
        padded = np.pad(counts.reshape(3, 2, 2, 1), [(0, 0), (0, 0), (0, 1), (0, 0)]) * 1.0
        return fit_table(ViewTable(padded, None, np.array([[-1.0, 0, 1]])))

    fit = fitted(counts)
    assert [*fit.record[:, 1], *fit.second[:, 1]] == pytest.approx(expit(plain[3:]), abs=1e-3)
    assert fit.degrees == 3 * 3 - 7
    more = counts.copy()
    more[2, 1] += 200
    moved = fitted(more).record - fit.record
    assert moved[1, 1] == pytest.approx(200 * fit.influence[1, 1, 2, 0, 1, 0], rel=0.1)


def test_the_sharpened_bridge_keeps_its_mean_has_less_noise_and_knows_its_influence(frame):
    design, truth = np.vstack([np.ones(len(frame)), frame["s"]]), one_hot(frame["true"].to_numpy(), 2)
    own, proxy = np.linalg.inv(FIRST)[frame["a"]].T, frame["proxy"].to_numpy()[None]
    inputs, training = (
        Views(proxy, np.ones_like(proxy), (frame["s"] > 0).to_numpy() * 1),
        1 + frame["chance"].to_numpy(),
    )
    groups = training, (frame["id"] % 2 == 0).to_numpy()
    views = FurtherViews.fit(inputs, own, design, *groups)
    for bridge in (views.bridge, views.own_bridge * own):
        assert bridge @ truth.T / truth.sum(axis=1) == pytest.approx(np.eye(2), abs=0.04)
    assert (views.bridge - truth).var() < 0.75 * (own - truth).var()

    terms = frame["r"].to_numpy() - EFFECT * np.array([[0], [1]])
    nudged = own + 0.01 * np.array([[1.0], [-1.0]]) * frame["a"].to_numpy()
    change = np.vdot(FurtherViews.fit(inputs, nudged, design, *groups).bridge - views.bridge, terms)
    assert change == pytest.approx(np.vdot(nudged - own, views.influence(terms)[1]), rel=0.1)


def test_correlated_records_imply_the_rates_that_made_them():
    ends = []
    for share in (0.05, 0.7):  # mixtures of the independent classes stand for the true actions
        joint = (1 - share) * np.outer(FIRST[0], SECOND[0]) + share * np.outer(FIRST[1], SECOND[1])
        one, two = joint[1].sum(), joint[:, 1].sum()
        ends.append((one, (joint[1, 1] - one * two) / np.sqrt(one * (1 - one) * two * (1 - two))))
    assert rates_if_correlated(FIRST, SECOND, ends[0][1])[1] == pytest.approx(ends[0][0], abs=1e-3)
    assert rates_if_correlated(FIRST, SECOND, ends[1][1])[0] == pytest.approx(1 - ends[1][0], abs=1e-3)
    assert rates_if_correlated(FIRST, SECOND, 0) == pytest.approx((0.2, 0.05))
    assert rates_if_correlated(FIRST, SECOND, 0.9) is None


def test_the_map_shows_how_far_correlated_records_would_move_the_answer(frame):
    log = log_of(frame, second_record="second")
    found = unseen.sensitivity_analysis(
        log, POLICIES, 0.9, 2, miss_rates=[0], false_rates=[0], errors="random"
    )
    moved = found.correlated.query("feasible and verdict != 'violated'")
    assert found.correlated["correlation"].max() == 0.5 and len(moved) > 1
    assert moved["miss_rate"].is_monotonic_increasing and moved["false_rate"].is_monotonic_increasing
    miss, false, difference = moved.iloc[1][["miss_rate", "false_rate", "difference"]]
    direct = run(log, ["corrected"], error_rates=[[1 - false, false], [miss, 1 - miss]])
    assert difference == pytest.approx(direct.contrasts["difference"][0])
    exact = run(log_of(frame), record="exact").estimates
    assert found.if_exact["value"].tolist() == pytest.approx(exact["value"].tolist())


@pytest.mark.parametrize(
    "rate",
    [lambda f: 0.2, lambda f: 0.1 + 0.6 * f["a"], lambda f: 0.1 + 0.6 * (f["r"] > 2)],
    ids=["random", "record", "outcome"],
)
def test_validated_rows_may_be_chosen_by_the_record_or_the_outcome(frame, rate):
    log = log_of(frame.assign(v=frame["true"].where(frame["chance"] < rate(frame))), validated_action="v")
    result = run(log, ["corrected"])
    assert_right(result)
    assert result.corrected_rates.to_numpy() == pytest.approx(FIRST, abs=0.04)


def test_with_every_row_validated_the_answer_is_that_of_the_clean_record(frame):
    clean = run(log_of(frame, "true"), record="exact").contrasts.iloc[0]
    checked = run(log_of(frame, validated_action="true"), ["corrected"]).contrasts.iloc[0]
    assert checked["difference"] == pytest.approx(clean["difference"], abs=0.25 * clean["se"])
    assert checked["se"] == pytest.approx(clean["se"], rel=0.1) and checked["verdict"] == "supported"


def test_an_exact_record_runs_drl_alone_with_a_verdict_and_no_em(frame, monkeypatch):
    monkeypatch.setattr("unseen.evaluation.mixture.pilot.select_model", None)
    log = log_of(frame, "true")
    result = run(log, record="exact", n_types="auto")
    assert_right(result)
    assert set(result.estimates["estimator"]) == {"drl"} and result.types.n_types == 1
    assert np.array_equal(result.error_rates, np.eye(2))
    assert run(log, ["fqe"], record="exact").estimates["check_id"][0] == "stability.single_model"
    for options, words in (({"estimators": ["lure"]}, "Use drl"), ({"error_rates": FIRST}, "Leave one out")):
        with pytest.raises(unseen.InputError, match=words):
            run(log, record="exact", **options)


def test_types_of_an_exact_record_leave_its_actions_alone():
    frame = table(n=200, trait=1.5)
    pilot = Survey.of(follow(log_of(frame), None), ModelSettings(record="exact", n_types="auto"))
    assert pilot.n_types > 1 and pilot.mixture.error_rates == pytest.approx(np.eye(2), abs=1e-6)


def test_a_known_propensity_is_the_one_in_the_weights(frame):
    one_step = frame[frame["t"] == 0].assign(end=True, p=lambda f: expit(1.2 * f["s"]).clip(0.05, 0.95))
    log = unseen.Transitions.from_frame(
        one_step, "id", "t", ["x"], "true", "r", terminal="end", propensity="p"
    )
    result = unseen.evaluate(log, {"always": 1}, 0.0, record="exact")
    assert result.overlap["max_weight"][0] == pytest.approx((one_step["true"] / one_step["p"]).max(), rel=0.1)
    assert "behaviour" not in set(result.learners["nuisance"])


def test_trees_are_chosen_where_a_linear_model_fails_and_only_there(frame):
    assert "with trees" not in set(run(log_of(frame, "true"), record="exact").learners["learner"])
    rng = np.random.default_rng(0)
    columns = pd.DataFrame(rng.normal(size=(6_000, 4)), columns=list("sxyz"))
    boxed = (columns["s"].abs() > 0.7) ^ (columns["x"] > 0)
    action = (rng.random(6_000) < 0.15 + 0.7 * boxed) * 1
    rows = columns.assign(
        id=range(6_000), t=0, end=True, a=action, r=2 * boxed + action + rng.normal(size=6_000)
    )
    log = unseen.Transitions.from_frame(rows, "id", "t", list("sxyz"), "a", "r", terminal="end")
    result = unseen.evaluate(log, POLICIES, 0.0, n_folds=3, record="exact")
    assert result.contrasts["difference"][0] == pytest.approx(1, abs=3 * result.contrasts["se"][0])
    trees = result.learners.query("learner == 'with trees' and nuisance != 'density ratio'")
    assert len(trees) == 3 and (trees["chosen"] == 1).all()
    bands = result.calibration
    assert bands["rows"].sum() == 6_000 and np.ptp(bands["observed"]) > 0.6
    assert np.average((bands["observed"] - bands["predicted"]).abs(), weights=bands["rows"]) < 0.05


def test_the_held_out_loss_is_that_of_plain_ridge_fits():
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(2, 40, 3)), rng.normal(size=(2, 40))
    reference = rng.normal(size=3)
    grams, targets = x.transpose(0, 2, 1) @ x, np.einsum("hnj,hn->hj", x, y)
    plain = 0.0
    for own, other in ((0, 1), (1, 0)):
        fit = np.linalg.solve(x[own].T @ x[own] + np.diag([1e-6, 7, 7]), x[own].T @ y[own])
        plain += ((y[other] - x[other] @ fit) ** 2).sum() - ((y[other] - x[other] @ reference) ** 2).sum()
    sums = HalfSums(
        grams, 0 * grams, targets, np.array([reference] * 2), np.array([FREE, DESIGN, DESIGN]), grams
    )
    found = sums.excess_losses([Penalty(design=7.0)])
    assert found[0] == pytest.approx(plain)


def test_a_second_lag_that_moves_the_value_is_added_and_a_harmless_trait_is_not():
    lagged = run(log_of(table(n=1_500, lag=0.25), "true"), record="exact")
    row, truth = (
        lagged.contrasts.iloc[0],
        (EFFECT + 0.9 * 0.5 * 0.5 / (1 - 0.9 * 0.5 - 0.81 * 0.25)) / (1 - 0.9),
    )
    assert lagged.history == ("s, 1 step before",) and row["verdict"] == "supported"
    assert row["difference"] == pytest.approx(truth, abs=3 * row["se"]) and 3 * row["se"] < truth - CONTRAST
    with_trait = run(log_of(table(n=3_000, trait=0.5), "true"), record="exact")
    assert not with_trait.history
    assert_right(with_trait)


def test_an_interval_does_not_vanish_with_the_events(frame):
    events = (frame["true"] == 0) & (frame["chance"] < 0.1)
    row = run(log_of(frame.assign(r=events * 1.0), "true"), record="exact").estimates.iloc[0]
    assert abs(row["value"]) < 0.01 and row["upper"] > 3 / frame["true"].sum() / 0.1  # the rule of three
