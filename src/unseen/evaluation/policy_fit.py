"""One policy on one fold, under one reading of the record: its nuisances, and the weights that they imply."""

from dataclasses import dataclass
from typing import Generic, TypeVar

import numpy as np

from unseen.arrays import Floats
from unseen.evaluation.actions.classes import SubjectTypes
from unseen.evaluation.actions.protocol import ActionEvidence
from unseen.evaluation.estimand import Estimand
from unseen.evaluation.features.sieve import PolicyRule
from unseen.evaluation.inference.overlap import FoldOverlap
from unseen.evaluation.learners.protocol import Learner
from unseen.evaluation.learners.ridge import Penalty
from unseen.evaluation.logs import follows_on
from unseen.evaluation.nuisances.basis import ExtraColumns, PolicyBasis
from unseen.evaluation.nuisances.behaviour import LEAST_SUPPORT
from unseen.evaluation.nuisances.end_risk import EndRisk
from unseen.evaluation.nuisances.fit import NuisanceModels, Nuisances
from unseen.evaluation.nuisances.moments import Moments
from unseen.evaluation.numerics import NO_ROWS, combine, total_by, totals_by
from unseen.evaluation.split import TEST, FoldSplit

E = TypeVar("E", bound=ActionEvidence)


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
    extras: tuple[ExtraColumns, ...] = ()

    def basis(self, rule: PolicyRule, bumps: bool = True) -> PolicyBasis:
        return PolicyBasis.make(self.split, rule, self.estimand, bumps, self.extras)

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
    """The policy's visits to what the training rows lack, all its visits, and its bounded rows.

    It visits a row's state if an episode starts there, or if the step before was one that it would take.
    """
    split, basis, weights = fold.split, part.models.basis, part.models.weights
    log, policy, behaviour = split.logs.test, basis.rows.test.policy_now, weights.behaviour.test
    rare = behaviour < LEAST_SUPPORT
    if cells := split.encoder.features.cells:
        train, test = (split.encoder.cells(side.state) for side in split.logs)
        rare |= totals_by(train, weights.signed, len(cells))[:, test] < 1
    leaving = (
        fold.estimand.gamma * np.abs(posterior * part.held_out.density_ratio).sum(axis=0) * ~log.terminal
    )
    starting = fold.estimand.per_step(_start_density(fold, part, posterior.sum(axis=0)))
    seen = starting + np.roll(leaving, 1) * follows_on(log)
    visits = starting.sum() + leaving.sum()
    by_rare_actions = visits * (seen @ (policy * rare).sum(axis=0)) / (seen.sum() + NO_ROWS)
    unsupported = by_rare_actions + leaving[basis.new_next_state].sum() + visits * basis.new_start_share
    bounded = (behaviour < weights.least_behaviour) & (policy > 0)
    return unsupported, visits, posterior[bounded].sum()


def _start_density(fold: FoldContext, part: TypeFit, of_type: Floats) -> Floats:
    """Per held-out row, the density of the starting states against the rows."""
    log, models = fold.split.logs.test, part.models
    if (given := models.basis.given) is None:
        is_first = np.diff(log.episode, prepend=-1) != 0
        return np.asarray(of_type * is_first * len(log) / is_first.sum())
    gram = models.moments.gram.sum(axis=(0, 1)) + Penalty().matrix(models.basis.kinds, 1)
    nearest = np.linalg.solve(gram, given.features @ models.start_weights) * len(fold.split.logs.train)
    return np.asarray(of_type * np.maximum(combine(nearest, models.basis.rows.test.now), 0))
