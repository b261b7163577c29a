"""Positivity: does the log have what a policy would do, in the states that it would reach?"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from operator import add
from statistics import fmean

import numpy as np

from unseen.arrays import Floats, Ints
from unseen.evaluation.diagnostics.score_tests import zero_mean_p_value
from unseen.evaluation.diagnostics.verdict import CheckResult, judge
from unseen.evaluation.followed import FollowedLog
from unseen.evaluation.learners.linear import residuals
from unseen.evaluation.learners.summary import standardised
from unseen.evaluation.logs import knows_propensity, recorded
from unseen.evaluation.nuisances.propensity import LEAST_SUPPORT
from unseen.evaluation.numerics import TINY, one_hot, total_by, totals_by
from unseen.evaluation.predictions import Predictions, Support
from unseen.evaluation.stops import AT_HORIZON, ENDS
from unseen.evaluation.task import Task

QUANTILES = {"q50": 0.5, "q90": 0.9, "q99": 0.99}


@dataclass(frozen=True, eq=False)
class PooledOverlap:
    figures: dict[str, float]
    """The columns of `Evaluation.overlap`."""
    added_penalty: float
    worst_fold: float | None
    """The largest ratio of a type's root mean square weight in one fold to that in the others, if there
    are several types."""
    effective_events: float | None
    """For a risk, the effective number of events, or of episodes that close without one if that is less."""

    @classmethod
    def of(
        cls, task: Task, splits: Sequence[Predictions], folds: Sequence[Ints], is_subgroup: bool = False
    ) -> "PooledOverlap":
        """From one policy's predictions on each split, and each subject's fold there."""
        log, by_split, by_fold = task.log, [], []
        for own, split in zip(splits, folds, strict=True):
            by_type, posterior = np.zeros_like(own.actions.type_probability), own.actions.posterior
            for at in own.nuisances:
                by_type[at.latent_type] += (posterior[at.latent_type] * at.weight).sum(axis=0)
            by_type /= task.estimand.mean_weight(log)
            by_split.append(by_type.sum(axis=0) * log.episode_weights[log.episode])
            by_fold.append(
                [totals_by(split[log.subject], part, 0) for part in (by_type**2, posterior.sum(axis=1))]
            )

        weights, fits = np.mean(by_split, axis=0), [fit for own in splits for fit in own.fits]
        figures, support = _describe(log, weights), reduce(add, (fit.support for fit in fits))
        if is_subgroup:
            support = _support_within(log, splits[0])
        figures["unsupported_share"] = _unsupported_share(support, task.is_risk or log.outcome is not None)
        figures["bounded_rows"] = support.bounded_rows / len(splits)

        sums = np.concatenate(by_fold, axis=-1)
        within, others = (
            (part[0] + 1) / (part[1] + 1) for part in (sums, sums.sum(axis=-1, keepdims=True) - sums)
        )
        return cls(
            figures,
            fmean(fit.added_penalty for fit in fits),
            float(np.sqrt((within / others).max())) if len(within) > 1 else None,
            _events(log, weights) if task.is_risk else None,
        )


def _support_within(log: FollowedLog, predictions: Predictions) -> Support:
    """A small subgroup can lack an action altogether, and hardly show in the whole log's `Support`."""
    visits, lacking = np.zeros((2, len(log)))
    for at in predictions.nuisances:
        own = predictions.actions.type_probability[at.latent_type] * log.episode_weights[log.episode]
        visits += (own := own * np.maximum(at.state_ratio, 0))
        lacking += own * (at.own_policy * (at.propensity <= LEAST_SUPPORT)).sum(axis=0)
    by_step = total_by(log.step, lacking, log.n_steps)[: log.n_steps]
    return Support(lacking.sum(), visits.sum(), visits[log.step == 0].sum(), by_step, 0.0)


def _unsupported_share(support: Support, is_final: bool) -> float:
    """Under a horizon, all that follows such a visit is a guess too. So the share is at least the worst
    step's and, where the value ``is_final``, that of the episodes with any such visit."""
    if support.visits <= 0:
        return 1.0
    by_step = np.minimum(support.by_step / (support.starts + TINY), 1)
    of_episodes = 1 - np.prod(1 - by_step) if is_final else by_step.max(initial=0)
    return min(1.0, max(support.unsupported / support.visits, float(of_episodes)))


def _events(log: FollowedLog, weights: Floats) -> float:
    final = log.has_reward & np.isin(log.stop, (ENDS, AT_HORIZON))
    sizes = (total_by(log.subject, np.abs(weights) * (final & (log.reward == value)), 0) for value in (0, 1))
    return min(float(size.sum() ** 2 / (size @ size + TINY)) for size in sizes)


def _describe(log: FollowedLog, weights: Floats) -> dict[str, float]:
    size = np.abs(weights).astype(float) + TINY
    per_subject = np.bincount(log.subject, size / size.max())
    effective = float(size.sum() ** 2 / (size @ size)) if weights.any() else 0.0
    return {
        "effective_size": effective,
        "effective_share": effective / len(weights),
        "effective_subjects": float(per_subject.sum() ** 2 / (per_subject @ per_subject)),
        "mean_weight": float(weights.mean()),
        "max_weight": float(size.max()),
        "negative_share": float(size[weights < 0].sum() / size.sum()),
        **dict(zip(QUANTILES, np.quantile(weights, list(QUANTILES.values())).tolist(), strict=True)),
    }


_judge = partial(
    judge,
    advice="Evaluate a policy closer to usual care, such as a shift of its odds or a rule whose value is "
    "sometimes `usual`. Or collect more subjects or, over several steps, look less far ahead.",
)


def overlap_checks(policy: str, overlap: PooledOverlap) -> Iterator[CheckResult]:
    yield _judge(
        "overlap.unsupported",
        "share of the policy's steps that the log hardly has",
        overlap.figures["unsupported_share"],
        passed="The log has the actions that this policy takes, in the states that it reaches.",
        failed=f"'{policy}' takes actions, or reaches states, that the log hardly has, "
        "so its value is a guess.",
    )
    yield _judge(
        "overlap.effective_transitions",
        "effective number of steps",
        overlap.figures["effective_size"],
        passed="The weights are spread over enough steps.",
        failed=f"A few heavily weighted steps decide the value of '{policy}'.",
    )
    yield _judge(
        "overlap.effective_subjects",
        "effective number of subjects",
        overlap.figures["effective_subjects"],
        passed="The weights are spread over enough subjects.",
        failed=f"A few subjects decide the value of '{policy}', too few for its interval to be trusted.",
        advice="If the subjects are sites, make each patient a subject and give the site as `cluster`. "
        "Otherwise evaluate a policy closer to usual care, or collect more subjects.",
    )
    yield _judge(
        "overlap.negative_weight",
        "share of the weight that is negative",
        overlap.figures["negative_share"],
        passed="The density ratio interpolates between logged states.",
        failed=f"'{policy}' leads away from the logged states, so its value is extrapolated.",
    )
    yield _judge(
        "overlap.added_penalty",
        "extra penalty needed for Q and the ratio to converge, per step",
        overlap.added_penalty,
        passed="Q and the density ratio converged with little or no extra penalty.",
        failed=f"Q or the density ratio of '{policy}' diverged until heavily shrunk, which biases the value.",
    )
    if overlap.effective_events is not None:
        yield _judge(
            "overlap.effective_events",
            "effective number of events, or of episodes without one",
            overlap.effective_events,
            passed="Enough events carry weight.",
            failed=f"The risk under '{policy}' rests on very few events, or very few episodes without one.",
            advice="Collect more subjects, follow them longer, or evaluate a policy closer to usual care.",
        )
    if overlap.worst_fold is not None:  # one small type's extreme weights hide in the pooled figures
        yield _judge(
            "overlap.type_weights",
            "size of a type's weights in its worst fold, over that in the others",
            overlap.worst_fold,
            passed="The density ratio is steady within every type.",
            failed=f"In one fold a type's weights for '{policy}' are extreme, and they decide its value.",
        )


def one_cluster_check() -> CheckResult:
    failed = "The subgroup is one subject or lies within one cluster, so it has no interval."
    return _judge("overlap.effective_subjects", "number of clusters", 1, passed="", failed=failed)


def propensity_check(log: FollowedLog, design: Floats, is_exact: bool) -> CheckResult:
    """An exact record has the propensity for its mean. Any other has a linear function of it."""
    assert log.propensity is not None
    known = knows_propensity(log)
    record, chances = one_hot(recorded(log)[known], log.n_actions)[1:], log.propensity[known].T[1:]
    design = design if known.all() else design.compress(known, axis=1)
    given = np.vstack([design[:1], chances])
    state = standardised(residuals(given, design[1:]), beside=design[1:])
    left: Floats
    features: Floats
    if is_exact:
        left, features = record - chances, np.vstack([given, state])
    else:
        left, features = residuals(given, record), state
    p_values = [zero_mean_p_value(own * features, log.subject[known]) for own in left if len(features)]
    return judge(
        "overlap.propensity",
        "p-value of the given propensity predicting the record in all states",
        min([1.0, *(p_value * len(p_values) for p_value in p_values)]),
        passed="The log agrees with the given propensity.",
        failed="The actions in the log do not follow the given propensity.",
        advice="Check the propensity and the order of the actions, or leave it out to have it estimated.",
    )
