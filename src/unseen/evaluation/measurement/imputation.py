"""P(true action | all that is known of everybody), learned from the validated rows of other subjects.

A poor model costs the two-phase estimator precision. It adds a bias only of the second order, through the
nuisances that are fitted to its draws.
"""

from dataclasses import dataclass

import numpy as np

from unseen.arrays import Flags, Floats, Ints
from unseen.evaluation.followed import FollowedLog
from unseen.evaluation.learners.logistic import fit_softmax
from unseen.evaluation.learners.ridge import OFF, RIDGES
from unseen.evaluation.learners.trees import some_rows
from unseen.evaluation.logs import follows_on, random_halves, recorded
from unseen.evaluation.measurement.evidence import Evidence, varying
from unseen.evaluation.mixture.views import view_columns
from unseen.evaluation.numerics import (
    TINY,
    FeatureMatrix,
    earlier_sums,
    normalise,
    one_hot,
    pick,
    standard_scores,
    totals_by,
)

N_FOLDS = 10
"""Validated rows are scarce and quick to fit, so each fit gets nine tenths of them."""


@dataclass(frozen=True, eq=False)
class Predictors:
    main: Floats
    """The few that most likely matter. They are hardly shrunk."""
    further: Floats
    """They are shrunk as far as the held-out loss says."""

    @classmethod
    def of(cls, log: FollowedLog, evidence: Evidence) -> "Predictors":
        """Each enters by itself, and times whether a treatment is recorded, since misses and false records
        have different causes. What the rest of a row says of the record is learned from all rows."""
        record, views = one_hot(recorded(log), log.n_actions), view_columns(log)
        learner = evidence.learner(evidence.afterwards, recorded(log), log.n_actions)
        log_chances = np.log(learner.held_out(recorded(log), random_halves(log.subject)))
        indices = [*(log_chances[1:] - log_chances[0]), *(record[1:] - evidence.summary.record_residuals)]
        signs = np.vstack(
            [*map(standard_scores, indices), evidence.outcomes, np.nan_to_num(views), np.isnan(views)]
        )
        main, further = [signs], [evidence.state[1:]]
        if log.validation_chance is not None and not np.isnan(log.validation_chance).any():
            further.append(standard_scores(np.log(log.validation_chance + TINY))[None])
        if (follows := follows_on(log)).any():
            leads_on, own = np.roll(follows, -1), np.vstack([record[1:], signs])
            later = np.roll(own, -1, axis=1) * leads_on
            main += [np.roll(record[1:], 1, axis=1) * follows, follows[None], later[: log.n_actions - 1]]
            main += [leads_on[None], *_rest_of_episode(log, record[1:])]
            further += [later[log.n_actions - 1 :], np.roll(later, -1, axis=1) * leads_on]
            further += [np.roll(signs, 1, axis=1) * follows, *_rest_of_episode(log, signs)]
        plain, more = (
            varying(np.vstack([part := np.vstack(own), part * (1 - record[0])])) for own in (main, further)
        )
        return cls(np.vstack([np.ones(len(log)), record[1:], plain]), more)


def _rest_of_episode(log: FollowedLog, values: Floats) -> tuple[Floats, Floats]:
    """About the means over the earlier rows, and over the later ones."""
    values = np.vstack([values, np.ones(len(log))])
    before = earlier_sums(values, log.episode)
    after = totals_by(log.episode, values, 0)[:, log.episode] - before - values
    return before[:-1] / (before[-1] + 1), after[:-1] / (after[-1] + 1)


@dataclass(frozen=True, eq=False)
class Imputation:
    """A multinomial logistic model for each fold of the subjects, fitted to the others."""

    log_odds: Floats
    """(categories, rows), from the `Predictors`."""
    slopes: Floats
    """(folds, categories, features), of the features that depend on the true past. A guess has no fold."""
    fold: Ints
    """Per row."""

    @classmethod
    def fit(
        cls,
        log: FollowedLog,
        predictors: Predictors,
        allowed: Floats,
        is_seen: Flags,
        seed: int,
        past: Floats,
    ) -> "Imputation":
        """``allowed`` is (categories, rows): whether each agrees with what was validated."""
        fold = (np.random.default_rng(seed).permutation(log.n_subjects) % N_FOLDS)[log.subject]
        rows = some_rows(is_seen)
        known = np.vstack([predictors.main, predictors.further])
        features, allowed = np.vstack([pick(past, rows), pick(known, rows)]), pick(allowed, rows)
        is_further = np.arange(len(features)) >= len(past) + len(predictors.main)
        best: Floats = np.empty(0)
        least_loss = np.inf
        for ridge in (OFF, *RIDGES[3:0:-1] * bool(is_further.any())):  # they stop past the best
            penalty = np.where(is_further, ridge, RIDGES[0])
            fits = np.array([_fit(features, allowed, fold[rows] != i, penalty) for i in range(N_FOLDS)])
            chances = normalise(_by_fold(fits, features, fold[rows]), axis=0)[0]
            if (loss := -np.log((chances * allowed).sum(axis=0) + TINY).sum()) < least_loss:
                best, least_loss = fits, loss
            elif ridge < RIDGES[3]:
                break
        slopes, of_known = np.split(best, [len(past)], axis=-1)
        return cls(_by_fold(of_known, known, fold), slopes, fold)

    @classmethod
    def guessed(cls, chances: Floats) -> "Imputation":
        return cls(
            np.log(chances + TINY), np.empty((0, len(chances), 0)), np.zeros(chances.shape[1], np.intp)
        )

    def of_rows(self, rows: Flags) -> "Imputation":
        return Imputation(self.log_odds[:, rows], self.slopes, self.fold[rows])

    def chances(self, rows: Ints, past: Floats) -> Floats:
        return normalise(self.log_odds[:, rows] + _by_fold(self.slopes, past, self.fold[rows]), axis=0)[0]


def _fit(features: Floats, allowed: Floats, training: Flags, penalty: Floats) -> Floats:
    used = penalty < OFF
    allowed, design = allowed[:, training], FeatureMatrix(features[np.ix_(used, training)])
    is_partial = (allowed.sum(axis=0) > 1).any()
    counts, coefficients = (allowed / allowed.sum(axis=0))[None], np.zeros((len(allowed), len(features)))
    fitted = fit_softmax(design, counts, likelihood=allowed if is_partial else None, penalty=penalty[used])
    coefficients[1:, used] = fitted.coefficients[0]
    return coefficients


def _by_fold(coefficients: Floats, features: Floats, fold: Ints) -> Floats:
    result = np.zeros((coefficients.shape[1], len(fold)))
    for i, own in enumerate(coefficients):
        result[:, fold == i] = own @ features[:, fold == i]
    return result
