"""Each strategy as a trial's arm: who began it and what became of them, counted by the rule for sharing."""

from dataclasses import dataclass

import numpy as np

from unseen.arrays import Flags
from unseen.evaluation.results import USUAL_CARE
from unseen.report.aggregates import split
from unseen.report.study import Study
from unseen.report.wording import number


@dataclass(frozen=True)
class Arm:
    """Of the episodes whose record agrees with the strategy at time zero, for as long as it does."""

    began: str
    events: str
    departed: str
    mean_steps: float
    """Missing if they, or those who departed, are few."""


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
    events = {name: event_at < (np.inf if name == USUAL_CARE else own) for name, own in steps.items()}

    def part(members: Flags, among: Flags) -> int | None:
        return study.rule.part(*split(members[among], log.initial_subject[among]))

    def arm(name: str) -> Arm:
        size, own = part(began[name], began[USUAL_CARE]), steps[name]
        had_event = part(events[name], events[USUAL_CARE])
        if part(events[name], began[name]) is None:
            had_event = None
        departed = part((own > 0) & (own < lengths), began[name])
        mean_steps = (
            study.rule.rounded(own[began[name]].sum()) / size if size and departed is not None else np.nan
        )
        return Arm(number(size), number(had_event), number(departed), mean_steps)

    return {name: arm(name) for name in steps}
