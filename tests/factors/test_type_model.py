"""Scoring new individuals, at once and step by step, and saving the model."""

import json

import numpy as np
import pandas as pd
import pytest
import torch
from safetensors import safe_open
from safetensors.numpy import load_file, save_file
from scipy import stats

from unseen import InputError
from unseen.factors import steps as steps_module
from unseen.factors.encoder import Quantiser
from unseen.factors.saving import load_types, save_types
from unseen.factors.settings import TypeSettings


@pytest.fixture(scope="module", params=["ours", "conv", "lstm", "mlp"])
def model(request, ward, ward_model, quick):
    if request.param == "ours":
        return ward_model
    return quick(ward.log(ward.frame(40)), 3, settings=TypeSettings.paper(encoder=request.param), updates=40)


def test_the_table_keeps_ids_and_gives_the_prior_to_a_subject_with_no_step(ward, ward_model):
    frame = ward.frame(8, seed=1)
    frame = frame[(frame["id"] != "0007") | (frame["t"] == 0)].assign(died=False)
    table = ward_model.table(ward.log(frame))
    assert list(table) == ["subject", "type", "type_0", "type_1"]
    assert table["subject"].tolist() == [f"000{i}" for i in range(8)]
    assert table.iloc[7, 2:].tolist() == pytest.approx(ward_model.shares)


def test_a_subjects_result_does_not_depend_on_who_else_is_scored(ward, model, monkeypatch):
    frame = ward.frame(12, seed=1)
    together = model.embedding(ward.log(frame)), model.posterior(ward.log(frame))
    monkeypatch.setattr(steps_module, "CHUNK_ROWS", 20)
    log = ward.log(frame[frame["id"] > "0004"])
    for whole, part in zip(together, (model.embedding(log), model.posterior(log)), strict=True):
        pd.testing.assert_frame_equal(whole.iloc[5:], part, atol=2e-3)


def test_tracker_and_step_by_step_posterior_end_in_the_posterior(ward, model):
    log = ward.log(ward.frame(5, seed=1))
    by_step = model.posterior_by_step(log)
    pd.testing.assert_frame_equal(by_step.groupby("subject").last(), model.posterior(log))
    tracker = model.tracker()
    for row, (_, step) in enumerate(by_step.index):
        if step == 0:
            tracker.reset()
            assert tracker.probabilities == pytest.approx(model.shares)
        action, ended = log.action_labels[log.action[row]], log.terminal[row]
        following = None if ended else log.next_state.iloc[row].tolist()
        online = tracker.update(log.state.iloc[row], action, following, log.reward[row], ended)
        assert online == pytest.approx(by_step.iloc[row].to_numpy(), abs=1e-4)


def test_the_step_by_step_posterior_does_not_see_the_future(ward, model):
    frame = ward.frame(10, seed=1)
    early = model.posterior_by_step(ward.log(frame[frame["t"] <= 4].assign(died=False)))
    whole = model.posterior_by_step(ward.log(frame.assign(died=False)))
    pd.testing.assert_frame_equal(early, whole.loc[early.index], atol=1e-4)


def test_the_posterior_is_close_to_bayes_rule_after_few_steps(case1, case1_model):
    known = case1.sample(300, 25, seed=1)
    true_type = pd.crosstab(case1_model.table(known.log)["type"], known.types).idxmax(axis=1)
    log = case1.sample(500, 4, seed=2).log
    gap = case1_model.posterior(log).to_numpy() - case1.bayes_posterior(log)[:, true_type]
    assert np.abs(gap).mean() < 0.06


def test_a_bad_step_is_refused_and_leaves_the_tracker_as_it_was(case1_model):
    tracker = case1_model.tracker()
    for state, message in [
        ([0, 0], "one value for each"),
        ([0, np.inf, 0], "infinite"),
        ({"s1": 0}, "lacks"),
    ]:
        with pytest.raises(InputError, match=message):
            tracker.update(state, [0, 0], [0, 0, 0])
    with pytest.raises(InputError, match="action is missing"):
        tracker.update([0, 0, 0], [np.nan, 0], [0, 0, 0])
    assert tracker.probabilities == pytest.approx(case1_model.shares)


def test_the_noise_is_students_t(case1_model):
    decoder = case1_model.network.decoder
    residual = torch.tensor([[0.3, -2.0, 5.0]])
    surprise = (residual - residual @ decoder.shared_noise.triu(1)).detach()
    expected = stats.t.logpdf(surprise, df=decoder.degrees_of_freedom().detach())
    assert (
        pytest.approx(expected, abs=1e-3) == decoder.student(residual.T, torch.zeros(3, 1)).detach().numpy().T
    )


def test_each_part_of_the_loss_moves_its_own_side():
    quantiser = Quantiser(torch.tensor([[0.0, 0.0], [3.0, 4.0]]))
    z = torch.tensor([[3.0, 2.0]], requires_grad=True)
    code, quantisation, commitment = quantiser(z)
    assert code.tolist() == [[3, 4]]
    assert quantisation.item() == commitment.item() == 4

    def gradients(loss):
        found = torch.autograd.grad(loss.sum(), [z, quantiser.codes], retain_graph=True, allow_unused=True)
        return [[0] * z.shape[1] if gradient is None else gradient[-1].tolist() for gradient in found]

    assert gradients(code) == [[1, 1], [0, 0]]
    assert gradients(quantisation) == [[0, 0], [0, 4]]
    assert gradients(commitment) == [[0, -4], [0, 0]]


def test_a_saved_model_gives_the_same_numbers(ward, model, tmp_path):
    save_types(model, tmp_path / "types.safetensors")
    loaded, log = load_types(tmp_path / "types.safetensors"), ward.log(ward.frame(10, seed=1))
    pd.testing.assert_frame_equal(loaded.table(log), model.table(log), check_exact=True)
    pd.testing.assert_frame_equal(loaded.embedding(log), model.embedding(log), check_exact=True)
    assert (loaded.settings, loaded.notes, loaded.metrics) == (model.settings, model.notes, model.metrics)


def test_unusual_discrete_columns_survive_saving(ward, quick, tmp_path):
    frame = ward.frame(20)
    frame = frame.assign(score=pd.cut(frame["score"], 3), unit=[f"bed {i % 60}" for i in range(len(frame))])
    log = ward.log(frame.assign(ventilated=frame["ventilated"] > 0, drug="none"))
    model = quick(log)
    save_types(model, tmp_path / "types.safetensors")
    pd.testing.assert_frame_equal(load_types(tmp_path / "types.safetensors").table(log), model.table(log))


def test_a_newer_or_damaged_file_is_refused(case1_model, tmp_path):
    path = tmp_path / "types.safetensors"
    save_types(case1_model, path)
    assert load_types(path).candidates == case1_model.candidates
    with safe_open(path, "np") as file:
        header = json.loads(file.metadata()["unseen"]) | {"unseen_format": 99}
    save_file(load_file(path), tmp_path / "newer", {"unseen": json.dumps(header)})
    with pytest.raises(InputError, match="format version 99"):
        load_types(tmp_path / "newer")
    path.write_bytes(path.read_bytes()[:-100])
    with pytest.raises(InputError, match="damaged"):
        load_types(path)
