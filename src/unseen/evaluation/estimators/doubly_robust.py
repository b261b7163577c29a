"""The form that most estimators share:  V̂ = mean V(S₀) + 1/(1 − γ) · mean correction.

They differ in the correction, and above all in what stands in it for 1{A = a}.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from unseen.arrays import Floats
from unseen.evaluation.actions.classes import SubjectTypes
from unseen.evaluation.actions.protocol import ActionEvidence
from unseen.evaluation.inference.scores import Score
from unseen.evaluation.nuisances.fit import Nuisances
from unseen.evaluation.numerics import NO_SPREAD
from unseen.evaluation.policy_fit import E, PolicyFit, TypeFit
from unseen.evaluation.split import TEST, TRAIN, Sides

Correction: TypeAlias = Callable[[E, Nuisances, int, int], Floats]
"""From the evidence, the nuisances, the side and the type, to each row's correction if it is of that type:
(actions, rows) where it also depends on the true action, and (1, rows) otherwise."""
Leak: TypeAlias = Callable[[E, TypeFit], Sides[Floats]]
"""Values (actions, rows) whose posterior mean is the error that an estimate takes from EM's error matrix."""


def bridged(evidence: ActionEvidence, at: Nuisances, side: int, latent_type: int) -> Floats:
    """Σₐ ω·H_a(Ã)·(R + γV(S′) − Q). With an exact record, H_a is 1{Ã = a}."""
    return np.asarray((evidence.bridge(side) * at.weighted_residual).sum(axis=0, keepdims=True))


def doubly_robust(fit: PolicyFit[E], correction: Correction[E], leak: Leak[E] | None = None) -> Score:
    fold, types, (train, test) = fit.fold, fit.evidence.types, fit.fold.split.logs
    start, corrections = np.zeros((2, types.count, test.n_subjects))
    ends = np.zeros((types.count, 2, 0 if fold.end_risk is None else len(test)))
    squares, by_action = 0.0, False

    def averaged(rows: Floats, latent_type: int) -> Floats:
        """Over each held-out row's classes."""
        return fold.estimand.total(np.asarray((fit.evidence.posterior[latent_type] * rows).sum(axis=0)))

    for part in fit.parts:
        i, at = part.latent_type, part.held_out
        rows = correction(fit.evidence, at, TEST, i)
        terms = averaged(rows, i)
        start[i] += start_sums(fit, part)
        corrections[i] += fold.by_subject(terms)
        squares, by_action = squares + float(terms @ terms) * len(train) / len(test), len(rows) > 1
        if fold.end_risk is not None:
            zero = np.zeros_like(at.q)
            unit_jump = Nuisances(at.density_ratio, zero, zero, zero[0], zero[0] + 1)
            value = (part.models.basis.rows.test.policy_now * at.q).sum(axis=0)
            ends[i] += averaged(correction(fit.evidence, unit_jump, TEST, i), i) * fold.end_risk.spread(value)

    through_em = np.zeros((types.count + 1, test.n_subjects))
    if types.through_em is not None:
        # A correction that is the same in every class cannot move with EM's posterior.
        moving = correction if by_action or types.count > 1 else None
        if fit.by_type and types.count > 1:
            for part in fit.parts:
                tilt = _Tilt.of(fit, (part,), moving, leak)
                own, through_share = tilt.on_one_type(types, part.latent_type, squares / types.count)
                through_em[part.latent_type] = own
                through_em[-1] += own + through_share
        else:
            through_em[-1] = _Tilt.of(fit, fit.parts, moving, leak).influence(types, squares)
    return Score(start, corrections, through_em, ends)


def start_sums(fit: PolicyFit[E], part: TypeFit) -> Floats:
    """Per held-out subject, the part's V(S₀) times its type's probability."""
    basis, q = part.models.basis, part.models.q
    given = 0.0 if basis.given is None else basis.given.values(q)
    return np.asarray(
        fit.fold.start_sums(fit.evidence.types, basis.starts.test.values(q), given)[part.latent_type]
    )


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
                at_start[i] += types.per_training_subject(models.basis.starts.train.values(models.q))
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
