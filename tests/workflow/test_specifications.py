"""Further analyses: how they are written down, what they share, and what they give."""

import pandas as pd
import pytest

from unseen.cli.verify import verify
from unseen.errors import InputError
from unseen.planning.study import Study


def specifications(*entries, **main):
    return {
        a.name: a for a in Study.from_config({"specifications": list(entries), **main}).main.specifications
    }


def test_a_specification_is_the_main_analysis_with_some_keys_changed():
    main = {"gamma": 0.7, "surrogate": {"mode": "flip", "fluid_threshold_ml": 100}}
    for change in ({"surrogate": {"fluid_threshold_ml": 500}}, {"surrogate.fluid_threshold_ml": 500}):
        found = specifications({"name": "strict", "seed": 3, **change}, **main)["strict"].settings
        alone = main | {"seed": 3, "surrogate": {"mode": "flip", "fluid_threshold_ml": 500}}
        alone = Study.from_config(alone).main.settings
        assert found == alone | {"specification": "strict", "analyses": ["sensitivity"]}
        assert found["model"]["seed"] == 3


def test_a_grid_has_every_combination_but_the_main_one():
    found = specifications({"grid": {"gamma": [0.8, 0.9], "surrogate": {"fluid_threshold_ml": [250, 500]}}})
    assert {
        name: (a.settings["question"]["gamma"], a.settings["surrogate"]["fluid_threshold_ml"])
        for name, a in found.items()
    } == {
        "gamma=0.8, fluid_threshold_ml=250": (0.8, 250),
        "gamma=0.8, fluid_threshold_ml=500": (0.8, 500),
        "gamma=0.9, fluid_threshold_ml=500": (0.9, 500),
    }


def test_a_grid_may_have_a_name_fixed_changes_and_lists_as_values():
    states = [["age", "sofa"], ["age", "sofa", "mean_bp", "lactate", "creatinine", "bilirubin"]]
    found = specifications({"name": "adults", "cohort": {"min_age": 40}, "grid": {"surrogate.state": states}})
    assert list(found) == ["adults, state=[age, sofa]", "adults, state=#2"]
    assert [a.settings["surrogate"]["state"] for a in found.values()] == states
    assert all(a.settings["cohort"]["min_age"] == 40 for a in found.values())


def test_grids_may_overlap_and_a_learner_is_named_by_its_class():
    found = specifications({"grid": {"gamma": [0.8, 0.7]}}, {"grid": {"gamma": [0.8, 0.5]}})
    assert list(found) == ["gamma=0.8", "gamma=0.7", "gamma=0.5"]
    found = specifications({"grid": {"q_learner": ["sklearn.ensemble.ExtraTreesRegressor"]}})
    assert list(found) == ["q_learner=ExtraTreesRegressor"]


def test_they_can_be_switched_off():
    assert specifications({"name": "short", "gamma": 0.8}, run_specifications=False) == {}


@pytest.mark.parametrize(
    ("entries", "message"),
    [
        ([{"name": "a", "gama": 0.8}], "specification 'a': unknown key 'gama'. The nearest valid choice"),
        ([{"grid": {"gamma": [0.8, 2]}}], "specification 'gamma=2': gamma is 2"),
        ([{"gamma": 0.8}], "needs a name"),
        ([{"name": "a"}], "changes nothing"),
        ([{"grid": {"gamma": 0.8}}], "should be a list of the values"),
        ([{"name": "Main", "gamma": 0.8}], "the main analysis's name"),
        ([{"name": "a", "gamma": 0.8}, {"name": "A", "seed": 1}], "used twice"),
        ([{"name": "a", "study": "other"}], "changes study"),
        ([{"name": "a", "table": {"sheet": "x"}}], "specification 'a'"),
        ([{"name": "a", "persuasion": {"max_dialogues": 50}}], "does not read the section"),
    ],
)
def test_a_mistake_names_the_specification(entries, message):
    with pytest.raises(InputError, match=message):
        specifications(*entries)


@pytest.mark.slow
@pytest.mark.xdist_group("workflow")
def test_a_specification_runs_only_its_own_stages_and_gives_its_own_numbers(study, finished):
    name = "=short <b>/{x}"
    short = {"name": name, "gamma": 0.5, "analyses": []}
    study.with_settings(specifications=[short]).run()
    before, after = finished.receipts(), study.receipts()
    ran = {job for job, receipt in after.items() if job not in before or receipt != before[job]}
    assert sorted(job.partition("@")[0] for job in ran) == sorted(
        ["truth", "values-0", "values-1", "aggregate", "report", "specifications", "report"]
    )
    assert verify(study.results)
    page = (study.results / "report.html").read_text()
    assert " 2 analyses" in page and "&lt;b&gt;" in page and name not in page
    table = pd.read_csv(study.results / "specifications.csv")

    # One that is put first shares what it can with the others, and leaves their jobs alone.
    more = study.with_settings(specifications=[short | {"name": "a", "estimators": ["drl"]}, short])
    own = {f"spec1_a_{stage}" for stage in ("values", "aggregate", "report")}
    assert more.due() == own | {"specifications", "report", "track"}

    # Its page is no longer current, but nothing is deleted until there is a new report.
    study.with_settings(gamma=0.5).run("aggregate")
    assert [path.name for path in (study.results / "specifications").iterdir()] == ["_stages"]
    assert len(list(study.results.glob("outdated/specifications/*/report.html"))) == 1
    for specification, alone in (("main", finished), (f"'{name}", study)):
        rows = table[table["specification"] == specification].drop(columns="specification")
        expected = pd.read_csv(alone.results / "contrasts.csv")
        pd.testing.assert_frame_equal(rows.reset_index(drop=True), expected, check_dtype=False)
