"""A log as the question sees it, with what each row observed of its step.

Under a horizon it holds the decisions before the horizon. Rows that lack their reward or their next state
stay in it, since they still show what usual care did, and `nuisances/censoring.py` weights the others.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field, fields, replace
from typing import Any

import numpy as np
import pandas as pd

from unseen.arrays import Flags, Floats, Ints
from unseen.errors import InputError
from unseen.evaluation.settings import MOST_STEPS
from unseen.evaluation.stops import AT_HORIZON, CENSORED, ENDS, GOES_ON, NOT_SEEN_OUT, Stops
from unseen.expression import STEP_VARIABLE
from unseen.transitions import GAP, NO_ACTION, REASONS, IncompleteRows, Transitions
from unseen.transitions.episodes import position_in
from unseen.trials import Trials

OWN_STEP = "steps taken"
"""The name of our column, if the state has a ``step`` already."""
LEAST_UNFLAGGED_EVENTS = 10
"""Fewer rewards of 1 could all stand on last rows by chance."""


@dataclass(frozen=True, eq=False, repr=False)
class FollowedLog(Transitions):
    """``terminal`` flags every row whose next state is not used. Under a horizon the step is a state column,
    and ``reward`` holds the outcome on the row that closes an episode."""

    stop: Ints = field(kw_only=True)
    has_next: Flags = field(kw_only=True)
    """Whether the next state is seen. At the horizon only EM reads it."""
    has_reward: Flags = field(kw_only=True)
    """Where it has none, ``reward`` is the mean of like rows. No estimate rests on that."""
    is_risk: bool = field(kw_only=True, default=False)
    """Whether every episode's total is 0 or 1."""
    n_steps: int = field(kw_only=True, default=0)
    """The horizon, unless every episode has ended before it. Zero without one."""
    step_column: str | None = field(kw_only=True, default=None)
    """None without a horizon, or with one decision per subject."""
    unclear_stops: float = field(kw_only=True, default=0.0)
    """The lesser of two shares of episodes that stop early, unflagged: with their outcome, and without."""
    to_the_end: "FollowedLog | None" = field(kw_only=True, default=None)
    """The whole log up to its last rows, if outcomes are lost after the horizon."""
    history: tuple[str, ...] = field(kw_only=True, default=())
    """The state columns that `history/` has added. The incomplete rows lack them."""
    memory: float = field(kw_only=True, default=0)
    """For how many steps back the state reads every action."""
    entry: Ints | None = field(kw_only=True, default=None)
    """Per episode, the steps between its first row and time zero, if there are any."""
    with_run_in: "FollowedLog | None" = field(kw_only=True, default=None)
    """Then the same episodes from their first rows on, for what reads the past."""
    is_repeat: Flags | None = field(kw_only=True, default=None)
    """Per row of sequential trials, whether its trial begins within an earlier one that is no repeat."""
    outlasting: float = field(kw_only=True, default=0.0)
    """The share of the trials that go on beyond the log's last step."""
    overrun: float = field(kw_only=True, default=0.0)
    """The mean over trials of the sum of their steps' distances beyond it."""

    @property
    def since_first_row(self) -> "FollowedLog":
        return self if self.with_run_in is None else self.with_run_in

    @property
    def after_time_zero(self) -> Flags | slice:
        """This log's rows, among those `since_first_row`."""
        whole = self.since_first_row
        return slice(None) if self.entry is None else whole.step >= self.entry[whole.episode]

    def without_repeats(self) -> "FollowedLog":
        """No step is there twice, so a test may take the rows' surprises as independent."""
        if self.is_repeat is None:
            return self
        whole = self.since_first_row
        whole = whole.select_rows(~np.isin(whole.episode, self.episode[self.is_repeat]))
        return replace(self.select_rows(~self.is_repeat), with_run_in=whole, is_repeat=None)

    def without_history(self) -> "FollowedLog":
        if not self.history:
            return self
        frames = ("state", "next_state", "initial_state")
        plain = {name: getattr(self, name).drop(columns=list(self.history)) for name in frames}
        return replace(self, **plain, history=(), memory=0)

    def select_rows(self, rows: Flags) -> "FollowedLog":
        return self.take_rows(np.flatnonzero(rows))

    def take_rows(self, at: Ints) -> "FollowedLog":
        return self._with_own(super().take_rows(at), at)

    def select_subjects(self, keep: Flags) -> "FollowedLog":
        log = self._with_own(super().select_subjects(keep), keep[self.subject])
        if self.entry is None:
            return log
        whole = self.since_first_row.select_subjects(keep)
        return replace(log, entry=self.entry[keep[self.initial_subject]], with_run_in=whole)

    def _with_own(self, selected: Transitions, rows: Flags | Ints) -> "FollowedLog":
        assert isinstance(selected, FollowedLog)
        own = {name: getattr(self, name) for name in ("stop", "has_next", "has_reward", "is_repeat")}
        return replace(selected, **{name: flags[rows] for name, flags in own.items() if flags is not None})

    @property
    def n_episodes(self) -> int:
        return len(self.initial_subject)

    @property
    def closes(self) -> Flags:
        """The rows after which nothing is left to chance: true ends, and those that bring the outcome."""
        return _closes(self.stop, self)

    @property
    def cut_short(self) -> Flags:
        """The rows that are ``terminal`` only because nothing more is seen or asked."""
        return self.stop > ENDS

    @property
    def episode_weights(self) -> Floats:
        """``weight``, with mean one."""
        return np.ones(self.n_episodes) if self.weight is None else self.weight / self.weight.mean()

    @property
    def fitting_weights(self) -> Floats:
        """The same for fitting the nuisances, which take no negative weights."""
        positive = np.maximum(self.episode_weights, 0)
        return np.asarray(positive / positive.mean())

    @property
    def leads_on(self) -> Flags:
        """The rows that show all of a step before the last: its reward, and its next state or its end."""
        return self.has_reward & (self.stop <= ENDS) & (self.step < self.n_steps - 1)

    def rows_by_step(self) -> list[Ints]:
        order = np.argsort(self.step, kind="stable")
        return np.split(order, np.searchsorted(self.step[order], np.arange(1, self.n_steps)))


def _closes(stop: Ints, log: Transitions) -> Flags:
    return np.asarray((stop == ENDS) | ((stop == AT_HORIZON) & (log.outcome is not None)))


def follow(log: Transitions, horizon: int | None) -> FollowedLog:
    """Up to the question's ``horizon``, or else the log's own, or else for ever."""
    if isinstance(log, FollowedLog):
        return log
    _refuse_too_long(log, horizon)
    if log.is_time_zero is not None and log.action_labels:
        return _follow_trials(log, horizon)
    horizon = horizon or log.horizon
    can_be_valued = log.action_labels and (log.reward is not None or log.outcome is not None)
    if horizon is None or not can_be_valued:  # `check_log` refuses the second
        stop, everywhere = np.where(log.terminal, ENDS, GOES_ON), np.ones(len(log), dtype=bool)
        return FollowedLog(**vars(log), stop=stop, has_next=~log.terminal, has_reward=everywhere)
    if log.incomplete is None and log.left_out and log.terminal.any():
        raise InputError(
            "This log was stored without its incomplete rows, so its survivors' last steps are gone while "
            "its ends are there. For a horizon, build it again with Transitions.from_frame."
        )
    followed = up_to(log, horizon)
    _require_every_step(followed)
    if log.outcome is None or log.horizon is None or log.horizon <= horizon:
        return followed
    whole = up_to(log, log.horizon)
    if not np.isnan(log.outcome[whole.episode[whole.step >= horizon]]).any():
        return followed
    # Only the loss of the outcome matters there. The steps beyond the horizon count as its last one.
    has_next_row = np.append(np.diff(whole.episode) == 0, False)
    state = whole.state.assign(**{str(whole.step_column): np.minimum(whole.step, horizon - 1.0)})
    stop = np.where(has_next_row, GOES_ON, whole.stop)
    return replace(
        followed,
        to_the_end=replace(whole, state=state, stop=stop, has_reward=whole.has_reward | has_next_row),
    )


def _refuse_too_long(log: Transitions, horizon: int | None) -> None:
    """A given horizon has been checked. Sequential trials are each followed to their outcome, though."""
    is_sequential = log.enrolment is not None and log.enrolment.time_zero == "every"
    is_whole = horizon is None or (is_sequential and log.outcome is not None)
    if is_whole and log.action_labels and (log.horizon or 0) > MOST_STEPS:
        raise InputError(
            f"The longest episode has {log.horizon:,} steps, and the limit is {MOST_STEPS:,}. "
            f"Correct its times, or set a longer period{' or a shorter horizon' * (horizon is None)}."
        )


def _follow_trials(log: Transitions, horizon: int | None) -> FollowedLog:
    trials = Trials.of(log)
    followed = follow(trials.cut(log, horizon), horizon)
    if not trials.entry.any():
        return followed
    last = np.full(followed.n_episodes, -1)
    np.maximum.at(last, followed.episode, followed.step)
    whole = trials.take(_every_step(log, followed), 0 * trials.entry, trials.entry + last)
    repeats, beyond = trials.repeats(int(last.max()) + 1), np.zeros(len(last))
    if horizon and log.outcome is None:
        beyond += trials.outlast(horizon) * (trials.entry + horizon - 1 - trials.last_seen)
    return replace(
        followed,
        entry=trials.entry,
        outlasting=float(np.mean(beyond > 0)),
        overrun=float(followed.episode_weights @ (beyond * (beyond + 1) / 2) / len(beyond)),
        with_run_in=trials.by_trial(whole, whole.initial_state.take(trials.episode)),
        is_repeat=repeats[followed.episode] if repeats.any() else None,
    )


def _every_step(log: Transitions, followed: FollowedLog) -> FollowedLog:
    """Whatever the eligibility, and with a horizon if the ``followed`` log has one."""
    assert log.incomplete is not None
    plain, length = replace(log, is_time_zero=None), int(np.append(log.step, log.incomplete.step).max()) + 1
    return follow(plain, None) if followed.horizon is None else up_to(plain, length)


def steps_read(log: Transitions, horizon: int | None) -> FollowedLog:
    """Those whose action the question reads, each once, and numbered as in the ``log``."""
    followed = follow(log, horizon)
    if log.is_time_zero is None:
        return followed
    whole, trials, last = _every_step(log, followed), Trials.of(log), np.full(len(log.initial_state), -1)
    np.maximum.at(last, trials.episode, trials.entry + followed.step.max())
    return whole.select_rows(whole.step <= last[whole.episode])


def up_to(log: Transitions, horizon: int) -> FollowedLog:
    """As `follow`, with no check that the log reaches the horizon."""
    rows = _all_rows(log)
    decided, step, episode = rows["action"] >= 0, rows["step"], rows["episode"]
    n_steps = min(horizon, int(step[decided].max()) + 1)
    stops = Stops.find(log, rows, n_steps, is_last_asked=n_steps == horizon or log.reward is None)
    stop, closing, kept = stops.kind, _closes(stops.kind, log), decided & (step < n_steps)

    reward = np.zeros(len(step)) if log.reward is None else rows["reward"]
    if log.outcome is not None:
        reward = reward + np.where(closing, log.outcome[episode], 0.0)
    names = [] if log.horizon == 1 else [OWN_STEP if STEP_VARIABLE in log.state else STEP_VARIABLE]
    rows["state"] = rows["state"].assign(**dict.fromkeys(names, step * 1.0))
    rows["next_state"] = rows["next_state"].assign(**dict.fromkeys(names, step + 1.0))
    rows["next_state"].loc[~stops.has_next] = np.nan

    # For `Missingness`, a row that lacks its action lacks its next state too wherever the survivors' rows do.
    lost = ~decided & (step < n_steps) & (stop != NOT_SEEN_OUT)
    is_open = (stop == CENSORED) | ((step == n_steps - 1) & (log.outcome is None))
    reason = np.where(is_open, REASONS.index(GAP), REASONS.index(NO_ACTION))
    incomplete = _take(rows | {"reason": reason, "reward": reward, "terminal": closing}, lost)

    own = _take(rows | {"reward": _filled(reward, stop), "terminal": stop != GOES_ON}, kept)
    del own["reason"]
    own |= {
        "unbroken": position_in(own["episode"]) == own["step"],
        "incomplete": IncompleteRows(**incomplete),
        "left_out": {NO_ACTION: int(lost.sum())} if lost.any() else {},
        "initial_state": log.initial_state.assign(**dict.fromkeys(names, 0.0)),
        "record_derived": (*log.record_derived, *names),  # so EM seeks no trace of the action in it
        "horizon": horizon,
    }
    early = kept & ~rows["terminal"] & (step < n_steps - 1) & (log.outcome is not None)
    early_stops = (early & (stop == ENDS)).sum(), (early & stops.is_last & (stop != ENDS)).sum()
    return FollowedLog(
        **vars(log) | own,
        stop=stop[kept],
        has_next=stops.has_next[kept],
        has_reward=~np.isnan(reward[kept]),
        is_risk=not own["terminal_reward"].any() and _is_risk(reward[kept], stop[kept], stops.is_last[kept]),
        n_steps=n_steps,
        step_column=names[0] if names else None,
        unclear_stops=float(min(early_stops) / len(log.initial_state)),
    )


def _all_rows(log: Transitions) -> dict[str, Any]:
    """The transitions and the incomplete rows in one order. A transition's ``reason`` is −1."""
    own = {part.name: getattr(log, part.name, None) for part in fields(IncompleteRows)}
    own["reason"] = np.full(len(log), -1)
    if log.incomplete is None or not len(log.incomplete):
        return own
    rows: dict[str, Any] = {}
    for name, value in own.items():
        parts: list[Any] = [value, getattr(log.incomplete, name)]
        if isinstance(value, pd.DataFrame):
            rows[name] = pd.concat(parts, ignore_index=True)
        else:
            rows[name] = None if value is None else np.concatenate(parts)
    return _take(rows, np.lexsort((rows["step"], rows["episode"])))


def _take(rows: dict[str, Any], which: Flags | Ints) -> dict[str, Any]:
    return {
        name: value.iloc[which].reset_index(drop=True)
        if isinstance(value, pd.DataFrame)
        else (None if value is None else value[which])
        for name, value in rows.items()
    }


def _filled(reward: Floats, stop: Ints) -> Floats:
    seen = ~np.isnan(reward)
    sums, counts = (np.bincount(stop[seen], part, NOT_SEEN_OUT + 1) for part in (reward[seen], None))
    return np.where(seen, reward, (sums / np.maximum(counts, 1))[stop])


def _is_risk(reward: Floats, stop: Ints, is_last: Flags) -> bool:
    if not np.isin(reward[~np.isnan(reward)], (0, 1)).all():
        return False
    is_open = (reward == 1) & ~np.isin(stop, (ENDS, AT_HORIZON))
    if is_open.sum() >= LEAST_UNFLAGGED_EVENTS and is_last[is_open].all():
        raise InputError(
            "Every reward of 1 is on an episode's last row, as a death would be, but not all of those rows "
            "are terminal, so they would count as lost and the event as one that recurs. Name the event's "
            "column as `terminal` too."
        )
    return not is_open.any()


def _require_every_step(log: FollowedLog) -> None:
    """Refuse a horizon that the log cannot reach."""
    last, size = log.n_steps - 1, log.n_steps
    if not (rewarded := np.bincount(log.step, log.has_reward, size) > 0).all():
        step = int(rewarded.argmin())
        missing = "outcome" if log.outcome is not None and step == last else "reward"
        remedy = "If it is measured once, name its column as the `outcome`, and give no reward."
        raise InputError(
            f"No episode has both an action and its {missing} at step {step}, counting from 0. "
            + (f"Set horizon to {step} or less." if step and not rewarded[step:].any() else remedy)
        )
    survivors = np.isin(log.stop, (GOES_ON, CENSORED))[log.step == last]
    if size != log.horizon and survivors.any():
        raise InputError(
            f"horizon is {log.horizon}, but no episode has more than {size} step(s), and "
            f"{survivors.sum():,} are still running then. Set horizon to {size} or less."
        )


def ways_of_leaving(log: FollowedLog) -> dict[str, Flags]:
    """The rows behind each column of `follow_up_table`."""
    assert log.reward is not None
    events = log.has_reward & (log.reward == 1) & log.is_risk
    has_next_row = np.append(np.diff(log.episode) == 0, False)
    is_left = (log.stop != ENDS) & (log.stop != AT_HORIZON) & ~has_next_row
    lost = is_left | (~log.has_reward & ~has_next_row)
    return {"events": events, "ends": (log.stop == ENDS) & ~events & ~lost, "lost": lost}


def follow_up_table(log: FollowedLog) -> pd.DataFrame:
    """`Evaluation.follow_up`."""
    kinds = {"episodes": None, **ways_of_leaving(log)}
    counts = {name: np.bincount(log.step, flags, log.n_steps).astype(int) for name, flags in kinds.items()}
    return pd.DataFrame({"step": np.arange(log.n_steps), **counts})


def follow_up_notes(log: FollowedLog) -> Iterator[str]:
    assert log.reward is not None
    if (~log.has_reward | (log.stop == CENSORED)).any():
        yield (
            "Some steps are censored, or lack their reward or outcome. The others get inverse probability "
            "of censoring weights, which is right if censoring is at random given the state and the action."
        )
    if (log.stop == NOT_SEEN_OUT).any():
        yield "A last row with an action and no reward is taken for a step that was not seen out."
    if log.outcome is not None and log.reward[~log.closes].any():
        yield "An episode that stops before the horizon with its outcome known earns no further reward."
