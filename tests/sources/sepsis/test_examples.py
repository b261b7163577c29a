"""The example configurations."""

from pathlib import Path

import pytest
import yaml

import unseen
from unseen.config import read_config
from unseen.sources.sepsis.surrogate import build_transitions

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
