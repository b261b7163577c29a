"""How much of an estimate's error comes from having fitted EM (ours).

An estimate F(θ) = Σᵢ Σ_c P_θ(class c | data) · valueᵢ(c) moves by ∇F·I⁻¹·scoreᵢ for each subject i: the
stacked sandwich. The vector I⁻¹∇F is the way that EM's optimum moves when ε·value is added to the classes'
log-probabilities. So a short run of EM with that tilt, and the change that it makes to each held-out
subject's log-likelihood, give the sandwich without any matrix, for any number of parameters.
"""

from functools import cached_property

import numpy as np

from unseen.arrays import Floats
from unseen.evaluation.em import Posterior, Run, run_em, slack
from unseen.evaluation.split import Split

TILT_TOLERANCE = 1e-3
MOST_STEPS = 40
NEGLIGIBLE_VARIANCE = 0.002


class EMInfluence:
    def __init__(self, split: Split) -> None:
        self._split = split

    @cached_property
    def _optimum(self) -> tuple[Run, Floats]:
        model, posterior = self._split.built_in
        run = run_em(self._split.em_sample, self._split.form, posterior, MOST_STEPS, model, TILT_TOLERANCE)
        return run, run.model.infer(self._split.samples.test)[1]

    def __call__(self, by_class: Floats, by_type: Floats, beside: float = 0.0) -> Floats:
        """Each held-out subject's influence, through EM, on the training mean of the values.

        ``by_class`` is (types, actions, training rows) and ``by_type`` is (types, training subjects). The
        result is in the units of one row's value. It is zero when the classes leave so little doubt that it
        would be negligible ``beside`` the given sum of squares.
        """
        split = self._split
        train, test, posterior = split.em_sample, split.samples.test, split.built_in[1]
        if (lent := split.em_subjects) is not None:
            by_class, by_type = by_class[:, :, lent.train[split.logs.train.subject]], by_type[:, lent.train]
            beside *= (len(train.record) / len(split.logs.train)) ** 2
        of_type = posterior.weights.sum(axis=1)
        step_mean = (posterior.weights * by_class).sum(axis=1) / (of_type + 1e-300)
        doubt = float(np.vdot(posterior.weights, (by_class - step_mean[:, None]) ** 2))
        totals = train.by_subject(step_mean) + by_type
        totals -= (posterior.types * totals).sum(axis=0)
        doubt += float(np.vdot(posterior.types, totals**2))
        if doubt <= NEGLIGIBLE_VARIANCE * beside + 1e-12:
            return np.zeros(test.n_subjects)
        # It moves the optimum by about one standard error, or by more where EM stops further from it.
        reach = 0.5 * slack(split.form, train.n_actions)
        size = np.sqrt(reach / doubt)
        spread = np.ptp(by_class, axis=1).max() + np.ptp(totals, axis=0).max()
        size = min(size, 3 / spread)
        base, before = self._optimum
        tilt = Posterior(size * by_class, size * by_type)
        start = base.model.infer(train, tilt)[0]
        tolerance = TILT_TOLERANCE * max(size**2 * doubt / reach, 0.01)
        tilted = run_em(train, split.form, start, MOST_STEPS, base.model, tolerance, tilt)
        return np.asarray(split.em_weight * (tilted.model.infer(test)[1] - before) / size)
