"""What the page says with an exact record, with a second one, and when no correction can be believed."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from unseen.disclosure import EXACT
from unseen.evaluation.results import Sensitivity
from unseen.evaluation.tipping import TippingPoint
from unseen.report.answer import answer
from unseen.report.sections import record
from unseen.report.sections.models import models

FAILED = {"lure": "violated", "drl": "naive"}


@pytest.fixture(scope="module")
def supposing(make_study):
    """A failed study. If its record is exact, "always" leads: over "rule", until 30% are missed."""

    def make(verdict="supported", refuted=False, **options):
        exact = make_study(verdicts={"corrected": verdict}, **options).evaluation
        grid = exact.contrasts.assign(miss_rate=0.0, false_rate=0.0, feasible=True)
        tipping = [
            vars(TippingPoint(a, b, verdict, refuted, a, 0.3 if b == "rule" else np.nan, np.nan, 0.5))
            for a, b in zip(grid["policy"], grid["versus"], strict=True)
        ]
        tipping = pd.DataFrame(tipping).assign(reason="Few steps.")
        grid = pd.concat([grid, grid.assign(miss_rate=0.5, difference=0.0, lower=-9.0, upper=9.0)])
        found = Sensitivity(grid, tipping, exact.estimates.drop(columns="estimator"))
        return replace(make_study(verdicts=FAILED, **options), sensitivity=found)

    return make


def test_without_a_correction_the_answer_is_conditional_and_has_its_own_verdict(supposing, render):
    page = render(supposing("weak"))
    first = page.text("answer")
    for part in (
        "If the record is exact, on weak evidence, “always” gives the lowest symptom score",
        "Verdict weak only if every action was recorded as it was done Few steps carry the weight.",
        "Against “rule”: −2.00 (−2.50 to −1.50), better.",
        "always stays ahead of rule unless more than 30% of treatments go unrecorded.",
        "The reward copies the state.",
        "What to collect Review some charts. Or add a second record",
        "If exact 10.00 (9.50 to 10.50)",
    ):
        assert part in first
    assert "never If exact 14.00 (13.50 to 14.50) weak" in page.text("sensitivity")


def test_one_policy_has_a_conditional_value(supposing):
    found = answer(supposing(values={"always": 10.0}))
    assert found.headline == "If the record is exact, “always” gives a discounted symptom score of 10.00."
    assert (found.verdict, found.if_exact.verdict) == ("violated", "supported")


def test_a_conditional_answer_needs_a_supposition_that_stands(supposing):
    refuted, hopeless = answer(supposing(refuted=True)), answer(supposing("violated"))
    for found in (refuted, hopeless):
        assert (found.headline, found.if_exact) == ("These data cannot say which policy is best.", None)
    assert "the record is not exact" in refuted.details[-1]
    assert "gives no answer either" in hopeless.details[1] and not hopeless.collect


def test_a_lead_that_no_assumed_rate_could_test_is_not_called_safe(supposing):
    study = supposing()
    tipping = study.sensitivity.tipping.assign(miss_rate=np.nan, highest_miss_rate=0.0)
    found = answer(replace(study, sensitivity=replace(study.sensitivity, tipping=tipping)))
    assert any("not known how many errors the lead of “always”" in line for line in found.details)


def test_a_believable_correction_needs_no_condition(supposing, make_study):
    evaluation = make_study(verdicts={"lure": "violated", "corrected": "weak"}).evaluation
    found = answer(replace(supposing(), evaluation=evaluation))
    assert (found.estimator, found.if_exact, found.collect) == ("corrected", None, "")


def test_only_what_the_log_lacks_and_could_use_is_asked_for(supposing, make_study, with_results):
    study = supposing()
    study = replace(study, log=replace(study.log, second_record=study.log.action))
    assert "Add it to estimators" in answer(study).collect
    study = replace(study, evaluation=make_study(verdicts={"corrected": "violated"}).evaluation)
    assert "proxy" in answer(study).collect and "second record" not in answer(study).collect
    coin = study.evaluation.diagnostics.assign(id="record.treatment_varies", status="violated")
    assert answer(with_results(study, diagnostics=coin)).collect == "Review some charts."


@pytest.mark.parametrize("verdict", ["supported", "violated"])
def test_with_an_exact_record_drl_answers_and_nothing_speaks_of_errors(
    verdict, make_study, with_results, render
):
    study = with_results(make_study(verdicts={"fqe": "supported", "drl": verdict}), record="exact")
    settings = {"error_rates": None, "sensitivity": {"miss_rates": [0.1]}, "gamma": 0.9}
    page = render(replace(study, provenance=replace(study.provenance, settings=settings)))
    assert f"Verdict {verdict} for the doubly robust estimate" in page.text("answer")
    assert "gamma 0.9" in page.text("provenance")
    doubts = r"error|(?<!one is )wrong|naive|trust|true action|validated|miss_rate|correct|\bEM\b|collect"
    assert re.findall(doubts, page.text(), re.I) == []


@pytest.fixture(scope="module")
def two_records(make_study, with_results):
    study = make_study(verdicts={"corrected": "supported"})
    cells = {"true": [0, 0, 1, 1], "recorded": [0, 1, 0, 1]}
    rates = np.array([0.95, 0.05, 0.2, 0.8])
    study = with_results(
        study,
        rates_source="second record",
        route="proxy",
        corrected_rates=study.evaluation.error_rates,
        rate_intervals=pd.DataFrame(cells | {"rate": rates, "lower": rates - 0.02, "upper": rates + 0.02}),
        folds=pd.DataFrame(),
        convergence=pd.DataFrame(),
    )
    log = study.log  # the second record has each subject's first three steps, and 20 subjects' first differs
    second = np.where(log.step < 3, log.action ^ ((log.step == 0) & (log.subject < 20)), -1)
    study = replace(study, log=replace(log, second_record=second))
    gaps = np.array([2.0, 2.5, 3.0, np.nan])
    moved = pd.DataFrame({"correlation": [0, 0.1, 0.3, 0.5], "difference": gaps, "feasible": gaps > 0})
    moved = moved.assign(lower=gaps - [0.5, 1, 4, 0], upper=gaps + 1, miss_rate=0.25, false_rate=0.1)
    moved = moved.assign(policy="rule", versus="always")
    nothing = pd.DataFrame()
    return replace(study, sensitivity=Sensitivity(nothing, nothing, correlated=moved))


def test_two_records_show_their_rates_their_agreement_and_the_untestable_assumption(two_records, render):
    page = render(two_records)
    assert "assumed to be independent, which these data cannot test" in page.text("answer")
    assert (
        "The conclusion stands up to a correlation of 0.1, where “always” minus “rule” is "
        "−2.50 (−3.50 to −1.50). It is not confirmed at 0.3."
    ) in page.text("answer")
    said = page.text("record")
    assert "learned from the second record" in said and "1 20.0% 18.0% to 22.0% 80.0%" in said
    assert "both records: 180 (50%)" in said and "agree: 160 (89%)" in said
    log = two_records.log
    exact = record.counted_errors(replace(two_records, rule=EXACT))[-1].frame()["rows"].tolist()
    assert exact == pd.crosstab(log.action, log.second_record)[[0, 1]].to_numpy().ravel().tolist()
    assert min(exact) < 11 and pd.read_csv(page.assets / "tables/record_agreement.csv")["rows"].isna().any()
    assert "traced through a second record." in page.text("results")
    assert "0.5 ruled out by the records" in said
    assert "EM" not in said and "corrected estimator used" not in said


def test_the_assumption_is_stated_even_without_the_sensitivity_analysis(two_records):
    assert any("cannot test" in line for line in answer(replace(two_records, sensitivity=None)).details)


@pytest.mark.parametrize(
    ("lower", "said"),
    [
        ([1, 1, 1, 1], "up to a correlation of 0.3, the most that the records allow, where"),
        ([1, -1, 1, 1], "not confirmed at a correlation of only 0.1."),
        ([-1, 1, 1, 1], "does not confirm this answer"),
    ],
)
def test_the_first_correlation_that_changes_the_conclusion_is_the_one_told(two_records, lower, said):
    found = replace(
        two_records.sensitivity, correlated=two_records.sensitivity.correlated.assign(lower=lower)
    )
    assert said in answer(replace(two_records, sensitivity=found)).details[-1]


def test_a_violated_estimate_under_correlated_errors_is_not_quoted(two_records, render):
    rows = two_records.sensitivity.correlated.assign(lower=1, verdict=["weak", "weak", "violated", None])
    page = render(replace(two_records, sensitivity=replace(two_records.sensitivity, correlated=rows)))
    assert "up to a correlation of 0.1," in page.text("answer") and "violated" in page.text("record")


def test_an_answer_from_given_rates_assumes_nothing_of_the_second_record(two_records):
    question = two_records.question.model_copy(update={"error_rates": [[0.9, 0.1], [0.1, 0.9]]})
    assert not any("independent" in line for line in answer(replace(two_records, question=question)).details)


def test_losses_and_calibration_are_shown_without_small_bands(make_study, with_results, render):
    """Ten subjects have 60 steps, and could be all that took the action in the first two bands."""
    losses = {"learner": ["ridge", "<b>trees"], "loss": [0.69312, 0.69104], "chosen": [0.2, 0.8]}
    bands = {"band": range(3), "rows": [60, 100, 200], "predicted": 0.5, "observed": [0.111, 0.222, 0.333]}
    study = with_results(
        make_study(),
        learners=pd.DataFrame({"nuisance": "Q", "policy": "rule", **losses}),
        calibration=pd.DataFrame({"action": 1, **bands}),
    )
    page = render(study)
    assert "Q: rule ridge 0.6931 20% <b>trees 0.6910 80%" in page.text("models")
    assert "1 200 50% 33% A band is withheld" in page.text("models")
    assert pd.read_csv(page.assets / "tables/calibration.csv")["observed"].tolist() == [0.33]


def test_a_known_propensity_is_said(make_study):
    study = make_study()
    assert models(study) is None
    study = replace(study, log=replace(study.log, propensity=np.full((len(study.log), 2), 0.5)))
    assert "known by design" in models(study).blocks[1].text
