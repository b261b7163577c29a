"""EM's classes on both sides of one fold: each subject's type, and each row's hidden action."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from unseen.arrays import Flags, Floats
from unseen.evaluation.actions.fold_em import FoldEM
from unseen.evaluation.latent.em import run_em
from unseen.evaluation.latent.influence import EMInfluence, EMSubjects
from unseen.evaluation.latent.model import ClassMixture, maximise, maximise_with_learners
from unseen.evaluation.latent.sample import EMSample, SampleScaling
from unseen.evaluation.latent.starts import agreement
from unseen.evaluation.learners.user import UserLearners
from unseen.evaluation.numerics import FeatureMatrix, total_by
from unseen.evaluation.split import FoldSplit, Sides
from unseen.transitions import Transitions


@dataclass(frozen=True, eq=False)
class SubjectTypes:
    logs: Sides[Transitions]
    posterior: Sides[Floats]
    """P(type | trajectory), as (types, subjects)."""
    prior: Callable[[pd.DataFrame], Floats]
    """P(type | initial state), as (types, states)."""
    through_em: EMInfluence | None
    """None if nothing here was fitted by EM."""

    @classmethod
    def single(cls, logs: Sides[Transitions]) -> "SubjectTypes":
        return cls(logs, Sides(*(np.ones((1, log.n_subjects)) for log in logs)), _one_type, None)

    @property
    def count(self) -> int:
        return len(self.posterior.train)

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
    def rebuild(cls, split: FoldSplit, em: FoldEM, learners: UserLearners) -> "FoldClasses":
        """One M-step turns the stored posterior back into the model, which then judges both sides."""
        structure, train = em.structure, split.logs.train
        scaling = SampleScaling.fit(structure, train)
        samples = Sides(*(scaling.sample(log, structure.state_errors) for log in split.logs))
        subjects, fitted = _em_subjects(split, em.subjects), samples.train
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
        types = SubjectTypes(split.logs, Sides(training.types, held_out.types), prior, built_in)
        posterior = Sides(training.weights, held_out.weights)
        return cls(
            scaling, samples, model, built_in, learners.outcome is not None, posterior, behaviour, types
        )

    @property
    def designs(self) -> Sides[FeatureMatrix]:
        return Sides(*(sample.covariates.design for sample in self.samples))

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

    def agreement_with(self, held_out_weights: Floats) -> float:
        return agreement(self.posterior.test, held_out_weights)


def _em_subjects(split: FoldSplit, usable: Flags) -> EMSubjects:
    if usable.all():
        return EMSubjects(slice(None), slice(None), 1.0, np.ones(split.logs.test.n_subjects))
    training = usable[~split.held_out]
    rows = training[split.logs.train.subject]
    return EMSubjects(training, rows, float(rows.mean()), usable[split.held_out] / rows.mean())
