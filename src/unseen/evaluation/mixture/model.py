"""The nested mixture over latent types l and hidden actions a, with its E-step and its M-step:

    p(trajectory | s₀) = Σₗ P(l | s₀) Πₜ Σₐ b(a | s, l) P(ã | a, s) p(outcome | s, a, l) p(trace | s, a, l)

With one type this is the model of LURE. Arrays over classes have the shape (types, actions, rows).
"""

from dataclasses import dataclass, replace

import numpy as np

from unseen.arrays import Floats, Ints
from unseen.evaluation.learners.user import UserLearners
from unseen.evaluation.mixture.categories import (
    CategoryLearned,
    CategoryModel,
    CategoryTable,
    fit_hidden_category,
    fit_observed_category,
)
from unseen.evaluation.mixture.gaussian import Gaussian, LearnedGaussian
from unseen.evaluation.mixture.sample import EMSample
from unseen.evaluation.mixture.structure import ModelStructure
from unseen.evaluation.numerics import NO_ROWS, TINY, normalise, totals_by

LEARNER_ROUNDS = 2
"""Of EM with users' learners, which are slow. From the built-in optimum, little is left to do."""


@dataclass(frozen=True, eq=False)
class Posterior:
    weights: Floats
    """P(l, a | trajectory), the paper's η, as (types, actions, rows)."""
    types: Floats
    """P(l | trajectory), as (types, subjects)."""

    def error_matrix(self, record: Ints) -> Floats:
        """P(recorded | true), averaged over the states."""
        by_action = self.weights.sum(axis=0)
        counts = totals_by(record, by_action, len(by_action)) + NO_ROWS
        return np.asarray(counts / counts.sum(axis=1, keepdims=True))


@dataclass(frozen=True, eq=False)
class ClassMixture:
    prior: CategoryModel | None
    """None with one type."""
    behaviour: CategoryModel
    errors: CategoryModel
    categories: tuple[CategoryModel | None, ...]
    """Per view; None where it has no discrete part."""
    vectors: tuple[Gaussian | None, ...]
    """Per view; None where it has no continuous part."""

    def log_recorded(self, sample: EMSample) -> Floats:
        """log P(a, the record | s, l)."""
        behaviour = self.behaviour.log_probabilities(sample.covariates)
        return behaviour + self.errors.log_likelihood(sample.error_covariates, sample.record)

    def log_joint(self, sample: EMSample) -> Floats:
        """log p(a, everything seen at the step | s, l)."""
        joint = self.log_recorded(sample)
        for view, category, vector in zip(sample.views, self.categories, self.vectors, strict=True):
            if category is not None and view.category is not None:
                joint += (view.shown * category.log_likelihood(view.covariates, view.category)).reshape(
                    joint.shape
                )
            if vector is not None and view.vector is not None:
                joint += vector.log_likelihood(view.vector).reshape(joint.shape)
        return joint

    def log_steps(self, sample: EMSample) -> Floats:
        """log p(everything seen at the step | s, l), as (types, rows)."""
        return normalise(self.log_joint(sample), axis=1)[1]

    def log_prior(self, sample: EMSample) -> Floats:
        if self.prior is None:
            return np.zeros((1, sample.n_subjects))
        return np.asarray(self.prior.log_probabilities(sample.baseline)[0])

    def error_matrices(self, sample: EMSample) -> Floats:
        """P(ã | a, s) as (true, recorded, rows), with one row for all if the rates are constant."""
        return self.errors.probabilities(sample.error_covariates)

    def infer(self, sample: EMSample, tilt: Posterior | None = None) -> tuple[Posterior, Floats]:
        """The E-step, and each subject's log-likelihood. ``tilt`` is added to the log-probabilities."""
        joint, prior = self.log_joint(sample), self.log_prior(sample)
        if tilt is not None:
            joint, prior = joint + tilt.weights, prior + tilt.types
        weights, per_step = normalise(joint, axis=1)
        types, log_likelihood = normalise(prior + sample.by_subject(per_step), axis=0)
        if len(types) > 1:
            weights *= types.take(sample.subject, axis=1)[:, None, :]
        return Posterior(weights, types), log_likelihood


def maximise(
    sample: EMSample, structure: ModelStructure, posterior: Posterior, previous: ClassMixture | None = None
) -> ClassMixture:
    """The M-step. The parts that have no closed form take a step from ``previous``."""
    weights = posterior.weights
    classes, by_action = weights.reshape(-1, weights.shape[2]), weights.sum(axis=0)
    before = previous.errors if previous else None
    errors = fit_observed_category(
        sample.error_covariates, sample.record, sample.n_actions, by_action, before
    )
    if structure.record_is_exact:
        errors = CategoryTable(np.maximum(np.eye(sample.n_actions), TINY)[:, :, None])
    categories: list[CategoryModel | None] = [None] * len(sample.views)
    vectors: list[Gaussian | None] = [None] * len(sample.views)
    for i, view in enumerate(sample.views):
        varying, size = structure.varying, structure.state.size
        if varying is None and (
            view.covariates is not sample.covariates or (view.vector and view.vector.size > size)
        ):
            varying = tuple(range(size))  # what a view is conditioned on, beyond the state, has one slope
        if view.category is not None:
            before = previous.categories[i] if previous else None
            categories[i] = fit_observed_category(
                view.covariates, view.category, view.n_categories, classes * view.shown, before, varying
            )
        if view.vector is not None:
            earlier = previous.vectors[i] if previous else None
            vectors[i] = Gaussian.fit(
                view.vector, classes, varying, structure.class_variance, structure.tails[i], earlier
            )
    prior = None
    if len(weights) > 1:
        prior = fit_hidden_category(
            sample.baseline, posterior.types[None], previous.prior if previous else None
        )
    behaviour = fit_hidden_category(sample.covariates, weights, previous.behaviour if previous else None)
    return ClassMixture(prior, behaviour, errors, tuple(categories), tuple(vectors))


def maximise_with_learners(
    sample: EMSample,
    structure: ModelStructure,
    posterior: Posterior,
    learners: UserLearners,
    previous: ClassMixture | None = None,
) -> ClassMixture:
    """The M-step, with the user's learners in place of the built-in parts."""
    model = maximise(sample, structure, posterior, previous)
    if learners.behaviour is not None:
        model = replace(
            model,
            behaviour=CategoryLearned.fit(
                learners.behaviour, sample.covariates, posterior.weights, sample.subject
            ),
        )
    if learners.outcome is not None:
        classes = posterior.weights.reshape(-1, len(sample.record))
        vectors = tuple(
            LearnedGaussian.learn(
                learners.outcome, view.vector, classes, structure.class_variance, sample.subject
            )
            if view.vector
            else None
            for view in sample.views
        )
        model = replace(model, vectors=vectors)
    return model


def refine_with_learners(
    sample: EMSample,
    structure: ModelStructure,
    posterior: Posterior,
    learners: UserLearners,
    built_in: ClassMixture,
) -> Posterior:
    """The posterior after further rounds of EM with the user's learners."""
    for _ in range(LEARNER_ROUNDS):
        posterior = maximise_with_learners(sample, structure, posterior, learners, built_in).infer(sample)[0]
    return posterior
