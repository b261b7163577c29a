"""The strength of a hidden confounder that does as much as each measured column does (ours).

Nothing is fitted again. The held-out Q, state ratio and odds of treatment are projected on the columns within
each type and action, and a column's own part is what the projection loses without it.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from unseen.arrays import Floats, Ints
from unseen.evaluation import strength
from unseen.evaluation.analyses.confounding import coin_variance, exposed_rows
from unseen.evaluation.analyses.held_out import Contrast, HeldOut, PolicyRows, SplitRows
from unseen.evaluation.followed import FollowedLog
from unseen.evaluation.learners.basis import saturating_squares
from unseen.evaluation.learners.encoding import StateEncoder, StateFeatures
from unseen.evaluation.numerics import NO_ROWS, TINY, cross_product
from unseen.evaluation.results import ALL_COLUMNS, BENCHMARK_COLUMNS, USUAL_CARE
from unseen.expression import PREVIOUS_ACTION

MOST_ROWS = 10_000
"""On so many random rows, a column that does nothing has a strength of about 0.01%."""
ROWS_PER_FEATURE = 10
"""The first and the last step are projected on their own if they have this many."""
RIDGE = 1e-6
"""Per row. It only lets a constant feature, or a copy of another, be solved for."""
LOGISTIC_RIDGE = 1.0
"""A standard normal prior on each log-odds, so that a rare level cannot decide the weights."""
LEAST_ODDS = 1e-3
"""Against an action. Below them its weight is one, whatever the columns are."""
MOST_SHARE = 0.999
"""Of the weights. At 1 the bias has no bound."""
MOST_LOG_ODDS = 7.0
"""Of a column's own part: the whole range from `LEAST_ODDS` to even."""


@dataclass(frozen=True, eq=False)
class _Design:
    """The state as a sum over its columns: each number with its square, and each level."""

    now: Floats
    following: Floats
    """Zero where there is no next state."""
    columns: dict[str, Ints]
    """Each benchmark's features. The step and the previous action are never hidden."""

    @classmethod
    def make(cls, log: FollowedLog, features: StateFeatures, rows: Ints) -> "_Design":
        encoder = StateEncoder.fit(replace(features, cells=(), terms=()), log.state)

        def design(states: pd.DataFrame) -> Floats:
            linear = encoder.design(states.iloc[rows])
            return np.vstack([linear, saturating_squares(linear[1 : 1 + len(features.continuous)])])

        numbers = [column.name for column in features.continuous]
        owners = np.array(
            [
                None,
                *numbers,
                *(column.name for column in features.continuous if column.has_missing),
                *(column.name for column in features.discrete for _ in (column.levels or ())[1:]),
                *numbers,
            ]
        )
        ours = (PREVIOUS_ACTION, log.step_column, *log.history)
        names = [name for name in dict.fromkeys(owners[1:]) if name not in ours]
        columns: dict[str, Ints] = {name: np.flatnonzero(owners == name) for name in names}
        if columns:
            columns[ALL_COLUMNS] = np.concatenate(list(columns.values()))
        return cls(design(log.state), design(log.next_state) * ~log.terminal[rows], columns)


class _Projection:
    """Weighted least squares on some features, with and without each group of them."""

    def __init__(self, features: Floats, weights: Floats) -> None:
        self._features, self._weights = features, weights
        ridge = (RIDGE * weights.sum() + NO_ROWS) * np.eye(len(features))
        self._inverse = np.linalg.inv(cross_product(features, weights, features) + ridge)
        self._own_parts = self._inverse @ features

    def coefficients(self, targets: Floats) -> Floats:
        """(features, targets). The mean is taken out first, since the ridge would spread it over them."""
        centred = targets - (targets @ self._weights / (self._weights.sum() + TINY))[:, None]
        return self.of_sums(centred * self._weights)

    def of_sums(self, weighted: Floats) -> Floats:
        """The same, for targets that carry weights of their own."""
        return np.asarray(self._own_parts @ weighted.T)

    def lost(self, group: Ints, coefficients: Floats) -> Floats:
        """(targets, rows): what the fits lose without the group. ``coefficients`` are the group's."""
        return np.asarray(self._loadings(group, coefficients).T @ self._own_parts[group])

    def lost_coefficients(self, group: Ints, coefficients: Floats) -> Floats:
        """The same, as (features, targets)."""
        return np.asarray(self._inverse[:, group] @ self._loadings(group, coefficients))

    def _loadings(self, group: Ints, coefficients: Floats) -> Floats:
        return np.asarray(np.linalg.solve(self._inverse[np.ix_(group, group)], coefficients))


@dataclass(frozen=True, eq=False)
class _Sums:
    """Over rows, for each column and each policy. Usual care is the last."""

    explained: Floats
    """(columns, policies): the square of the column's own part in one step's residual."""
    changed: Floats
    """(columns, policies, policies): the products of what the weights lose without the column."""
    remaining: Floats
    """The same, of the weights that are left."""

    def __add__(self, other: "_Sums") -> "_Sums":
        return _Sums(*(a + b for a, b in zip(vars(self).values(), vars(other).values(), strict=True)))


def benchmark_table(held_out: HeldOut, features: StateFeatures, keys: Mapping[int, Contrast]) -> pd.DataFrame:
    """`Evaluation.confounding_benchmarks`, indexed by the contrasts' numbers."""
    log, found = held_out.log, list[tuple[object, ...]]()
    rows = np.sort(np.random.default_rng(0).permutation(np.flatnonzero(exposed_rows(log)))[:MOST_ROWS])
    if len(rows) and keys and (design := _Design.make(log, features, rows)).columns:
        periods = _periods(log, rows, ROWS_PER_FEATURE * len(design.now))
        for names, (split, *_) in held_out.models.items():
            if own := {number: key for number, key in keys.items() if key.estimator in names}:
                found += _strengths(design, split, rows, periods, own)
    table = pd.DataFrame(found, columns=["contrast", *BENCHMARK_COLUMNS])
    table = table.astype({"contrast": int, "outcome": float, "treatment": float, "strength": float})
    return table.sort_values(["contrast", "strength"], ascending=[True, False]).set_index("contrast")


def _periods(log: FollowedLog, rows: Ints, least: int) -> list[Ints]:
    """Positions in ``rows``. The first step has no past, and the last may bring an outcome."""
    period = np.zeros(len(rows), dtype=np.intp)
    if log.horizon is not None:
        for number, step in enumerate((log.n_steps - 1, 0), start=1):
            if (flags := log.step[rows] == step).sum() >= least:
                period[flags] = number
    return [np.flatnonzero(period == number) for number in np.unique(period)]


def _strengths(
    design: _Design, split: SplitRows, rows: Ints, periods: list[Ints], keys: Mapping[int, Contrast]
) -> Iterator[tuple[object, ...]]:
    first, *others = (sums for at in periods for sums in _by_class(design, at, split, rows[at]))
    sums, names, policies = sum(others, first), [*split.policies, None], split.policies.values()
    residual = [
        (split.actions.bridge * own.censoring_weight * own.residual**2)[..., rows].sum() for own in policies
    ]
    coins = [(split.actions.posterior * coin_variance(own))[..., rows].sum() for own in policies]
    for number, (policy, versus, estimator) in keys.items():
        sign = np.array([(name == policy) - (name == versus) for name in names])
        both = np.abs(sign[:-1])
        explained, changed = sums.explained @ both, np.maximum(sums.changed @ sign @ sign, 0)
        # The gain statistics of Chernozhukov et al. A twin of the column would explain as much as it does,
        # but as a share of what is left once the column is adjusted for.
        outcome = np.minimum(explained / (max(both @ residual, 0) + TINY), 1)
        treatment = np.minimum(
            changed / (np.abs(sums.remaining @ sign @ sign) + both @ coins + NO_ROWS), MOST_SHARE
        )
        equal = strength.equal_shares(strength.bias_factor(outcome, treatment))
        for shares in zip(design.columns, outcome, treatment, equal, strict=True):
            yield number, policy, USUAL_CARE if versus is None else versus, estimator, *shares


def _by_class(design: _Design, at: Ints, split: SplitRows, rows: Ints) -> Iterator[_Sums]:
    """For each type and action, on the ``rows``, which stand ``at`` these positions of the design."""
    now, following = design.now[:, at], design.following[:, at]
    posterior, bridge, behaviour = (values[..., rows] for values in vars(split.actions).values())
    stacked = zip(*(vars(own).values() for own in split.policies.values()), strict=True)
    every = PolicyRows(*(np.array([own[..., rows] for own in arrays]) for arrays in stacked))
    unexplained = bridge * every.censoring_weight * every.residual
    for kind, members in enumerate(posterior.sum(axis=1)):
        state_ratio, left = every.state_ratio[:, kind, 0], every.left[:, kind, 0]
        # Without the column, V(S′) loses its part too. What is left of its part in Q is that of one step.
        ahead = _Projection(following, members * following[0])
        of_onward = ahead.coefficients(every.onward[:, kind, 0])
        lost_ahead = [ahead.lost_coefficients(group, of_onward[group]) for group in design.columns.values()]
        for action, weights in enumerate(posterior[kind]):
            chance, ratio = behaviour[kind, action], every.action_ratio[:, kind, action]
            odds, fit = np.maximum(1 / chance - 1, LEAST_ODDS), _Projection(now, weights)
            # The models are shrunk, and would make every column look weak. What they left is added back.
            of_q = fit.coefficients(every.q[:, kind, action]) + fit.of_sums(unexplained[:, kind, action])
            missed = _logistic_step(now, members, bridge[kind, action], chance)
            of_odds = fit.coefficients(np.log(odds)[None]) - missed[:, None]
            of_ratio, of_next = fit.coefficients(state_ratio), fit.coefficients(following)
            full, found = np.vstack([np.maximum(state_ratio, 0) * ratio, split.usual_care[rows]]), []
            for group, lost in zip(design.columns.values(), lost_ahead, strict=True):
                in_residual = fit.lost(group, of_q[group] - of_next[group] @ lost)
                # E[1/b | the other columns, a] is one plus the mean of the odds against a.
                factor = np.exp(fit.lost(group, of_odds[group])[0].clip(-MOST_LOG_ODDS, MOST_LOG_ODDS))
                mean_odds = odds / factor * (factor @ weights) / (weights.sum() + TINY)
                without, states = full.copy(), np.maximum(state_ratio - fit.lost(group, of_ratio[group]), 0)
                without[:-1] = states * (left + (ratio - left) * (1 + mean_odds) / (1 + odds))
                products = ((own * weights) @ own.T for own in (full - without, without))
                found.append((in_residual**2 @ weights, *products))
            yield _Sums(*map(np.array, zip(*found, strict=True)))


def _logistic_step(features: Floats, members: Floats, taken: Floats, chance: Floats) -> Floats:
    """One Newton step on the log-odds of an action, from its fitted ``chance``."""
    information = cross_product(features, members * chance * (1 - chance), features)
    ridge = LOGISTIC_RIDGE * np.eye(len(features))
    return np.asarray(np.linalg.solve(information + ridge, features @ (taken - members * chance)))
