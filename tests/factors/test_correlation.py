import numpy as np
import pytest

from unseen.factors.correlation import canonical_correlations, correlations


def test_known_canonical_correlations_survive_mixing_and_a_redundant_column():
    rng = np.random.default_rng(0)
    x, rho = rng.normal(size=(20_000, 2)), np.array([0.9, 0.4])
    y = (rho * x + np.sqrt(1 - rho**2) * rng.normal(size=x.shape)) @ [[1, 2], [-1, 1]]
    x = x @ rng.normal(size=(2, 3)) + 5
    assert canonical_correlations(x[::2], y[::2], x[1::2], y[1::2]) == pytest.approx(rho, abs=0.03)


def test_noise_correlates_in_training_and_not_on_new_individuals():
    x, y = np.split(np.random.default_rng(0).normal(size=(1100, 61)), [60], axis=1)
    assert canonical_correlations(x[:100], y[:100], x[:100], y[:100]) > 0.6
    assert abs(canonical_correlations(x[:100], y[:100], x[100:], y[100:])) < 0.1


def test_a_constant_correlates_with_nothing():
    x, y = np.full((10, 2), 0.1), np.arange(20.0).reshape(10, 2)
    assert correlations(x, y).tolist() == canonical_correlations(x, y, x, y).tolist() == [0, 0]
