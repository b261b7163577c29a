from importlib import metadata
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest

from unseen import InputError
from unseen.worlds import icu_sepsis as icu
from unseen.worlds.finite import GAMMA, PROXY_SHIFT, RECORD_RATES, SECOND_RECORD_RATES
from unseen.worlds.graded import graded_ward

needs_tables = pytest.mark.skipif(find_spec("icu_sepsis") is None, reason="icu-sepsis is not installed")


@needs_tables
def test_icu_sepsis_has_its_known_values():
    world = icu.icu_sepsis()
    values = [world.true_value(policy) for policy in (1, 0, "sofa >= 7", None)]
    assert values == pytest.approx([57.88, 56.20, 56.46, 57.13], abs=0.005)
    risks = [world.risk_of_death(policy, horizon=12) for policy in (1, 0, None)]
    assert risks == pytest.approx([0.2213, 0.2151, 0.2183], abs=0.00005)


@needs_tables
def test_a_simulated_log_agrees_with_the_solved_value_and_the_stated_errors():
    world = icu.icu_sepsis()
    table = world.simulate(0, n_steps=100)
    gains = GAMMA ** table["t"] * (table["r"] + table["after_end"] * GAMMA / (1 - GAMMA))
    returns = gains.groupby(table["id"]).sum()
    assert returns.mean() == pytest.approx(world.true_value(None), abs=3 * returns.sem())
    by_action = table.groupby("true_action")[["a", "second", "z"]].mean()
    assert by_action["a"].to_numpy() == pytest.approx(RECORD_RATES[:, 1], abs=0.01)
    assert by_action["second"].to_numpy() == pytest.approx(SECOND_RECORD_RATES[:, 1], abs=0.01)
    assert by_action["z"].to_numpy() == pytest.approx([0, PROXY_SHIFT], abs=0.03)
    log = world.log(table)
    assert log.state.shape == (len(table), 48)
    assert set(np.unique(log.terminal_reward[log.terminal])) == {0, icu.SOFA_AT_DEATH}


def test_the_graded_ward_has_eight_graded_columns_and_a_log_of_the_stated_size():
    world = graded_ward()
    assert world.moves.min() >= 0 and np.allclose(world.moves.sum(axis=2), 1)
    log = world.log(world.simulate(0))
    assert log.state.nunique().tolist() == [2, 3, 3, 4, 5, 2, 2, 2]
    assert len(log) == pytest.approx(31_000, rel=0.05)


def test_without_the_package_the_message_gives_the_pinned_command(monkeypatch):
    def absent(name):
        raise metadata.PackageNotFoundError(name)

    monkeypatch.setattr(metadata, "distribution", absent)
    pin = (Path(__file__).parents[2] / "envs" / "data-requirements.txt").read_text().splitlines()[-1]
    with pytest.raises(InputError, match=f"pip install --no-deps {pin}"):
        icu.icu_sepsis.__wrapped__()
