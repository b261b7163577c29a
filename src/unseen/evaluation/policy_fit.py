"""One policy on one fold, under one reading of the record: its nuisances, and the weights that they imply."""

from dataclasses import dataclass
from typing import Generic, TypeVar

import numpy as np

from unseen.arrays import Floats
from unseen.evaluation.actions.classes import SubjectTypes
from unseen.evaluation.actions.protocol import ActionEvidence
from unseen.evaluation.estimand import Estimand
from unseen.evaluation.inference.overlap import FoldOverlap
from unseen.evaluation.learners.protocol import Learner
from unseen.evaluation.nuisances.basis import PolicyBasis
from unseen.evaluation.nuisances.behaviour import LEAST_SUPPORT, least_behaviour
from unseen.evaluation.nuisances.end_risk import EndRisk
from unseen.evaluation.nuisances.fit import NuisanceModels, Nuisances
from unseen.evaluation.nuisances.moments import Moments
from unseen.evaluation.numerics import total_by, totals_by
from unseen.evaluation.split import TEST, FoldSplit

E = TypeVar("E", bound=ActionEvidence)

LEAST_VISITS = 0.5
"""The ratio is no guide where it has no data, so a state counts as visited at least half as often as the
average one."""


@dataclass(frozen=True, eq=False)
class TypeFit:
    latent_type: int
    models: NuisanceModels
    held_out: Nuisances


@dataclass(frozen=True, eq=False)
class FoldContext:
    """What all policies share on one fold."""

    split: FoldSplit
    estimand: Estimand
    end_risk: EndRisk | None

    def fit_type(
        self,
        basis: PolicyBasis,
        evidence: ActionEvidence,
        latent_type: int,
        q_learner: Learner | None = None,
        moments: Moments | None = None,
    ) -> TypeFit:
        """``moments`` are those of the evidence's observed weights, if the caller has them already."""
        weights, types, given = evidence.weights(latent_type), evidence.types, self.estimand.initial_states
        moments = moments or Moments.of(basis.rows.train, weights.observed)
        shares = (
            types.posterior.train[:, self.split.logs.train.initial_subject]
            if given is None
            else types.prior(given)
        )
        models = NuisanceModels.fit(basis, self.estimand, weights, moments, shares[latent_type], q_learner)
        return TypeFit(latent_type, models, models.predict(TEST))

    def by_subject(self, values: Floats) -> Floats:
        """Held-out rows' values, summed for each subject."""
        return total_by(self.split.logs.test.subject, values, self.split.logs.test.n_subjects)

    def start_sums(self, types: SubjectTypes, held_out: Floats | float, given: Floats | float) -> Floats:
        """(types, held-out subjects): the type's probability times the start's value, summed over episodes.

        The values are those of the held-out episodes' first states, and of the given states if there are any.
        With given states g, an episode's term is mean P(l | g)·V(g) + (P(l | trajectory) − P(l | s₀))·V(s₀):
        the second part has mean zero, and carries the doubt about the types.
        """
        log, states = self.split.logs.test, self.estimand.initial_states
        terms = types.posterior.test[:, log.initial_subject] * held_out
        if states is not None:
            terms += (types.prior(states) * given).mean(axis=1, keepdims=True)
            terms -= types.prior(log.initial_state) * held_out
        return totals_by(log.initial_subject, terms, log.n_subjects)

    def type_shares(self, types: SubjectTypes) -> Floats:
        """Each held-out subject's part in the types' shares, which are the values of a constant one."""
        return self.start_sums(types, held_out=1.0, given=1.0)


@dataclass(frozen=True, eq=False)
class PolicyFit(Generic[E]):
    """All that an estimator is given. The policy's value is the sum of the parts' values."""

    fold: FoldContext
    evidence: E
    parts: tuple[TypeFit, ...]
    by_type: bool = False
    """Whether each type's own value is wanted too. The parts are then one for each type, in order."""

    def overlap(self) -> FoldOverlap:
        posterior = self.evidence.posterior
        by_type = np.zeros_like(posterior[:, 0])
        for part in self.parts:
            by_type[part.latent_type] += (posterior[part.latent_type] * part.held_out.density_ratio).sum(
                axis=0
            )
        unsupported, visits, bounded_rows = np.sum(
            [_support(self.fold, part, posterior[part.latent_type]) for part in self.parts], axis=0
        )
        return FoldOverlap(
            np.asarray(by_type.sum(axis=0), dtype=np.float32),
            unsupported=float(unsupported),
            visits=float(visits),
            bounded_rows=float(bounded_rows),
            added_penalty=max(part.models.added_penalty for part in self.parts),
            by_type=np.column_stack([(by_type**2).sum(axis=1), posterior.sum(axis=(1, 2))]),
        )


def _support(fold: FoldContext, part: TypeFit, posterior: Floats) -> tuple[float, float, float]:
    """The policy's visits to what the training rows lack, all its visits, and its bounded rows."""
    split, basis, weights = fold.split, part.models.basis, part.models.weights
    policy, behaviour = basis.rows.test.policy_now, weights.behaviour.test
    rare = behaviour < LEAST_SUPPORT
    if cells := split.encoder.features.cells:
        train, test = (split.encoder.cells(log.state) for log in split.logs)
        rare |= totals_by(train, weights.signed(), len(cells))[:, test] < 1
    ratio = np.abs(part.models.state_ratio(TEST))
    visits = posterior.sum(axis=0) * np.maximum(ratio, LEAST_VISITS * ratio.mean())
    taken = np.abs(posterior * part.held_out.density_ratio).sum(axis=0)
    by_rare_actions = visits @ (policy * rare).sum(axis=0)
    into_new_states = fold.estimand.gamma * taken[basis.new_next_state].sum()
    from_new_starts = visits.sum() * basis.new_start_share
    bounded = (behaviour < least_behaviour(len(split.logs.train))) & (policy > 0)
    return by_rare_actions + into_new_states + from_new_starts, visits.sum(), posterior[bounded].sum()
