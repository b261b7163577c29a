"""What the model reads from a log, and what it leaves out."""

from itertools import islice

import numpy as np
import pandas as pd
import pytest
import torch

from unseen import InputError, Transitions
from unseen.factors.layout import Layout
from unseen.factors.settings import TypeSettings
from unseen.factors.steps import MAX_BATCH_ROWS, Steps


def test_only_informative_columns_are_targets(ward, ward_model):
    layout, outcomes = ward_model.layout, np.array([*ward.state, "reward", "terminal"])
    assert list(outcomes[layout.continuous]) == ["pressure", "lactate", "reward"]
    assert list(outcomes[layout.discrete]) == ["score", "ventilated", "terminal"]  # the score has ten grades
    assert list(np.array(ward.state)[layout.carried]) == ["lactate"]


def test_a_terminal_step_counts_only_as_an_end(ward, ward_model):
    log = ward.log(ward.frame(100))
    steps = ward_model.layout.steps(log).rows(torch.tensor(np.flatnonzero(log.terminal)))
    assert len(steps) > 0
    assert not steps.observed.any()
    assert (steps.level == torch.tensor([-1, -1, 1])).all()


def test_units_do_not_matter(ward):
    frame = ward.frame(60)
    rescaled = frame.assign(pressure=frame["pressure"] * 1e-9 + 1e-3, reward=frame["reward"] * 1e7 - 5e9)
    first, second = (Layout.learn(log, TypeSettings()).steps(log) for log in map(ward.log, (frame, rescaled)))
    torch.testing.assert_close(first.view, second.view, atol=1e-4, rtol=0)


def test_a_typing_error_does_not_squeeze_the_other_values(ward):
    frame = ward.frame(60)
    frame.loc[5, "pressure"] = 9e9
    log = ward.log(frame)
    condition = Layout.learn(log, TypeSettings()).steps(log).condition[:, 0]
    assert condition.abs().max() < 25
    assert condition.quantile(0.75) - condition.quantile(0.25) > 1


def test_levels_are_matched_by_label_and_columns_by_name(ward, ward_model):
    frame = ward.frame(30, seed=1)
    shuffled = frame.assign(unit=pd.Categorical(frame["unit"], ["surgical", "unused", "medical", "cardiac"]))
    other = ward.log(shuffled, state=ward.state[::-1], actions=["none", "fluid"])
    pd.testing.assert_frame_equal(ward_model.posterior(other), ward_model.posterior(ward.log(frame)))


def test_a_new_level_is_reported(ward, ward_model):
    with pytest.warns(UserWarning, match="'unit' has a level"):
        posterior = ward_model.posterior(ward.log(ward.frame(5).assign(unit="burns")))
    assert np.isfinite(posterior.to_numpy()).all()


def test_a_column_that_never_varied_in_training_changes_nothing(ward, ward_model):
    frame = ward.frame(10, seed=1)
    plain, taken = (ward_model.posterior(ward.log(f)) for f in (frame, frame.assign(never_taken=50.0)))
    pd.testing.assert_frame_equal(plain, taken, check_exact=True)


def test_a_log_with_no_step_gives_the_prior(ward, ward_model):
    frame = ward.frame(3).assign(died=False)
    log = ward.log(frame[(frame["id"] != "0000") | (frame["t"] == 0)]).select_subjects(np.arange(3) == 0)
    assert ward_model.posterior(log).to_numpy()[0] == pytest.approx(ward_model.shares)
    assert ward_model.posterior_by_step(log).empty


def test_long_trajectories_are_trained_on_in_unbroken_stretches():
    clock = torch.arange(3000).repeat(4)
    steps = Steps(4, torch.arange(4).repeat_interleave(3000), *[clock] * 6)
    stretches = torch.cat([batch.view.view(4, -1) for _, batch in islice(steps.batches(), 20)])
    assert stretches.shape[1] == MAX_BATCH_ROWS // 4
    assert (stretches.diff() == 1).all()
    assert stretches.min() < 200 < 2800 < stretches.max()


def test_new_individuals_need_no_reward(ward, ward_model):
    frame = ward.frame(50, seed=1)
    full, without = (ward_model.posterior(ward.log(frame, reward=name)) for name in ("reward", None))
    assert (full - without).abs().to_numpy().mean() < 0.03


def test_a_log_of_another_shape_is_refused(ward, ward_model):
    frame = ward.frame(5).assign(dose=0.5)
    with pytest.raises(InputError, match="column 'pressure', which this log lacks"):
        ward_model.posterior(ward.log(frame, state=ward.state[1:]))
    with pytest.raises(InputError, match="fitted with a discrete action"):
        ward_model.posterior(ward.log(frame, action=["dose"]))


def test_a_log_in_which_nothing_varies_is_refused(ward, quick):
    log = ward.log(ward.frame(30).assign(died=False), state=["age", "hour"], reward=None, record_derived=[])
    with pytest.raises(InputError, match="nothing can tell types apart"):
        quick(log)


def test_a_wide_state_with_a_wide_action_fits(quick):
    columns = [f"x{j}" for j in range(96)]
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(120, 96)), columns=columns)
    frame = frame.assign(id=np.arange(120) // 6, t=np.arange(120) % 6)
    log = Transitions.from_frame(frame, "id", "t", columns[:64], columns[64:], None)
    assert quick(log, "auto").n_types == 1
