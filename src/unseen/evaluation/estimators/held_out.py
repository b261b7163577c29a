"""From a fold's fits to the plain rows of `inference/rows.py`. ``kept`` flags the held-out rows to keep."""

import numpy as np

from unseen.arrays import Flags, Floats
from unseen.evaluation.actions.protocol import ActionEvidence
from unseen.evaluation.inference.rows import PolicyRows, ReadingRows
from unseen.evaluation.nuisances.fit import action_ratio
from unseen.evaluation.nuisances.step_fit import StepModels
from unseen.evaluation.policy_fit import E, PolicyFit, TypeFit
from unseen.evaluation.split import TEST, FoldSplit


def reading_rows(split: FoldSplit, evidence: ActionEvidence, kept: Flags) -> ReadingRows:
    of_types = evidence.types.posterior.test[:, None, split.logs.test.subject]
    weights = [evidence.weights(i) for i in range(evidence.types.count)]
    arrays = (
        evidence.posterior * split.row_weights.test,
        of_types * evidence.bridge(TEST) * split.row_weights.test,
        np.array([np.maximum(own.behaviour.test, own.least_behaviour) for own in weights]),
    )
    return ReadingRows(*(values.compress(kept, axis=-1) for values in arrays))


def policy_rows(fit: PolicyFit[E], kept: Flags) -> PolicyRows:
    by_type = zip(*(vars(_of_type(fit, part)).values() for part in fit.parts), strict=True)
    return PolicyRows(*(np.array([own.compress(kept, axis=-1) for own in arrays]) for arrays in by_type))


def usual_care_weights(fit: PolicyFit[E], kept: Flags) -> Floats:
    """Per row, averaged over its types. They differ from a constant by the discount and by dropout."""
    ratios = np.array([part.models.state_ratio(TEST) for part in fit.parts])
    return fit.fold.estimand.total(np.asarray((fit.evidence.posterior[:, 0] * ratios).sum(axis=0)[kept]))


def _of_type(fit: PolicyFit[E], part: TypeFit) -> PolicyRows:
    models, at = part.models, part.held_out
    basis, weights, ones = models.basis, models.weights, np.ones((1, len(at.reward)))
    own, chances = basis.own_policy(TEST), np.maximum(weights.behaviour.test, weights.least_behaviour)
    return PolicyRows(
        state_ratio=fit.fold.estimand.total(models.state_ratio(TEST))[None],
        action_ratio=action_ratio(basis, weights, TEST),
        left=0 * ones if basis.usual is None else basis.usual.test.ratio.min(axis=0, keepdims=True),
        coin=np.sqrt(np.maximum(own * (1 - own), 0)) / chances,
        seen=models.seen_weight(TEST) if isinstance(models, StepModels) else ones,
        q=at.q,
        target=(at.reward + at.onward)[None],
        onward=at.onward[None],
    )
