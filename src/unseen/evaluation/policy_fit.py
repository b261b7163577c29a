"""One policy on one fold: its nuisances, fitted on the training side and predicted on the held-out one."""

from dataclasses import dataclass, replace
from functools import cached_property, reduce
from operator import add
from typing import cast

import numpy as np

from unseen.arrays import Flags, Floats
from unseen.evaluation.estimand import Estimand
from unseen.evaluation.fold import TEST, TRAIN, Fold, Sides
from unseen.evaluation.learners.basis import Basis, PolicyRule
from unseen.evaluation.learners.protocol import Learner
from unseen.evaluation.measurement.em_influence import em_influence
from unseen.evaluation.measurement.protocol import ActionFit
from unseen.evaluation.nuisances.censoring import Censoring
from unseen.evaluation.nuisances.finite_q import own_reward
from unseen.evaluation.nuisances.policy_basis import ExtraColumns, PolicyBasis
from unseen.evaluation.nuisances.rare_events import RareEvents
from unseen.evaluation.nuisances.support import support
from unseen.evaluation.nuisances.values import DiscountedModels, FiniteModels, ValueModels, ValuePredictions
from unseen.evaluation.predictions import FitSummary, Nuisances, Predictions
from unseen.evaluation.supplied import SuppliedPredictions


@dataclass(frozen=True, eq=False)
class SharedNuisances:
    """What all policies share on one fold."""

    fold: Fold
    estimand: Estimand
    rare_events: RareEvents | None
    extras: tuple[ExtraColumns, ...] = ()
    censoring: Censoring | None = None
    """Under a horizon."""
    q_learner: Learner | None = None

    def basis(
        self, rule: PolicyRule, bumps: bool = True, followed: tuple[Flags, Flags] | None = None
    ) -> PolicyBasis:
        """``followed`` is `followed_lately`."""
        fold, own_columns = (
            self.fold,
            [] if followed is None else [ExtraColumns.of_flag(self.fold, *followed)],
        )
        functions = Basis.fit(
            fold.encoder.features, fold.designs.train.values, rule(fold.logs.train.state), bumps
        )
        basis = PolicyBasis.make(fold, rule, self.estimand, functions, (*self.extras, *own_columns))
        if followed is not None:
            basis = replace(basis, reachable=fold.sides(1.0 * followed[0]))
        if self.q_learner is None:
            return basis
        # It gets every column, and none of our curves or trees.
        columns = [ExtraColumns.for_learner(fold), *own_columns]
        return replace(
            basis,
            for_learner=PolicyBasis.make(
                fold, rule, self.estimand, Basis.design_only(fold.encoder.features), columns
            ),
        )

    def fit(self, basis: PolicyBasis, actions: ActionFit, latent_type: int) -> tuple[int, ValueModels]:
        weights, types, given = actions.weights(latent_type), actions.types, self.estimand.initial_states
        shares = (
            types.posterior.train[:, types.logs.train.initial_subject]
            if given is None
            else types.prior(given)
        )
        inputs = (self.fold, basis, self.estimand, weights, shares[latent_type], self.q_learner)
        if self.censoring is None:
            return latent_type, DiscountedModels.fit(*inputs)
        return latent_type, FiniteModels.fit(
            *inputs, self.censoring.weights(weights.propensity, actions.likelihood())
        )


@dataclass(frozen=True, eq=False)
class PolicyFit:
    shared: SharedNuisances
    actions: ActionFit
    parts: tuple[tuple[int, ValueModels], ...]
    """Each with its type. The policy's value is the sum of the parts' values."""
    supplied: SuppliedPredictions | None = None

    def up_to(self, horizon: int) -> "PolicyFit":
        """The same policy, followed for fewer steps."""
        parts = tuple((i, cast(FiniteModels, models).up_to(horizon)) for i, models in self.parts)
        return replace(self, parts=parts, supplied=self.supplied and self.supplied.without_q())

    def predictions(self, policy: str, estimator: str, model: int = 0, by_type: bool = False) -> Predictions:
        """With ``by_type``, each type's own value gets its influence through EM too."""
        types = range(self.actions.types.count)
        indicators = tuple(self.actions.indicators(estimator, TEST, i) for i in types)
        found = Predictions(policy, estimator, model, self.actions.held_out, indicators, self.held_out)
        if self.actions.types.through_em is None:
            return found
        influence = em_influence(found, self.actions, self._on_training_rows, by_type)
        return replace(found, em_influence=influence)

    @cached_property
    def held_out(self) -> tuple[Nuisances, ...]:
        return tuple(self.nuisances(i, models, TEST) for i, models in self.parts)

    def _on_training_rows(self, part: int) -> Nuisances:
        return self.nuisances(*self.parts[part], TRAIN)

    def summary(self, counted: Flags | bool = True) -> FitSummary:
        """Of the held-out rows that are ``counted``."""
        posterior = self.actions.held_out.posterior * counted
        supports = (
            support(self._with_own_propensity(models), at, posterior[i])
            for (i, models), at in zip(self.parts, self.held_out, strict=True)
        )
        added_penalty = max(models.added_penalty for _, models in self.parts)
        return FitSummary(
            reduce(add, supports), added_penalty, tuple(models.choices for _, models in self.parts)
        )

    def nuisances(self, latent_type: int, models: ValueModels, side: int) -> Nuisances:
        fold, basis, estimand = self.shared.fold, models.basis, models.estimand
        log, rows, values = fold.logs[side], basis.rows[side], models.predict(side)
        start = models.start_values(models.q_basis.starts[side])
        if side == TEST:
            given = 0.0 if models.q_basis.given is None else models.start_values(models.q_basis.given)
            start = self.actions.types.start_terms(start, estimand.initial_states, given)[latent_type]
            if self.supplied is not None:
                models = self._with_own_propensity(models)
                values, start = self._with_own_values(values, start, rows.policy_now)

        propensity = np.maximum(models.weights.propensity[side], models.weights.propensity_floor)
        own_policy, reward = basis.own_policy(side), own_reward(log)
        action_ratio, shift_term = own_policy / propensity, np.zeros((1, len(log)))
        if basis.usual is not None:
            action_ratio = action_ratio + basis.usual[side].ratio
            shift_term = values.state_ratio * rows.weight * basis.usual[side].term(values.q)
        jumps = None
        if side == TEST and self.shared.rare_events is not None:
            value = (rows.policy_now * values.q).sum(axis=0)
            jumps = self.shared.rare_events.spread(value, estimand.after_end(1.0, log.step))
        return Nuisances(
            latent_type=latent_type,
            gamma=estimand.gamma,
            policy=rows.policy_now,
            own_policy=own_policy,
            propensity=propensity,
            action_ratio=action_ratio,
            state_ratio=values.state_ratio,
            censoring_weight=values.censoring_weight,
            missing_weight=rows.weight,
            q=values.q,
            mean_reward=values.mean_reward,
            reward=reward,
            outcome=rows.reward - reward,
            next_value=values.next_value + estimand.value_of_end(log.terminal_reward, log.step),
            shift_term=shift_term,
            start_value=start,
            event_jumps=jumps,
        )

    def _with_own_propensity(self, models: ValueModels) -> ValueModels:
        """The user's predictions replace ours on the held-out rows alone, so no fit sees them."""
        if self.supplied is None or self.supplied.propensity is None:
            return models
        sides = Sides(models.weights.propensity.train, self.shared.fold.sides(self.supplied.propensity).test)
        return replace(models, weights=replace(models.weights, propensity=sides))

    def _with_own_values(
        self, values: ValuePredictions, start: Floats, policy: Floats
    ) -> tuple[ValuePredictions, Floats]:
        fold, own = self.shared.fold, self.supplied
        assert own is not None
        given = {name: getattr(own, name) for name in ("q", "next_value", "state_ratio")}
        values = values._replace(**{name: fold.sides(v).test for name, v in given.items() if v is not None})
        if own.start_value is not None:
            start = own.start_value[fold.held_out[fold.whole.initial_subject]]
        elif own.q is not None:
            start = (policy * values.q).sum(axis=0)[fold.logs.test.step == 0]
        return values, start
