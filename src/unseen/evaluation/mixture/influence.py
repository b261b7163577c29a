"""How much of an estimate's error comes from having fitted EM (ours).

An estimate F(θ) = Σᵢ Σ_c P_θ(class c | data) · valueᵢ(c) moves by ∇F·I⁻¹·scoreᵢ for each subject i: the
stacked sandwich. The vector I⁻¹∇F is the way that EM's optimum moves when ε·value is added to the classes'
log-probabilities. So a short run of EM with that tilt, and the change that it makes to each held-out
subject's log-likelihood, give the sandwich without any matrix, for any number of parameters.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from unseen.arrays import Flags, Floats
from unseen.evaluation.mixture.em import EMRun, run_em, slack
from unseen.evaluation.mixture.model import Posterior
from unseen.evaluation.mixture.sample import EMSample
from unseen.evaluation.mixture.structure import ModelStructure
from unseen.evaluation.numerics import NO_SPREAD, TINY

TILT_TOLERANCE, MOST_STEPS = 1e-3, 40
"""The tilted optimum is found to within a few percent of how far it moves, which is ample for a variance."""
NEGLIGIBLE_VARIANCE = 0.002
"""As a share of the estimate's own variance: doubt about the classes that is not worth a run of EM."""
SQUARED_MOVE = 0.5
"""The tilt moves the optimum by under a standard error: well beyond EM's tolerance, and still linear."""
LARGEST_TILT = 3
"""In log-odds. A larger one on any single row would not be linear."""


@dataclass(frozen=True, eq=False)
class EMSubjects:
    """Which of a fold's subjects EM may use. In a large log that is a random part of them."""

    training: Flags | slice
    training_rows: Flags | slice
    row_share: float
    """Of the training rows."""
    held_out_weight: Floats
    """Per held-out subject, how far it would move EM, against a subject of a log that EM uses whole."""


@dataclass(frozen=True, eq=False)
class EMInfluence:
    structure: ModelStructure
    fitted: EMSample
    run: EMRun
    """On ``fitted``, with the built-in models."""
    held_out: EMSample
    subjects: EMSubjects

    @cached_property
    def _optimum(self) -> tuple[EMRun, Floats]:
        """The untilted fit to the same tolerance, and its log-likelihood of each held-out subject."""
        run = run_em(
            self.fitted, self.structure, self.run.posterior, MOST_STEPS, self.run.model, TILT_TOLERANCE
        )
        return run, run.model.infer(self.held_out)[1]

    def __call__(self, by_class: Floats, by_type: Floats, beside: float = 0.0) -> Floats:
        """Each held-out subject's influence, through EM, on the training mean of the values.

        ``by_class`` is (types, actions, training rows) and ``by_type`` is (types, training subjects). The
        result is in the units of one row's value. It is zero when the classes leave so little doubt that it
        would be negligible ``beside`` the given sum of squares.
        """
        train, posterior, used = self.fitted, self.run.posterior, self.subjects
        by_class, by_type = by_class[:, :, used.training_rows], by_type[:, used.training]
        step_mean = (posterior.weights * by_class).sum(axis=1) / (posterior.weights.sum(axis=1) + TINY)
        totals = train.by_subject(step_mean) + by_type
        totals -= (posterior.types * totals).sum(axis=0)
        doubt = float(np.vdot(posterior.weights, (by_class - step_mean[:, None]) ** 2))
        doubt += float(np.vdot(posterior.types, totals**2))
        if doubt <= NEGLIGIBLE_VARIANCE * beside * used.row_share**2 + NO_SPREAD:
            return np.zeros(self.held_out.n_subjects)

        reach = SQUARED_MOVE * slack(self.structure, train.n_actions)
        spread = np.ptp(by_class, axis=1).max() + np.ptp(totals, axis=0).max()
        size = min(np.sqrt(reach / doubt), LARGEST_TILT / spread)
        tilt = Posterior(size * by_class, size * by_type)
        tolerance = TILT_TOLERANCE * size**2 * doubt / reach
        base, before = self._optimum
        start = base.model.infer(train, tilt)[0]
        tilted = run_em(train, self.structure, start, MOST_STEPS, base.model, tolerance, tilt)
        return np.asarray(used.held_out_weight * (tilted.model.infer(self.held_out)[1] - before) / size)
