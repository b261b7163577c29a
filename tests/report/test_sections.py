"""The sections on types, sensitivity, the rehearsal and the correction, from real estimates."""

from dataclasses import replace
from pathlib import Path

import pandas as pd
import pytest

from unseen.evaluation.results import USABLE, Rehearsal
from unseen.report.answer import answer
from unseen.report.blocks import Bullets, Figure, Table
from unseen.report.figures.error_map import FIRST, SECOND, error_map
from unseen.report.glance import pointers
from unseen.report.sections import robustness, types
from unseen.report.sections.intervals import true_value
from unseen.report.sections.protocol import strategy
from unseen.report.suppositions import tipping_sentence


def table(page, name):
    return pd.read_csv(page.assets / f"tables/{name}.csv")


def with_types(study, **changes):
    found = replace(study.evaluation.types, **changes)
    return replace(study, evaluation=replace(study.evaluation, types=found))


def test_the_first_screen_says_who_is_harmed(full_page):
    first = full_page.text("answer")
    assert "for the joint latent-class estimate" in first
    assert "But in type 1" in first
    assert "Personalising by inferred type" in first


def test_the_types_section_is_whole(full_page):
    text = full_page.text("types")
    for part in ("Size of each type", "Who benefits", "How soon the type is clear", "upper bound"):
        assert part in text
    effects = table(full_page, "type_responses").query("outcome == 'reward'")["effect"]
    assert effects.tolist() == pytest.approx([2, -1.6], abs=0.35)


def test_the_encoders_agreement_ignores_its_labels(full_study):
    groups = full_study.evaluation.types.posterior[["subject", "type"]].copy()
    groups.loc[20:, "type"] = 1 - groups.loc[20:, "type"]
    assert "match these types for 90%" in types.types(replace(full_study, types=groups)).blocks[0].text


def test_the_encoders_cautions_are_shown_with_one_type_or_more(full_study, make_study):
    cautions = ("The types may be noise.", "The types are unstable.")
    for study in (full_study, make_study()):
        assert Bullets(cautions) in types.types(replace(study, encoder_cautions=cautions)).blocks
    assert types.types(make_study()) is None


def test_a_learned_policy_stands_beside_its_truth(full_study):
    truth = pd.DataFrame({"policy": [USABLE], "value": [123.0], "se": [0.5]})
    blocks = types.types(replace(full_study, truth=truth)).blocks
    (shown,) = (block for block in blocks if isinstance(block, Table) and block.name == "personalised")
    assert "learned from the whole log" in shown.caption
    assert [cell.text[:3] for cell in shown.columns[-1].cells if cell.text] == ["123"]


def test_a_tiny_type_is_not_described(full_study):
    posterior = full_study.evaluation.types.posterior.assign(type=[1] * 3 + [0] * 197)
    study = with_types(full_study, posterior=posterior)
    shown = {block.name for block in types.types(study).blocks if isinstance(block, Table | Figure)}
    assert shown <= {"type_shares", "type_clarity", "personalised", "gains"}
    assert not any("in type" in line for line in answer(study).details)


def test_too_few_subjects_for_types_is_said_and_the_encoders_are_not_shown(make_study):
    study = make_study()
    study = replace(study, types=pd.DataFrame({"subject": study.log.subject_ids, "type": [0, 1] * 30}))
    selection = pd.DataFrame({"n_types": [1], "chosen": [True]})
    study = with_types(
        study, note="60 subjects cannot support types.", selection=selection, too_few_subjects=True
    )
    (said,) = types.types(study).blocks
    assert said.text.startswith("60 subjects cannot support types.")
    assert ("types", "60 subjects cannot support types.") in pointers(study)


def test_true_types_are_paired_only_with_as_many_fitted_ones(full_study):
    truth = pd.DataFrame({"policy": "always", "type": [None, 0, 1, 2], "value": [3, 6, -1, 0], "se": 0.1})
    row = {"policy": "always", "type": 1}
    assert true_value(replace(full_study, truth=truth[:3]), row) == (-1, 0.1)
    assert true_value(replace(full_study, truth=truth), row) is None


def test_the_correction_stands_beside_the_finished_record(full_page, full_study):
    shown = (
        table(full_page, "correction_estimates").query("policy == 'always'").set_index("estimate")["value"]
    )
    own, finished = (
        result.estimates.query("policy == 'always'").set_index("estimator")["value"]
        for result in (full_study.evaluation, full_study.reference)
    )
    expected = {"Uncorrected": own["drl"], "Corrected": own["corrected"], "Finished record": finished["drl"]}
    assert shown.to_dict() == pytest.approx(expected)


def test_the_map_has_its_marks_and_the_studys_own_noun(full_page):
    text = full_page.text("sensitivity")
    assert all(part in text for part in ("Audit", "Ruled out by the record", "of visits go unrecorded"))
    assert "dose" not in full_page.text()


def test_unordered_actions_are_not_called_treatments(full_study):
    study = replace(full_study, log=replace(full_study.log, actions_ordered=False))
    said = tipping_sentence(study, study.sensitivity.tipping.iloc[0].to_dict())
    assert "of the other actions are recorded as “0”" in said


def test_a_violated_map_is_drawn_but_ranks_nothing(full_study):
    tipping = full_study.sensitivity.tipping.assign(verdict="violated", sentence="No ranking.")
    study = replace(full_study, sensitivity=replace(full_study.sensitivity, tipping=tipping))
    (drawn,) = (block for block in robustness.sensitivity(study).blocks if isinstance(block, Figure))
    assert "is ahead" not in drawn.svg
    assert not any("assumed" in line for line in answer(study).details)


@pytest.mark.parametrize(
    ("lower_is_better", "ahead", "behind"), [(False, FIRST, SECOND), (True, SECOND, FIRST)]
)
def test_the_maps_shade_follows_the_direction(lower_is_better, ahead, behind):
    grid = pd.DataFrame(
        {"miss_rate": [0, 0.4], "difference": [3.0, 0.5], "lower": [2, -0.5], "upper": [4, 1.5]}
    )
    grid = grid.assign(policy="a", versus="b", false_rate=0.0, feasible=True, verdict="weak")
    svg = error_map(grid, (0.32, float("nan")), {}, str, lower_is_better=lower_is_better, ranked=True)
    assert ahead in svg and behind not in svg
    assert f"{'b' if lower_is_better else 'a'} is ahead" in svg

    grid["verdict"] = ["violated", "weak"]
    svg = error_map(grid, (float("nan"),) * 2, {}, str, lower_is_better=lower_is_better, ranked=True)
    assert "is ahead" not in svg and "Violated" in svg


def test_the_manuals_example_runs(make_study, tmp_path, monkeypatch):
    manual = (Path(__file__).parents[2] / "docs/report.md").read_text(encoding="utf-8")
    study = make_study(lower_is_better=False)
    monkeypatch.chdir(tmp_path)
    names = {"log": study.log, "result": study.evaluation, "policies": study.question.policies}
    exec(manual.split("```python")[1].split("```")[0], names)
    assert "“never” gives the highest score" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_recovering_takes_both_scenarios(full_study):
    summary = full_study.rehearsal.summary
    fails = (summary["estimator"] == "drl") | (
        (summary["estimator"] == "lure") & (summary["scenario"] == "null")
    )
    study = replace(full_study, rehearsal=Rehearsal(summary.assign(recovers=~fails), "Planted."))
    said = robustness.rehearsal(study).blocks[0].text
    assert "the latent-class and misclassification-corrected estimates recovered" in said
    assert "The LURE and doubly robust estimates did not. With only 2 runs" in said


def test_the_page_names_the_action_that_a_number_or_a_rule_means(make_study):
    study = make_study()
    study = replace(
        study,
        log=replace(study.log, action_labels=("placebo", "ramipril")),
        description=replace(study.description, action_names=("placebo", "ramipril")),
    )
    assert strategy(study, "always") == "Always “ramipril”."
    assert "true means “ramipril”, false means “placebo”" in strategy(study, "rule")
    assert "0 is “placebo” and 1 is “ramipril”" in dict(pointers(study))["protocol"]
