"""The only cross-fitting. `evaluate`, the workflow, the sensitivity map and the rehearsal run through it."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import TypeAlias

from unseen.arrays import Floats, Ints
from unseen.evaluation.copy_fit import predict_from_copies
from unseen.evaluation.fold import Fold, Sides
from unseen.evaluation.followed import FollowedLog
from unseen.evaluation.history.followers import followed_lately
from unseen.evaluation.learners.encoding import StateEncoder, StateFeatures
from unseen.evaluation.learners.ridge import Choice
from unseen.evaluation.logs import knows_propensity, recorded
from unseen.evaluation.measurement.copies import CopyModel
from unseen.evaluation.measurement.models import Measurement
from unseen.evaluation.measurement.protocol import ActionFit, UsualCareFit, only_action
from unseen.evaluation.measurement.record import RecordFit, RecordModel
from unseen.evaluation.measurement.survey import Survey
from unseen.evaluation.mixture.in_fold import FoldClasses, FoldEM, SubjectTypes, fit_fold_em
from unseen.evaluation.mixture.starts import agreement
from unseen.evaluation.nuisances.missingness import missing_weights
from unseen.evaluation.nuisances.propensity import PropensitySource, calibration_sums
from unseen.evaluation.policy_fit import PolicyFit, SharedNuisances
from unseen.evaluation.policy_predictions import fit_policies, fit_shared, with_curve
from unseen.evaluation.predictions import PER_EPISODE, PER_FOLD, PER_SUBJECT, Predictions, join
from unseen.evaluation.results import USUAL_CARE
from unseen.evaluation.scores import score
from unseen.evaluation.task import Task


@dataclass(frozen=True, eq=False)
class FoldSummary:
    """How one fold's fits went."""

    features: StateFeatures
    em: dict[str, float] | None
    em_path: Floats | None
    """The log-likelihood per transition after each step."""
    propensity: Choice | None
    """None if it is known, or the learner is a user's."""
    calibration: Floats | None
    """(records, bands, 3): the held-out rows, and the sums of the record's chance and of its occurrence."""


@dataclass(frozen=True, eq=False)
class CrossFit:
    """The out-of-fold predictions of one split into folds, or of one of its folds."""

    fold: Ints = field(metadata=PER_SUBJECT)
    type_probability: Floats = field(metadata=PER_EPISODE)
    """(types, episodes)."""
    policies: tuple[Predictions, ...]
    usual_care: Predictions | None
    learned: tuple[Predictions, ...]
    """Of the policies that were learned on each training side."""
    summaries: tuple[FoldSummary, ...] = field(metadata=PER_FOLD)

    def of_model(self, model: int) -> "CrossFit":
        """For measurement models that are alternatives, as the sensitivity map's are."""
        return replace(self, policies=tuple(own for own in self.policies if own.model == model))


StoredEM: TypeAlias = Mapping[int, Sequence[FoldEM]]
"""By fold, then by repeat: fits that the workflow made in jobs of their own."""
LearnPolicies: TypeAlias = Callable[[Task, SharedNuisances, Sequence[ActionFit]], tuple[Predictions, ...]]


@dataclass(frozen=True)
class Extras:
    """What is fitted beside the policies."""

    usual_care: bool = False
    learn: LearnPolicies | None = None


def cross_fit(
    task: Task, measurement: Measurement, splits: Ints, extras: Extras, stored_em: StoredEM | None = None
) -> list[CrossFit]:
    """One for each repeat. ``splits`` has each subject's fold in each."""
    fits, stored = [], stored_em if measurement.uses_em else None
    for repeat, split in enumerate(splits):
        folds = [
            fit_fold(task, measurement, split, number, extras, stored[number][repeat] if stored else None)
            for number in range(split.max() + 1)
        ]
        fits.append(join_folds(task.log, split, folds))
    return fits


def join_folds(log: FollowedLog, split: Ints, folds: Sequence[CrossFit]) -> CrossFit:
    return join(folds, {"row": split[log.subject], "episode": split[log.initial_subject], "subject": split})


def fit_fold(
    task: Task, measurement: Measurement, split: Ints, number: int, extras: Extras, em: FoldEM | None = None
) -> CrossFit:
    """Fit everything on the other folds' subjects, and predict for those of this one."""
    survey, log, held_out = measurement.survey, task.log, split == number
    columns = StateFeatures.describe(log) if log.history else survey.columns
    fold = Fold.make(log, held_out, columns, has_types=survey.n_types > 1)
    # The incomplete rows have no history, so they are compared without it.
    plain = StateEncoder.fit(survey.features, fold.logs.train.state) if log.history else fold.encoder
    fold = replace(fold, missing_weights=Sides(*missing_weights(log, fold.logs, plain, task.is_exact)))

    # The types, the propensity, and what each measurement model and each of its ends says of the true action.
    types, classes, em = SubjectTypes.single(fold.logs), None, em if measurement.uses_em else None
    if measurement.uses_em:
        assert survey.mixture is not None
        em = em or fit_fold_em(log, survey.mixture, held_out, task.settings)
        classes = FoldClasses.rebuild(fold, em, task.learners)
        if classes.types.count > 1:
            types = classes.types
    models = [
        (position, end) for position, model in enumerate(measurement.models) for end in (model, *model.ends)
    ]
    direct = [(position, model) for position, model in models if not isinstance(model, CopyModel)]
    propensity, shared = fit_shared(task, fold, any(isinstance(model, RecordModel) for _, model in direct))
    actions: list[ActionFit] = []
    for _, model in direct:
        if isinstance(model, RecordModel):
            actions.append(model.fit(propensity, types))
        else:
            assert classes is not None
            actions.append(model.fit(propensity, classes))

    # Q and the state ratio of each policy.
    of_record = (
        replace(with_curve(task, fit, policy, name, direct[i][0]), fits=(summary,))
        for policy, i, fit in fit_policies(task, measurement.n_types, shared, actions, followed_lately)
        for summary in [fit.summary()]
        for name in direct[i][1].estimators
    )
    of_copies = (
        predict_from_copies(model, fold, types, position)
        for position, model in models
        if isinstance(model, CopyModel)
    )
    linear = replace(shared, q_learner=None)
    return CrossFit(
        split[held_out],
        types.start_terms(1.0, task.estimand.initial_states, 1.0),
        _with_ends(task, chain(of_record, *of_copies)),
        predict_usual_care(task, linear, types) if extras.usual_care else None,
        extras.learn(task, linear, actions) if extras.learn and actions else (),
        (_summary(survey, propensity, actions[-1] if actions else None, em, classes),),
    )


def _with_ends(task: Task, found: Iterable[Predictions]) -> tuple[Predictions, ...]:
    """In order of policy and model. A model's ends come after it, and only their scores are kept."""
    kept: dict[tuple[str, int, str], Predictions] = {}
    for own in found:
        if (first := kept.setdefault(key := (own.policy, own.model, own.estimator), own)) is not own:
            kept[key] = replace(first, ends=(*first.ends, (*own.earlier, score(own))))
    policies = list(task.policies)
    return tuple(sorted(kept.values(), key=lambda own: (policies.index(own.policy), own.model)))


def predict_usual_care(task: Task, shared: SharedNuisances, types: SubjectTypes) -> Predictions:
    actions, basis = UsualCareFit(types), shared.basis(only_action, bumps=False)
    fit = PolicyFit(shared, actions, tuple(shared.fit(basis, actions, i) for i in range(types.count)))
    earlier = tuple(
        score(fit.up_to(horizon).predictions(USUAL_CARE, "drl")) for horizon in task.earlier_horizons
    )
    return replace(fit.predictions(USUAL_CARE, "drl"), earlier=earlier)


def _summary(
    survey: Survey,
    propensity: PropensitySource,
    actions: ActionFit | None,
    em: FoldEM | None,
    classes: FoldClasses | None,
) -> FoldSummary:
    fold, figures, choice, calibration = propensity.fold, None, None, None
    if em is not None and classes is not None and survey.mixture is not None:
        pilot = fold.sides(survey.mixture.posterior.weights).test
        figures = em.figures | {"fold_agreement": agreement(classes.posterior.test, pilot)}
    if isinstance(actions, RecordFit):
        calibration = calibration_sums(actions.record_chances(), recorded(fold.logs.test))
        if propensity.ours is not None and not knows_propensity(fold.logs.test).all():
            choice = propensity.ours.choice
    return FoldSummary(fold.encoder.features, figures, em.path if em else None, choice, calibration)
