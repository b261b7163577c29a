"""A doubly robust estimate's influence through EM: the posterior, the types and their shares (ours)."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from unseen.arrays import Floats
from unseen.evaluation.actions.classes import SubjectTypes
from unseen.evaluation.nuisances.fit import Nuisances
from unseen.evaluation.numerics import NO_SPREAD
from unseen.evaluation.policy_fit import E, PolicyFit, TypeFit
from unseen.evaluation.split import TRAIN, Sides

Correction: TypeAlias = Callable[[E, Nuisances, int, int], Floats]
"""From the evidence, the nuisances, the side and the type, to each row's correction if it is of that type:
(actions, rows) where it also depends on the true action, and (1, rows) otherwise."""
Leak: TypeAlias = Callable[[E, TypeFit], Sides[Floats]]
"""Values (actions, rows) whose posterior mean is the error that an estimate takes from EM's error matrix."""


def through_em(
    fit: PolicyFit[E], correction: Correction[E] | None, leak: Leak[E] | None, terms: Sequence[Floats]
) -> Floats:
    """`Score.through_em`. Beside the variance of the parts' held-out ``terms`` it may be negligible."""
    types, (train, test) = fit.evidence.types, fit.fold.split.logs
    influence = np.zeros((types.count + 1, test.n_subjects))
    if types.through_em is None:
        return influence
    beside = sum(float(rows @ rows) for rows in terms) * len(train) / len(test)
    if fit.by_type and types.count > 1:
        for part in fit.parts:
            tilt = _Tilt.of(fit, (part,), correction, leak)
            own, through_share = tilt.on_one_type(types, part.latent_type, beside / types.count)
            influence[part.latent_type] = own
            influence[-1] += own + through_share
    else:
        influence[-1] = _Tilt.of(fit, fit.parts, correction, leak).influence(types, beside)
    return influence


@dataclass(frozen=True, eq=False)
class _Tilt:
    """What the estimate would take from each training row and subject, in each of EM's classes."""

    by_class: Floats
    at_start: Floats
    direct: Floats
    """Per held-out subject, its own part in the error matrix, beside that through EM's optimum."""

    @classmethod
    def of(
        cls,
        fit: PolicyFit[E],
        parts: tuple[TypeFit, ...],
        correction: Correction[E] | None,
        leak: Leak[E] | None,
    ) -> "_Tilt":
        types, (train, test), total = fit.evidence.types, fit.fold.split.logs, fit.fold.estimand.total
        by_class = np.zeros((types.count, train.n_actions, len(train)))
        at_start, direct = np.zeros((types.count, train.n_subjects)), np.zeros(test.n_subjects)
        for part in parts:
            i, models = part.latent_type, part.models
            if correction is not None:
                by_class[i] += total(correction(fit.evidence, models.predict(TRAIN), TRAIN, i))
                at_start[i] += types.per_training_subject(models.start_values(models.basis.starts.train))
            if leak is not None:
                leaked = leak(fit.evidence, part)
                by_class += total(leaked.train)
                direct += total(fit.fold.by_subject((fit.evidence.posterior * leaked.test).sum(axis=(0, 1))))
        return cls(by_class, at_start, direct)

    def influence(self, types: SubjectTypes, beside: float) -> Floats:
        assert types.through_em is not None
        direct = types.through_em.subjects.held_out_weight * self.direct
        return direct + types.through_em(self.by_class, self.at_start, beside)

    def on_one_type(self, types: SubjectTypes, latent_type: int, beside: float) -> tuple[Floats, Floats]:
        """A type's value is a ratio, so the influence through its share is kept apart, and given second."""
        episodes = types.per_training_subject(np.ones(len(types.logs.train.initial_state)))
        members, centred = types.posterior.train[latent_type], self.at_start.copy()
        mean = float(members @ centred[latent_type] / (members @ episodes + NO_SPREAD))
        centred[latent_type] -= mean * episodes
        own = _Tilt(self.by_class, centred, self.direct).influence(types, beside)
        return own, mean * types.share_influence[latent_type]
