"""Each strategy as a trial's arm: who began it and what became of them, counted so that no few show."""

from dataclasses import dataclass

import numpy as np

from unseen.arrays import Flags, Ints
from unseen.evaluation.results import USUAL_CARE
from unseen.report.aggregates import MIN_GROUP, least_count, shown_members
from unseen.report.study import Study


@dataclass(frozen=True)
class Arm:
    """Of the episodes whose record agrees with the strategy at time zero, for as long as it does."""

    began: str
    events: str
    departed: str
    mean_steps: float
    """Missing if they are few."""


def arms(study: Study) -> dict[str, Arm]:
    """With usual care, which everybody follows. A result that does not say who followed has none."""
    log = study.steps
    if not (followed := study.evaluation.steps_followed):
        return {}
    lengths = np.bincount(log.episode, minlength=log.n_episodes)
    steps = {USUAL_CARE: lengths} | {name: followed[name] for name in study.in_order if name in followed}
    event_at, is_event = np.full(log.n_episodes, np.inf), log.has_reward & (log.reward == 1)
    event_at[log.episode[is_event]] = log.step[is_event]
    began = {name: (own > 0) | (name == USUAL_CARE) for name, own in steps.items()}
    kinds = (
        began,
        {name: event_at < (np.inf if name == USUAL_CARE else own) for name, own in steps.items()},
        {name: (own > 0) & (own < lengths) for name, own in steps.items()},
    )
    counts = [_counted(own, log.initial_subject) for own in kinds]

    def mean_steps(name: str) -> float:
        is_many = len(np.unique(log.initial_subject[began[name]])) >= MIN_GROUP
        return float(steps[name][began[name]].mean()) if is_many else np.nan

    return {name: Arm(counts[0][name], counts[1][name], counts[2][name], mean_steps(name)) for name in steps}


def _counted(groups: dict[str, Flags], subjects: Ints) -> dict[str, str]:
    """Groups overlap. One is counted exactly if, with those before it, it cuts off no few subjects."""
    cell, counts, least = np.zeros(len(subjects), dtype=np.intp), {}, least_count(subjects)
    for name, members in groups.items():
        finer = np.unique(2 * cell + members, return_inverse=True)[1]
        if members.all() or not members.any() or shown_members(finer, subjects, finer.max() + 1).all():
            cell, counts[name] = finer, f"{members.sum():,}"
        elif members.sum() < least:
            counts[name] = f"under {least:,}"
        else:
            counts[name] = f"about {(unit := least - 1) * round(members.sum() / unit):,}"
    return counts
