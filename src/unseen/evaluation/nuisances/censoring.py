"""Inverse probability of censoring weights, under a horizon (ours).

A step can be censored in three ways, in turn: it is not seen out, its reward or outcome is missing, or it is
survived and its next state is not seen. Each has a model of its own among the rows still at risk of it, given
the state, the true action and what is already known of the step. Dropping out between two steps needs none,
since the state ratio is taken against the rows that are still there.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from unseen.arrays import Flags, Floats, Ints
from unseen.evaluation.fold import Fold, Sides
from unseen.evaluation.followed import FollowedLog
from unseen.evaluation.learners.curvature import gains_of_splits
from unseen.evaluation.learners.encoding import StateFeatures
from unseen.evaluation.learners.linear import regress, residuals
from unseen.evaluation.learners.logistic import fit_softmax
from unseen.evaluation.learners.ridge import SOLVABLE
from unseen.evaluation.logs import recorded, rewards
from unseen.evaluation.nuisances.propensity import PropensityLearner, propensity_floor
from unseen.evaluation.numerics import NO_SPREAD, FeatureMatrix, one_hot, pick
from unseen.evaluation.stops import AT_HORIZON, CENSORED, ENDS, GOES_ON, NOT_SEEN_OUT

LEAST_TO_MODEL = 10
"""Rows lost, and rows kept, in each half of the training subjects. Fewer say nothing about the state."""
SLOPE_RIDGE = 1.0
"""A standard normal prior on the last model's few slopes, which are log-odds per unit."""


@dataclass(frozen=True, eq=False)
class CensoringWeights:
    """On one side, as (true actions, rows). They have mean one given the state and the action."""

    last: Floats
    """If the row's step is the last that counts, so that it needs no next state."""
    onward: Floats
    """If later steps count too."""
    least_chance: Floats
    """Of all that the step needs being seen."""

    def at_horizon(self, log: FollowedLog) -> Floats:
        """For one action, and the log's own horizon."""
        return np.asarray(np.where(log.step < log.n_steps - 1, self.onward[0], self.last[0]))


@dataclass(frozen=True, eq=False)
class _Hazard:
    """One way of being censored, on the rows of both sides."""

    at_risk: Sides[Flags]
    lost: Sides[Flags]
    weights: Floats
    """Of the training rows' episodes."""
    features: Sides[Floats]
    """The intercept, the log-odds of censoring by step and by state, and what is known of the step."""

    @classmethod
    def fit(
        cls,
        fold: Fold,
        exposed: Flags,
        lost: Flags,
        cell: Ints,
        known: Floats,
    ) -> "_Hazard | None":
        """The arrays are on the whole log. A ``cell`` in which no training row is lost is at no risk."""
        trains = ~fold.held_out[fold.whole.subject]
        n_lost, n_kept = (np.bincount(cell, exposed & trains & flags) for flags in (lost, ~lost))
        at_risk = exposed & (n_lost > 0)[cell]
        if not at_risk.any():
            return None
        by_cell, fitted = np.log((n_lost + 0.5) / (n_kept + 0.5))[cell], at_risk & trains
        centred = np.vstack([by_cell, known / (known[:, fitted].std(axis=1, keepdims=True) + NO_SPREAD)])
        centred -= centred[:, fitted].mean(axis=1, keepdims=True)
        risk, flags = (Sides(*(side > 0 for side in fold.sides(rows * 1.0))) for rows in (at_risk, lost))
        by_state = _log_odds_by_state(fold, risk.train, flags.train)
        features = (
            np.vstack([design.values[:1], own, state])
            for design, own, state in zip(fold.designs, fold.sides(centred), by_state, strict=True)
        )
        return cls(risk, flags, fold.logs.train.fitting_weights[fold.logs.train.episode], Sides(*features))

    def chances(self, usual: Sides[Floats], likely: Floats, supposed: Sides[Floats]) -> Sides[Floats]:
        """Of being kept, as (actions, rows), under each ``supposed`` action.

        The training rows' true action enters through its ``likely`` value. Its ``usual`` chance is a feature
        too, since the log-odds by state already hold the action's mean effect.
        """
        rows = np.flatnonzero(self.at_risk.train)
        features = pick(np.vstack([self.features.train, usual.train, likely]), rows)
        penalty = np.array([SOLVABLE] + [SLOPE_RIDGE] * (len(features) - 1))
        kept = one_hot(~self.lost.train[rows] * 1, 2)[None] * self.weights[rows]
        slopes = fit_softmax(FeatureMatrix(features), kept, penalty=penalty).coefficients[0, 0]
        of_state, of_action = np.split(slopes, [len(slopes) - len(likely)])
        return Sides(
            *(
                np.where(risk, expit(of_state @ np.vstack([own, chance]) + of_action @ action), 1.0)
                for risk, own, chance, action in zip(
                    self.at_risk, self.features, usual, supposed, strict=True
                )
            )
        )


def _log_odds_by_state(fold: Fold, at_risk: Flags, lost: Flags) -> Sides[Floats]:
    """From the learner that predicts censoring best. A training row's come from the other half's fit."""
    rows, designs = np.flatnonzero(at_risk), fold.designs
    is_lost, half = lost[rows] * 1, fold.half[rows]
    train, test = (np.zeros(design.values.shape[1]) for design in designs)
    if np.bincount(2 * is_lost + half, minlength=4).min() < LEAST_TO_MODEL:
        return Sides(train, test)
    design = FeatureMatrix(pick(designs.train.values, rows))
    (gains,) = gains_of_splits(
        fold.encoder.features, design.values, half, residuals(design.values, 1.0 * is_lost[None])
    )
    learner = PropensityLearner.choose(design, is_lost, 2, half, bool(gains[0] > 0))
    held_out, fitted = (
        learner.held_out(is_lost, half),
        learner.fit_shares(one_hot(is_lost, 2)).predict(designs.test),
    )
    centre = np.log(is_lost.mean() / (1 - is_lost.mean()))
    train[rows] = np.log(held_out[1] / held_out[0]) - centre
    return Sides(train, np.log(fitted[1] / fitted[0]) - centre)


@dataclass(frozen=True, eq=False)
class Censoring:
    """What one fold learns of the censoring before it reads the record."""

    fold: Fold
    of_reward: tuple[_Hazard, ...]
    of_next_state: tuple[_Hazard, ...]
    after_horizon: Sides[Floats]
    """Per row, the weight for its outcome being lost at a later step than the horizon's last."""

    @classmethod
    def fit(cls, fold: Fold) -> "Censoring":
        log = fold.whole
        everything, seen_out = np.ones(len(log), dtype=bool), log.stop != NOT_SEEN_OUT
        survived = log.has_reward & np.isin(log.stop, (GOES_ON, CENSORED))
        by_end = 2 * log.step + (log.stop == ENDS)
        clock = log.since_first_row.step[log.after_time_zero]  # a study closes by its own, and not a trial's
        later, is_lost_later = _after_horizon(fold, log)
        of_reward = (
            _Hazard.fit(fold, everything, ~seen_out, clock, np.empty((0, len(log)))),
            _Hazard.fit(fold, seen_out, ~log.has_reward & ~is_lost_later, by_end, log.terminal_reward[None]),
        )
        of_next = _Hazard.fit(fold, survived, log.stop == CENSORED, clock, rewards(log)[None])
        return cls(fold, tuple(filter(None, of_reward)), tuple(filter(None, [of_next])), fold.sides(later))

    def weights(self, propensity: Sides[Floats], likelihood: Floats) -> Sides[CensoringWeights]:
        """``likelihood`` is that of each training row's record under each true action."""
        if (k := len(likelihood)) == 1:
            return self.under_usual_care()
        likely = propensity.train * likelihood
        supposed: Floats = np.eye(k)[:, 1:, None]
        usual = Sides(*(side[1:] for side in propensity))
        return self._weights(usual, (likely / likely.sum(axis=0))[1:], Sides(supposed, supposed))

    def under_usual_care(self) -> Sides[CensoringWeights]:
        """For one action that is always taken. The record takes the place of the true one."""
        records = Sides(*(one_hot(recorded(log), log.n_actions)[1:] for log in self.fold.logs))
        design = self.fold.designs.train.values
        slopes = regress(design, records.train, design[:1])[0]
        usual = Sides(*(slopes @ side.values for side in self.fold.designs))
        return self._weights(usual, records.train, Sides(*(side[None] for side in records)))

    def _weights(
        self, usual: Sides[Floats], likely: Floats, supposed: Sides[Floats]
    ) -> Sides[CensoringWeights]:
        of_reward, of_next = (
            [hazard.chances(usual, likely, supposed) for hazard in hazards]
            for hazards in (self.of_reward, self.of_next_state)
        )
        least, sides = propensity_floor(len(self.fold.logs.train)), []
        for side, log in enumerate(self.fold.logs):
            certain = np.ones((len(supposed[side]), len(log)))
            rewarded = math.prod((chances[side] for chances in of_reward), start=certain)
            whole = math.prod((chances[side] for chances in of_next), start=rewarded)
            last = log.has_reward * self.after_horizon[side] / np.maximum(rewarded, least)
            sides.append(CensoringWeights(last, log.leads_on / np.maximum(whole, least), whole))
        return Sides(*sides)


def _after_horizon(fold: Fold, log: FollowedLog) -> tuple[Floats, Flags]:
    """`Censoring.after_horizon` on the whole log, and the rows whose episodes have later ones.

    Those who end early have less time to be lost, so the later steps' weights for usual care are multiplied.
    """
    by_episode, goes_past = np.ones(len(log.initial_state)), np.zeros(len(log.initial_state), dtype=bool)
    if (whole := log.to_the_end) is not None:
        columns = StateFeatures.describe(whole) if log.history else fold.columns  # it has no history
        longer = Fold.make(whole, fold.held_out, columns, None if log.history else fold.encoder.features)
        each, is_held_out = np.empty(len(whole)), fold.held_out[whole.subject]
        for seen, own, rows in zip(
            Censoring.fit(longer).under_usual_care(),
            longer.logs,
            (~is_held_out, is_held_out),
            strict=True,
        ):
            each[rows] = seen.at_horizon(own)
        later = whole.step >= log.n_steps
        np.multiply.at(by_episode, whole.episode[later], each[later])
        goes_past[whole.episode[later]] = True
    at_horizon = log.stop == AT_HORIZON
    return np.where(at_horizon, by_episode[log.episode], 1.0), at_horizon & goes_past[log.episode]
