"""Sentences on each choice that the log made for the user, and that an estimate depends on."""

from collections.abc import Iterable, Iterator, Sequence

from unseen.disclosure import roughly
from unseen.evaluation.analyses.fit_tables import learner_table
from unseen.evaluation.crossfit import CrossFit
from unseen.evaluation.followed import FollowedLog
from unseen.evaluation.history.summaries import stale_shares
from unseen.evaluation.learners.encoding import Component, StateFeatures
from unseen.evaluation.learners.features import set_aside
from unseen.evaluation.measurement.hidden import HiddenModel
from unseen.evaluation.measurement.models import Measurement
from unseen.evaluation.measurement.survey import Survey
from unseen.evaluation.measurement.validation import Validation
from unseen.evaluation.mixture.pilot import PilotMixture
from unseen.evaluation.mixture.structure import STALE_SHARE
from unseen.evaluation.mixture.views import NEXT
from unseen.evaluation.results import VALIDATED
from unseen.evaluation.task import Task

NAMES_SHOWN = 5
"""Of the columns in one sentence."""


def automatic_choices(task: Task, measurement: Measurement, fits: Sequence[CrossFit]) -> Iterator[str]:
    features = [fold.features for fit in fits for fold in fit.summaries]
    yield from _of_columns(task.log, measurement.survey, features)
    yield from _of_the_past(task.log, measurement)
    if chosen := _chosen_learners(fits):
        yield f"Chosen in each training fold by held-out loss, with their penalties: {chosen}."
    if len(fits) > 1:
        yield f"The estimates are averages over {len(fits)} splits into folds."
    yield from _of_record(task, measurement)
    if (measurement.uses_em or measurement.survey.seeks_types) and measurement.survey.mixture is not None:
        yield from _of_mixture(measurement.survey.mixture, measurement.uses_em)
    if task.settings.n_types == "auto":
        yield f"The number of types, {measurement.n_types}, was chosen by information criteria."


def _listed(names: Iterable[str]) -> str:
    found = [f"'{name}'" for name in dict.fromkeys(names)]
    more = len(found) - NAMES_SHOWN
    return ", ".join(found[:NAMES_SHOWN]) + (f" and {more:,} more" if more > 0 else "")


def _of_columns(log: FollowedLog, survey: Survey, by_fold: list[StateFeatures]) -> Iterator[str]:
    numeric = [column for features in by_fold for column in features.columns if not column.levels]
    if ranked := _listed(column.name for column in numeric if column.scale.knots):
        yield f"The default learners read {ranked} by the normal scores of their ranks, in some folds or all."
    fenced = (column for column in survey.features.columns if not column.levels)
    if far := _listed(
        own.name for own in fenced if own.scale.is_far(log.state[own.name].to_numpy(dtype=float)).any()
    ):
        yield (
            f"Some values of {far} lie far beyond the rest, so the default learners read them as missing. "
            "Check their units and their digits. No row is left out, and policies read them as "
            "they are."
        )
    narrowest = min(by_fold, key=lambda features: features.n_linear)
    if columns := set_aside(survey.columns, narrowest):
        pooled = [column.name for column in narrowest.columns if column.pools_others]
        left_out = [column.name for column in columns if column.name not in pooled]
        steps = [f"leave out {len(left_out):,} column(s) ({_listed(left_out)})"] * bool(left_out)
        steps += [f"pool most levels of {_listed(pooled)}"] * bool(pooled)
        if components := sum(isinstance(column, Component) for column in narrowest.continuous):
            steps.append(f"read {components} principal component(s) of the numeric columns")
        yield (
            "The state is wide for its rows, so the default learners screen it in each training fold. In the "
            f"narrowest they {' and '.join(steps)}. Policies and your own learners read every column."
        )


def _of_the_past(log: FollowedLog, measurement: Measurement) -> Iterator[str]:
    if added := measurement.history(log):
        yield f"Added to the state from each episode's past: {_listed(added)}."
    shares = stale_shares(log, measurement.survey.features)
    if stale := sorted(
        (name for name in shares if shares[name] > STALE_SHARE), key=lambda name: -shares[name]
    ):
        most = roughly(shares[stale[0]])
        yield (
            f"Values of {_listed(stale)} are missing or repeat the last, in up to {most} of the steps. "
            "If they are carried forward, they do not show what the treatment has done since."
        )


def _chosen_learners(fits: Sequence[CrossFit]) -> str:
    table = learner_table(fits).query("chosen > 0").replace({"nuisance": {"behaviour": "propensity"}})
    by_nuisance = table.groupby("nuisance", sort=False)["learner"].unique()
    return "; ".join(f"{nuisance} {' or '.join(names)}" for nuisance, names in by_nuisance.items())


def _of_record(task: Task, measurement: Measurement) -> Iterator[str]:
    learned, asked = measurement.survey.view_rates, task.question.estimators
    for model in measurement.models:
        names = " and ".join(name for name in model.estimators if name in asked)
        if (
            isinstance(model, HiddenModel)
            and learned is not None
            and "lure" in model.estimators
            and "lure" in asked
        ):
            yield f"lure also needed a model of the outcome, beside the {learned.source}."
        elif isinstance(model, HiddenModel) or not names:
            continue
        elif model.source == VALIDATED:
            yield _of_validation(task.log, measurement.validation)
        elif learned is not None and model.source == learned.source:
            shape = " The proxy's distribution was chosen by AIC." * ("proxy" in model.source)
            yield f"The error rates for {names} were estimated from the {model.source}.{shape}"


def _of_validation(log: FollowedLog, validation: Validation | None) -> str:
    assert validation is not None
    units = "whole episodes" if validation.is_whole else "single rows"
    chances = "estimated from the log" if log.validation_chance is None else "as given"
    text = f"corrected is a two-phase estimator. Its validated units are {units}, with chances {chances}."
    if validation.n_unread:
        text += (
            " More were asked for and could not be read. The others are weighted "
            "for them, which is right if that depends only on what the log holds."
        )
    has_gaps = ((validation.weight > 0) & (log.validated_action < 0)).any()
    text += " Some of their rows were not validated, and are imputed." * bool(has_gaps)
    is_cut = (validation.winsorising < 1) & (validation.weight > 1)
    return text + " Those with the log's most extreme outcomes stand for fewer others." * bool(is_cut.any())


def _of_mixture(pilot: PilotMixture, runs_in_folds: bool) -> Iterator[str]:
    structure = pilot.structure
    for name in structure.record_copies:
        yield f"State column '{name}' gives the record away, so it is no evidence of the action."
    if not runs_in_folds:
        return
    if stale := _listed(name.removeprefix(NEXT) for name in structure.stale):
        yield f"EM takes no evidence of the action from {stale}, whose values are often carried forward."
    extensions = {
        f"{len(structure.state.terms)} non-linear term(s)": structure.state.terms,
        "a screened state": structure.unscreened,
        "some slopes shared by its classes": structure.varying,
        "heavy tails": any(structure.tails),
        "a variance for each class": structure.class_variance,
    }
    if taken := [name for name, is_taken in extensions.items() if is_taken]:
        yield f"By information criteria on the whole log, EM's model has {', '.join(taken)}."
    if structure.state_errors:
        yield "The error rates depend on the state; the matrix shown is their average."
    if not pilot.em_subjects.all():
        yield (
            f"EM was fitted on a random sample of {roughly(pilot.em_subjects.mean())} of the subjects, "
            "which the intervals allow for. Q and the estimates use all. Raise max_rows to give EM more."
        )
