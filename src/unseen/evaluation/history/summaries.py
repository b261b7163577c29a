"""Summaries of an episode so far: of its treatment, its earlier values, and its stale measurements (ours).

Each is a function from a log to its value in every row's next state. That is the next row's own value, so a
summary never reads the action that it precedes.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from typing import TypeAlias

import numpy as np
import pandas as pd
from scipy.signal import lfilter

from unseen.arrays import Flags, Floats
from unseen.disclosure import SHARED
from unseen.evaluation.followed import FollowedLog
from unseen.evaluation.learners.encoding import FEW_VALUES, TERM_LIMIT, ColumnLevels, StateFeatures
from unseen.evaluation.logs import follows_on, recorded, rewards
from unseen.evaluation.mixture.views import NEXT, RARE_REPEATS, carried_forward
from unseen.evaluation.numerics import centre_and_scale, earlier_sums
from unseen.expression import STEPS_TREATED
from unseen.transitions.action_labels import is_number
from unseen.transitions.episodes import latest_rows, position_in

Series: TypeAlias = Callable[[FollowedLog], Floats]
"""A number for each row."""

TREATMENT_LAGS, VALUE_LAGS = 8, 4
"""Single steps that far back are tried. Beyond them only the averages and totals reach."""
HALF_LIVES = (2, 8)
"""In steps, of the exponentially weighted means."""
WHOLE_PAST = np.inf


@dataclass(frozen=True, eq=False)
class Summary:
    name: str
    following: Series
    memory: float | None = None
    """For how many steps back it reads every action. None if it does not read the treatment."""
    needs: tuple["Summary", ...] = ()
    """Those from which its next value comes, so that the wider state is Markov."""
    column: str | None = None
    """The state column whose earlier values it reads, if any."""
    lags: int = VALUE_LAGS
    """How many of those values would do in its place."""

    def now(self, log: FollowedLog) -> Floats:
        return self.values(log)[0]

    def values(self, log: FollowedLog) -> tuple[Floats, Floats, Floats]:
        """In the states, the next states and the initial states. It reads the steps before time zero too."""
        whole, own, start = log.since_first_row, log.after_time_zero, np.zeros(log.n_episodes)
        following = self.following(whole)
        if log.entry is not None:
            before = whole.step + 1 == log.entry[whole.episode]
            start[log.entry > 0], start[whole.episode[before]] = np.nan, following[before]
        return in_own_row(whole, following)[own], following[own], start


def in_own_row(log: FollowedLog, following: Floats) -> Floats:
    """Zero at an episode's start, and missing after a step that the log lacks."""
    return np.where(follows_on(log), np.roll(following, 1), np.where(log.step == 0, 0.0, np.nan))


def treatment_summaries(log: FollowedLog) -> list[list[Summary]]:
    """For each way of reading the action as a number. An endless sum gets only stationary ones."""
    return [list(_of_treatment(log, name, series)) for name, series in _codings(log)]


def _of_treatment(log: FollowedLog, name: str, series: Series) -> Iterator[Summary]:
    lags = _lags(log, name, series, TREATMENT_LAGS, is_treatment=True)
    yield from lags
    yield from (_fading_mean(name, series, half_life, WHOLE_PAST) for half_life in HALF_LIVES)
    longest = TREATMENT_LAGS if log.horizon is None else np.inf
    streak = _of(series, _streak, True, longest)
    yield Summary(f"{name}, steps in a row", streak, WHOLE_PAST)
    yield Summary(f"{name}, log of steps in a row", _of(streak, _levelling_off), WHOLE_PAST)
    yield Summary(f"{name}, steps since the last", _of(series, _streak, False, longest), WHOLE_PAST)
    if log.horizon is not None:
        is_the_rules_own = series is treated and log.entry is None  # which counts from time zero
        yield Summary(
            STEPS_TREATED if is_the_rules_own else f"{name}, in total", _of(series, total), WHOLE_PAST
        )
        yield Summary(f"{name}, ever", lambda own: np.sign(total(own, series(own))), WHOLE_PAST)
        yield Summary(f"{name}, at the first step", _of(series, _first), memory=0)


def treated(log: FollowedLog) -> Floats:
    """Whether the action is any but the first."""
    return 1.0 * (recorded(log) > 0)


def _codings(log: FollowedLog) -> Iterator[tuple[str, Series]]:
    yield "treated", treated
    if log.n_actions > 2:
        if log.actions_ordered:
            labels = log.action_labels
            doses = np.array(labels if all(map(is_number, labels)) else range(len(labels)), dtype=float)
            yield "dose", lambda own: np.abs(doses - doses[0]).take(recorded(own)) / np.ptp(doses)
        for action, label in list(enumerate(log.action_labels))[1:]:
            yield f"action {_named(label, action, recorded(log) == action, log)}", partial(_takes, action)


def _named(label: object, position: int, rows: Flags, log: FollowedLog) -> str:
    """A summary's name reaches notes and reasons, which are shared."""
    return str(label) if SHARED.names(label, len(np.unique(log.subject[rows]))) else f"(rare {position})"


def _takes(action: int, log: FollowedLog) -> Floats:
    return np.asarray(recorded(log) == action, dtype=float)


def value_summaries(
    log: FollowedLog, features: StateFeatures
) -> tuple[list[list[Summary]], list[list[Summary]]]:
    """For each measurement that changes within an episode, and for the reward: its earlier values.

    And their products with the treatment, for a late effect that depends on the state in which it was given.
    """
    values, products, share, whole = [], [], float(treated(log).mean()), log.since_first_row
    for column, name, series in _measurements(log, features):
        numbers = series(whole)
        if not np.nan_to_num(np.diff(numbers))[follows_on(whole)[1:]].any():
            continue
        group = _lags(log, name, series, VALUE_LAGS, is_treatment=False)
        group.append(_fading_mean(name, series, HALF_LIVES[-1], memory=None))
        if log.horizon is not None:
            group.append(Summary(f"{name}, at the first step", _of(series, _first)))
            if column is not None:
                group.append(Summary(f"{name}, highest so far", partial(_extreme, series, 1)))
                group.append(Summary(f"{name}, lowest so far", partial(_extreme, series, -1)))
        if np.isnan(numbers[~whole.terminal]).any():
            group.append(Summary(f"{name}, last known", _of(series, _last_known)))
        values.append([replace(own, column=column) for own in group])
        if column is not None:
            label, product = f"{name} when treated", _of(series, _times_treated, share)
            fading = _fading_mean(label, product, HALF_LIVES[0], WHOLE_PAST)
            products.append([*_lags(log, label, product, 1, is_treatment=True), fading])
    return values, products


def _times_treated(log: FollowedLog, values: Floats, share: float) -> Floats:
    return np.nan_to_num(values) * (treated(log) - share)


def _measurements(log: FollowedLog, features: StateFeatures) -> Iterator[tuple[str | None, str, Series]]:
    """As the default learners read them, and standardised, so that zero at the start is a typical value."""
    for column in features.columns:
        if log.state[column.name].dtype != "category":
            yield column.name, column.name, _standardised(log, partial(_numbers, column))
        else:
            for code, level in list(enumerate(column.levels or ()))[1:FEW_VALUES]:
                name = _named(level, code, _has_level(column, code, log) > 0, log)
                yield column.name, f"{column.name} is {name}", partial(_has_level, column, code)
    yield (
        None,
        "reward",
        _standardised(log, lambda own: np.where(own.has_reward & ~own.closes, rewards(own), np.nan)),
    )


def _numbers(column: ColumnLevels, log: FollowedLog) -> Floats:
    return column.numbers(log.state)


def _has_level(column: ColumnLevels, code: int, log: FollowedLog) -> Floats:
    return np.asarray(column.codes(log.state[column.name]) == code, dtype=float)


def _standardised(log: FollowedLog, series: Series) -> Series:
    """The cache has room for two logs, since `_extreme` also reads the next states."""
    centre, scale = centre_and_scale(series(log))
    return lru_cache(2)(lambda own: np.clip((series(own) - centre) / scale, -TERM_LIMIT, TERM_LIMIT))


def stale_shares(log: FollowedLog, features: StateFeatures) -> dict[str, float]:
    """By measurement, the share of its next values that are missing or carried forward, unless slight."""
    shares, seen = {}, log.has_next
    for column in features.columns:
        if not column.levels and column.name not in log.derived and seen.any():
            values = log.next_state[column.name].to_numpy()[seen]
            is_fixed = np.array_equal(values, log.state[column.name].to_numpy()[seen], equal_nan=True)
            share = 0.0 if is_fixed else carried_forward(log, NEXT + column.name)[1] + np.isnan(values).mean()
            if share > RARE_REPEATS:
                shares[column.name] = min(float(share), 1.0)
    return shares


def stale_summaries(log: FollowedLog, features: StateFeatures) -> list[list[Summary]]:
    """A value that was not measured anew says less the older it is, and hides what the treatment has done."""
    shares = stale_shares(log, features)
    stale = (own for own in features.columns if own.name in shares)
    return [list(_of_stale(own.name, _standardised(log, partial(_numbers, own)))) for own in stale]


def _of_stale(name: str, numbers: Series) -> Iterator[Summary]:
    def is_stale(log: FollowedLog) -> Flags:
        after = log.next_state[name].to_numpy()
        return np.asarray(np.isnan(after) | (after == log.state[name].to_numpy()))

    def if_stale(series: Series, is_summed: bool = False) -> Series:
        def following(log: FollowedLog) -> Floats:
            values, stale = series(log), is_stale(log)
            if is_summed:
                values = sums_from(~follows_on(log) | ~np.roll(stale, 1), values)
            return np.where(stale, values, 0.0)

        return following

    def ones(log: FollowedLog) -> Floats:
        return np.ones(len(log))

    def value(log: FollowedLog) -> Floats:
        return np.nan_to_num(numbers(log))

    yield Summary(f"{name}, is stale", if_stale(ones))
    yield Summary(f"{name}, if stale", if_stale(value))
    yield Summary(f"{name}, steps since measured", if_stale(ones, is_summed=True))
    yield Summary(f"{name}, stale and just treated", if_stale(treated), memory=0)
    yield Summary(f"{name}, steps treated since measured", if_stale(treated, is_summed=True), memory=0)


def _of(series: Series, summary: Callable[..., Floats], *arguments: object) -> Series:
    return lambda log: summary(log, series(log), *arguments)


def _lags(log: FollowedLog, name: str, series: Series, most: int, is_treatment: bool) -> list[Summary]:
    lags: list[Summary] = []
    for lag in range(1, min(most, int(log.since_first_row.step.max())) + 1):
        label = f"{name}, {lag} step{'s' * (lag > 1)} before"
        lags.append(
            Summary(label, _of(series, _lagged, lag), lag if is_treatment else None, tuple(lags), lags=lag)
        )
    return lags


def _lagged(log: FollowedLog, values: Floats, lag: int) -> Floats:
    for _ in range(lag - 1):
        values = in_own_row(log, values)
    return values


def sums_from(begins: Flags, values: Floats) -> Floats:
    """Cumulative sums that start again wherever a stretch ``begins``."""
    return np.asarray(earlier_sums(values[None], np.cumsum(begins))[0] + values)


def is_whole(log: FollowedLog) -> Flags:
    """Per row, whether the log has every earlier step of its episode."""
    return np.asarray(position_in(log.episode) == log.step)


def total(log: FollowedLog, values: Floats) -> Floats:
    return np.where(is_whole(log), sums_from(~follows_on(log), values), np.nan)


def run_length(log: FollowedLog, values: Floats) -> Floats:
    """The steps for which the value has been the same. Unknown if they reach back to a missing step."""
    follows = follows_on(log)
    begins = ~follows | (values != np.roll(values, 1))
    is_known = (follows | (log.step == 0))[begins][np.cumsum(begins) - 1]
    return np.where(is_known, sums_from(begins, np.ones(len(log))), np.nan)


def _streak(log: FollowedLog, values: Floats, is_on: bool, longest: float) -> Floats:
    return np.where((values > 0) == is_on, np.minimum(run_length(log, 1.0 * (values > 0)), longest), 0.0)


def _levelling_off(log: FollowedLog, steps: Floats) -> Floats:
    """Tolerance builds ever more slowly, which a line would miss in the long runs that few subjects have."""
    return np.log1p(steps)


def _first(log: FollowedLog, values: Floats) -> Floats:
    opening = np.searchsorted(log.episode, log.episode)
    return np.where(log.step[opening] == 0, values[opening], np.nan)


def _extreme(series: Series, sign: int, log: FollowedLog) -> Floats:
    """The next state's own value counts too, so that a threshold on the peak or nadir needs one column."""
    earlier = pd.Series(sign * series(log)).fillna(-np.inf).groupby(log.episode).cummax().to_numpy()
    highest = np.fmax(earlier, sign * series(replace(log, state=log.next_state)))
    return np.asarray(sign * np.nan_to_num(highest, neginf=0))


def _fading_mean(name: str, series: Series, half_life: int, memory: float | None) -> Summary:
    return Summary(f"{name}, fading by half in {half_life} steps", _of(series, _fading, half_life), memory)


def _fading(log: FollowedLog, values: Floats, half_life: float) -> Floats:
    """One filter runs over all rows, and what it carries in from earlier episodes is taken out again."""
    kept, opening = 0.5 ** (1 / half_life), np.searchsorted(log.episode, log.episode)
    means = lfilter([1 - kept], [1, -kept], np.nan_to_num(values))
    carried = np.append(0, means)[opening] * kept ** (np.arange(len(log)) - opening + 1)
    return np.asarray(np.round(means - carried, 12))


def _last_known(log: FollowedLog, values: Floats) -> Floats:
    rows = latest_rows(~np.isnan(values), np.diff(log.episode, prepend=-1) != 0)
    return np.where(rows < 0, 0.0, values[rows])
