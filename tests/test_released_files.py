"""What releases stored still opens, whole. The files are of simulated data."""

import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from safetensors import safe_open

import unseen
from unseen.benchmarks.workspace import SMALL_STUDY, Workspace
from unseen.evaluation.results import Evaluation, Rehearsal, Sensitivity
from unseen.evaluation.settings import Question
from unseen.report.answer import answer
from unseen.report.description import StudyDescription
from unseen.report.page import write_report
from unseen.report.study import Study
from unseen.storage import load, read_transitions, save

REPOSITORY = Path(__file__).parents[1]
STORED = REPOSITORY / "tests" / "stored"
RELEASE = STORED / "8fadbbd"
POLICIES = {"always": 1, "never": 0}


def leaves(path):
    """Everything that a stored file holds, by its place, read without the product."""
    with safe_open(path, framework="np") as file:

        def walk(node, place):
            match node:
                case {"array": key}:
                    yield place, (file.get_tensor(key).shape, file.get_tensor(key).tobytes())
                case {"frame": columns, "rows": 0}:  # an empty column has no type
                    yield place, repr([name for name, _ in columns])
                case {"frame": columns}:
                    yield from walk(dict(columns), place)
                case dict():
                    for key, child in node.items():
                        yield from walk(child, (*place, key))
                case [dict(), *_]:
                    yield from walk(dict(enumerate(node)), place)
                case _:
                    yield place, repr(node)

        return dict(walk(json.loads(file.metadata()["unseen"])["value"], ()))


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        ("format-1/transitions", unseen.Transitions),
        ("format-1/evaluation", Evaluation),
        ("8fadbbd/transitions", unseen.Transitions),
        ("8fadbbd/evaluation", Evaluation),
        ("8fadbbd/sensitivity", Sensitivity),
        ("8fadbbd/rehearsal", list[Rehearsal]),
        ("0761e62/transitions", unseen.Transitions),
        ("0761e62/evaluation", Evaluation),
        ("0761e62/sensitivity", Sensitivity),
    ],
)
def test_nothing_is_lost_or_changed_by_opening(name, kind, tmp_path):
    path = STORED / f"{name}.safetensors"
    save(load(kind, path), tmp_path / "again")
    before = leaves(path)
    assert len(before) > 10 and before.items() <= leaves(tmp_path / "again").items()


def test_an_old_log_has_steps_and_gives_the_estimates_that_it_gave():
    log = read_transitions(STORED / "format-1" / "transitions.safetensors")
    stored = load(Evaluation, STORED / "format-1" / "evaluation.safetensors").estimates
    assert (
        log.incomplete is None and (log.step == pd.Series(log.episode).groupby(log.episode).cumcount()).all()
    )
    found = unseen.evaluate(log, POLICIES, 0.7, ["lure", "posterior", "drl"], 2, n_repeats=1).estimates
    assert ((found["value"] - stored["value"]) / stored["se"]).to_numpy() == pytest.approx(
        0, abs=1
    )  # other penalties


def test_old_results_make_a_report_with_the_advice_of_the_check_that_objected(tmp_path):
    result = load(Evaluation, RELEASE / "evaluation.safetensors")
    study = Study(
        StudyDescription(title="Old", question="Which?", outcome="score"),
        read_transitions(RELEASE / "transitions.safetensors"),
        result,
        Question(policies=POLICIES),
        sensitivity=load(Sensitivity, RELEASE / "sensitivity.safetensors"),
        rehearsal=load(list[Rehearsal], RELEASE / "rehearsal.safetensors")[0],
    )
    write_report(study, tmp_path / "report.html", tmp_path / "report")
    found = answer(study)
    advice = result.diagnostics.loc[
        [meaning in found.reason for meaning in result.diagnostics["meaning"]], "advice"
    ]
    assert found.verdict != "supported" and found.advice[:25] == advice.iloc[0][:25]
    assert result.types.too_few_subjects
    assert study.sensitivity.tipping["sentence"][0] in (tmp_path / "report.html").read_text("utf-8")


def test_results_with_a_horizon_make_a_report_and_say_that_they_hold_no_predictions(tmp_path):
    result = load(Evaluation, STORED / "0761e62" / "evaluation.safetensors")
    study = Study(
        StudyDescription(title="Old", question="Which?", outcome="death"),
        read_transitions(STORED / "0761e62" / "transitions.safetensors"),
        result,
        Question(policies={"always": 1, "more": unseen.Shift(odds=3)}, horizon=3),
        sensitivity=load(Sensitivity, STORED / "0761e62" / "sensitivity.safetensors"),
    )
    write_report(study, tmp_path / "report.html", tmp_path / "report")
    assert result.horizon == 3 and len(result.curve) and len(result.confounding)
    with pytest.raises(unseen.InputError, match="again"):
        result.predictions("always", "drl")


def test_old_results_get_the_ids_and_limits_that_the_same_study_gets_today():
    old = load(Evaluation, RELEASE / "evaluation.safetensors")
    log, estimators = read_transitions(RELEASE / "transitions.safetensors"), ["posterior", "corrected", "drl"]
    new = unseen.evaluate(log, POLICIES, 0.7, estimators, 2, 0, old.corrected_rates, n_types=2, n_repeats=1)
    columns = ["id", "weak_limit", "violated_limit"]
    before, now = (result.diagnostics[columns].drop_duplicates().set_index("id") for result in (old, new))
    gone = before.index.difference(now.index)
    assert all(f"`{name}`" in (REPOSITORY / "CHANGELOG.md").read_text("utf-8") for name in gone)
    added = ["stability.possible", "stability.agreement", "record.history"]
    pd.testing.assert_frame_equal(before.drop(gone), now.drop(added), check_like=True)
    for before, now in ((old.estimates, new.estimates), (old.types.gains, new.types.gains)):
        assert before["check_id"].tolist() == now["check_id"].tolist()


def test_old_models_give_the_answers_that_they_gave():
    from unseen.control.individualized import IndividualizedPolicy
    from unseen.factors.saving import load_types
    from unseen.worlds.pendulum import PendulumWorld

    answers, log = (
        json.loads((RELEASE / "answers.json").read_text()),
        read_transitions(RELEASE / "transitions.safetensors"),
    )
    posterior = load_types(RELEASE / "types.safetensors").posterior(log)
    assert posterior["type_0"].tolist() == pytest.approx(answers["posterior"], abs=1e-4)
    controller = IndividualizedPolicy.load(RELEASE / "policy").controller(
        PendulumWorld("torque_sign").individuals(1)[0]
    )
    assert controller.act(np.array([1.0, 0.0, 0.5])).tolist() == pytest.approx(answers["action"], abs=1e-4)


@pytest.fixture
def release(commit, tmp_path):
    """The release's own tree, from the repository's history."""
    archive = subprocess.run(["git", "archive", commit], cwd=REPOSITORY, capture_output=True, check=False)
    if archive.returncode:
        pytest.skip("needs the repository's history")
    (tmp_path / "release").mkdir()
    subprocess.run(["tar", "-x", "-C", tmp_path / "release"], input=archive.stdout, check=True)
    return tmp_path / "release"


@pytest.mark.slow
@pytest.mark.parametrize("commit", ["8fadbbd", "0761e62"])
def test_a_releases_results_folder_rebuilds_its_work_files_and_keeps_its_runs(release, tmp_path):
    old = Workspace(
        tmp_path / "study", SMALL_STUDY, {"PYTHONPATH": str(release / "src")}, str(release / "Snakefile")
    )
    old.run()
    receipts, runs, before = old.receipts(), old.tracked_runs(), pd.read_csv(old.results / "estimates.csv")
    assert len(runs) == len(receipts)

    new = Workspace(old.folder, SMALL_STUDY)
    new.run()
    keys = {job: receipt.key for job, receipt in receipts.items()}
    again = {job for job, receipt in new.receipts().items() if receipt.key != keys.get(job)}
    assert again >= {"survey", "em-0", "values-0", "aggregate", "sensitivity", "report"}
    assert new.tracked_runs() == sorted([*runs, *((job, "FINISHED") for job in again)])
    after = pd.read_csv(new.results / "estimates.csv")
    assert list(after)[: before.shape[1]] == list(before)
    is_close = (after["value"] - before["value"]).abs() < before["se"]  # other penalties
    has_diverged = after["value"].isna() & ~before["value"].between(0, 240)
    assert (is_close | has_diverged).all()
    assert new.due() == set()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("commit", "pages"),
    [
        ("8fadbbd", "README.md"),
        ("8fadbbd", "docs/api.md docs/report.md"),
        ("8fadbbd", "docs/tutorial.md"),
        ("8fadbbd", "docs/hospital.md"),
        ("8fadbbd", "docs/types.md"),
        ("0761e62", "README.md docs/tutorial.md docs/horizons.md docs/hospital.md"),
        ("0761e62", "docs/api.md docs/confounding.md docs/report.md"),
    ],
)
def test_the_python_of_a_releases_manual_runs_unchanged(release, pages, tmp_path):
    """Without that of control.md, which trains for minutes; the stored policy stands for it.
    The example of types.md is the same in both releases."""
    blocks = [
        re.findall(r"^```python\n(.*?)^```", (release / page).read_text("utf-8"), re.M | re.S)
        for page in pages.split()
    ]
    assert all(blocks)
    (tmp_path / "visits.csv").write_bytes((release / "config" / "visits.csv").read_bytes())
    (tmp_path / "study").mkdir()
    program = "\n".join(block for page in blocks for block in page)
    subprocess.run([sys.executable, "-c", program], cwd=tmp_path / "study", check=True)
