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


@pytest.mark.parametrize("name", ["mimic3.yaml", "mimic3-as-charted.yaml", "mimic3-paper.yaml"])
def test_each_example_is_valid_and_has_its_own_folder(name):
    assert example(name).study == Path(name).stem


def test_the_papers_set_up_is_violated(demo):
    log = build_transitions(demo.steps, example("mimic3-paper.yaml").surrogate)
    assert (log.reward == log.state["sofa"]).all()
    result = unseen.evaluate(log, policies={"Always IV": 1}, gamma=0.9, estimators=["lure"], n_folds=2)
    assert result.estimates.query("policy == 'Always IV'")["verdict"].tolist() == ["violated"]
    assert "artefacts" in set(result.diagnostics.query("status == 'violated'")["check"])
