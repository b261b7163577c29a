"""Balance and unmeasured confounding on the page, and the small cells that they must not give away."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from unseen import Transitions, evaluate
from unseen.description import StudyDescription
from unseen.evaluation.settings import Question
from unseen.report import aggregates, hidden_confounder
from unseen.report.aggregates import WITHHELD
from unseen.report.sections.confounding import confounding
from unseen.report.study import Study
from unseen.report.wording import percent

POLICIES = {"treat": 1, "wait": 0}


def cohort(effect=1.0, n=600):
    """Age drives both treatment and outcome. Four live at the rare site, and 3 untreated have the flag."""
    rng = np.random.default_rng(0)
    age = rng.normal(size=n)
    action = 1 * (rng.random(n) < 1 / (1 + np.exp(-0.6 * age)))
    frame = pd.DataFrame({"<b>age</b>": age, "a": action, "y": effect * action + age + rng.normal(size=n)})
    frame["site"] = np.where(np.arange(n) < 4, "rare site", rng.choice(["north", "south", "west"], n))
    frame["flag"] = 1.0 * (frame.groupby("a").cumcount() < np.where(action, 40, 3))
    return frame


def study_of(frame, state=("<b>age</b>", "site"), **options):
    log = Transitions.from_frame(frame, None, None, list(state), "a", outcome="y", **options)
    result = evaluate(log, POLICIES, record="exact", n_folds=2, n_repeats=1)
    return Study(StudyDescription("", "", "score"), log, result, Question(policies=POLICIES))


@pytest.fixture(scope="module")
def study():
    return study_of(cohort())


@pytest.fixture(scope="module")
def page(study, render):
    return render(study)


def test_the_first_screen_sets_the_robustness_value_beside_the_strongest_column(study, page):
    row, text = study.evaluation.confounding.iloc[0], page.text("answer")
    assert f"erase the lead over “wait” if it explained {percent(row['robustness_value'])} of" in text
    assert f"make it unclear at {percent(row['robustness_value_interval'])};" in text
    assert f"“<b>age</b>”, reaches {percent(row['benchmark_strength'])}" in text and "<b>age" not in page.html
    assert "Which confounders this covers" in page.text("confounding")


def test_the_tables_are_written_and_name_no_rare_level(study, page):
    names = ["baseline", "balance", "policy_balance", "confounding", "confounding_benchmarks"]
    files = [(page.assets / "tables" / f"{name}.csv").read_text("utf-8") for name in names]
    assert "rare site" in set(study.evaluation.balance["level"])
    assert not any("rare site" in text for text in (*files, page.html))
    ages = cohort().groupby("a")["<b>age</b>"].median()
    assert all(f"{median:.3g} (".replace("-", "−") in files[0] for median in ages)


def test_a_page_with_no_encoder_does_not_speak_of_one(study, page):
    assert study.types is None and "encoder" not in page.text()


@pytest.mark.parametrize("change", [{"verdict": "violated"}, {"lower": -9.0, "upper": 9.0}])
def test_no_figure_reassures_of_a_violated_or_unclear_contrast(study, with_results, change):
    names = ("contrasts", "versus_usual_care", "confounding")
    changed = with_results(
        study, **{name: getattr(study.evaluation, name).assign(**change) for name in names}
    )
    assert hidden_confounder.sentence(changed) == ""
    assert "assumes no unmeasured confounding" in hidden_confounder.assumptions(changed)
    table = next(block for block in confounding(changed).blocks if block.kind == "table")
    assert not any("%" in cell.text for row in table.rows for cell in row)


def test_a_trial_is_not_said_to_assume_no_confounding():
    trial = study_of(cohort(n=200), propensity=0.5)
    assert hidden_confounder.sentence(trial) == ""
    assert hidden_confounder.assumptions(trial).startswith("The actions were randomised")
    assert [block.kind for block in confounding(trial).blocks] == ["paragraph"]


def test_a_small_cell_is_withheld_with_the_one_that_would_give_it_away(render):
    page = render(study_of(cohort(), ("<b>age</b>", "flag")))
    assert re.search(f"flag .* {WITHHELD} {WITHHELD}", page.text("participants"))
    for name in ("balance", "policy_balance"):
        assert set(pd.read_csv(page.assets / "tables" / f"{name}.csv")["column"]) == {"<b>age</b>"}


def test_no_withheld_cell_follows_from_a_total():
    rng = np.random.default_rng(0)
    for _ in range(100):
        sizes = rng.choice([0, 3, 9, 15, 40, 80], (4, 3), p=[0.03, 0.04, 0.03, 0.3, 0.3, 0.3])
        level, group = np.divmod(np.repeat(np.arange(12), sizes.ravel()), 3)
        values = pd.Series(pd.Categorical(level))
        cells = aggregates.shown_cells(values, group, np.arange(len(group)), 3)
        shown = np.array([cells.get(str(i), [False] * 3) for i in range(4)])
        assert (sizes[shown] >= 11).all()
        for line, own in (*zip(shown, sizes, strict=True), *zip(shown.T, sizes.T, strict=True)):
            assert line.all() or not line.any() or ((~line).sum() > 1 and own[~line].sum() >= 11)


@pytest.mark.parametrize(("blank", "groups"), [(3, [60, 40]), (20, [40, 40, 20])])
def test_a_few_episodes_with_no_action_join_the_largest_group(make_log, blank, groups):
    log = make_log(subjects=100, steps=2)
    action = 1 * (log.subject >= 60)
    log = replace(log, action=action).select_rows(log.subject >= blank)
    first, has_joined = aggregates.first_actions(log)
    assert (np.bincount(first).tolist(), has_joined) == (groups, blank == 3)


def test_types_and_a_wrong_record_have_both_sections(full_page):
    assert "The groups are the true actions" in full_page.text("balance")
    assert "The types count as measured" in full_page.text("confounding")
