"""The primary contrast, and what a paper needs."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression

import unseen
from unseen.disclosure import EXACT
from unseen.evaluation.settings import Question
from unseen.report.answer import answer
from unseen.report.arms import arms
from unseen.report.conclusion import conclude
from unseen.report.description import AttritionStep, StudyDescription
from unseen.report.naming import renamed
from unseen.report.sections.participants import flow_diagram
from unseen.report.settings import ReportSettings
from unseen.report.study import Study
from unseen.worlds.dispensing import Dispensing

WORLD = Dispensing(n_subjects=3_000, benefit=3, n_clinics=20, is_sample=True)
POLICIES = {"never": 0, "always": 1, "mostly": "1 if step < 3 else 0"}
LABELS = {"age": "Age, years", "diabetes": "<b>Diabetes</b>", "ward = B": "the second"}


@pytest.fixture(scope="module")
def table():
    table = WORLD.simulate(0)
    ward = np.select(
        [table["id"] < 6, table["id"] % 3 == 0, table["id"] % 3 == 1], ["Mrs Smith's", "A", "B"], "C"
    )
    return table.assign(ward=ward)


@pytest.fixture(scope="module")
def study(table):
    design = {"terminal": "event", "previous_action": True, "weight": "weight", "cluster": "clinic"}
    rules = {"new user": "count(taken, 2) == 0", "early": "step <= 8", "not the last": "id < 2996"}
    log = unseen.Transitions.from_frame(
        table,
        "id",
        "quarter",
        ["age", "diabetes", "severity", "ward"],
        "taken",
        "event",
        eligibility=rules,
        **design,
    )
    options = {"primary": ["always", "never"], "subgroups": ["diabetes", "ward"], "higher_is_better": False}
    result = unseen.evaluate(log, POLICIES, record="exact", horizon=4, n_folds=2, curve=False, **options)
    description = StudyDescription("", "", "stroke", lower_is_better=True, subject_noun="patient")
    description = renamed(description, ReportSettings(labels=LABELS), (0, 1), list(log.state))
    return Study(description, log, result, Question(policies=POLICIES))


@pytest.fixture(scope="module")
def page(study, render):
    return render(study)


def with_primary(study, *names):
    return replace(study, evaluation=replace(study.evaluation, primary=names))


def test_a_secondary_strategy_does_not_hide_the_primary_contrast(make_study):
    study = make_study({"always": 10.0, "never": 14.0, "rule": 10.1})
    assert answer(study).headline.startswith("No policy is clearly best")
    assert (
        answer(with_primary(study, "always", "never")).headline
        == "“always” gives a lower symptom score than “never”."
    )
    turned = with_primary(study, "never", "always")
    assert answer(turned).headline == "“never” gives a higher symptom score than “always”."
    assert "Primary contrast: +4.00 (3.50 to 4.50), worse." in answer(turned).details
    assert (conclude(turned).winner, set(conclude(turned).compared)) == ("always", {"always", "never"})
    assert answer(with_primary(study, "never", "usual care")).headline.endswith(
        "higher symptom score than usual care."
    )
    assert answer(with_primary(study, "rule", "always")).headline.startswith("There is no clear difference")


def test_only_the_primary_contrasts_own_checks_decide_the_verdict(make_study):
    study = make_study(verdicts={"lure": ["supported", "supported", "violated"]})
    assert answer(with_primary(study, "always", "never")).verdict == "supported"
    refused = answer(with_primary(study, "always", "rule"))
    assert (refused.verdict, refused.headline) == (
        "violated",
        "These data cannot compare “always” with “rule”.",
    )


def test_the_main_pages_speak_the_fields_language(page):
    main = page.text().partition("Appendix A part")[0]
    assert "Primary contrast, per-protocol: risk difference −" in page.text("answer")
    assert all(word in page.text("answer") for word in ("doubly robust", "positivity", "The E-value is"))
    assert not re.search("DRL|drl|heterogeneity|overlap", main)
    roles = re.findall(r"(\w+ − \w+)(?: care)? (primary|secondary)", page.text("findings"))
    assert roles[0] == ("always − never", "primary") and {role for _, role in roles[1:]} == {"secondary"}


def test_the_arms_are_counted_as_a_plain_loop_counts_them(study, table):
    began = events = 0
    for _, rows in table.query("id < 2996").groupby("id"):
        taken = rows["taken"].tolist()
        start = next((t for t in range(2, min(len(taken), 9)) if not any(taken[t - 2 : t])), None)
        if start is not None:
            follows = np.cumprod(1 - np.array(taken[start : start + 4]))
            began, events = began + follows[0], events + follows @ rows["event"].iloc[start : start + 4]
    exact, shared = arms(replace(study, rule=EXACT))["never"], arms(study)["never"]
    assert (exact.began, exact.events) == (f"{began:,}", f"{events:,}")
    assert (shared.began, shared.events) == tuple(f"{(n + 5) // 10 * 10:,}" for n in (began, events))


def test_an_arm_that_all_but_a_few_began_is_shown_alike_however_few(study):
    everybody, found = np.bincount(study.steps.episode), set()
    for few in range(1, 11):
        followed = {"never": everybody * (np.arange(len(everybody)) >= few)}
        found.add(
            arms(replace(study, evaluation=replace(study.evaluation, steps_followed=followed)))["never"].began
        )
    assert found == {arms(study)["usual care"].began}


def test_the_flow_adds_up_and_shows_no_few(study, page, make_study, render):
    text = page.text("participants")
    excluded = [int(n) for n in re.findall(r"”: (\d+)", text)]
    assert abs(sum(excluded) - (3_000 - study.log.n_subjects)) <= 5 * len(excluded) and min(excluded) >= 10
    exact = [int(n) for n in re.findall(r"”: (\d+)", flow_diagram(replace(study, rule=EXACT)).data.to_csv())]
    assert sum(exact) == 3_000 - study.log.n_subjects and min(exact) < 11
    assert "“early” or “not the last”" in text
    plain = make_study()
    few = replace(plain.description, attrition=(AttritionStep("all", 0, 63), AttritionStep("adults", 3, 60)))
    assert "63" not in render(replace(plain, description=few)).text("participants")


def test_the_users_labels_are_used_and_a_rare_level_is_not_named(page):
    assert re.search("Age, years .* <b>Diabetes</b> .* ward: the second", page.text("participants"))
    assert re.search(r"<b>Diabetes</b>: p for interaction = 0\.\d+ no \(n = ", page.text("subgroups"))
    for path in [page.path, *page.assets.glob("*/*")]:
        assert "Smith" not in path.read_text("utf-8"), path
    assert "<b>Diabetes" not in page.html
    with pytest.raises(unseen.InputError, match="'agee', which is no state column"):
        renamed(StudyDescription("", "", ""), ReportSettings(labels={"agee": "Age"}), (0, 1), ["age"])


def test_the_subgroups_are_turned_as_the_primary_contrast_is(study, page):
    drawn = pd.read_csv(page.assets / "tables/subgroups.csv").iloc[0]
    assert (drawn["policy"], drawn["versus"]) == ("always", "never")
    assert drawn["difference"] == pytest.approx(-study.evaluation.subgroups["difference"][0])


def test_the_methods_are_the_runs_own_and_every_citation_has_its_reference(page, make_study, render):
    text, plain = page.text("methods"), render(make_study()).text("methods")
    for phrase in (
        "2 folds of patients",
        "within 20 clusters",
        "sampling weights",
        "taken to be exact",
        "“new user”",
    ):
        assert phrase in text and phrase not in plain
    assert "LURE" in plain and "LURE" not in text
    listed = re.search('<section id="methods".*?</section>', page.html, re.S)[0].count("<li>")
    assert re.findall(r"\[(\d+)\]", text) == [str(n + 1) for n in range(listed)]


def test_the_checklist_has_all_21_items_and_names_only_sections_that_exist(page):
    topics = pd.read_csv(page.assets / "tables/target.csv").fillna("")
    assert {int(n) for item in topics["Item"] for n in re.findall(r"\d+", item)} == {*range(1, 18), 21}
    titles = {"Answer", *re.findall("<(?:h2|summary)>([^<]+)<", page.html)}
    assert {name for cell in topics["Sections here"] for name in re.findall("[A-Z][^,]+", cell)} <= titles


def test_the_protocol_and_the_methods_tell_of_lags_late_trials_and_own_learners(table, render):
    log = WORLD.log(table.query("id < 600"), time_zero="every", lags={"severity": 1})
    options = {"horizon": 6, "n_folds": 2, "n_repeats": 1, "curve": False}
    result = unseen.evaluate(
        log, {"never": 0}, record="exact", behaviour_learner=LogisticRegression(), **options
    )
    description = StudyDescription("", "", "stroke", variable_names={"severity": "Score"})
    page = render(Study(description, log, result, Question(policies={"never": 0})))
    for part in ("protocol", "methods"):
        assert "Score, 1 step earlier" in page.text(part)
        assert re.search(r"The data end before the horizon in \d+% of the trials", page.text(part))
    assert "learners of our own choice" in page.text("methods")
