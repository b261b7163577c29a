"""Planning a chart review: the allocation, the variances behind it, waves, and charts that cannot be read."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from scipy.stats import beta

import unseen
from unseen.evaluation.analyses.validated_rates import rates_by_outcome
from unseen.evaluation.followed import follow
from unseen.evaluation.measurement.validation import Validation
from unseen.evaluation.review.allocation import EVEN_SHARE, Allocation
from unseen.evaluation.review.doubt import possible_truths
from unseen.evaluation.review.spread import Spread
from unseen.evaluation.settings import ModelSettings, Question
from unseen.evaluation.task import Task
from unseen.worlds.clinic import simulate_visits
from unseen.worlds.memory import MemoryWorld

ARMS = {"always": 1, "never": 0}


def cohort(n=3000, seed=0):
    """One decision, with an effect of 1. Treatment goes unrecorded more often where the outcome is low."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=n)
    true = 1 * (rng.random(n) < expit(x - 1))
    y = x + true + rng.standard_t(4, n)
    wrong = rng.random(n) < np.where(true, expit(-1 - y / 2), 0.05)
    return pd.DataFrame({"id": np.arange(n) + 100, "x": x, "true": true, "a": true ^ wrong, "y": y})


def log_of(table, read=None, chances=None, **columns):
    if read is not None:
        table = table.assign(chart=table["true"].where(table["id"].isin(read)), p=table["id"].map(chances))
        columns |= {"validated_action": "chart", "validation_chance": "p"}
    return unseen.Transitions.from_frame(table, "id", None, ["x"], "a", "y", **columns)


def allocation(sd, earlier=0.0, is_taken=False):
    ones = np.ones(len(sd))
    return Allocation(Spread(sd, sd**2, 0.0), earlier * ones, (is_taken * ones).astype(bool), ones)


@pytest.fixture(scope="module")
def first():
    return unseen.plan_review(log_of(cohort()), ARMS, n_subjects=200, seed=0)


def test_chances_are_neymans_beside_an_even_share_and_stop_at_one():
    sd = np.linspace(0, 1, 101)
    np.testing.assert_allclose(allocation(sd).wave(10), 2 / 101 + 8 * sd / sd.sum(), atol=1e-8)
    chances = allocation(np.append(sd, 1e3)).wave(10)
    assert chances[-1] == 1 and chances.sum() == pytest.approx(10) and chances.min() >= EVEN_SHARE * 10 / 102
    for size in (1, 60, 101):  # also where nothing tells the subjects apart, or few are left
        np.testing.assert_allclose(allocation(0 * sd).wave(size), size / 101)


def test_a_draw_has_its_size_and_each_subject_their_chance():
    own, rng = allocation(np.arange(20.0) ** 3), np.random.default_rng(0)
    draws = np.array([own.draw(chances := own.wave(7), rng) for _ in range(1500)])
    assert set(draws.sum(axis=1)) == {7}
    np.testing.assert_allclose(draws.mean(axis=0), chances, atol=4 * 0.5 / 1500**0.5)


def test_weights_stay_right_when_a_second_wave_learns_from_the_first():
    """Each group's σ is learned from charts. A chance that read its own subject's would miss the total."""
    rng, group, totals = np.random.default_rng(0), np.arange(600) % 20, []
    error = 1.0 * (rng.random(600) < group / 40)
    for _ in range(300):
        before = allocation(np.ones(600))
        read = before.draw(earlier := before.wave(100), rng)
        seen = np.bincount(group, error * read)[group]
        second = allocation(np.sqrt(seen - error * read), earlier, read)
        chosen = read | second.draw(wave := second.wave(100), rng)
        with_own = allocation(np.sqrt(seen), earlier, read).wave(100)
        totals.append([error @ (chosen / second.overall(own)) for own in (wave, with_own)])
    right, wrong = (np.mean(totals, axis=0) - error.sum()) / (np.std(totals, axis=0) / 300**0.5)
    assert abs(right) < 3 and wrong < -6


def test_the_variances_are_those_of_the_closed_form():
    """With no state and no effect, σ² is p(1 − p)·(y/b + y/(1 − b))², and the floor that of two means."""
    rng, n = np.random.default_rng(0), 8000
    table = pd.DataFrame({"a": rng.integers(2, size=n), "y": rng.normal(size=n)})
    log = unseen.Transitions.from_frame(table, None, None, [], "a", "y")
    plan = unseen.plan_review(log, ARMS, 400, error_rates=[[0.8, 0.2], [0.2, 0.8]])
    assert plan.forecast.floor == pytest.approx(2 * 1.96 * 2 / n**0.5, rel=0.03)
    variance = 0.16 * (4 * table["y"] / n) ** 2
    assert plan.se**2 == pytest.approx(4 / n + (1 / plan.chances - 1) @ variance, rel=0.05)
    assert np.corrcoef(plan.chances, table["y"].abs())[0, 1] > 0.99


def test_a_plan_names_subjects_in_random_order_and_follows_its_seed(first):
    ids = cohort()["id"]
    assert len(first.chosen) == first.chosen.nunique() == 200 and not first.chosen.is_monotonic_increasing
    assert first.chances.index.tolist() == ids.tolist() and first.chances.between(0.01, 1).all()
    assert first.chances.sum() == pytest.approx(200)
    again, other = (unseen.plan_review(log_of(cohort()), ARMS, 200, seed, n_folds=3) for seed in (0, 1))
    assert again.chosen.equals(first.chosen) and not other.chosen.equals(first.chosen)


def test_two_waves_beat_random_charts_and_give_the_error_that_was_forecast(first):
    table = cohort()
    second = unseen.plan_review(log_of(table, first.chosen, first.chances), ARMS, 200)
    assert (first.forecast.rests_on, second.forecast.rests_on) == ("guess", "charts")
    assert second.chosen.intersection(first.chosen).empty and (second.chances >= first.chances).all()
    planned, random = (
        unseen.evaluate(log_of(table, *charts), ARMS, estimators=["corrected"], n_repeats=1).contrasts.iloc[0]
        for charts in (
            ([*first.chosen, *second.chosen], second.chances),
            (table["id"][:400], lambda _: 0.4 / 3),
        )
    )
    assert planned["verdict"] == "supported" and abs(planned["difference"] - 1) < 3 * planned["se"]
    assert planned["se"] < random["se"] and second.se == pytest.approx(planned["se"], rel=0.25)


def test_nobodys_own_chart_enters_the_doubt_about_them(first):
    def doubt(table):
        log = log_of(table, first.chosen, first.chances)
        task = Task.from_log(log, Question(policies=ARMS), ModelSettings())
        copies = possible_truths(task, np.ones(len(table), dtype=bool))
        return (copies.weights * copies.options).sum(axis=0)

    table = cohort()
    is_flipped = (table["id"] == first.chosen[0]).to_numpy()
    change = np.abs(doubt(table) - doubt(table.assign(true=table["true"] ^ is_flipped)))
    assert change[is_flipped] < 1e-4 < np.median(change)  # all folds share one penalty


def test_a_wanted_width_takes_the_fewest_charts_that_give_it(first):
    log, widths = log_of(cohort()), first.forecast.widths
    assert widths["planned"].is_monotonic_decreasing and (widths["planned"] <= widths["random"] + 1e-9).all()
    assert widths.iloc[-1].tolist() == pytest.approx([3000, first.forecast.floor, first.forecast.floor])
    assert len(unseen.plan_review(log, ARMS, width=first.width + 1e-9).chosen) == 200
    assert 60 < len(unseen.plan_review(log, ARMS, width=100).chosen) < 200  # enough to pass the checks


def test_the_plan_is_for_the_primary_contrast():
    table, policies = cohort(), ARMS | {"if high": "x > 1"}
    plan = unseen.plan_review(log_of(table), policies, 200, primary=["if high", "never"])
    is_low = (table["x"] < 0).to_numpy()  # where the two agree, and so a chart changes little
    assert plan.chances[is_low].mean() < plan.chances[(table["x"] > 1).to_numpy()].mean() / 5
    exact = unseen.evaluate(log_of(table.assign(a=table["true"])), {"always": 1}, record="exact", n_repeats=1)
    for primary, row in ((["always"], exact.estimates), (["always", "usual care"], exact.versus_usual_care)):
        floor = unseen.plan_review(log_of(table), policies, 200, primary=primary).forecast.floor
        assert floor == pytest.approx((row["upper"] - row["lower"]).item(), rel=0.2)


def test_over_time_a_large_log_lends_some_subjects_and_all_get_a_chance(monkeypatch):
    world = MemoryWorld("builds", n_subjects=1200, horizon=3)
    log = world.log(world.simulate(0), "lasting", validated_action="subject_chart")
    whole = unseen.plan_review(log, ARMS, 100, **world.question)
    monkeypatch.setattr("unseen.evaluation.review.spread.MOST_ROWS", 1800)
    part = unseen.plan_review(log, ARMS, 100, **world.question)
    assert part.se == pytest.approx(whole.se, rel=0.25) and part.se != whole.se
    assert len(part.chances) == 1200 and part.wave_chances.min() > 0.01
    assert part.chosen.intersection(log.subject_ids[log.subject[log.validated_action >= 0]]).empty


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "either the number of charts or"),
        ({"n_subjects": 5, "width": 1}, "either the number of charts or"),
        ({"n_subjects": 0}, "from 1 to the 300"),
        ({"n_subjects": 0.1}, "from 1 to the 300"),
        ({"n_subjects": 301}, "from 1 to the 300"),
        ({"width": 0.01}, "even with every chart"),
        ({"n_subjects": 5, "record": "exact"}, "no chart could add"),
        ({"n_subjects": 5, "primary": ["always", "nevr"]}, "nearest valid choice is 'never'"),
        ({"n_subjects": 5, "error_rates": [[0.5, 0.5], [0.5, 0.5]]}, "no better than chance"),
    ],
)
def test_what_cannot_be_planned_is_refused(options, message):
    with pytest.raises(unseen.InputError, match=message):
        unseen.plan_review(log_of(cohort(300)), ARMS, **options)


def test_single_validated_rows_are_not_taken_for_a_wave():
    world = MemoryWorld(n_subjects=100)
    with pytest.raises(unseen.InputError, match="Single rows were validated"):
        unseen.plan_review(world.log(world.simulate(0), "a", validated_action="row_chart"), ARMS, 10)


def test_unreadable_charts_are_counted_and_those_like_them_weigh_more():
    table, rng = cohort(6000), np.random.default_rng(1)
    table["asked"] = rng.random(6000) < 0.3
    read = table["asked"] & (rng.random(6000) < expit(0.5 + 1.5 * table["x"]))
    log = log_of(table, table["id"][read], lambda _: 0.3, validation_requested="asked")
    told, not_told = (
        Validation.find(follow(own, 1)) for own in (log, replace(log, validation_requested=None))
    )
    assert abs(np.mean(told.weight * table["x"])) < 0.1 < 0.3 < np.mean(not_told.weight * table["x"])
    result = unseen.evaluate(log, ARMS, estimators=["corrected"], n_repeats=1)
    assert told.n_unread == (table["asked"] & ~read).sum()
    assert "More were asked for" in " ".join(result.notes)
    assert unseen.plan_review(log, ARMS, 500).chosen.intersection(table["id"][table["asked"]]).empty


def test_rates_by_outcome_are_the_cohorts_own_and_allow_for_errors_where_no_error_was_seen():
    table, rng, held, rates = cohort(), np.random.default_rng(0), [], []
    table["y"] = 1 * (table["y"] > 1)
    truth = (
        (table["a"] == table["true"])
        .groupby([table["y"].map({0: "no event", 1: "event"}), table["true"].map(str)])
        .mean()
    )
    log, chance = follow(log_of(table), 1), np.where(table["a"] != table["y"], 0.3, 0.08)
    for _ in range(40):
        charts = np.where(rng.random(len(log)) < chance, table["true"], -1)
        own = replace(log, validated_action=charts, validation_chance=chance)
        found = rates_by_outcome(own, Validation.find(own), 0.95).query("true == recorded")
        found = found.set_index(["outcome", "true"]).loc[truth.index]
        held += [*truth.between(found["lower"], found["upper"])]
        rates.append(found["rate"])
    np.testing.assert_allclose(np.mean(rates, axis=0), truth, atol=0.03)
    assert np.mean(held) > 0.93
    own = replace(
        log, validated_action=np.where(table.index < 300, table["a"], -1), validation_chance=0 * chance + 0.1
    )
    row = rates_by_outcome(own, Validation.find(own), 0.95).iloc[0]
    n_treated = (own.validated_action[log.reward == 0] == 1).sum()  # specificity rests on those recorded so
    odds = (
        beta.ppf(0.975, 0.5, n_treated + 0.5)
        * table.query("y == 0")["a"].mean()
        / (1 - table.query("y == 0")["a"].mean())
    )
    assert row["rate"] == pytest.approx(1) and 1 - row["lower"] == pytest.approx(odds / (1 + odds), rel=0.1)


@pytest.mark.parametrize("seed", range(3))
def test_before_any_chart_the_floor_over_time_is_near_an_exact_records(seed):
    table = simulate_visits(seed=seed, with_truth=True)
    true, record = (
        unseen.Transitions.from_frame(table, "id", "visit", ["sbp", "age"], action, "score")
        for action in ("dosed", "treated")
    )
    exact = unseen.evaluate(true, ARMS, gamma=0.9, record="exact", n_types=1).contrasts.iloc[0]
    floor = unseen.plan_review(record, ARMS, 50, seed, gamma=0.9).forecast.floor
    assert floor == pytest.approx(exact["upper"] - exact["lower"], rel=0.3)
