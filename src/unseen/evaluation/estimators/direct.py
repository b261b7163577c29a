"""The direct method:  V̂ = mean V(S₀), from Q alone."""

from dataclasses import replace

from unseen.evaluation.actions.protocol import ActionEvidence
from unseen.evaluation.estimators.doubly_robust import bridged, doubly_robust, start_sums
from unseen.evaluation.inference.scores import Score
from unseen.evaluation.nuisances.fit import NuisanceModels
from unseen.evaluation.nuisances.q import LinearQ
from unseen.evaluation.numerics import combine
from unseen.evaluation.policy_fit import PolicyFit, TypeFit
from unseen.evaluation.split import TEST


def without_correction(fit: PolicyFit[ActionEvidence], score: Score) -> Score:
    """The correction still gives the interval, and an offset takes it out of the value."""
    return replace(score, offset=float(-score.correction.sum() / len(fit.fold.split.whole)))


def linear_direct(fit: PolicyFit[ActionEvidence], q: LinearQ) -> Score:
    """A linear fit's own influence is a correction, with the weights that the fit implies in place of ω."""
    fitted = fit.parts[0].models
    assert isinstance(fitted, NuisanceModels)
    models, fold = replace(fitted, q=q), fit.fold
    basis = models.basis
    start = basis.given or basis.starts.train
    implied = q.implied_ratio((start.policy * models.start_weights) @ start.features.T)
    ratio = combine(fold.estimand.per_step(implied * len(fold.split.logs.train)), basis.rows.test.now)
    ratio *= basis.rows.test.weight
    at = replace(models.predict(TEST), density_ratio=ratio)
    correction = fold.estimand.total(fold.by_subject(bridged(fit.evidence, at, TEST, 0)[0]))
    starts = start_sums(fit, TypeFit(0, models, at))
    score = replace(doubly_robust(fit, bridged), start=starts[None], correction=correction[None])
    return without_correction(fit, score)
