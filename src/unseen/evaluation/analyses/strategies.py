"""Each policy as a trial's arm: what kind of effect it stands for, and who followed it for how long."""

from typing import Any

import numpy as np

from unseen.arrays import Floats
from unseen.evaluation.crossfit import CrossFit
from unseen.evaluation.followed import FollowedLog
from unseen.evaluation.history.followers import followed_throughout
from unseen.evaluation.logs import follows_on, recorded
from unseen.evaluation.results import INTENTION_TO_TREAT, ONE_DECISION, PER_PROTOCOL
from unseen.evaluation.task import Task


def own_policies(fit: CrossFit) -> dict[str, Floats]:
    """By policy, the chances that it sets itself, as (actions, rows)."""
    return {own.policy: np.mean([at.own_policy for at in own.nuisances], axis=0) for own in fit.policies}


def strategy_fields(task: Task, fit: CrossFit) -> dict[str, Any]:
    """The fields of `Evaluation`."""
    log, policies = task.log, own_policies(fit)
    return {
        "primary": task.question.primary or (),
        "effects": {name: _effect(log, own) for name, own in policies.items()},
        "steps_followed": {
            name: np.bincount(log.episode[followed_throughout(log, own)], minlength=log.n_episodes)
            for name, own in policies.items()
        },
    }


def _effect(log: FollowedLog, own: Floats) -> str:
    """A log in which no action ever changes holds an assignment, and says nothing of adherence."""
    decides, later = np.isclose(own.max(axis=0), 1), log.step > 0
    if not decides.any() or not np.allclose(own[:, ~decides], 0):
        return ""
    if log.horizon == 1 and log.step_column is None:
        return ONE_DECISION
    changes = follows_on(log) & (recorded(log) != np.roll(recorded(log), 1))
    return PER_PROTOCOL if decides[later].any() and changes.any() else INTENTION_TO_TREAT
