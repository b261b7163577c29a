"""The form that most estimators share:  V̂ = mean V(S₀) + 1/(1 − γ) · mean correction.

They differ in the correction, and above all in what stands in it for 1{A = a}. Here are each held-out
subject's sums; `inference/pooling.py` takes the two means.
"""

import numpy as np

from unseen.arrays import Floats
from unseen.evaluation.actions.protocol import ActionEvidence
from unseen.evaluation.actions.record import RecordEvidence
from unseen.evaluation.estimators.through_em import Correction, Leak, through_em
from unseen.evaluation.inference.scores import BridgeTerms, Score
from unseen.evaluation.nuisances.fit import Nuisances
from unseen.evaluation.policy_fit import E, PolicyFit, TypeFit
from unseen.evaluation.split import TEST


def bridged(evidence: ActionEvidence, at: Nuisances, side: int, latent_type: int) -> Floats:
    """Σₐ ω·H_a(Ã)·(R + γV(S′) − Q). With an exact record, H_a is 1{Ã = a}."""
    return np.asarray((evidence.bridge(side) * at.correction).sum(axis=0, keepdims=True))


def bridge_terms(fit: PolicyFit[RecordEvidence], second_bridge: Floats | None = None) -> BridgeTerms | None:
    """`Score.on_bridge`. With LURE's ``second_bridge``, it is the record's own bridge that they multiply."""
    evidence, log = fit.evidence, fit.fold.split.logs.test
    if not evidence.reader.is_estimated:
        return None
    values: Floats = np.zeros((evidence.types.count, log.n_actions, len(log)))
    for part in fit.parts:
        of_type = evidence.types.posterior.test[part.latent_type, log.subject]
        at = part.held_out
        own = at.weighted_residual * (1.0 if second_bridge is None else second_bridge) + at.for_usual_care
        values[part.latent_type] += own * of_type * evidence.unchecked()
    return BridgeTerms(fit.fold.estimand.total(values), of_record_alone=second_bridge is not None)


def doubly_robust(fit: PolicyFit[E], correction: Correction[E], leak: Leak[E] | None = None) -> Score:
    start, corrections = np.zeros((2, fit.evidence.types.count, fit.fold.split.logs.test.n_subjects))
    by_class = [correction(fit.evidence, part.held_out, TEST, part.latent_type) for part in fit.parts]
    terms = [_over_classes(fit, part, rows) for part, rows in zip(fit.parts, by_class, strict=True)]
    for part, by_row in zip(fit.parts, terms, strict=True):
        start[part.latent_type] += start_sums(fit, part)
        corrections[part.latent_type] += fit.fold.by_subject(by_row)

    # A correction that is the same in every class cannot move with EM's posterior.
    differs_by_class = len(by_class[0]) > 1 or fit.evidence.types.count > 1
    of_em = through_em(fit, correction if differs_by_class else None, leak, terms)
    return Score(start, corrections, of_em, _rare_ends(fit, correction))


def _over_classes(fit: PolicyFit[E], part: TypeFit, by_class: Floats) -> Floats:
    """Per held-out row, 1/(1 − γ) · Σₐ η(l, a)·correction(a), for the part's type l.

    Where the correction does not depend on the true action, the sum of η is just the type's probability.
    """
    return fit.fold.estimand.total(
        np.asarray((fit.evidence.posterior[part.latent_type] * by_class).sum(axis=0))
    )


def _rare_ends(fit: PolicyFit[E], correction: Correction[E]) -> Floats:
    """`Score.ends`: the jump to an end, times what a unit of onward value adds to a row's term."""
    risk, count = fit.fold.end_risk, fit.evidence.types.count
    if risk is None:
        return np.zeros((count, 2, 0))
    ends = np.zeros((count, 2, len(fit.fold.split.logs.test)))
    after_end = fit.fold.estimand.after_end(1.0, fit.fold.split.logs.test.step)
    for part in fit.parts:
        at, zero = part.held_out, np.zeros_like(part.held_out.q)
        unit = Nuisances(at.density_ratio, q=zero, mean_reward=zero, reward=zero[0], onward=zero[0] + 1)
        per_unit = _over_classes(fit, part, correction(fit.evidence, unit, TEST, part.latent_type))
        value = (part.models.basis.rows.test.policy_now * at.q).sum(axis=0)
        ends[part.latent_type] += per_unit * risk.spread(value, after_end)
    return ends


def start_sums(fit: PolicyFit[E], part: TypeFit) -> Floats:
    """Per held-out subject, the part's V(S₀) times its type's probability."""
    basis, values = part.models.basis, part.models.start_values
    given = 0.0 if basis.given is None else values(basis.given)
    return np.asarray(
        fit.fold.start_sums(fit.evidence.types, values(basis.starts.test), given)[part.latent_type]
    )
