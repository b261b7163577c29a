"""The design of the validated sample: whole episodes or single rows, each with its chance of being chosen."""

from dataclasses import dataclass

import numpy as np

from unseen.arrays import Floats, Ints
from unseen.errors import InputError
from unseen.evaluation.followed import FollowedLog
from unseen.evaluation.logs import random_halves, recorded, rewards
from unseen.evaluation.measurement.error_rates import RateEstimate
from unseen.evaluation.measurement.evidence import Evidence, varying
from unseen.evaluation.mixture.views import view_columns
from unseen.evaluation.nuisances.presence import with_steps
from unseen.evaluation.nuisances.propensity import PropensityLearner
from unseen.evaluation.numerics import NO_ROWS, FeatureMatrix, one_hot, standard_scores, total_by, totals_by

WHOLE_SHARE = 0.9
"""Episodes count as validated whole if this share of a validated row's neighbours are. Gaps are imputed."""


@dataclass(frozen=True, eq=False)
class Validation:
    is_whole: bool
    """Whether the units are episodes of several steps. Otherwise they are rows."""
    chance: Floats
    """Per row, that of its unit."""
    weight: Floats
    """Per row, V/π: one over the chance in a validated unit, and zero elsewhere. Its mean over units is 1."""
    winsorising: Floats
    """Per row, the factor that brings its unit's outcome back to the most extreme that a sample of this size
    expects to hold, as in the once-Winsorised mean (Rivest, 1994). Nearly all are 1."""

    @classmethod
    def find(cls, log: FollowedLog) -> "Validation | None":
        if not (checked := log.validated_action >= 0).any():
            return None
        done, length = total_by(log.episode, checked, 0), np.bincount(log.episode)
        is_whole = bool(0 < WHOLE_SHARE * (done @ (length - 1)) <= done @ (done - 1))
        unit = np.unique(log.episode, return_inverse=True)[1] if is_whole else np.arange(len(log))
        is_chosen = total_by(unit, checked, 0) > 0
        chance = np.full(len(is_chosen), 1.0 if is_chosen.all() else np.nan)
        if log.validation_chance is not None:
            chance = _given_chances(log.validation_chance, unit)
        if np.isnan(chance).any():
            chance = np.where(np.isnan(chance), _estimated_chances(log, unit, is_chosen * 1), chance)
        weight = np.divide(1, chance, out=np.zeros(len(chance)), where=is_chosen)
        winsorising = _winsorising(log, unit, is_chosen.sum())
        return cls(is_whole, chance[unit], (weight / weight.mean())[unit], winsorising[unit])

    @property
    def winsorised_weight(self) -> Floats:
        """An outlier still counts for itself, but stands for fewer others."""
        return np.where(self.weight > 0, 1 + (self.weight - 1) * self.winsorising, 0.0)

    @property
    def missed_weight(self) -> Floats:
        """Per row that was not validated, the root mean square of the further weight it might have had."""
        further = (1 / np.maximum(self.chance, self.chance[self.weight > 0].min()) - 1) * (self.weight == 0)
        return np.asarray(np.sqrt(further) * self.winsorising)

    def rates(self, log: FollowedLog) -> RateEstimate:
        """From P(true | recorded) in the weighted sample, and P(recorded) in all rows."""
        record, k = recorded(log), log.n_actions
        weight, joint = self.weight * (log.validated_action >= 0), np.zeros((k, k, log.n_subjects))
        for true, seen in np.ndindex(k, k):
            is_true, alike = log.validated_action == true, record == seen
            checked = weight * alike / (weight @ alike + NO_ROWS)
            share = checked @ is_true
            terms = share * alike + checked * (is_true - share) * alike.sum()
            joint[true, seen] = total_by(log.subject, terms, log.n_subjects)
        totals = joint.sum(axis=(1, 2), keepdims=True) + NO_ROWS
        matrix = joint.sum(axis=2, keepdims=True) / totals
        return RateEstimate(matrix[:, :, 0], (joint - matrix * joint.sum(axis=1, keepdims=True)) / totals)


def _winsorising(log: FollowedLog, unit: Ints, n_chosen: int) -> Floats:
    totals = total_by(unit, rewards(log), 0)
    size = np.abs(totals - np.median(totals))
    limit = np.quantile(size, 1 - 1 / n_chosen)
    return np.asarray(np.divide(limit, size, out=np.ones(len(size)), where=(size > limit) & (limit > 0)))


def _given_chances(by_row: Floats, unit: Ints) -> Floats:
    starts = np.flatnonzero(np.diff(unit, prepend=-1))
    least, most = np.fmin.reduceat(by_row, starts), np.fmax.reduceat(by_row, starts)
    if not np.allclose(least, most, equal_nan=True):
        raise InputError(
            "Episodes were validated whole, but validation_chance differs between the rows of one. Give "
            "every row its episode's chance, or leave validation_chance out."
        )
    return np.asarray(most)


def _estimated_chances(log: FollowedLog, unit: Ints, is_chosen: Ints) -> Floats:
    """Logistic, or with trees, in what is known of everybody. An episode is its first, mean and last row."""
    evidence, record = Evidence.of(log), one_hot(recorded(log), log.n_actions)
    outcomes = np.vstack([evidence.outcomes, with_steps(evidence.summary.outcomes)[2:]])
    outcomes = np.vstack([outcomes, np.nan_to_num(view_columns(log)), np.isnan(view_columns(log))])
    features = np.vstack([evidence.state[1:], record[1:], outcomes, outcomes * (1 - record[0])])
    first, length = np.flatnonzero(np.diff(unit, prepend=-1)), np.bincount(unit)
    if len(length) < len(log):
        means = totals_by(unit, features, 0) / length
        ever = totals_by(unit, record, 0) > 0
        features = np.vstack([features[:, first], means, features[:, first + length - 1], ever, length])
    if log.cluster is not None:
        features = np.vstack([features, log.cluster[log.subject[first]] == np.unique(log.cluster)[:, None]])
    design = FeatureMatrix(np.vstack([np.ones(len(first)), *map(standard_scores, varying(features))]))
    learner = PropensityLearner.choose(
        design, is_chosen, 2, random_halves(log.subject[first]), try_trees=True
    )
    return np.asarray(learner.fit_shares(one_hot(is_chosen, 2)).predict(design)[1])
