"""How much of a policy's way leads through what the training rows lack."""

import numpy as np

from unseen.arrays import Floats
from unseen.evaluation.inference.overlap import Support
from unseen.evaluation.learners.ridge import Penalty
from unseen.evaluation.logs import follows_on
from unseen.evaluation.nuisances.behaviour import LEAST_SUPPORT
from unseen.evaluation.nuisances.fit import NuisanceModels, Nuisances
from unseen.evaluation.nuisances.step_fit import StepModels
from unseen.evaluation.numerics import NO_ROWS, combine, total_by, totals_by
from unseen.evaluation.split import TEST, FoldSplit


def support(
    split: FoldSplit, models: NuisanceModels | StepModels, at: Nuisances, posterior: Floats
) -> Support:
    """For one type, whose ``posterior`` is (actions, held-out rows).

    The policy visits a row's state if an episode starts there, or if the step before was one that it would
    take. What it leaves to usual care is never lacking.
    """
    basis, weights, estimand, log = models.basis, models.weights, models.estimand, split.logs.test
    policy, behaviour = basis.own_policy(TEST), weights.behaviour.test
    rare = behaviour < LEAST_SUPPORT
    if cells := split.encoder.features.cells:
        train, test = (split.encoder.cells(side.state) for side in split.logs)
        rare |= totals_by(train, weights.signed, len(cells))[:, test] < 1
    lacking, n_steps = policy * rare, 0
    if isinstance(models, StepModels):  # the log also lacks what it hardly ever sees out
        unseen = models.seen.test.least_chance < LEAST_SUPPORT
        lacking, n_steps = np.where(unseen, basis.rows.test.policy_now, lacking), len(models.q)

    leaving = estimand.gamma * np.abs(posterior * at.density_ratio).sum(axis=0) * ~log.terminal
    starting = estimand.per_step(_start_density(split, models, posterior.sum(axis=0)))
    seen = starting + np.roll(leaving, 1) * follows_on(log)
    visits, by_row = starting.sum() + leaving.sum(), seen * lacking.sum(axis=0)
    unsupported = visits * by_row.sum() / (seen.sum() + NO_ROWS)
    unsupported += leaving[basis.new_next_state].sum() + visits * basis.new_start_share
    bounded = (behaviour < weights.least_behaviour) & (policy > NO_ROWS)
    return Support(
        float(unsupported),
        float(visits),
        float(starting.sum()),
        total_by(log.step, by_row, n_steps)[:n_steps],
        float(posterior[bounded].sum()),
    )


def _start_density(split: FoldSplit, models: NuisanceModels | StepModels, of_type: Floats) -> Floats:
    """Per held-out row, the density of the starting states against the rows."""
    log = split.logs.test
    if (given := models.basis.given) is None:
        is_first = np.diff(log.episode, prepend=-1) != 0
        return np.asarray(of_type * is_first * len(log) / is_first.sum())
    if isinstance(models, StepModels):
        return np.asarray(of_type * (log.step == 0) * np.maximum(models.state_ratios.test, 0))
    gram = models.ratio.gram + Penalty().matrix(models.basis.kinds, 1)
    nearest = np.linalg.solve(gram, given.features @ models.start_weights) * len(split.logs.train)
    return np.asarray(of_type * np.maximum(combine(nearest, models.basis.rows.test.now), 0))
