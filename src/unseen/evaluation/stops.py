"""How each step stops under a horizon: it goes on, ends its episode, or is censored."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from unseen.arrays import Flags, Ints
from unseen.transitions import GAP, NO_NEXT_ROW, REASONS, Transitions

GOES_ON, ENDS, AT_HORIZON, CENSORED, NOT_SEEN_OUT = range(5)
"""A step `ENDS` if it is terminal, or if its episode stops there with the outcome known. It is `CENSORED` if
it was survived and the next state is unseen, and `NOT_SEEN_OUT` if not even that is known."""


@dataclass(frozen=True, eq=False)
class Stops:
    """Per row, of the transitions and the incomplete rows together."""

    kind: Ints
    has_next: Flags
    is_last: Flags
    """Of its episode."""

    @classmethod
    def find(cls, log: Transitions, rows: dict[str, Any], n_steps: int, is_last_asked: bool) -> "Stops":
        """``is_last_asked`` says that nothing after the ``n_steps`` is needed, beyond the outcome."""
        step, ends = rows["step"], rows["terminal"]
        is_last = np.append(np.diff(rows["episode"]) != 0, True)
        measured = rows["next_state"].drop(columns=list(log.derived))
        no_next = ends | np.isin(rows["reason"], [REASONS.index(NO_NEXT_ROW), REASONS.index(GAP)])
        no_next |= is_last & measured.isna().all(axis=1).to_numpy() & bool(measured.shape[1])
        has_no_reward = np.ones(len(step), dtype=bool) if log.reward is None else np.isnan(rows["reward"])

        # A last row with nothing of its step but the state only carries that state.
        is_step = (rows["action"] >= 0) | ends
        if log.outcome is None:
            is_step |= ~has_no_reward
        else:
            stops_known = is_last & ~ends & ~np.isnan(log.outcome[rows["episode"]])
            is_step |= stops_known & _most_at_its_step(stops_known & is_step, stops_known, step)
        counts = np.cumsum(is_step)
        is_final = counts[is_last][np.cumsum(is_last) - is_last] == counts
        not_seen_out = is_final & ~is_step
        if log.reward is not None:
            not_seen_out |= is_last & no_next & ~ends & has_no_reward
        if log.outcome is not None:
            ends = ends | (is_final & ~np.isnan(log.outcome[rows["episode"]]) & (step < n_steps - 1))

        at_horizon = (step == n_steps - 1) & is_last_asked
        kinds = [NOT_SEEN_OUT, ENDS, AT_HORIZON, CENSORED]
        return cls(np.select([not_seen_out, ends, at_horizon, no_next], kinds, GOES_ON), ~no_next, is_last)


def _most_at_its_step(flags: Flags, among: Flags, step: Ints) -> Flags:
    """Where most episodes that stop at a step have a decision there, one that has none has lost it."""
    return np.asarray((2 * np.bincount(step, flags) > np.bincount(step, among))[step])
