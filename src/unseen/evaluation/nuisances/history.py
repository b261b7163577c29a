"""What a subject's earlier steps say about the next one, beyond the state. A Markov state leaves nothing.

Where they say something, it is put into a few columns. The folds then estimate every value once more with
those, and the check asks how far it moves.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import chdtrc

from unseen.arrays import Floats
from unseen.evaluation.followed import FollowedLog
from unseen.evaluation.learners.linear import NUMERICAL_RIDGE, ridge_penalties
from unseen.evaluation.learners.summary import LogSummary, within_records
from unseen.evaluation.logs import follows_on, recorded
from unseen.evaluation.numerics import (
    LARGEST_RESIDUAL,
    NO_SPREAD,
    PRIOR_STEPS,
    chunks,
    cross_product,
    earlier_sums,
    inverse_root,
    one_hot,
)

WORTH_A_REFIT = 0.01
"""The p-value, after Bonferroni's correction, below which the diagnostic refits with the previous step."""
LEAST_ROWS = 30
"""That follow another. With fewer there is nothing to test."""
NEW_DIRECTION = 1e-4
"""Per row, the least variance of what the previous step adds. A constant column, such as age, adds none."""


@dataclass(frozen=True, eq=False)
class History:
    now: Floats
    """(columns, rows), standardised, and zero at an episode's start."""
    following: Floats
    previous_step: bool
    """Whether the previous state or record predicts the outcome."""
    lasting: bool
    """Whether the mean of the subject's earlier residuals does, by the BIC."""
    response: float
    """The correlation between two of a subject's steps in how much the action did, if beyond chance."""

    @classmethod
    def find(cls, log: FollowedLog, summary: LogSummary) -> "History | None":
        follows = follows_on(log)
        if follows.sum() < LEAST_ROWS:
            return None
        design, innovations = (
            summary.design,
            summary.outcome_residuals.clip(-LARGEST_RESIDUAL, LARGEST_RESIDUAL),
        )
        innovations = within_records(log, design, innovations)  # clipping a skewed residual moves its mean
        treated = summary.record_residuals.sum(axis=0)
        treated = treated / (treated.std() + NO_SPREAD)
        # A trait may shift the outcome, or the action's effect on it.
        signs = np.vstack([innovations, innovations * treated])

        record = one_hot(recorded(log), log.n_actions)[1:]
        step = [design[: summary.encoder.features.n_linear], record]
        p_step, slopes = _previous_step(design, record, step, follows * 1.0, signs)
        counts = earlier_sums(np.ones((1, len(log))), log.episode) + PRIOR_STEPS
        before = earlier_sums(signs, log.episode)
        products = signs * before / counts
        z = products.sum(axis=1) / np.sqrt((products**2).sum(axis=1) + NO_SPREAD)
        by_step, by_trait = p_step < WORTH_A_REFIT / (2 * len(signs)), z**2 > np.log(len(log) * len(signs))
        if not (by_step.any() or by_trait.any()):
            return None

        later = np.vstack([design[:1], slopes[by_step, : len(step[0])] @ step[0]])
        later[1:] += slopes[by_step, len(step[0]) :] @ record
        now = np.vstack([np.roll(later, 1, axis=1) * follows, (before / counts)[by_trait]])
        later = np.vstack([later, ((before + signs) / (counts + 1))[by_trait]])
        scale = np.sqrt((now**2).mean(axis=1, keepdims=True)) + NO_SPREAD
        pairs = (signs * before).sum(axis=1) / ((counts - PRIOR_STEPS).sum() * signs.var(axis=1) + NO_SPREAD)
        response = float((pairs * by_trait)[len(innovations) :].max())
        return cls(now / scale, later / scale, bool(by_step.any()), bool(by_trait.any()), response)


def _previous_step(
    design: Floats, record: Floats, step: list[Floats], follows: Floats, targets: Floats
) -> tuple[Floats, Floats]:
    """For each target, the p-value of the previous row's ``step`` beside the design, and its slopes."""
    size, n_rows = len(design) + len(record), len(follows)

    def stacked(rows: slice) -> Floats:
        earlier = np.arange(*rows.indices(n_rows)) - 1
        return np.vstack([design[:, rows], record[:, rows], *(part.take(earlier, axis=1) for part in step)])

    gram = sum(cross_product(part := stacked(rows), follows[rows], part) for rows in chunks(n_rows))
    assert isinstance(gram, np.ndarray)
    ridge = np.diag(ridge_penalties(size, NUMERICAL_RIDGE))
    explained = np.linalg.solve(gram[:size, :size] + ridge, gram[:size, size:])
    spread = gram[size:, size:] - gram[size:, :size] @ explained
    variances, directions = np.linalg.eigh(spread)
    kept = variances > NEW_DIRECTION * follows.sum()
    whiten = (directions[:, kept] / np.sqrt(variances[kept])).T
    to_new = whiten @ np.hstack([-explained.T, np.eye(len(spread))])
    scores = np.zeros((len(targets), len(whiten)))
    covariances = np.zeros((*scores.shape, len(whiten)))
    for rows in chunks(n_rows):
        new = to_new @ stacked(rows) * follows[rows]
        scores += targets[:, rows] @ new.T
        covariances += [cross_product(new, target[rows] ** 2, new) for target in targets]
    statistics = [((inverse_root(c) @ s) ** 2).sum() for s, c in zip(scores, covariances, strict=True)]
    return chdtrc(max(len(whiten), 1), statistics), scores @ whiten
