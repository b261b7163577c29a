"""One policy on one fold, under one reading of the record: its nuisances, and the weights that they imply."""

from dataclasses import dataclass, replace
from functools import partial, reduce
from operator import add
from typing import Generic, TypeVar

import numpy as np

from unseen.arrays import Floats
from unseen.evaluation.actions.classes import SubjectTypes
from unseen.evaluation.actions.protocol import ActionEvidence
from unseen.evaluation.estimand import Estimand
from unseen.evaluation.features.sieve import PolicyRule
from unseen.evaluation.inference.overlap import FoldOverlap
from unseen.evaluation.learners.protocol import Learner
from unseen.evaluation.nuisances.basis import ExtraColumns, PolicyBasis
from unseen.evaluation.nuisances.censoring import Censoring
from unseen.evaluation.nuisances.end_risk import EndRisk
from unseen.evaluation.nuisances.fit import NuisanceModels, Nuisances
from unseen.evaluation.nuisances.moments import Moments
from unseen.evaluation.nuisances.step_fit import StepModels
from unseen.evaluation.nuisances.support import support
from unseen.evaluation.numerics import total_by, totals_by
from unseen.evaluation.split import TEST, FoldSplit
from unseen.policy import Shift

E = TypeVar("E", bound=ActionEvidence)


@dataclass(frozen=True, eq=False)
class TypeFit:
    latent_type: int
    models: NuisanceModels | StepModels
    held_out: Nuisances


@dataclass(frozen=True, eq=False)
class FoldContext:
    """What all policies share on one fold."""

    split: FoldSplit
    estimand: Estimand
    end_risk: EndRisk | None
    extras: tuple[ExtraColumns, ...] = ()
    censoring: Censoring | None = None
    """Under a horizon."""

    def basis(self, rule: PolicyRule, bumps: bool = True) -> PolicyBasis:
        return PolicyBasis.make(self.split, rule, self.estimand, bumps, self.extras)

    def following(
        self, basis: PolicyBasis, shift: Shift | None, evidence: ActionEvidence, latent_type: int
    ) -> PolicyBasis:
        """With what the rule leaves to usual care filled in, as this reading of the record finds it."""
        if shift is None:
            return basis
        return basis.following(shift, partial(evidence.usual_care, latent_type), self.split, self.estimand)

    def fit_type(
        self,
        basis: PolicyBasis,
        evidence: ActionEvidence,
        latent_type: int,
        q_learner: Learner | None = None,
        moments: Moments | None = None,
    ) -> TypeFit:
        """``moments`` are those of the evidence's weights, if the caller has them already."""
        weights, types, given = evidence.weights(latent_type), evidence.types, self.estimand.initial_states
        shares = (
            types.posterior.train[:, self.split.logs.train.initial_subject]
            if given is None
            else types.prior(given)
        )
        models: NuisanceModels | StepModels
        if self.censoring is None:
            moments = moments or Moments.of(basis.rows.train, weights.by_precision)
            models = NuisanceModels.fit(
                basis, self.estimand, weights, moments, shares[latent_type], q_learner
            )
        else:
            seen = self.censoring.weights(weights.behaviour, evidence.likelihood())
            models = StepModels.fit(
                basis, self.split, self.estimand, weights, seen, shares[latent_type], q_learner
            )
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

    def up_to(self, horizon: int) -> "PolicyFit[E]":
        """The same policy, followed for fewer steps."""
        estimand, parts = replace(self.fold.estimand, horizon=horizon), []
        for part in self.parts:
            assert isinstance(part.models, StepModels)
            models = part.models.up_to(estimand)
            parts.append(TypeFit(part.latent_type, models, models.predict(TEST)))
        return PolicyFit(replace(self.fold, estimand=estimand), self.evidence, tuple(parts))

    def overlap(self) -> FoldOverlap:
        posterior = self.evidence.posterior
        by_type = np.zeros_like(posterior[:, 0])
        for part in self.parts:
            by_type[part.latent_type] += (posterior[part.latent_type] * part.held_out.density_ratio).sum(
                axis=0
            )
        supports = [
            support(self.fold.split, part.models, part.held_out, posterior[part.latent_type])
            for part in self.parts
        ]
        return FoldOverlap(
            np.asarray(by_type.sum(axis=0), dtype=np.float32),
            support=reduce(add, supports),
            added_penalty=max(part.models.added_penalty for part in self.parts),
            by_type=np.column_stack([(by_type**2).sum(axis=1), posterior.sum(axis=(1, 2))]),
        )
