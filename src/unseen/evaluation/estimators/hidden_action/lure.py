"""LURE, from Bian, Zhou and Cui (arXiv:2607.25241): bridges of the record and of a second view."""

from dataclasses import replace
from typing import Any

import numpy as np

from unseen.arrays import Floats
from unseen.evaluation.actions.hidden import OUTCOME, TRACE, HiddenEvidence
from unseen.evaluation.actions.record import RecordEvidence
from unseen.evaluation.estimators.doubly_robust import bridge_terms, doubly_robust
from unseen.evaluation.estimators.interface import Estimator
from unseen.evaluation.inference.scores import Score
from unseen.evaluation.logs import uses_proxies
from unseen.evaluation.nuisances.fit import Nuisances
from unseen.evaluation.numerics import NO_ROWS
from unseen.evaluation.policy_fit import PolicyFit, TypeFit
from unseen.evaluation.split import TEST, Sides


def lure_correction(at: Nuisances, record: Floats, outcome: Floats, trace: Floats) -> Floats:
    """Σₐ ω·H_a(Ã)·[B_a(S′)·(R − θ_R) + B_a(R)·γ·(V(S′) − MV)]."""
    reward_part = outcome * (at.reward - at.mean_reward)
    onward_part = trace * (at.onward - (at.q - at.mean_reward))
    return np.asarray(
        (record * (at.density_ratio * (reward_part + onward_part) + at.for_usual_care)).sum(axis=0)
    )


def proxy_correction(at: Nuisances, record: Floats, proxy: Floats) -> Floats:
    """Σₐ ω·H_a(Ã)·B_a(Z)·(R + γV(S′) − Q): LURE with a separate proxy Z (ours)."""
    return np.asarray((record * (proxy * at.weighted_residual + at.for_usual_care)).sum(axis=0))


def score(fit: PolicyFit[Any]) -> Score:
    if isinstance(fit.evidence, RecordEvidence):
        return _without_em(fit)
    if uses_proxies(fit.fold.split.whole):
        return doubly_robust(fit, _with_proxy, _proxy_leak)
    return doubly_robust(fit, _with_both_views, _views_leak)


def _without_em(fit: PolicyFit[RecordEvidence]) -> Score:
    """The proxy's form, with both bridges learned from the views alone (ours)."""
    split = fit.fold.split
    both, first, second = map(split.sides, fit.evidence.reader.two_bridges(split.whole))

    def correction(evidence: RecordEvidence, at: Nuisances, side: int, latent_type: int) -> Floats:
        return np.asarray(
            (both[side] * at.weighted_residual + first[side] * at.for_usual_care).sum(axis=0, keepdims=True)
        )

    return replace(doubly_robust(fit, correction), on_bridge=bridge_terms(fit, second.test))


def _with_both_views(evidence: HiddenEvidence, at: Nuisances, side: int, latent_type: int) -> Floats:
    outcome, trace = (evidence.view_bridges[side, view, latent_type].values for view in (OUTCOME, TRACE))
    return lure_correction(at, evidence.bridge(side), outcome, trace)[None]


def _with_proxy(evidence: HiddenEvidence, at: Nuisances, side: int, latent_type: int) -> Floats:
    return proxy_correction(
        at, evidence.bridge(side), evidence.view_bridges[side, TRACE, latent_type].values
    )[None]


# An exact bridge protects against a wrong error matrix. Where one is shrunk or missing, the rival action's
# mean leaks in, and the matrix's own sampling error with it (ours).


def _views_leak(evidence: HiddenEvidence, part: TypeFit) -> Sides[Floats]:
    outcome, trace = (evidence.view_bridges[TEST, view, part.latent_type].leak for view in (OUTCOME, TRACE))
    at = part.held_out
    return _leak(evidence, part, outcome * _gaps(at.mean_reward) + trace * _gaps(at.q - at.mean_reward))


def _proxy_leak(evidence: HiddenEvidence, part: TypeFit) -> Sides[Floats]:
    proxy = evidence.view_bridges[TEST, TRACE, part.latent_type].leak
    return _leak(evidence, part, proxy * _gaps(part.held_out.q))


def _gaps(means: Floats) -> Floats:
    """As (a, b, rows), the mean under b less that under a."""
    return means[None, :] - means[:, None]


def _leak(evidence: HiddenEvidence, part: TypeFit, bias: Floats) -> Sides[Floats]:
    """``bias`` is (a, b, held-out rows), per unit of E[H_a | A = b] and before the density ratio."""
    at, posterior = part.held_out, evidence.posterior
    # The term for usual care has no second bridge, so all of an error in H reaches it.
    bias = at.density_ratio[:, None] * bias + np.broadcast_to(at.for_usual_care, at.q.shape)[:, None]
    slope = np.einsum("abn,bn->ba", bias, posterior[part.latent_type])
    slope /= posterior.sum(axis=(0, 2))[:, None] + NO_ROWS
    return Sides(*(-slope @ bridge for bridge in evidence.record_bridges))


ESTIMATOR = Estimator(score)
