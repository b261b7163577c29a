"""The page for a horizon, an outcome, one decision and a risk, and in the user's own words."""

import re
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
import yaml

import unseen
from unseen.config import read_config
from unseen.disclosure import SHARED
from unseen.errors import InputError
from unseen.evaluation.results import Rehearsal
from unseen.evaluation.settings import Question
from unseen.policy import Shift, parse_policy
from unseen.report.answer import answer
from unseen.report.comparisons import difference, turned
from unseen.report.description import StudyDescription
from unseen.report.naming import renamed
from unseen.report.remedy import overlap_remedy
from unseen.report.sections import over_time, protocol, robustness
from unseen.report.settings import ReportSettings
from unseen.report.shared import for_sharing
from unseen.report.study import Study

COLUMNS = StudyDescription("", "", "died", lower_is_better=True, outcome_is_column=True, treatment="“trt”")
POLICIES = {"always": 1, "never": 0}
ENDLESS_WORDS = r"discount|for ever\b|all future|transition|γ"


@pytest.fixture(scope="module")
def visits():
    """Four steps. Treatment halves the hazard, and some are lost after each step."""
    rng, n, rows = np.random.default_rng(0), 900, []
    here = np.ones(n, dtype=bool)
    for t in range(4):
        trt = rng.integers(2, size=n)
        died = rng.random(n) < np.where(trt, 0.06, 0.18)
        rows.append(
            pd.DataFrame({"id": range(n), "t": t, "x": rng.normal(size=n), "trt": trt, "died": died})[here]
        )
        here &= ~died & (rng.random(n) > 0.05)
    return pd.concat(rows)


def real(log, description=COLUMNS, **options):
    options |= {"record": "exact", "higher_is_better": False, "n_folds": 2, "n_repeats": 1}
    return Study(description, log, unseen.evaluate(log, POLICIES, **options), Question(policies=POLICIES))


@pytest.fixture(scope="module")
def risk(visits):
    log = unseen.Transitions.from_frame(visits, "id", "t", ["x"], "trt", "died", terminal="died")
    names = ReportSettings(outcome="death", treatment="aspirin", step_length="6 months", subject="patient")
    return real(log, renamed(COLUMNS, names, log.action_labels), horizon=4)


@pytest.fixture(scope="module")
def risk_page(risk, render):
    rows = [(name, step, 0.1 * (step + 1)) for name in ("always", "never", "usual care") for step in range(4)]
    truth = pd.DataFrame([*rows, ("always", None, 0.219)], columns=["policy", "step", "value"])
    return render(replace(risk, truth=truth.assign(se=0.001)))


def test_a_risk_is_a_percentage_with_its_difference_and_ratio(risk, risk_page):
    first = risk_page.text("answer")
    value, gap = risk.evaluation.estimates.iloc[0], risk.evaluation.contrasts.iloc[0]
    for part in (
        "What would the risk of death within 24 months have been under each policy for aspirin?",
        "“always” gives the lowest risk of death within 24 months",
        f"a risk of death of {value['value']:.1%} ({value['lower']:.1%} to {value['upper']:.1%})",
        f"risk difference −{-100 * gap['difference']:.1f} (",
        f"percentage points, risk ratio {gap['ratio']:.2f} ({gap['ratio_lower']:.2f} to ",
        "losses are at random",
    ):
        assert part in first
    assert "21.9% ± 0.10" in risk_page.text("results")
    assert re.findall(ENDLESS_WORDS, risk_page.text(), re.I) == []


def test_the_curve_leads_and_is_in_time_completed(risk, risk_page, visits):
    first = risk_page.text("answer")
    at_each_step = " ".join(str(SHARED.rounded(n)) for n in visits.groupby("t").size())
    assert "0 6 12 18 24 Months from time zero" in first and f"Under observation {at_each_step} " in first
    assert "usual care" in first and "truth (simulated)" in first
    opening = risk.evaluation.curve.query("policy == 'always' and step == 0")["value"].item()
    assert f"always 6 {opening:.1%} (" in risk_page.text("results")


def test_events_and_losses_are_counted_and_last_rows_are_not_left_out(risk, risk_page, visits):
    last = visits.sort_values("t").groupby("id").tail(1)
    events, lost = last["died"].sum(), (~last["died"] & (last["t"] < 3)).sum()
    steps, events, lost = map(SHARED.rounded, (len(visits), events, lost))
    assert f"{steps:,} steps · {events} events · {lost} lost to follow-up" in risk_page.text()
    assert risk.log.left_out and "not used" not in risk_page.text("cohort")
    assert f"Steps {steps:,}" in risk_page.text("cohort")


def test_a_few_losses_are_nowhere_on_the_page(visits, render):
    once = visits.query("t == 0").assign(died=lambda rows: rows["died"].mask(rows["id"] < 7) * 1.0)
    study = real(unseen.Transitions.from_frame(once.astype(float), None, None, ["x"], "trt", outcome="died"))
    page = render(study)
    assert "Outcome unknown withheld Did not have the event 800" in page.text("follow-up")
    assert not re.search(r"\b7 \w|no known outcome", page.text().split("Question")[0] + page.text("protocol"))
    assert "What would the risk of “died” have been under each policy for “trt”?" in page.text("answer")
    assert "one decision per subject" in page.text("answer") and "step" not in page.text("answer")
    assert re.findall(ENDLESS_WORDS, page.text(), re.I) == []


def test_a_contrast_turned_round_has_the_inverse_ratio(risk):
    row = {"policy": "a", "versus": "b", "difference": -0.1, "lower": -0.2, "upper": 0.01}
    row |= {"ratio": 0.5, "ratio_lower": 0.25, "ratio_upper": 0.8}
    assert difference(risk, turned(row)) == (
        "risk difference +10.0 (−1.0 to 20.0) percentage points, risk ratio 2.00 (1.25 to 4.00), "
        "no clear difference (borderline: the two intervals disagree)"
    )


def test_a_violated_curve_is_marked_and_does_not_set_the_scale(risk, with_results):
    curve, estimates = risk.evaluation.curve.copy(), risk.evaluation.estimates.assign(verdict="violated")
    curve[["value", "upper"]] *= 1000
    drawn = over_time.curve_figure(with_results(risk, curve=curve, estimates=estimates))
    texts = [text.strip() for text in ElementTree.fromstring(drawn.svg).itertext()]
    assert "always (violated)" in texts and "do not use it" in drawn.caption
    assert max(int(text) for text in texts if text.isdigit()) == 900


@pytest.mark.parametrize(
    ("question", "value", "average"),
    [
        (
            {},
            "a discounted symptom score of 10.00",
            "weighted average symptom score is 1.000 (0.950 to 1.050)",
        ),
        ({"horizon": 4, "gamma": 1.0}, "a total symptom score", "the average symptom score is 2.50 (2.38 to"),
        (
            {"horizon": 2, "gamma": 0.25},
            "10.50) over 2 steps",
            "weighted average symptom score is 8.00 (7.60",
        ),
        ({"horizon": 1, "gamma": 1.0}, "a mean symptom score of 10.00 (9.50 to 10.50) after 1 step", None),
        ({"horizon": 4, "gamma": 1.0, "has_outcome": True}, "a total symptom score of 10.00", None),
    ],
)
def test_a_sum_and_only_a_sum_has_its_average_per_step(make_study, with_results, question, value, average):
    said = " ".join(answer(with_results(make_study(), **question)).details)
    assert value in said
    assert average in said if average else "Per step" not in said


def test_an_average_says_what_ends_count_as_unless_that_is_one_subjects_value(make_study):
    study = make_study()
    last = study.log.step == 5

    def said(values):
        log = replace(study.log, terminal=last, terminal_reward=last * values)
        return " ".join(answer(replace(study, log=log)).details)

    assert "has ended count as 0 or 24." in said(24.0 * (study.log.subject < 20))
    assert "count too, at their set value." in said(24.0 * (study.log.subject < 2))


def test_a_final_outcome_has_its_unit_and_usual_care_after_the_horizon(visits):
    frame = visits.assign(weight=70.0 + visits["id"] % 7)
    log = unseen.Transitions.from_frame(frame, "id", "t", ["x"], "trt", outcome="weight")
    study = real(
        log, renamed(COLUMNS, ReportSettings(outcome="weight", outcome_unit="kg"), (0, 1)), horizon=2
    )
    assert re.search(r"gives a mean weight of 7\d\.\d+ \(.*?\) kg\.", answer(study).details[0])
    assert study.terms.following == "Each policy is followed for 2 steps, and usual care after that."
    assert over_time.curve_figure(study) is None


@pytest.fixture(scope="module")
def lacking(make_study, with_results):
    study = make_study(verdicts={"lure": ["violated", "supported", "supported"]})
    check = study.evaluation.diagnostics.assign(id="overlap.effective_events", policy="always")
    return with_results(study, diagnostics=check.assign(status="violated"))


def test_without_overlap_the_appendix_has_lines_that_a_config_takes(lacking, render):
    lines = overlap_remedy(lacking).lines
    page = render(lacking)
    assert " ".join(lines) in page.text("overlap") and "{" not in page.text("answer")
    assert "Positivity The log has too little of what “always” would do." in page.text("answer")
    policies = yaml.safe_load("\n".join(lines).replace("CONDITION", "lactate > 4"))
    specs = dict(read_config({"policies": policies}).settings()["question"]["policies"])
    shifts = [parse_policy(name, spec).shift((0, 1), ["lactate"]) for name, spec in specs.items()]
    assert shifts == [Shift(2), Shift(0.5), Shift(1)]


def test_the_remedy_follows_the_checks_id_and_the_studys_own_shifts(lacking, with_results):
    own = overlap_remedy(with_results(lacking, following_usual_care=("rule",)))
    assert "See “rule” instead" in own.text and not own.lines
    assert "nearer to 1" in overlap_remedy(with_results(lacking, following_usual_care=("always",))).text
    checks = lacking.evaluation.diagnostics
    for other in ({"id": "record.previous_action"}, {"status": "supported"}, {"estimators": "drl"}):
        assert overlap_remedy(with_results(lacking, diagnostics=checks.assign(**other))) is None


def test_a_missing_rehearsal_has_its_note(risk):
    (said,) = robustness.rehearsal(
        replace(risk, rehearsal=Rehearsal(pd.DataFrame(), "There is none."))
    ).blocks
    assert said.text == "There is none."


def test_names_replace_the_sources_and_its_question(make_study):
    study = make_study()
    names = ReportSettings(title="Mine", treatment="insulin", treatment_unit="IU", actions={0: "none"})
    study = replace(study, description=renamed(study.description, names, (0.0, 2.5)))
    assert (study.terms.title, study.actions) == ("Mine", ("none", "2.5 IU"))
    assert study.terms.question == (
        "What would the weighted average symptom score per step have been under each policy for insulin?"
    )
    assert protocol.strategy(study, "never") == "Always “none”."
    yes_no = renamed(COLUMNS, ReportSettings(actions={True: "given"}), ("no", "yes"))
    assert yes_no.action_names == ("no", "given")


def test_names_that_cannot_be_right_are_refused():
    with pytest.raises(InputError, match=r"'drgu', which is no action.*drug"):
        renamed(COLUMNS, ReportSettings(actions={"drgu": "x"}), ("drug", "placebo"))
    with pytest.raises(InputError, match="two actions with the name 'placebo'"):
        renamed(COLUMNS, ReportSettings(actions={"drug": "placebo"}), ("drug", "placebo"))
    for names, message in (
        ({"step_length": "0 days"}, "no length"),
        ({"step_length": "1 day"}, "step_hours"),
    ):
        with pytest.raises(InputError, match=message):
            read_config({"report": names})


def test_the_users_names_stay_text(risk, render):
    text = "=<script>$\\frac{$ {{7*7}}"
    keys = ("title", "outcome", "outcome_unit", "treatment", "subject")
    names = ReportSettings(**dict.fromkeys(keys, text), actions={1: text})
    page = render(replace(risk, description=renamed(COLUMNS, names, (0, 1))))
    assert "<script" not in page.html and f"risk of {text} within 4 steps" in page.text("answer")
    for path in page.assets.glob("figures/*.svg"):
        assert not [node for node in ElementTree.parse(path).iter() if node.tag.endswith("script")]
    for path in page.assets.glob("tables/*.csv"):
        assert not re.search(r'(^|,)"?=', path.read_text("utf-8"), re.M), path


def test_a_sum_of_steps_survived_gives_no_few_deaths_either(visits):
    """Its rises are the numbers at risk. Each of the first two steps keeps six of its deaths."""
    few = visits[~(visits["id"].isin(visits.query("died and t < 2").groupby("t").tail(-6)["id"]))]
    log = unseen.Transitions.from_frame(few.assign(up=1.0), "id", "t", ["x"], "trt", "up", terminal="died")
    curve = for_sharing(real(log, horizon=4)).evaluation.usual_care_curve
    assert curve["step"].tolist() == [0, 2, 3]


def test_a_primary_contrast_with_usual_care_is_withheld_if_the_events_are_few(visits, render):
    once = visits.query("t == 0").assign(died=lambda rows: 1.0 * (rows["id"] < 7))
    log = unseen.Transitions.from_frame(once, None, None, ["x"], "trt", outcome="died")
    page = render(real(log, primary=["always", "usual care"], subgroups=["x > 0"]))
    assert "Usual care and the contrasts with it are withheld" in page.text("answer")
    assert not any(",usual care," in path.read_text() for path in page.assets.glob("tables/*.csv"))
    assert "no estimate" not in page.text() and "nan" not in page.text().split()
