"""The shortcuts in the sums, against the plain sums in double precision."""

import numpy as np
import pytest

from unseen.evaluation.learners import basis
from unseen.evaluation.nuisances.contraction import _shrinks
from unseen.evaluation.numerics import FeatureMatrix


def plain(left, weights, right):
    return np.array([(left * own) @ right.T for own in weights])


@pytest.mark.parametrize("share", [1.0, 0.1, 0.0])
def test_a_basis_sums_each_half_however_few_rows_count(share):
    rng, n = np.random.default_rng(0), 9_000
    now, following = rng.normal(size=(2, 4, n))
    half, ones = rng.random(n) < 0.5, np.ones(n)
    weights = rng.normal(size=(3, n)) * (rng.random(n) < share)
    rows = basis.BasisRows(now, following, ones[None], ones[None], ones, ones, ones, np.array([half, ~half]))
    for flags, grams, onward in zip(rows.halves, *rows.products(weights[:1], weights[1:]), strict=True):
        assert grams == pytest.approx(plain(now, weights[:1] * flags, now))
        assert onward == pytest.approx(plain(now, weights[1:] * flags, following))


@pytest.mark.parametrize(("gap", "tolerance"), [(1.0, 1e-4), (1e-4, 1e-5)])
def test_ems_regressions_keep_their_precision_with_nearly_collinear_features_or_a_rare_class(gap, tolerance):
    rng, n = np.random.default_rng(0), 15_000
    values = np.vstack([np.ones(n), rng.normal(size=(19, n))])
    values[1] = values[2] + gap * values[1]
    shares = rng.dirichlet([0.05, 5, 2], n).T
    shares *= rng.random(n) < 0.9
    found, expected = (
        np.linalg.solve(grams[:, :-1, :-1], grams[:, :-1, -1:])
        for grams in (FeatureMatrix(values).grams(shares), plain(values, shares, values))
    )
    assert np.abs(found - expected).max() < tolerance * np.abs(expected).max()


@pytest.mark.parametrize("radius", [0.3, 0.99, 0.9999, 1.0001, 1.01, 5.0])
def test_a_contraction_is_told_by_its_spectral_radius(radius):
    for matrix in np.random.default_rng(0).normal(size=(20, 6, 6)):
        assert _shrinks(radius * matrix / np.abs(np.linalg.eigvals(matrix)).max()) == (radius < 1)
