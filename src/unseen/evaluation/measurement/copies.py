"""Weighted copies of a log, each with supposed true actions (ours). The core takes them for an exact record.

The first copy is the *completed* log, one plausible draw of the true actions. The nuisances are fitted to it.
Each held-out episode is then scored in further copies too. Their weights, which may be negative, are such
that the weighted score has the mean of the exact-record one, however poor the draw.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from unseen.arrays import Flags, Floats, Ints
from unseen.evaluation.followed import FollowedLog
from unseen.evaluation.history.columns import with_rule_columns
from unseen.evaluation.learners.basis import PolicyRule
from unseen.evaluation.logs import follows_on, recorded
from unseen.evaluation.measurement.error_rates import RateEstimate
from unseen.evaluation.numerics import TINY
from unseen.evaluation.task import Task
from unseen.expression import PREVIOUS_ACTION
from unseen.transitions.episodes import position_in
from unseen.transitions.previous_action import previous_levels


@dataclass(frozen=True, eq=False)
class Copies:
    """Each episode of a log, as many times as it is needed. The arrays are on the rows of the copies."""

    log: FollowedLog
    row: Ints
    """The position in the original."""
    number: Ints
    """Which copy of its episode it is. The completed one is 0."""
    weight: Floats
    option: Ints | None = None
    """Where rows are weighted one by one, which true actions are supposed: see `RowCopies`."""
    stands_for: Floats | None = None
    """One over the chance that this option was among the row's copies."""

    @classmethod
    def of(cls, log: FollowedLog, counts: Ints) -> "Copies":
        """``counts`` is by episode. The actions are still the record's, and the weights one."""
        source = np.repeat(np.arange(log.n_episodes), counts)
        row, episode, number = positions_of_copies(log, counts)
        copied = replace(
            log.take_rows(row),
            episode=episode,
            initial_state=log.initial_state.take(source).reset_index(drop=True),
            initial_subject=log.initial_subject[source],
            outcome=None if log.outcome is None else log.outcome[source],
            weight=None if log.weight is None else log.weight[source],
            incomplete=None,
            to_the_end=log.to_the_end and cls.of(log.to_the_end, counts).log,
            entry=None if log.entry is None else log.entry[source],
            with_run_in=log.with_run_in and cls.of(log.with_run_in, counts).log,
        )
        return cls(copied, row, number, np.ones(len(row)))


def positions_of_copies(log: FollowedLog, counts: Ints) -> tuple[Ints, Ints, Ints]:
    """For each row of the copies: its position in the original, its own episode, and which copy that is."""
    source = np.repeat(np.arange(log.n_episodes), counts)
    episode = np.repeat(np.arange(len(source)), np.bincount(log.episode, minlength=log.n_episodes)[source])
    row = np.searchsorted(log.episode, source)[episode] + position_in(episode)
    return row, episode, position_in(source)[episode]


@dataclass(frozen=True, eq=False, kw_only=True)
class CopyModel(ABC):
    """A measurement model for `corrected` that works through copies."""

    task: Task
    source: str
    rates: RateEstimate
    estimators: tuple[str, ...] = ("corrected",)
    ends: tuple["CopyModel", ...] = ()
    """Further suppositions about the errors. With this one, they span a range."""
    missed_weight: Floats | None = None
    """That of a `Validation`."""

    @cached_property
    @abstractmethod
    def completed(self) -> FollowedLog: ...

    @property
    @abstractmethod
    def counts(self) -> Ints:
        """Per episode, the copies in which it is scored."""

    @abstractmethod
    def copies(self, counts: Ints) -> Copies:
        """Each of ``counts`` is the episode's own, or 1 for the completed copy alone."""

    @property
    def has_estimated_rates(self) -> bool:
        """Whether the weights rest on any."""
        return False

    def influence(self, log: FollowedLog, estimator: str, slope: Floats) -> Floats:
        """As `RecordModel.influence`, given the slope in each option's weight."""
        return np.zeros(log.n_subjects)


def holds_previous_action(log: FollowedLog) -> bool:
    """Whether the state has our column of it. A user's own, of the same name, cannot be made anew."""
    if PREVIOUS_ACTION not in (*log.record_derived, *log.history) or PREVIOUS_ACTION not in log.state:
        return False
    return bool(log.state[PREVIOUS_ACTION].dtype == pd.CategoricalDtype(previous_levels(log.action_labels)))


def with_actions(log: FollowedLog, action: Ints, previous: Ints) -> FollowedLog:
    """``previous`` counts on the rows that follow on from another."""
    if not holds_previous_action(log):
        return replace(log, action=action)
    column = log.state[PREVIOUS_ACTION]
    now, then = (
        np.where(follows_on(log), previous + 1, column.cat.codes),
        np.where(log.has_next, action + 1, -1),
    )
    state, next_state = (
        frame.assign(**{PREVIOUS_ACTION: pd.Categorical.from_codes(codes, column.cat.categories)})
        for frame, codes in ((log.state, now), (log.next_state, then))
    )
    return replace(log, action=action, state=state, next_state=next_state)


def with_histories(log: FollowedLog, action: Ints) -> FollowedLog:
    """With these actions on the rows `since_first_row`, and with the columns that rules make of them."""
    made = [*log.history, *[PREVIOUS_ACTION] * holds_previous_action(log)]
    whole = log.with_run_in and replace(log.with_run_in, action=action)
    plain = replace(log.without_history(), action=action[log.after_time_zero], with_run_in=whole)
    return replace(with_rule_columns(plain, made), history=log.history)


def own_stream(task: Task) -> np.random.Generator:
    """Not the seed's first, with which the user may have drawn the charts or simulated the log."""
    return np.random.default_rng(np.random.SeedSequence(task.settings.seed, spawn_key=(len(task.log),)))


def draw(chances: Floats, uniform: Floats) -> Ints:
    """One category for each column of ``chances``, which need not sum to one."""
    cumulative = np.cumsum(chances, axis=0)
    return np.asarray((uniform * cumulative[-1] >= cumulative[:-1]).sum(axis=0))


def paired_rows(log: FollowedLog) -> tuple[int, Flags]:
    """How many previous actions an option tells apart, and the rows that have one to be supposed."""
    if holds_previous_action(log):
        return log.n_actions, follows_on(log)
    return 1, np.zeros(len(log), dtype=bool)


def after_its_own_action(log: FollowedLog, rule: PolicyRule, rows: FollowedLog) -> tuple[Flags, Flags] | None:
    """As `followed_lately`, for rows with a past of their own. No policy follows what it never does."""
    own = rule(log.state)
    if not holds_previous_action(log) or own.any(axis=1).all() or not own.any(axis=0).all():
        return None
    is_possible = np.pad(own.any(axis=1), 1, constant_values=True)  # the start, the actions, unknown
    now = is_possible[rows.state[PREVIOUS_ACTION].cat.codes] | (rows.step == 0)
    return now, is_possible[recorded(rows) + 1]


@dataclass(frozen=True, eq=False, kw_only=True)
class RowCopies(CopyModel):
    """Every row is weighted by itself, over *options*: its true action, and its true previous one if the
    state holds that. An option's number is previous × actions + action, where no previous action is 0."""

    options: Ints
    """(copies, rows), as the next two."""
    weights: Floats
    stands_for: Floats

    @staticmethod
    def choose(task: Task, posterior: Floats, weights: Floats) -> tuple[Ints, Floats, Floats]:
        """Those three fields, from arrays (options, rows). The completed copy follows the ``posterior``.

        There are at most two copies for each action, and the last is drawn from all the options left over.
        """
        rng, rows = own_stream(task), np.arange(weights.shape[1])
        n_kept = min(2 * task.log.n_actions, len(weights)) - 1
        kept, rest = np.split(np.argsort(-np.abs(weights), axis=0), [n_kept])
        sizes = np.abs(weights[rest, rows]) + TINY
        last = draw(sizes, rng.random(len(rows)))
        options = np.vstack([draw(posterior, rng.random(len(rows))), kept, rest[last, rows]])
        stands_for = np.vstack([0 * rows, np.ones(kept.shape), sizes.sum(axis=0) / sizes[last, rows]])
        return options, stands_for * weights[options, rows], stands_for

    @cached_property
    def completed(self) -> FollowedLog:
        return self._supposing(self.task.log, self.options[0])

    @property
    def counts(self) -> Ints:
        return np.full(self.task.log.n_episodes, len(self.options))

    def copies(self, counts: Ints) -> Copies:
        plain = Copies.of(self.task.log, counts)
        at = plain.number, plain.row
        log = self._supposing(plain.log, self.options[at])
        return Copies(log, plain.row, plain.number, self.weights[at], self.options[at], self.stands_for[at])

    @staticmethod
    def _supposing(log: FollowedLog, option: Ints) -> FollowedLog:
        previous, action = np.divmod(option, log.n_actions)
        return with_actions(log, action, previous)
