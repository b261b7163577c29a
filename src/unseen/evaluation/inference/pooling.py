"""Put the folds' scores back together, as estimates."""

from collections.abc import Callable, Sequence

import numpy as np

from unseen.arrays import Floats
from unseen.evaluation.inference.estimate import Estimate
from unseen.evaluation.inference.scores import BridgeTerms, FoldScores, Score
from unseen.evaluation.numerics import NO_ROWS
from unseen.transitions import Transitions

RatesInfluence = Callable[[Transitions, BridgeTerms], Floats]
"""From `Score.on_bridge` to each subject's influence through the error rates."""


class Pool:
    def __init__(self, log: Transitions, folds: Sequence[Sequence[FoldScores]]) -> None:
        """``folds[repeat][fold]`` must cover every subject once in each repeat."""
        self._log, self._folds = log, folds
        self._episodes = np.bincount(log.initial_subject, minlength=log.n_subjects) / len(log.initial_subject)
        self._rows = np.bincount(log.subject, minlength=log.n_subjects) / len(log)
        if log.horizon is not None:  # the correction is then a mean over episodes
            self._rows = self._episodes

    def estimate(
        self,
        scores: Sequence[Sequence[Score]],
        through_rates: RatesInfluence | None = None,
        latent_type: int | None = None,
    ) -> Estimate:
        """The value for everybody, or for one type, from one score for each fold of each repeat."""
        splits = zip(self._folds, scores, strict=True)
        return Estimate.average([self._one_split(*split, through_rates, latent_type) for split in splits])

    def _one_split(
        self,
        folds: Sequence[FoldScores],
        scores: Sequence[Score],
        through_rates: RatesInfluence | None,
        latent_type: int | None,
    ) -> Estimate:
        log, n_episodes = self._log, len(self._log.initial_subject)
        types = slice(None) if latent_type is None else slice(latent_type, latent_type + 1)
        start, correction, through_em, members = np.zeros((4, log.n_subjects))
        ends = np.zeros((2, len(log) if any(score.ends.size for score in scores) else 0))
        for fold, score in zip(folds, scores, strict=True):
            start[fold.held_out] = score.start[types].sum(axis=0) / n_episodes
            correction[fold.held_out] = score.correction[types].sum(axis=0) / len(log)
            through_em[fold.held_out] = score.through_em[-1 if latent_type is None else latent_type] / len(
                log
            )
            members[fold.held_out] = fold.shares[types].sum(axis=0) / n_episodes
            if score.ends.size:
                ends[:, fold.held_out[log.subject]] = score.ends[types].sum(axis=0) / len(log)
        value, share = start.sum() + correction.sum() + sum(score.offset for score in scores), 1.0
        if latent_type is not None:  # a ratio: the type's part of the value, over its share
            share = max(float(members.sum()), NO_ROWS)
            start -= value / share * members
        influence = start - start.sum() * self._episodes + correction - correction.sum() * self._rows
        influence += through_em
        if through_rates is not None and (first := scores[0].on_bridge) is not None:
            terms = np.zeros((log.n_actions, len(log)))
            for fold, score in zip(folds, scores, strict=True):
                assert score.on_bridge is not None
                terms[:, fold.held_out[log.subject]] = score.on_bridge.values[types].sum(axis=0) / len(log)
            influence += through_rates(log, BridgeTerms(terms, first.of_record_alone))
        return Estimate(np.array([value / share]), influence / share, through_em / share, ends / share)
