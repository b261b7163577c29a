"""A log with eligibility rules, cut into one episode for each time zero (Hernán and Robins, 2016)."""

from dataclasses import dataclass, replace
from typing import TypeVar, cast

import numpy as np
import pandas as pd

from unseen.arrays import Flags, Floats, Ints
from unseen.errors import InputError
from unseen.transitions import IncompleteRows, Transitions
from unseen.transitions.episodes import REASONS, position_in
from unseen.transitions.periods import MOST_ROWS

ELAPSED = "steps since the first row"
"""A state column under a horizon, where time zero differs. Both treatment and risk may change with it."""

Log = TypeVar("Log", bound=Transitions)
Rows = TypeVar("Rows", bound=Transitions | IncompleteRows)


@dataclass(frozen=True, eq=False)
class Trials:
    """The arrays have a number for each time zero, in the log's order."""

    episode: Ints
    """Of the whole log."""
    entry: Ints
    """The step of that episode."""
    state: pd.DataFrame
    last_seen: int
    """The last step of the whole log that leads anybody to a next state."""

    @classmethod
    def of(cls, log: Transitions) -> "Trials":
        assert log.incomplete is not None
        parts = [
            own.take_rows(np.flatnonzero(cast(Flags, own.is_time_zero))) for own in (log, log.incomplete)
        ]
        episode, entry = (
            np.concatenate([getattr(own, name) for own in parts]) for name in ("episode", "step")
        )
        order = np.lexsort((entry, episode))
        state = pd.concat([own.state for own in parts]).take(order)
        return cls(episode[order], entry[order], state, int(log.step[~log.terminal].max(initial=-1)))

    def cut(self, log: Transitions, horizon: int | None) -> Transitions:
        """Steps count from time zero. Unless an outcome is to come, they stop one past the ``horizon``.

        At the log's very last step no survivor leads on, so no weight could make up for censoring them. A
        trial that outlasts the log stops before that step, for its ends and its survivors alike. With an
        outcome that step is an end, even for a late trial whose outcome is lost.
        """
        assert log.incomplete is not None
        last = None
        if horizon is not None and log.outcome is None:
            last = np.where(self.outlast(horizon), self.last_seen, self.entry + horizon)
        whole, incomplete = log, log.incomplete
        if log.outcome is not None and log.horizon and np.ptp(self.entry):
            last = np.full(len(self.entry), log.horizon - 1)
            whole, incomplete = _ended_at(whole, log.horizon - 1), _ended_at(incomplete, log.horizon - 1)
        whole, incomplete = self.take(whole, self.entry, last), self.take(incomplete, self.entry, last)
        if not len(whole):
            raise InputError("No step from time zero on makes a transition. Check the eligibility rules.")
        added = [ELAPSED] if np.ptp(self.entry) and (horizon or log.horizon) else []
        whole, incomplete = self._from_zero(whole, added), self._from_zero(incomplete, added)
        longest = max(int(own.step[own.action >= 0].max(initial=0)) for own in (whole, incomplete)) + 1
        return replace(
            self.by_trial(whole, self.state.assign(**dict.fromkeys(added, self._elapsed(self.entry)))),
            incomplete=incomplete,
            unbroken=position_in(whole.episode) == whole.step,
            left_out={REASONS[i]: int(n) for i, n in enumerate(np.bincount(incomplete.reason)) if n},
            lagged=(*log.lagged, *added),
            horizon=log.horizon and longest,
        )

    def outlast(self, horizon: int) -> Flags:
        """Which trials go on beyond the log. If all would, none is flagged, and the horizon is refused."""
        flags = self.entry + horizon - 2 > self.last_seen
        return np.asarray(flags & ~flags.all())

    def repeats(self, length: int) -> Flags:
        """Which trials begin within ``length`` steps of an earlier one that is not flagged itself."""
        flags, free_from = np.zeros(len(self.entry), bool), np.zeros(self.episode.max() + 1, np.intp)
        for step in np.unique(self.entry):
            episodes = self.episode[self.entry == step]
            flags[self.entry == step] = is_taken = free_from[episodes] > step
            free_from[episodes[~is_taken]] = step + length
        return flags

    def take(self, rows: Rows, first: Ints, last: Ints | None) -> Rows:
        """For each trial, the rows of its episode from the step ``first`` to ``last``, or to the end."""
        width = int(max(rows.step.max(initial=0), first.max())) + 1
        keys, base = rows.episode * width + rows.step, self.episode * width
        start = np.searchsorted(keys, base + first)
        stop = np.searchsorted(keys, base + (width if last is None else np.minimum(last + 1, width)))
        if (lengths := np.maximum(stop - start, 0)).sum() > MOST_ROWS:
            raise InputError(
                f"{len(start):,} times zero give {lengths.sum():,} steps; the limit is {MOST_ROWS:,}. "
                "Set a shorter horizon or a longer period, or start follow-up at the first eligible time."
            )
        trial = np.repeat(np.arange(len(start)), lengths)
        at = np.arange(len(trial)) + (start - np.cumsum(lengths) + lengths)[trial]
        return cast(Rows, replace(rows.take_rows(at), episode=trial, is_time_zero=None))

    def by_trial(self, log: Log, initial_state: pd.DataFrame) -> Log:
        """With what is known of an episode given to each of its trials."""
        known = {name: getattr(log, name) for name in ("initial_subject", "outcome", "weight")}
        taken = {name: own[self.episode] for name, own in known.items() if own is not None}
        return replace(log, initial_state=initial_state.reset_index(drop=True), **taken)

    def _from_zero(self, rows: Rows, added: list[str]) -> Rows:
        later = np.where(rows.terminal, np.nan, self._elapsed(rows.step + 1))
        return replace(
            rows,
            step=rows.step - self.entry[rows.episode],
            state=rows.state.assign(**dict.fromkeys(added, self._elapsed(rows.step))),
            next_state=rows.next_state.assign(**dict.fromkeys(added, later)),
        )

    def _elapsed(self, steps: Ints) -> Floats:
        """Time stands still where the log ends, so that no trend is extrapolated."""
        return np.asarray(np.minimum(1.0 * steps, self.last_seen))


def _ended_at(rows: Rows, step: int) -> Rows:
    return replace(rows, terminal=rows.terminal | (rows.step == step))
