"""What the networks read and what they predict, learned once from the training log."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
import torch
from sklearn.linear_model import RidgeCV

from unseen.arrays import Flags, Floats, Ints
from unseen.errors import InputError
from unseen.factors.columns import Columns, graded_columns
from unseen.factors.settings import TypeSettings
from unseen.factors.steps import Steps
from unseen.transitions import Transitions

MIN_OBSERVATIONS = 10
MAX_REGRESSION_ROWS = 20_000
MAX_PRODUCTS = 160
DETERMINED = 1e-4
"""A column that a linear model predicts to within this many standard deviations (a clock) is no target."""
MIN_NOISE = 0.05
"""The least noise scale, as a share of the spread around the linear prediction."""


@dataclass(frozen=True, eq=False)
class Values:
    """Steps as `Columns` values."""

    state: Floats
    last_known: Floats
    """The state, with gaps filled from earlier in the episode."""
    action: Floats
    outcome: Floats
    """The next state, then the reward and the terminal flag where they are modelled."""


@dataclass(frozen=True, eq=False)
class Variables:
    """The scales of a log's state, action, and other outcomes."""

    state: Columns
    action: Columns
    extra: Columns
    """``reward`` and ``terminal``, where they are modelled."""

    @classmethod
    def learn(cls, log: Transitions, use_reward: bool) -> Self:
        extra = _extra(log).drop(columns=[] if use_reward else ["reward"])
        both = pd.concat([log.state, log.next_state])
        graded = tuple(name for name in graded_columns(both) if not _is_clock(log, name))
        extra = extra.loc[:, extra.nunique() > 1]
        return cls(
            Columns.learn(both, log.state.isna().any().to_numpy(dtype=bool), graded),
            Columns.learn(_action(log)),
            Columns.learn(extra, graded=graded_columns(extra)),
        )

    def values(self, log: Transitions) -> Values:
        action = _action(log)
        if tuple(action.columns) != self.action.names:
            raise InputError(
                f"The types were fitted with {_kind(self.action.names)}, and this log has "
                f"{_kind(tuple(action.columns))}. Build both logs in the same way."
            )
        state = self.state.values(log.state)
        last_known = pd.DataFrame(state).groupby(log.episode).ffill().to_numpy()
        outcome = np.hstack([self.state.values(log.next_state), self.extra.values(_extra(log))])
        return Values(state, last_known, self.action.values(action), outcome)

    @property
    def n_levels(self) -> Ints:
        """Per outcome; zero for a continuous one."""
        return np.concatenate([self.state.n_levels, self.extra.n_levels])

    def features(self, values: Values) -> tuple[Floats, Floats]:
        """The state's features and the action's."""
        gaps = np.isnan(values.state[:, self.state.gappy])
        return np.hstack([self.state.features(values.last_known), gaps]), self.action.features(values.action)


@dataclass(frozen=True, eq=False)
class Layout:
    """The outcomes that can tell individuals apart, and a linear prediction for the decoder to correct.

    A column that never changes, that follows a linear rule exactly, or that is computed from the recorded
    action is an input only. Where a measurement is carried forward, a repeat counts as not observed.
    """

    variables: Variables
    continuous: Ints
    """Positions among the outcomes."""
    discrete: Ints
    carried: Flags
    """Per state column."""
    condition_mean: Floats
    slopes: Floats
    intercepts: Floats
    spread: Floats
    noise_floor: Floats
    """Per continuous outcome, in units of ``spread``. Rounded scores get half their grid."""
    see_actions: bool

    @classmethod
    def learn(cls, log: Transitions, settings: TypeSettings) -> Self:
        variables = Variables.learn(log, settings.use_reward)
        values = variables.values(log)
        condition = np.hstack(variables.features(values))
        mean = condition.mean(axis=0)
        informative, carried = _informative(values, [name in log.derived for name in log.state])
        carried &= (variables.state.n_levels == 0) & informative[: len(carried)]
        outcome = _fresh(values, carried)
        candidates = np.flatnonzero(informative & (variables.n_levels == 0))
        slopes, intercepts, spread = _regress(
            (condition - mean) * settings.conditional, outcome[:, candidates]
        )
        noisy = spread > DETERMINED
        continuous, discrete = candidates[noisy], np.flatnonzero(informative & (variables.n_levels > 0))
        if not len(continuous) + len(discrete):
            raise InputError(
                "No state column or reward varies beyond what the state and action fix, in at least "
                f"{MIN_OBSERVATIONS} steps, so nothing can tell types apart. Add measurements or steps."
            )
        grid = np.array([_grid(outcome[:, j]) for j in continuous])
        floor = np.clip(0.5 * grid / spread[noisy], MIN_NOISE, 0.5)
        regression = slopes[:, noisy], intercepts[noisy], spread[noisy]
        return cls(variables, continuous, discrete, carried, mean, *regression, floor, settings.see_actions)

    @property
    def n_levels(self) -> Ints:
        """Per discrete target."""
        return self.variables.n_levels[self.discrete]

    @cached_property
    def ranks(self) -> list[Floats]:
        """Per discrete target, each level's place on its scale; NaN unless the levels are numbers."""
        levels = self.variables.state.levels + self.variables.extra.levels
        return [_ranks(levels[j]) for j in self.discrete]

    @property
    def predicts_end(self) -> bool:
        """Whether the last discrete target is the terminal flag."""
        is_last = len(self.variables.n_levels) - 1 in self.discrete
        return is_last and "terminal" in self.variables.extra.names

    def steps(self, log: Transitions) -> Steps:
        return self.pack(self.variables.values(log), log.subject, log.n_subjects)

    def pack(self, values: Values, individual: Ints, n_individuals: int) -> Steps:
        state, action = self.variables.features(values)
        condition = np.hstack([state, action]) - self.condition_mean
        state, action = np.split(condition, [state.shape[1]], axis=1)
        outcome = _fresh(values, self.carried)
        residual = (outcome[:, self.continuous] - condition @ self.slopes - self.intercepts) / self.spread
        target, level = np.nan_to_num(residual), np.nan_to_num(outcome[:, self.discrete], nan=-1)
        if self.see_actions:
            levels = [level[:, [j]] == np.arange(1, count) for j, count in enumerate(self.n_levels)]
            result = np.hstack([target, *levels])
            view = [condition, result]
            for cause in (condition, action):  # how an individual responds shows in these products
                if result.shape[1] * cause.shape[1] <= MAX_PRODUCTS:
                    products = result[:, :, None] * cause[:, None, :]
                    view.append(products.reshape(len(result), result.shape[1] * cause.shape[1]))
                    break
        else:
            view = [state, self.variables.state.features(values.outcome[:, : len(self.carried)])]
        before = np.full_like(outcome, np.nan)
        before[:, : len(self.carried)] = values.last_known
        before = before[:, np.concatenate([self.continuous, self.discrete])]
        parts = condition, np.hstack(view, dtype=np.float32), target, ~np.isnan(residual), before
        floats = [torch.tensor(part, dtype=torch.float32) for part in parts]
        whole = torch.tensor(individual, dtype=torch.int64), torch.tensor(level, dtype=torch.int64)
        return Steps(n_individuals, whole[0], floats[0], floats[1], floats[2], floats[3], whole[1], floats[4])


def _action(log: Transitions) -> pd.DataFrame:
    if log.action_labels:
        return pd.DataFrame({"action": pd.Series(log.action_labels, dtype="category").array[log.action]})
    return pd.DataFrame(log.action).rename(columns=lambda position: f"action {position + 1}")


def _is_clock(log: Transitions, name: str) -> bool:
    change = (log.next_state[name] - log.state[name]).dropna()
    return len(change) > 0 and change.iloc[0] != 0 and bool(np.allclose(change, change.iloc[0], atol=0))


def _ranks(levels: tuple[Any, ...]) -> Floats:
    if all(isinstance(level, int | float) for level in levels):
        return np.argsort(np.argsort(levels)).astype(float)
    return np.full(len(levels), np.nan)


def _kind(action_names: tuple[str, ...]) -> str:
    return "a discrete action" if action_names == ("action",) else f"{len(action_names)} continuous action(s)"


def _extra(log: Transitions) -> pd.DataFrame:
    """A terminal reward comes once, so it cannot be told from noise: it would only sort subjects by fate."""
    reward = np.nan if log.reward is None else np.where(log.terminal, np.nan, log.reward)
    return pd.DataFrame({"reward": reward, "terminal": log.terminal.astype(float)})


def _informative(values: Values, derived: list[bool]) -> tuple[Flags, Flags]:
    """Which outcomes are worth predicting, and which state columns look carried forward.

    A carried column takes many values and yet often repeats one exactly.
    """
    following = values.outcome[:, : len(derived)]
    repeats = (following == values.last_known).sum(axis=0)
    comparable = np.isfinite(following + values.last_known).sum(axis=0)
    distinct = pd.DataFrame(values.outcome).nunique().to_numpy()
    informative = (distinct > 1) & (np.isfinite(values.outcome).sum(axis=0) >= MIN_OBSERVATIONS)
    informative[: len(derived)] &= ~np.array(derived) & ((repeats < comparable) | (comparable == 0))
    return informative, (repeats > 0.15 * comparable) & (distinct[: len(derived)] > 30)


def _fresh(values: Values, carried: Flags) -> Floats:
    outcome = values.outcome.copy()
    following = outcome[:, : len(carried)]
    following[carried & (following == values.last_known)] = np.nan
    return outcome


def _regress(condition: Floats, outcome: Floats) -> tuple[Floats, Floats, Floats]:
    """Ridge slopes, intercepts and leave-one-out spread of each outcome, on the rows where it is observed."""
    slopes = np.zeros((condition.shape[1], outcome.shape[1]))
    intercepts, spread = np.zeros((2, outcome.shape[1]))
    alike: dict[bytes, list[int]] = {}
    for j, observed in enumerate(np.isfinite(outcome).T):
        alike.setdefault(observed.tobytes(), []).append(j)
    for columns in alike.values():
        rows = np.flatnonzero(np.isfinite(outcome[:, columns[0]]))
        rows = rows[:: 1 + len(rows) // MAX_REGRESSION_ROWS]
        if len(rows) >= MIN_OBSERVATIONS:
            ridge = RidgeCV(alphas=[1e-4, 1, 10, 100, 1e3, 1e4], alpha_per_target=True)
            ridge.fit(condition[rows], outcome[rows][:, columns])
            slopes[:, columns], intercepts[columns] = np.atleast_2d(ridge.coef_).T, ridge.intercept_
            spread[columns] = np.sqrt(-ridge.best_score_)
    return slopes, intercepts, spread


def _grid(column: Floats) -> float:
    """The usual distance between neighbouring values: near zero unless they are rounded."""
    return float(np.median(np.diff(np.unique(column[np.isfinite(column)]))))
