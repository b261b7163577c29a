"""The number of rows to validate buys what the manual says, in simulated samples."""

import numpy as np
import pytest

from unseen.report.collect import rows_to_validate

DRAWS = 20_000


@pytest.mark.parametrize(
    ("treated", "z", "precision"), [(0.75, 9, 1 / 18), (0.5, 7, 1 / 14), (0.2, -60, 0.05)]
)
def test_the_corrected_contrast_is_as_precise_as_planned(treated, z, precision):
    rng, n = np.random.default_rng(0), rows_to_validate(np.array([1 - treated, treated]), z)
    recorded = rng.binomial(n, treated, DRAWS)
    shrinkage = rng.binomial(recorded, 0.9) / recorded - rng.binomial(n - recorded, 0.1) / (n - recorded)
    assert np.std(0.8 / shrinkage) == pytest.approx(precision, rel=0.08)


@pytest.mark.parametrize("shares", [[0.5, 0.5], [0.6, 0.05, 0.35]])
def test_without_a_contrast_the_sample_still_has_enough_of_the_rarest_action(shares):
    counts = np.random.default_rng(0).multinomial(rows_to_validate(np.array(shares), 0), shares, DRAWS)
    assert np.mean(counts.min(axis=1) >= 30) > 0.97 and counts.min(axis=1).mean() < 45


def test_the_manuals_example():
    assert rows_to_validate(np.array([0.25, 0.75]), 9) == pytest.approx(243, abs=1)
