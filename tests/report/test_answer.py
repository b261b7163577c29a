"""What the first screen may and may not say."""

from dataclasses import replace

import pandas as pd
import pytest

from unseen.errors import InputError
from unseen.evaluation.results import Sensitivity
from unseen.evaluation.settings import Question
from unseen.report.answer import answer
from unseen.report.glance import pointers, statuses
from unseen.report.wording import Scale, percent


@pytest.mark.parametrize(
    ("lower_is_better", "headline", "against"),
    [
        (True, "“always” gives the lowest symptom score", "Against “rule”: −2.00 (−2.50 to −1.50), better."),
        (False, "“never” gives the highest symptom score", "Against “always”: +4.00 (3.50 to 4.50), better."),
    ],
)
def test_the_best_policy_follows_the_direction(make_study, lower_is_better, headline, against):
    found = answer(make_study(lower_is_better=lower_is_better))
    assert found.headline.startswith(headline)
    assert against in found.details
    assert (found.verdict, found.estimator) == ("supported", "lure")


def test_no_winner_when_the_contrast_covers_zero(make_study):
    found = answer(make_study(se=1.5))
    assert found.headline == "No policy is clearly best. “always” cannot be told apart from “rule”."


def test_violated_estimates_rank_nothing(make_study):
    found = answer(make_study(verdicts={"lure": "violated", "drl": "naive"}))
    said = " ".join([found.headline, *found.details])
    assert not any(name in said for name in ("always", "never", "rule"))
    assert "13.00 (12.60 to 13.40)" in said
    assert (found.verdict, found.reason) == ("violated", "The reward copies the state.")


def test_a_violated_policy_cannot_win(make_study):
    found = answer(make_study(verdicts={"lure": ["violated", "supported", "weak"]}))
    assert found.headline.startswith("On weak evidence, “rule” gives the lowest")
    assert "Not ranked, because a check failed: “always”." in found.details
    assert (found.verdict, found.reason) == ("weak", "Few steps carry the weight.")


def test_a_violated_contrast_ranks_nothing(make_study, with_results):
    study = make_study()
    found = answer(with_results(study, contrasts=study.evaluation.contrasts.assign(verdict="violated")))
    assert found.headline == "These data cannot say which policy is best."


def test_a_naive_estimate_is_never_the_answer(make_study):
    found = answer(make_study(verdicts={"drl": "naive"}))
    assert (found.verdict, found.estimator) == ("naive", None)
    assert "never" not in " ".join([found.headline, *found.details])


def test_the_estimator_with_the_best_verdicts_answers(make_study):
    assert answer(make_study(verdicts={"lure": "violated", "corrected": "weak"})).estimator == "corrected"
    assert answer(make_study(verdicts={"lure": "supported", "corrected": "weak"})).estimator == "lure"


def test_two_passing_estimators_that_disagree_are_flagged(make_study, with_results):
    study = make_study(verdicts={"lure": "supported", "posterior": "supported"})
    assert not any("disagrees" in line for line in answer(study).details)
    estimates = study.evaluation.estimates.copy()
    estimates.loc[estimates["estimator"] == "posterior", ["value", "lower", "upper"]] += 5
    assert any("disagrees" in line for line in answer(with_results(study, estimates=estimates)).details)


def test_a_description_may_not_contradict_the_direction(make_study, with_results):
    with pytest.raises(InputError, match="Make them agree"):
        with_results(make_study(lower_is_better=True), higher_is_better=True)


def test_the_first_screen_explains_the_other_estimators_failure(make_study):
    study = make_study(verdicts={"lure": "violated", "corrected": "weak"})
    assert pointers(study) == [("checks", "The LURE estimates failed. The reward copies the state.")]


def test_the_glance_and_the_advice_come_from_the_checks_that_bind(make_study, with_results):
    study = make_study(verdicts={"lure": "weak"})
    passed = study.evaluation.diagnostics
    doubt = passed.assign(check="overlap", policy="never", status="weak", advice="Lower `gamma`.")
    other = passed.assign(status="violated", estimators="posterior")
    doubt["id"] = "overlap.effective_transitions"
    alike = doubt.assign(id="overlap.negative_weight", meaning="few steps carry the weight.", advice="No.")
    study = with_results(study, diagnostics=pd.concat([passed, other, alike, doubt], ignore_index=True))
    assert statuses(study) == [("model structure ✓", "supported"), ("positivity: weak for never", "weak")]
    assert answer(study).advice == "Lower “gamma”."


def test_a_winner_that_reads_the_type_is_called_an_upper_bound(make_study):
    study = make_study()
    assert not any("upper bound" in line for line in answer(study).details)
    question = Question(policies={**study.question.policies, "always": "type == 0"})
    assert any("upper bound" in line for line in answer(replace(study, question=question)).details)


def test_a_handful_of_subjects_does_not_even_support_usual_care(make_study, make_log):
    found = answer(make_study(verdicts={"lure": "violated"}, log=make_log(subjects=6)))
    assert "is unreliable" in found.details[1]


def test_a_lead_that_the_sensitivity_analysis_does_not_confirm_is_said(make_study):
    tipping = pd.DataFrame([{"policy": "always", "versus": "rule", "ahead": "", "verdict": "supported"}])
    study = replace(make_study(), sensitivity=Sensitivity(pd.DataFrame(), tipping))
    assert "The sensitivity analysis does not confirm the lead over “rule”." in answer(study).details


def test_one_policy_gets_a_value_and_no_rank(make_study):
    assert (
        answer(make_study({"always": 10.0})).headline == "“always” gives a discounted symptom score of 10.00."
    )


def test_numbers_keep_the_precision_of_their_errors():
    scale = Scale.for_errors([0.02, 0.03, 4e9, float("nan")])
    assert [scale.number(x) for x in (1.23456, -1e-9, 3.2e12)] == ["1.235", "0.000", "3.2e+12"]
    assert scale.interval(float("nan"), 0, 1) == "no estimate"
    assert [percent(x) for x in (0, 0.004, 0.156, 0.997)] == ["0%", "0.4%", "16%", "99.7%"]
