"""The encoder's starts are jobs of their own, and together give what one call gives."""

import re
import warnings
from types import SimpleNamespace

import pandas as pd
import pytest

from unseen import Transitions, fit_types
from unseen.errors import InputError
from unseen.factors.saving import save_types
from unseen.factors.settings import TypeSettings
from unseen.stages import encoder, factors
from unseen.stages.job import Job
from unseen.storage import read_table, read_transitions, write_transitions


@pytest.mark.slow
@pytest.mark.xdist_group("workflow")
def test_starts_in_jobs_give_the_model_of_one_call_and_get_the_resources_of_factors(study, tmp_path):
    two = study.with_settings(factors={"n_starts": 2})
    printed = two.run("factors", "--set-resources", "factors:mem_mb=3210")
    assert len(re.findall(r"rule encoder:(?:\n .*)*mem_mb=3210", printed)) == 2
    log = read_transitions(study.results / "transitions.safetensors")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # twenty updates give cautions
        model = fit_types(log, settings=TypeSettings(**two.receipts()["factors"].settings["factors"]))
    save_types(model, direct := tmp_path / "direct.safetensors")
    assert model.stability is not None
    assert direct.read_bytes() == (study.results / "models" / "encoder.safetensors").read_bytes()


@pytest.mark.slow
@pytest.mark.xdist_group("workflow")
def test_a_resource_of_the_encoders_own_leaves_it_the_gpu_of_factors(workspace, tmp_path):
    specifications = [{"name": "other", "seed": 1}]
    study = workspace(tmp_path).with_settings(factors={"n_starts": 2}, specifications=specifications)
    given = ["factors:gpu=1", "factors:mem=3GB", "encoder:mem_mb=9000", "spec1_other_encoder:runtime=77"]
    printed = study.run("--dry-run", "--set-resources", *given)
    jobs = re.findall(r"rule (\w*encoder):(?:\n .*)*\n +resources: (.*)", printed)
    assert sorted(rule for rule, _ in jobs) == ["encoder"] * 2 + ["spec1_other_encoder"] * 2
    for rule, resources in jobs:
        assert {"gpu=1", "mem_mb=9000"} <= set(resources.split(", "))
        assert ("runtime=77" in resources) == (rule != "encoder")


def test_a_log_that_no_start_can_read_is_one_group_under_auto_and_an_error_otherwise(tmp_path):
    frame = pd.DataFrame({"id": [1, 1, 1, 2, 2, 2], "t": [0, 1, 2] * 2, "x": 1.0, "a": [0, 1] * 3, "r": 0.0})
    write_transitions(
        Transitions.from_frame(frame, "id", "t", ["x"], "a", "r"), log := tmp_path / "transitions.safetensors"
    )

    def job(start, n_types="auto", receipts=()):
        return Job({"factors": {"n_types": n_types}}, start, (log,), tmp_path, tmp_path, 1, 1000, receipts)

    with pytest.raises(InputError) as refusal:
        encoder.run(job(0, n_types=2))
    encoder.run(first := job(0))
    assert (tmp_path / "encoder-0.safetensors").exists()
    with pytest.warns(UserWarning, match=re.escape(f"proposed no types. {refusal.value}")):
        factors.run(job(None, receipts=(SimpleNamespace(labels=first.labels),)))
    assert read_table(tmp_path / "encoder_types.parquet")["type"].tolist() == [0, 0]
