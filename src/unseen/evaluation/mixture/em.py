"""EM for the mixture, sped up by squared extrapolation (SQUAREM) of the posterior."""

from dataclasses import dataclass

import numpy as np

from unseen.arrays import Floats
from unseen.evaluation.mixture.model import ClassMixture, Posterior, maximise
from unseen.evaluation.mixture.sample import EMSample
from unseen.evaluation.mixture.structure import ModelStructure
from unseen.evaluation.numerics import TINY

TOLERANCE = 2e-3
"""EM stops when it is about the square root of this, in standard errors, from its optimum."""
PARAMETERS_PER_TOLERANCE, MOST_SLACK = 100, 50.0
"""That distance is a sum over all parameters, so a large model gets a multiple of it, up to 0.3 errors."""
SETTLED, SETTLED_PER_TOLERANCE = 0.05, 10
"""The log-likelihood must also have stopped changing, by much less than one parameter could add."""

FIRST_LEAP, SHORTEST_LIMIT, LIMIT_FACTOR = 4.0, 2.0, 3
"""A leap stands for several steps. Its limit starts low, grows with each success and falls with a failure."""
ACCEPTED_FALL, ACCEPTED_DRIFT = 0.01, 3
"""Penalties can make the likelihood fall on the way to the fixed point, so a leap may lose a little, and a
few times what its plain steps would have lost."""
LEAST_KEPT = 0.01
"""Of each probability, a leap keeps this share, so that none becomes zero or negative."""


def slack(structure: ModelStructure, n_actions: int) -> float:
    """The factor by which a large model's tolerance is widened."""
    return min(max(structure.n_parameters(n_actions) / PARAMETERS_PER_TOLERANCE, 1.0), MOST_SLACK)


@dataclass(frozen=True, eq=False)
class EMRun:
    model: ClassMixture
    posterior: Posterior
    path: list[float]
    """The log-likelihood after each accepted step."""
    converged: bool

    @property
    def log_likelihood(self) -> float:
        return self.path[-1]


def run_em(
    sample: EMSample,
    structure: ModelStructure,
    start: Posterior,
    max_iterations: int,
    model: ClassMixture | None = None,
    tolerance: float = TOLERANCE,
    tilt: Posterior | None = None,
) -> EMRun:
    """EM from ``start``. A ``model`` of the same shape, if there is one, warms up the first M-step."""

    def step(posterior: Posterior, previous: ClassMixture | None) -> tuple[ClassMixture, Posterior, float]:
        fitted = maximise(sample, structure, posterior, previous)
        updated, log_likelihood = fitted.infer(sample, tilt)
        return fitted, updated, float(log_likelihood.sum())

    tolerance *= slack(structure, sample.n_actions)
    model, first, value = step(start, model)
    path, steps, longest, length = [value], 1, FIRST_LEAP, SHORTEST_LIMIT
    while steps < max_iterations:
        model, second, value = step(first, model)
        steps += 1
        path.append(value)
        gain, gaps = path[-1] - path[-2], np.sqrt(second.weights) - np.sqrt(first.weights)
        moved = 4 * float(np.vdot(gaps, gaps))  # the step's squared length in standard errors, by Hellinger
        if moved * length < tolerance and abs(gain) < SETTLED + SETTLED_PER_TOLERANCE * tolerance:
            return EMRun(model, second, path, True)
        change = first.weights - start.weights
        bend = second.weights - first.weights - change
        length = min(
            longest, max(1.0, float(np.sqrt(np.vdot(change, change) / (np.vdot(bend, bend) + TINY))))
        )
        leap = _extrapolate(start, first, second, length)
        leapt, landed, reached = step(leap, model)
        steps += 1
        if reached >= value - ACCEPTED_FALL + ACCEPTED_DRIFT * length * min(gain, 0):
            model, start, first = leapt, leap, landed
            longest *= LIMIT_FACTOR if length == longest else 1
            path.append(reached)
        else:
            start, first, longest = first, second, max(SHORTEST_LIMIT, length / LIMIT_FACTOR)
    return EMRun(model, first, path, False)


def _extrapolate(start: Posterior, first: Posterior, second: Posterior, length: float) -> Posterior:
    def leap(a: Floats, b: Floats, c: Floats, axis: tuple[int, ...]) -> Floats:
        moved = (1 - length) ** 2 * a + 2 * length * (1 - length) * b + length**2 * c
        np.maximum(moved, LEAST_KEPT * c, out=moved)
        return np.asarray(moved / moved.sum(axis=axis))

    return Posterior(
        leap(start.weights, first.weights, second.weights, (0, 1)),
        leap(start.types, first.types, second.types, (0,)),
    )
