"""Our quicker layers and optimiser, against PyTorch's own."""

from copy import deepcopy

import pytest
import torch
from torch.nn import functional

from unseen.factors import adam, steps
from unseen.factors.encoder import Convolution
from unseen.factors.layout import Layout
from unseen.factors.settings import TypeSettings
from unseen.worlds.short_stays import ShortStays


@pytest.fixture
def ragged():
    log = ShortStays("mixed").sample(30).log
    whole = Layout.learn(log, TypeSettings()).steps(log)
    return whole.rows(torch.where((whole.individual % 7 > 0) & (whole.individual < 27))[0])


def test_the_convolution_is_conv1d_on_each_individual_alone(ragged):
    layer = Convolution(ragged.view.shape[1], 5)
    alone = [view.T for view in ragged.view.split(ragged.lengths.tolist()) if len(view)]
    expected = [functional.conv1d(view, layer.conv.weight, layer.conv.bias, padding=1).T for view in alone]
    torch.testing.assert_close(layer(ragged), functional.silu(torch.cat(expected)))


def test_chunks_hold_every_individual_once_even_those_without_steps(ragged, monkeypatch):
    monkeypatch.setattr(steps, "CHUNK_ROWS", 15)
    assert len(ragged.chunks) > 5
    totals = torch.cat([chunk.total(chunk.view) for chunk in ragged.chunks])
    torch.testing.assert_close(totals, ragged.total(ragged.view))


def test_the_optimiser_is_adamw_and_leaves_an_unused_layer_alone():
    ours, inputs = torch.nn.ModuleList([torch.nn.Linear(3, 2), torch.nn.Linear(3, 2)]), torch.randn(9, 3)
    theirs = deepcopy(ours)
    groups = [
        {"params": [layer.weight for layer in theirs], "weight_decay": adam.WEIGHT_DECAY},
        {"params": [layer.bias for layer in theirs], "weight_decay": 0.0},
    ]
    optimiser, reference = adam.Adam(ours.parameters()), torch.optim.AdamW(groups, 0.05, adam.BETAS)
    for _ in range(10):
        optimiser.step(ours[0](inputs).square().sum(), 0.05)
        reference.zero_grad()
        theirs[0](inputs).square().sum().backward()
        reference.step()
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict())
