"""Each failed assumption is named, and there is still an answer that can be believed."""

import numpy as np
import pandas as pd
import pytest

import unseen
from unseen.evaluation.diagnostics.thresholds import FAMILIES
from unseen.evaluation.measurement.validation import Validation
from unseen.evaluation.settings import RehearsalSettings
from unseen.evaluation.tipping import TippingPoint
from unseen.worlds.failures import Flawed
from unseen.worlds.hidden_actions import Tabular, ThreeActions, flip_rates

RATES = flip_rates(0.2)
POLICIES = {"target": Flawed.target, "coin": (0.5, 0.5)}


def run(world, **options):
    estimators = ["lure", "posterior", "corrected", "drl"]
    return unseen.evaluate(
        world.log(world.simulate(0.2, 0)), POLICIES, 0.9, estimators, 2, 0, RATES, **options
    )


def verdicts(table):
    return table.drop_duplicates("estimator").set_index("estimator")["verdict"].to_dict()


@pytest.mark.parametrize(
    "world", [Flawed(), Flawed(proxy=True, reward_from_next=1.0)], ids=["plain", "proxy"]
)
def test_a_sound_log_is_supported_and_every_check_explains_itself(world):
    result = run(world)
    expected = {"lure": "supported", "posterior": "supported", "corrected": "supported", "drl": "naive"}
    assert verdicts(result.estimates) == verdicts(result.contrasts) == expected
    checks = result.diagnostics
    assert set(checks["check"]) == set(FAMILIES.values()) - {"lost rows"}
    assert np.isfinite(checks[["value", "threshold"]]).all(axis=None)
    assert checks["meaning"].str.endswith(".").all() and checks["advice"].str.endswith(".").all()


@pytest.mark.parametrize(
    ("flaw", "check", "corrected_survives"),
    [
        ({"shared_noise": 0.7}, "independence", True),
        ({"parallel_noise": 0.5}, "independence", True),
        ({"reward_from_next": 1.0}, "structure", True),
        ({"weakness": 1.0}, "proxy strength", True),
        ({"type_gap": 1.6}, "heterogeneity", False),
        ({"carried_forward": 0.6}, "artefacts", None),
    ],
)
def test_each_failure_is_caught_by_its_check(flaw, check, corrected_survives):
    world = Flawed(**flaw)
    result = run(world)
    assert verdicts(result.estimates)["lure"] == verdicts(result.contrasts)["lure"] == "violated"
    assert check in set(result.diagnostics.query("status == 'violated'")["check"])
    with pytest.raises(unseen.InputError, match="not ranked"):
        result.ranking("lure")
    corrected = result.estimates.query("estimator == 'corrected'").iloc[0]
    if corrected_survives is not None:
        assert (corrected["verdict"] == "supported") == corrected_survives
    if corrected_survives:
        assert corrected["value"] == pytest.approx(
            world.true_value(n_rollouts=5_000)[0], abs=3 * corrected["se"]
        )


def test_overlap_binds_only_the_policy_that_lacks_it():
    table = Tabular().simulate(0.0, seed=0, n_subjects=100)
    table = table[(table["s"] != 2) | (table["a"] == 1)]
    log = Tabular().log(table)
    result = unseen.evaluate(log, {"never": 0, "always": 1}, 0.7, ["corrected"], 2, error_rates=np.eye(2))
    assert result.estimates["verdict"].tolist() == ["violated", "supported"]
    assert result.contrasts["reason"][0].startswith("Positivity: 'never'")


def validated(world, chance, seed=0, **sizes):
    table = world.simulate(flip_rates(0.2, world.n_actions), seed, **sizes)
    checked = np.random.default_rng(seed).random(len(table)) < chance(table)
    return world.log(table.assign(checked=table["true_action"].where(checked)), validated_action="checked")


def test_a_validated_sample_gives_the_rates_even_if_it_favours_one_record_and_comes_before_stated_ones():
    log = validated(Flawed(), lambda table: np.where(table["a"] == 1, 0.2, 0.04))
    estimated = unseen.evaluate(log, POLICIES, 0.9, ["corrected"], 2)
    assert estimated.corrected_rates.to_numpy() == pytest.approx(RATES, abs=0.06)
    as_known = unseen.evaluate(log, POLICIES, 0.9, ["corrected"], 2, error_rates=RATES)
    assert (
        estimated.estimates.equals(as_known.estimates) and "error_rates had no effect" in as_known.notes[-1]
    )


def test_the_validated_samples_influence_is_the_effect_of_leaving_a_subject_out():
    log = validated(ThreeActions(), lambda table: 0.3, n_subjects=400, n_steps=10)
    weights = np.random.default_rng(0).normal(size=(3, 3))

    def rates(part):
        ones = np.ones(len(part))
        return Validation(False, 0.3 * ones, (part.validated_action >= 0) / 0.3, ones).rates(part)

    def functional(part):
        return (np.linalg.inv(rates(part).matrix) * weights).sum()

    changes = [functional(log) - functional(log.select_subjects(np.arange(400) != i)) for i in range(25)]
    influence = rates(log).influence_on(log, (weights / np.bincount(log.action)[:, None])[log.action].T)[:25]
    assert np.linalg.norm(influence - changes) < 0.05 * np.linalg.norm(changes)


def test_a_validated_sample_exposes_errors_that_follow_the_outcome_and_wrong_rates():
    for world, tau in ((Flawed(hindsight=0.4), 0.2), (Flawed(), 0.05)):
        log, vouched = (
            validated(world, lambda table: 0.2),
            {"error_rates": flip_rates(tau), "errors": "random"},
        )
        result = unseen.evaluate(log, POLICIES, 0.9, ["corrected"], 2, **vouched)
        assert result.estimates["reason"].str.startswith("Misclassification").all()


def test_the_sensitivity_map_is_corrected_at_each_point_and_names_the_tipping_point():
    world, rates = Flawed(weakness=0.7), [[0.9, 0.1], [0.2, 0.8]]
    log = world.log(world.simulate(np.array(rates), 0))
    options = {"miss_rates": (0.2, 0.4, 0.45, 0.7), "false_rates": (0.1,)}
    found = unseen.sensitivity_analysis(log, POLICIES, 0.9, 2, **options)
    grid = found.grid.set_index(["miss_rate", "false_rate"])
    direct = unseen.evaluate(log, POLICIES, 0.9, ["corrected", "drl"], 2, error_rates=rates).contrasts
    assert grid.loc[[(0.2, 0.1), (0.0, 0.0)], "difference"].tolist() == pytest.approx(
        direct["difference"].tolist()
    )
    assert not grid.loc[0.7, "feasible"].any() and grid.loc[0.7, "difference"].isna().all()
    tipping = found.tipping.iloc[0]
    assert tipping["ahead"] == "target" and tipping["sentence"].startswith("target stays ahead of coin")
    assert (
        unseen.sensitivity_analysis(log, POLICIES, 0.9, 2, higher_is_better=False, **options).tipping[
            "ahead"
        ][0]
        == "coin"
    )


def test_the_tipping_point_is_where_the_interval_reaches_zero():
    lower = np.array([3.0, 1.0, -3.0])
    grid = pd.DataFrame({"miss_rate": [0, 0.1, 0.2], "false_rate": 0.0, "lower": lower, "feasible": True})
    grid = grid.assign(policy="A", versus="B", verdict="weak", difference=4.0, upper=8 - lower)
    assert TippingPoint.find(grid, True).miss_rate == pytest.approx(0.125)
    assert TippingPoint.find(grid.assign(verdict="violated"), True).ahead == ""


def test_a_rehearsal_shows_who_recovers_a_planted_effect_and_a_null():
    world = Flawed(shared_noise=0.3)
    rehearsal = unseen.rehearse(world.log(world.simulate(0.2, 0)), 0.9, RehearsalSettings(replications=4))
    rows = rehearsal.summary.set_index(["scenario", "estimator"])
    assert rows.loc["effect", "recovers"].to_dict() == {
        "lure": True,
        "posterior": True,
        "corrected": True,
        "drl": False,
    }
    assert rows.loc["effect", "truth"].iloc[0] > 10 and (rows.loc["null", "truth"] == 0).all()
    assert rows.loc[("null", "corrected"), "recovers"]
    assert rehearsal.description.startswith("Simulated")


def test_skewed_noise_weakens_posterior_alone():
    found = verdicts(run(Flawed(skew=0.7)).estimates)
    assert (found["lure"], found["corrected"]) == ("supported", "supported") and found[
        "posterior"
    ] != "supported"
