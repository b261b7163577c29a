"""One fold's two sides, and the three ways of weighing which action each row had."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from unseen.arrays import Flags, Floats
from unseen.errors import InputError
from unseen.evaluation.bridges import Bridge, record_bridge, view_bridge
from unseen.evaluation.em import Mixture, Posterior, maximise, run_em, with_learners
from unseen.evaluation.emissions import Choice
from unseen.evaluation.encoding import Encoder
from unseen.evaluation.fold_fit import FoldFit
from unseen.evaluation.form import Form
from unseen.evaluation.learned_q import Unmixing
from unseen.evaluation.learners import LEAST_PROBABILITY, prototype
from unseen.evaluation.rare_ends import EndRisk
from unseen.evaluation.regression import VANISHING, Block, fit_softmax, one_hot, pick
from unseen.evaluation.sample import Inputs, Layout, Sample
from unseen.evaluation.settings import ModelSettings
from unseen.evaluation.views import recorded
from unseen.transitions import Transitions

T = TypeVar("T")
TRAIN, TEST = 0, 1


class Sides(NamedTuple, Generic[T]):
    train: T
    test: T


@dataclass(frozen=True, eq=False)
class Weighting:
    """What stands in for 1{L = l, A = a}, with the behaviour policy to match. Arrays start with the type."""

    weights: Sides[Floats]
    behaviour: Sides[Floats]
    types: Sides[Floats]
    """Per subject."""
    chances: Floats
    """On held-out rows, the probability of each class: the weights, unless those are signed."""
    unmixing: list[Unmixing] | None = None
    """Per type, when the weights are the record's bridge."""


class Split:
    """The training and held-out logs, and what is fitted to the former, each made when first needed."""

    def __init__(
        self,
        log: Transitions,
        form: Form,
        held_out: Flags,
        settings: ModelSettings,
        fit: FoldFit | None = None,
        types: Floats | None = None,
    ) -> None:
        """Without a ``fit``, ``types`` may give each subject's type probabilities, to be held fixed."""
        self.fixed_types = None if types is None else Sides(types[:, ~held_out], types[:, held_out])
        self.form, self.settings, self._fit = form, settings, fit
        self.logs = Sides(log.select_subjects(~held_out), log.select_subjects(held_out))
        if not len(self.logs.train) or not len(self.logs.test):
            raise InputError("A fold has no transitions on one side. Lower n_folds.")
        self.encoder = Encoder.fit(form.state, self.logs.train.state)
        lent = None if fit is None else fit.em_subjects
        self.em_subjects = None if lent is None else Sides(lent[~held_out], lent[held_out])
        self._bridges: dict[tuple[int, int, int], Bridge] = {}

    @cached_property
    def layout(self) -> Layout:
        return Layout.fit(self.form, self.logs.train)

    @cached_property
    def samples(self) -> Sides[Sample]:
        return Sides(*map(self.layout.sample, self.logs))

    @cached_property
    def em_sample(self) -> Sample:
        """The training rows that EM was fitted on."""
        if self.em_subjects is None:
            return self.samples.train
        return self.layout.sample(self.logs.train.select_subjects(self.em_subjects.train))

    @cached_property
    def em_weight(self) -> Floats:
        """Per held-out subject, how far it moves EM, against a subject of a log that lends EM all of them."""
        if self.em_subjects is None:
            return np.ones(self.logs.test.n_subjects)
        return np.asarray(self.em_subjects.test * len(self.logs.train) / len(self.em_sample.record))

    @cached_property
    def blocks(self) -> Sides[Block]:
        if "samples" in self.__dict__:
            return Sides(*(sample.inputs.block for sample in self.samples))
        return Sides(*(Block(self.encoder.design(log.state)) for log in self.logs))

    @cached_property
    def end_risk(self) -> EndRisk | None:
        return EndRisk.fit(*self.logs, self.blocks) if self.logs.train.terminal.any() else None

    @cached_property
    def built_in(self) -> tuple[Mixture, Posterior]:
        """The model without users' learners, and its posterior on the training rows."""
        assert self._fit is not None
        run = run_em(self.em_sample, self.form, self._fit.posterior, 1)
        return run.model, run.posterior

    @cached_property
    def model(self) -> Mixture:
        assert self._fit is not None
        if (learned := self._fit.learner_posterior) is None:
            return self.built_in[0]
        sample = self.em_sample
        return with_learners(maximise(sample, self.form, learned), sample, self.form, learned, self.settings)

    @cached_property
    def hidden(self) -> Weighting:
        """EM's posterior."""
        known = self.model is self.built_in[0] and self.em_subjects is None
        training = self.built_in[1] if known else self.model.infer(self.samples.train)[0]
        posteriors = [training, self.model.infer(self.samples.test)[0]]
        behaviour = [self.model.behaviour.probabilities(sample.inputs) for sample in self.samples]
        if self.em_subjects is not None and self.model is not self.built_in[0]:
            # A user's learners predict out of sample only on the very block that they were fitted to.
            lent, own = self.em_subjects.train, self.model.infer(self.em_sample)[0]
            rows = lent[self.logs.train.subject]
            training.weights[:, :, rows], training.types[:, lent] = own.weights, own.types
            behaviour[TRAIN][:, :, rows] = self.model.behaviour.probabilities(self.em_sample.inputs)
        weights, types = Sides(*(p.weights for p in posteriors)), Sides(*(p.types for p in posteriors))
        return Weighting(weights, Sides(*behaviour), types, weights.test)

    @cached_property
    def record_bridges(self) -> Sides[Floats]:
        errors = self.model.errors
        return Sides(*(record_bridge(errors.probabilities(s.error_inputs), s.record) for s in self.samples))

    @cached_property
    def _with_means(self) -> Mixture:
        """Bridges need the classes' means, and a heavy-tailed fit to skewed noise has other centres."""
        if not any(self.form.tails) or self.settings.outcome_learner is not None:
            return self.model
        normal = replace(self.form, tails=(None, None))
        return maximise(
            self.em_sample, normal, self.built_in[1], replace(self.built_in[0], vectors=(None, None))
        )

    def bridge(self, side: int, view: int, latent_type: int) -> Bridge:
        if (key := (side, view, latent_type)) not in self._bridges:
            self._bridges[key] = view_bridge(self._with_means, self.samples[side], view, latent_type)
        return self._bridges[key]

    def _types(self, with_types: bool) -> Sides[Floats]:
        if with_types and self.form.n_types > 1:
            return self.fixed_types or self.hidden.types
        return Sides(*(np.ones((1, log.n_subjects)) for log in self.logs))

    def without_actions(self) -> Weighting:
        """One action that is always taken: the value is then that of the logged behaviour."""
        types = self._types(True)
        weights = Sides(*(t[:, None, log.subject] for t, log in zip(types, self.logs, strict=True)))
        return Weighting(weights, Sides(*map(np.ones_like, weights)), types, weights.test)

    def from_record(self, error_rates: Floats | None) -> Weighting:
        """The record's bridge for the given error matrix. Without one, the record itself, and no types."""
        k, types = self.logs.train.n_actions, self._types(error_rates is not None)
        errors = np.eye(k) if error_rates is None else error_rates
        of_type = [t[:, None, log.subject] for t, log in zip(types, self.logs, strict=True)]
        bridges = [np.linalg.inv(errors).T[:, recorded(log)] for log in self.logs]
        record = one_hot(recorded(self.logs.train), k)
        models = [self._behaviour(counts, errors) for counts in of_type[TRAIN] * record]
        behaviour = Sides(*(np.stack([model(block) for model in models]) for block in self.blocks))
        chances = behaviour.test * errors[:, recorded(self.logs.test)]
        chances *= of_type[TEST] / (chances.sum(axis=1, keepdims=True) + 1e-300)
        unmixing = [Unmixing(errors, _on_design(model)) for model in models]
        weights = Sides(*(t * bridge for t, bridge in zip(of_type, bridges, strict=True)))
        return Weighting(weights, behaviour, types, chances, unmixing)

    def _behaviour(self, counts: Floats, errors: Floats) -> Callable[[Block], Floats]:
        if self.settings.behaviour_learner is None:
            exact = np.array_equal(errors, np.eye(len(errors)))
            block, rows = self.blocks.train, np.flatnonzero(counts.sum(axis=0) > VANISHING)
            if 0 < len(rows) < 0.65 * counts.shape[1]:  # the others are of other types
                block, counts = Block(pick(block.values, rows)), pick(counts, rows)
            softmax = fit_softmax(block, counts[None], mixing=None if exact else errors)
            return lambda block: np.maximum(softmax.predict(block)[0][0], 1e-100)
        learner = prototype(self.settings.behaviour_learner, "behaviour_learner", "predict_proba")
        choice = Choice.learn(learner, Inputs(self.blocks.train), counts[None], self.settings.seed)

        def unmixed(block: Block) -> Floats:
            table = np.linalg.inv(errors).T @ choice.probabilities(Inputs(block))[0]
            table = np.maximum(table, LEAST_PROBABILITY / 2)
            return np.asarray(table / table.sum(axis=0))

        return unmixed


def _on_design(model: Callable[[Block], Floats]) -> Callable[[Floats], Floats]:
    return lambda design: model(Block(design))
