"""EM for the nested mixture over latent types l and hidden actions a:

    p(trajectory | s₀) = Σₗ P(l | s₀) Πₜ Σₐ b(a | s, l) P(ã | a, s) p(outcome | s, a, l) p(trace | s, a, l)

With one type this is the EM of LURE. Arrays over classes have the shape (types, actions, rows).
"""

from dataclasses import dataclass, replace

import numpy as np

from unseen.arrays import Floats
from unseen.evaluation.emissions import Choice, Gaussian
from unseen.evaluation.form import Form
from unseen.evaluation.learners import prototype
from unseen.evaluation.regression import normalise, total_by
from unseen.evaluation.sample import Sample
from unseen.evaluation.settings import ModelSettings

TOLERANCE = 2e-3
"""EM stops when it is about the square root of this, in standard errors, from its optimum."""
MOST_SLACK = 50.0


def slack(form: Form, n_actions: int) -> float:
    """By how much a large model's tolerance is widened: the distance is a sum over all its parameters."""
    return min(max(form.n_parameters(n_actions) / 100, 1.0), MOST_SLACK)


@dataclass(frozen=True, eq=False)
class Posterior:
    weights: Floats
    """P(l, a | trajectory), the paper's η, as (types, actions, rows)."""
    types: Floats
    """P(l | trajectory), as (types, subjects)."""


@dataclass(frozen=True, eq=False)
class Mixture:
    prior: Choice | None
    behaviour: Choice
    errors: Choice
    categories: tuple[Choice | None, ...]
    vectors: tuple[Gaussian | None, ...]

    def log_joint(self, sample: Sample) -> Floats:
        """log p(a, everything seen at the step | s, l)."""
        joint = self.behaviour.log_probabilities(sample.inputs)
        joint = joint + self.errors.log_likelihood(sample.error_inputs, sample.record)
        for view, category, vector in zip(sample.views, self.categories, self.vectors, strict=True):
            if category is not None and view.category is not None:
                joint += category.log_likelihood(view.inputs, view.category).reshape(joint.shape)
            if vector is not None and view.vector is not None:
                joint += vector.log_likelihood(view.vector).reshape(joint.shape)
        return joint

    def log_prior(self, sample: Sample) -> Floats:
        if self.prior is None:
            return np.zeros((1, sample.n_subjects))
        return np.asarray(self.prior.log_probabilities(sample.baseline)[0])

    def infer(self, sample: Sample, tilt: Posterior | None = None) -> tuple[Posterior, Floats]:
        """The E-step, and each subject's log-likelihood. ``tilt`` is added to the log-probabilities."""
        joint, prior = self.log_joint(sample), self.log_prior(sample)
        if tilt is not None:
            joint, prior = joint + tilt.weights, prior + tilt.types
        weights, per_step = normalise(joint, axis=1)
        types, log_likelihood = normalise(prior + sample.by_subject(per_step), axis=0)
        if len(types) > 1:
            weights *= types.take(sample.subject, axis=1)[:, None, :]
        return Posterior(weights, types), log_likelihood


def maximise(sample: Sample, form: Form, posterior: Posterior, previous: Mixture | None = None) -> Mixture:
    """The M-step. Logistic parts take Newton steps from ``previous``."""
    weights = posterior.weights
    classes, by_action = weights.reshape(-1, weights.shape[2]), weights.sum(axis=0)
    if sample.error_inputs is None:
        counts = np.array([total_by(sample.record, row, sample.n_actions) for row in by_action])
        errors = Choice.from_counts(counts[:, :, None])
    else:
        before = previous.errors if previous else None
        errors = Choice.fit_observed(sample.error_inputs, sample.record, sample.n_actions, by_action, before)
    categories: list[Choice | None] = []
    vectors: list[Gaussian | None] = []
    for i, view in enumerate(sample.views):
        before, varying = previous.categories[i] if previous else None, form.varying
        if varying is None and (
            view.inputs is not sample.inputs or (view.vector and view.vector.size > form.state.size)
        ):
            varying = tuple(range(form.state.size))  # what a view is conditioned on has one slope
        categories.append(
            None
            if view.category is None
            else Choice.fit_observed(view.inputs, view.category, view.n_categories, classes, before, varying)
        )
        earlier, shape = previous.vectors[i] if previous else None, (form.class_variance, form.tails[i])
        vectors.append(Gaussian.fit(view.vector, classes, varying, *shape, earlier) if view.vector else None)
    prior = None
    if len(weights) > 1:
        prior = Choice.fit(sample.baseline, posterior.types[None], previous.prior if previous else None)
    behaviour = Choice.fit(sample.inputs, weights, previous.behaviour if previous else None)
    return Mixture(prior, behaviour, errors, tuple(categories), tuple(vectors))


def with_learners(
    model: Mixture, sample: Sample, form: Form, posterior: Posterior, settings: ModelSettings
) -> Mixture:
    """The M-step's result with the user's learners, if any, in place of the built-in parts."""
    if settings.behaviour_learner is not None:
        learner = prototype(settings.behaviour_learner, "behaviour_learner", "predict_proba")
        model = replace(
            model, behaviour=Choice.learn(learner, sample.inputs, posterior.weights, settings.seed)
        )
    if settings.outcome_learner is not None:
        learner = prototype(settings.outcome_learner, "outcome_learner")
        classes = posterior.weights.reshape(-1, len(sample.record))
        vectors = tuple(
            Gaussian.learn(learner, view.vector, classes, form.class_variance, settings.seed)
            if view.vector
            else None
            for view in sample.views
        )
        model = replace(model, vectors=vectors)
    return model


@dataclass(frozen=True, eq=False)
class Run:
    model: Mixture
    posterior: Posterior
    path: list[float]
    """The log-likelihood after each accepted step."""
    converged: bool

    @property
    def log_likelihood(self) -> float:
        return self.path[-1]


def run_em(
    sample: Sample,
    form: Form,
    start: Posterior,
    max_iterations: int,
    model: Mixture | None = None,
    tolerance: float = TOLERANCE,
    tilt: Posterior | None = None,
) -> Run:
    """EM from ``start``, sped up by squared extrapolation (SQUAREM) of the posterior."""

    def step(posterior: Posterior, previous: Mixture | None) -> tuple[Mixture, Posterior, float]:
        fitted = maximise(sample, form, posterior, previous)
        updated, log_likelihood = fitted.infer(sample, tilt)
        return fitted, updated, float(log_likelihood.sum())

    tolerance *= slack(form, sample.n_actions)
    model, first, value = step(start, model)
    path, steps, longest, length = [value], 1, 4.0, 2.0
    while steps < max_iterations:
        model, second, value = step(first, model)
        steps += 1
        path.append(value)
        gaps = np.sqrt(second.weights) - np.sqrt(first.weights)
        moved = 4 * float(np.vdot(gaps, gaps))
        if moved * length < tolerance and abs(path[-1] - path[-2]) < 0.05 + 10 * tolerance:
            return Run(model, second, path, True)
        change = first.weights - start.weights
        bend = second.weights - first.weights - change
        length = min(
            longest, max(1.0, float(np.sqrt(np.vdot(change, change) / (np.vdot(bend, bend) + 1e-300))))
        )
        leap = _extrapolate(start, first, second, length)
        leapt, landed, reached = step(leap, model)
        steps += 1
        # Penalties can make the likelihood fall on the way to the fixed point.
        if reached >= value - 0.01 + 3 * length * min(path[-1] - path[-2], 0):
            model, start, first, longest = leapt, leap, landed, longest * (3 if length == longest else 1)
            path.append(reached)
        else:
            start, first, longest = first, second, max(2.0, length / 3)
    return Run(model, first, path, False)


def _extrapolate(start: Posterior, first: Posterior, second: Posterior, length: float) -> Posterior:
    def leap(a: Floats, b: Floats, c: Floats, axis: tuple[int, ...]) -> Floats:
        moved = (1 - length) ** 2 * a + 2 * length * (1 - length) * b + length**2 * c
        np.maximum(moved, 0.01 * c, out=moved)
        return np.asarray(moved / moved.sum(axis=axis))

    return Posterior(
        leap(start.weights, first.weights, second.weights, (0, 1)),
        leap(start.types, first.types, second.types, (0,)),
    )
