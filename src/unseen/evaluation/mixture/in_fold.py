"""EM on one fold's training subjects, and the classes that it gives both sides. It knows no policy."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from unseen.arrays import Flags, Floats
from unseen.evaluation.fold import Fold, Sides
from unseen.evaluation.followed import FollowedLog
from unseen.evaluation.learners.user import UserLearners
from unseen.evaluation.mixture.em import run_em
from unseen.evaluation.mixture.influence import EMInfluence, EMSubjects
from unseen.evaluation.mixture.model import (
    ClassMixture,
    Posterior,
    maximise,
    maximise_with_learners,
    refine_with_learners,
)
from unseen.evaluation.mixture.pilot import PilotMixture
from unseen.evaluation.mixture.sample import EMSample, SampleScaling
from unseen.evaluation.mixture.starts import fit_from_starts
from unseen.evaluation.mixture.structure import ModelStructure
from unseen.evaluation.numerics import total_by
from unseen.evaluation.settings import ModelSettings


@dataclass(frozen=True, eq=False)
class FoldEM:
    """The posterior of the rows that EM was fitted on. No model is ever stored."""

    structure: ModelStructure
    subjects: Flags
    """Per subject of the whole log, whether EM uses it when it is on the training side."""
    posterior: Posterior
    learner_posterior: Posterior | None
    """The same after further EM steps with the user's learners, if there are any."""
    error_rates: Floats
    path: Floats
    """The log-likelihood per transition after each step."""
    converged: bool
    start_agreement: float

    @property
    def figures(self) -> dict[str, float]:
        return {
            "converged": float(self.converged),
            "iterations": len(self.path),
            "start_agreement": self.start_agreement,
            "error_rate": float(1 - np.diag(self.error_rates).mean()),
        }


def fit_fold_em(log: FollowedLog, pilot: PilotMixture, held_out: Flags, settings: ModelSettings) -> FoldEM:
    structure, training = pilot.structure, log.select_subjects(~held_out)
    scaling, used = SampleScaling.fit(structure, training), ~held_out & pilot.em_subjects
    if not pilot.em_subjects.all():
        training = log.select_subjects(used)
    sample = scaling.sample(training, structure.state_errors)
    labels = pilot.posterior.types[:, used]
    type_starts = [labels] if structure.n_types > 1 else []
    if type_starts and pilot.type_start is not None:
        type_starts.append(pilot.type_start[:, used])
    best = fit_from_starts(training, scaling, structure, sample, settings, type_starts, labels)
    run, learners, learned = best.run, UserLearners.make(settings), None
    if learners.enter_em:
        learned = refine_with_learners(sample, structure, run.posterior, learners, run.model)
    return FoldEM(
        structure,
        pilot.em_subjects,
        run.posterior,
        learned,
        (learned or run.posterior).error_matrix(sample.record),
        np.array(run.path) / len(training),
        run.converged,
        best.start_agreement,
    )


@dataclass(frozen=True, eq=False)
class SubjectTypes:
    logs: Sides[FollowedLog]
    posterior: Sides[Floats]
    """P(type | trajectory), as (types, subjects)."""
    prior: Callable[[pd.DataFrame], Floats]
    """P(type | initial state), as (types, states)."""
    through_em: EMInfluence | None
    """None if nothing here was fitted by EM."""

    @classmethod
    def single(cls, logs: Sides[FollowedLog]) -> "SubjectTypes":
        return cls(logs, Sides(*(np.ones((1, log.n_subjects)) for log in logs)), _one_type, None)

    @property
    def count(self) -> int:
        return len(self.posterior.train)

    def by_row(self, side: int) -> Floats:
        """``posterior``, as (types, rows)."""
        return self.posterior[side][:, self.logs[side].subject]

    def start_terms(
        self, values: Floats | float, given: pd.DataFrame | None, at_given: Floats | float
    ) -> Floats:
        """(types, held-out episodes): the type's probability times the ``values`` of the first states.

        With ``given`` states g, that is mean P(l | g)·V(g) + (P(l | trajectory) − P(l | s₀))·V(s₀).
        The second part has mean zero, and carries the doubt about the types.
        """
        log = self.logs.test
        terms: Floats = self.posterior.test[:, log.initial_subject] * values
        if given is not None:
            terms += (self.prior(given) * at_given).mean(axis=1, keepdims=True)
            terms -= self.prior(log.initial_state) * values
        return terms

    def per_training_subject(self, by_episode: Floats) -> Floats:
        """Training episodes' values, summed by subject, in the units of a row."""
        log = self.logs.train
        return total_by(log.initial_subject, by_episode, log.n_subjects) * len(log) / len(by_episode)

    @cached_property
    def share_influence(self) -> Floats:
        """(types, held-out subjects): the influence, through EM, on each type's share of the episodes."""
        assert self.through_em is not None
        log = self.logs.train
        episodes = self.per_training_subject(np.ones(len(log.initial_state)))
        nothing, largest_variance = (
            np.zeros((self.count, log.n_actions, len(log))),
            float(episodes @ episodes) / 4,
        )
        others = [
            self.through_em(nothing, flag[:, None] * episodes, largest_variance)
            for flag in np.eye(self.count)[1:]
        ]
        return np.array([-sum(others), *others])


def _one_type(states: pd.DataFrame) -> Floats:
    return np.ones((1, len(states)))


@dataclass(frozen=True, eq=False)
class FoldClasses:
    scaling: SampleScaling
    samples: Sides[EMSample]
    model: ClassMixture
    """With the user's learners, if there are any."""
    built_in: EMInfluence
    """The fit without them."""
    has_learned_means: bool
    posterior: Sides[Floats]
    """The paper's η, as (types, actions, rows)."""
    behaviour: Sides[Floats]
    types: SubjectTypes

    @classmethod
    def rebuild(cls, fold: Fold, em: FoldEM, learners: UserLearners) -> "FoldClasses":
        """One M-step turns the stored posterior back into the model, which then judges both sides."""
        structure, train = em.structure, fold.logs.train
        scaling = SampleScaling.fit(structure, train)
        samples = Sides(*(scaling.sample(log, structure.state_errors) for log in fold.logs))
        subjects, fitted = _em_subjects(fold, em.subjects), samples.train
        if not isinstance(subjects.training, slice):
            fitted = scaling.sample(train.select_subjects(subjects.training), structure.state_errors)
        run = run_em(fitted, structure, em.posterior, 1)
        model, own = run.model, run.posterior
        if em.learner_posterior is not None:
            model = maximise_with_learners(fitted, structure, em.learner_posterior, learners)
            own = model.infer(fitted)[0]

        behaviour = Sides(*(model.behaviour.probabilities(sample.covariates) for sample in samples))
        training, held_out = (
            own if fitted is samples.train else model.infer(samples.train)[0],
            model.infer(samples.test)[0],
        )
        if fitted is not samples.train and em.learner_posterior is not None:
            # A user's learners predict out of sample only on the very rows that they were handed.
            training.weights[:, :, subjects.training_rows] = own.weights
            training.types[:, subjects.training] = own.types
            behaviour.train[:, :, subjects.training_rows] = model.behaviour.probabilities(fitted.covariates)

        def prior(states: pd.DataFrame) -> Floats:
            return (
                _one_type(states)
                if model.prior is None
                else model.prior.probabilities(scaling.baseline(states))[0]
            )

        built_in = EMInfluence(structure, fitted, run, samples.test, subjects)
        types = SubjectTypes(fold.logs, Sides(training.types, held_out.types), prior, built_in)
        posterior = Sides(training.weights, held_out.weights)
        return cls(
            scaling, samples, model, built_in, learners.outcome is not None, posterior, behaviour, types
        )

    def model_of_means(self) -> ClassMixture:
        """Bridges need the classes' means, and a heavy-tailed fit to skewed noise has other centres."""
        fit = self.built_in
        if self.has_learned_means or not any(fit.structure.tails):
            return self.model
        normal, warm = (
            replace(fit.structure, tails=(None, None)),
            replace(fit.run.model, vectors=(None, None)),
        )
        return maximise(fit.fitted, normal, fit.run.posterior, warm)


def _em_subjects(fold: Fold, usable: Flags) -> EMSubjects:
    if usable.all():
        return EMSubjects(slice(None), slice(None), 1.0, np.ones(fold.logs.test.n_subjects))
    training = usable[~fold.held_out]
    rows = training[fold.logs.train.subject]
    return EMSubjects(training, rows, float(rows.mean()), usable[fold.held_out] / rows.mean())
