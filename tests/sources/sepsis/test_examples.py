"""The example configurations."""

from pathlib import Path

import numpy as np
import pytest
import yaml

import unseen
from unseen.config import read_config
from unseen.report.page import write_report
from unseen.report.study import Study
from unseen.sources.sepsis.describe import describe
from unseen.sources.sepsis.extract import extract
from unseen.sources.sepsis.surrogate import build_transitions
from unseen.stages.question import read_question

CONFIG = Path(__file__).parents[3] / "config"


def example(name):
    return read_config(yaml.safe_load((CONFIG / name).read_text("utf-8")))


@pytest.mark.parametrize("name", sorted(path.name for path in CONFIG.glob("mimic*.yaml")))
def test_each_example_is_valid_and_has_its_own_folder(name):
    assert example(name).study == Path(name).stem


def test_the_papers_set_up_is_violated(demo3):
    log = build_transitions(demo3.found.steps, example("mimic3-paper.yaml").surrogate)
    assert (log.reward == log.state["sofa"]).all()
    result = unseen.evaluate(log, policies={"Always IV": 1}, gamma=0.9, estimators=["lure"], n_folds=2)
    assert result.estimates.query("policy == 'Always IV'")["verdict"].tolist() == ["violated"]
    assert "artefacts" in set(result.diagnostics.query("status == 'violated'")["check"])


@pytest.mark.slow
@pytest.mark.parametrize("version", [3, 4])
def test_the_28_day_example_says_what_a_demo_can_support(request, tmp_path, version):
    demo, config = request.getfixturevalue(f"demo{version}"), example(f"mimic{version}-28-day.yaml")
    found, question = extract(demo.scanned, config.cohort), read_question(config.settings())
    log = build_transitions(found.steps, config.surrogate)
    # Everyone who stays in the ICU is followed for the whole horizon.
    assert (np.bincount(log.episode)[np.bincount(log.episode, log.terminal) == 0] >= config.horizon).all()
    result = unseen.evaluate(log, **dict(question), n_types=1, n_folds=2, n_repeats=1)
    assert "supported" not in set(result.estimates["verdict"])
    description = describe(demo.release, found, demo.check, config.cohort, config.surrogate, horizon=12)
    write_report(Study(description, log, result, question), tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text("utf-8")
    assert "patients are too few to compare policies by death" in page
    assert ("drawn from patients who died" in page) == (version == 3)
    if version == 4:
        assert "learned from the second record" in page
        assert np.isfinite(result.rate_intervals[["lower", "upper"]]).all(axis=None)
