"""The design of the validated sample: whole episodes or single rows, each with its chance of being chosen."""

from dataclasses import dataclass

import numpy as np

from unseen.arrays import Flags, Floats, Ints
from unseen.errors import InputError
from unseen.evaluation.followed import FollowedLog
from unseen.evaluation.logs import follows_on, random_halves, recorded, requested, rewards
from unseen.evaluation.measurement.error_rates import RateEstimate
from unseen.evaluation.measurement.evidence import Evidence
from unseen.evaluation.nuisances.propensity import PropensityLearner
from unseen.evaluation.numerics import NO_ROWS, FeatureMatrix, one_hot, standard_scores, total_by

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
    response: Floats | float = 1.0
    """Per row, the factor in ``chance`` that a chart which is asked for can be read."""
    n_unread: int = 0
    """The units that were asked for in vain."""

    @classmethod
    def find(cls, log: FollowedLog) -> "Validation | None":
        if not (checked := log.validated_action >= 0).any():
            return None
        steps = log if follows_on(log).any() else log.since_first_row
        done, length = total_by(steps.episode, steps.validated_action >= 0, 0), np.bincount(steps.episode)
        is_whole = bool(0 < WHOLE_SHARE * (done @ (length - 1)) <= done @ (done - 1))
        unit = np.unique(log.episode, return_inverse=True)[1] if is_whole else np.arange(len(log))
        is_chosen = total_by(unit, checked, 0) > 0
        is_asked = total_by(unit, requested(log), 0) > 0
        chance = np.full(len(is_asked), 1.0 if is_asked.all() else np.nan)
        if log.validation_chance is not None:
            chance = _given_chances(log.validation_chance, unit)
        if np.isnan(chance).any():
            estimated = _estimated_chances(log, unit, is_asked, among=np.ones_like(is_asked))
            chance = np.where(np.isnan(chance), estimated, chance)
        n_unread = int((is_asked & ~is_chosen).sum())
        response = _estimated_chances(log, unit, is_chosen, is_asked) if n_unread else np.ones(len(chance))
        chance = chance * response
        weight = np.divide(1, chance, out=np.zeros(len(chance)), where=is_chosen)
        by_unit = chance, weight / weight.mean(), _winsorising(log, unit, is_chosen.sum()), response
        chance, weight, winsorising, response = (own[unit] for own in by_unit)
        return cls(is_whole, chance, weight, winsorising, response, n_unread)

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


def _estimated_chances(log: FollowedLog, unit: Ints, is_chosen: Flags, among: Flags) -> Floats:
    """Logistic, or with trees, in what is known of everybody. It is learned from the units ``among``."""
    features = Evidence.of(log).by_unit(unit)
    design = FeatureMatrix(np.vstack([np.ones(len(among)), *map(standard_scores, features)]))
    seen = design if among.all() else FeatureMatrix(design.values[:, among])
    half = random_halves(log.subject[np.flatnonzero(np.diff(unit, prepend=-1))])[among]
    learner = PropensityLearner.choose(seen, is_chosen[among] * 1, 2, half, try_trees=True)
    return np.asarray(learner.fit_shares(one_hot(is_chosen[among] * 1, 2)).predict(design)[1])
