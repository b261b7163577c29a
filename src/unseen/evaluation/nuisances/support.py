"""How much of a policy's way leads through what the training rows lack."""

import numpy as np

from unseen.arrays import Flags, Floats
from unseen.evaluation.followed import FollowedLog
from unseen.evaluation.logs import follows_on
from unseen.evaluation.nuisances.propensity import LEAST_SUPPORT
from unseen.evaluation.nuisances.values import ValueModels
from unseen.evaluation.numerics import NO_ROWS, total_by, totals_by
from unseen.evaluation.predictions import Nuisances, Support
from unseen.expression import PREVIOUS_ACTION


def support(models: ValueModels, at: Nuisances, posterior: Floats) -> Support:
    """For one type, whose ``posterior`` is (actions, held-out rows).

    The policy visits a row's state if an episode starts there, or if the step before was one that it would
    take. What it leaves to usual care is never lacking.
    """
    fold, weights, estimand = models.fold, models.weights, models.estimand
    log, propensity = fold.logs.test, weights.propensity.test
    rare = propensity < LEAST_SUPPORT
    if cells := fold.encoder.features.cells:
        train, test = (fold.encoder.cells(side.state) for side in fold.logs)
        rare |= totals_by(train, weights.signed, len(cells))[:, test] < 1
    lacking = np.where(models.is_rarely_observed(), at.policy, at.own_policy * rare)

    if (given := estimand.initial_states) is None:
        is_new, is_first = fold.starts_outside, np.diff(log.episode, prepend=-1) != 0
        start_density = is_first * len(log) / is_first.sum()
    else:
        is_new = fold.is_new(given, fold.encoder.design(given))
        start_density = np.maximum(models.given_start_density(), 0)
    starting = posterior.sum(axis=0) * start_density * fold.whole.n_episodes / len(fold.whole)
    leaving = estimand.gamma * np.abs(posterior * at.weight).sum(axis=0) * ~log.terminal
    seen = starting + np.roll(leaving, 1) * _continues(log)
    visits, by_row = starting.sum() + leaving.sum(), seen * lacking.sum(axis=0)
    unsupported = visits * by_row.sum() / (seen.sum() + NO_ROWS)
    unsupported += leaving[fold.leads_outside].sum() + visits * is_new.mean()

    bounded = (propensity < weights.propensity_floor) & (at.own_policy > NO_ROWS)
    return Support(
        float(unsupported),
        float(visits),
        float(starting.sum()),
        total_by(log.step, by_row, log.n_steps)[: log.n_steps],
        float(posterior[bounded].sum()),
    )


def _continues(log: FollowedLog) -> Flags:
    """Whether the row before leads to this one. In a copy of the log, it may have gone otherwise."""
    if PREVIOUS_ACTION not in log.state:
        return follows_on(log)
    return np.asarray(
        follows_on(log) & (log.state[PREVIOUS_ACTION] == log.next_state[PREVIOUS_ACTION].shift())
    )
