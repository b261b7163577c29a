"""Balance and unmeasured confounding on the page, and the small cells that they must not give away."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from unseen import Transitions, evaluate
from unseen.description import StudyDescription
from unseen.disclosure import WITHHELD
from unseen.evaluation.settings import Question
from unseen.report import aggregates, hidden_confounder
from unseen.report.sections.confounding import confounding
from unseen.report.sections.participants import table_1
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


def test_a_small_cell_is_withheld_and_has_no_balance(render):
    page = render(study_of(cohort(), ("<b>age</b>", "flag")))
    assert re.search(rf"flag 40 \S+ {WITHHELD} 40 ", page.text("participants"))
    for name in ("balance", "policy_balance"):
        assert set(pd.read_csv(page.assets / "tables" / f"{name}.csv")["column"]) == {"<b>age</b>"}


def test_no_withheld_mean_follows_from_those_of_the_other_levels():
    rng = np.random.default_rng(0)
    for _ in range(100):
        sizes = rng.choice([0, 3, 9, 15, 40, 80], (4, 3), p=[0.03, 0.04, 0.03, 0.3, 0.3, 0.3])
        level, group = np.divmod(np.repeat(np.arange(12), sizes.ravel()), 3)
        cells = aggregates.shown_means(pd.Series(pd.Categorical(level)), group, np.arange(len(group)), 3)
        shown = np.array([cells.get(str(i), [False] * 3) for i in range(4)])
        assert (sizes[shown] >= 11).all()
        for line, own in zip(shown.T, sizes.T, strict=True):
            assert not line.any() or own[~line].sum() not in range(1, 11)


@pytest.mark.parametrize(("blank", "columns"), [(3, ["200", "120", "80"]), (20, ["200", "100", "80", "20"])])
def test_a_few_episodes_with_no_action_join_the_largest_group(make_log, make_study, blank, columns):
    log = make_log(subjects=200, steps=2)
    log = replace(log, action=1 * (log.subject >= 120)).select_rows(log.subject >= blank)
    (table,) = table_1(make_study(log=log))
    assert [cell.text for cell in table.rows[0][1:]] == columns
    assert ("they are in the largest" in table.caption) == (blank == 3)


def test_types_and_a_wrong_record_have_both_sections(full_page):
    assert "The groups are the true actions" in full_page.text("balance")
    assert "The types count as measured" in full_page.text("confounding")
