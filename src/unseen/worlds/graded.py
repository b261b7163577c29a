"""A simulated ward whose state is eight graded columns. It is ours, and its numbers are invented.

Five vital signs each move by at most one grade a step. Three flags say which therapies are running: the
action makes each likelier to run, and each steadies some signs. Death, discharge and usual care are far from
linear in the grades, and both ends of a scale are abnormal.
"""

from functools import cache
from itertools import product
from typing import NamedTuple

import numpy as np
import pandas as pd

from unseen.arrays import Floats, Ints
from unseen.worlds.finite import FiniteWorld
from unseen.worlds.hidden_actions import logistic, treat_with


class Sign(NamedTuple):
    n_grades: int
    normal: int
    steadied_by: str


SIGNS = {
    "oxygen": Sign(2, 1, "ventilator"),
    "heart_rate": Sign(3, 1, "antibiotic"),
    "temperature": Sign(3, 1, "antibiotic"),
    "pressure": Sign(4, 2, "pressor"),
    "glucose": Sign(5, 2, "pressor"),
}
THERAPIES = ("ventilator", "antibiotic", "pressor")
RUNS_NEXT = np.array([[0.05, 0.40], [0.55, 0.90]])
"""The chance that a therapy runs at the next step, by [whether it runs now][action]."""
RECOVERY, RECOVERY_BY_THERAPY, RECOVERY_BY_ACTION = 0.15, 0.20, 0.10
"""An abnormal sign's chance to move toward normal, and what its therapy and the action add."""
DECLINE, DECLINE_PER_ABNORMAL_SIGN, DECLINE_BY_ACTION = 0.08, 0.03, 0.04
"""A sign's chance to move away from normal, and what adds to it. The action can harm a normal sign."""
DEATH = np.array([0.0, 0.002, 0.01, 0.06, 0.20, 0.45])
DISCHARGE = np.array([0.45, 0.18, 0.02, 0.0, 0.0, 0.0])
"""The chances of the two ends, by the number of signs that are abnormal after the step."""
USUAL_LOG_ODDS = np.array([-2.0, -1.6, -0.6, 0.8, 1.0, 0.0])
"""Of treatment, by the number of abnormal signs. Staff hold back from the sickest."""
SHOCK_LOG_ODDS, CONTINUING_LOG_ODDS = 1.2, 0.6
"""Added for a low pressure with a fast heart, and for any running therapy."""
COST_OF_DEATH = 10.0
"""Twice that of the worst living state."""


@cache
def graded_ward() -> FiniteWorld:
    """The cost is the number of abnormal signs in the state reached, and 0 after discharge."""
    grades = [range(sign.n_grades) for sign in SIGNS.values()] + [range(2)] * len(THERAPIES)
    states = pd.DataFrame(list(product(*grades)), columns=[*SIGNS, *THERAPIES])
    abnormal = np.sum([states[name] != sign.normal for name, sign in SIGNS.items()], axis=0)
    running = states[list(THERAPIES)].any(axis=1).to_numpy()
    shock = (states["pressure"] < SIGNS["pressure"].normal) & (
        states["heart_rate"] > SIGNS["heart_rate"].normal
    )
    log_odds = USUAL_LOG_ODDS[abnormal] + SHOCK_LOG_ODDS * shock.to_numpy() + CONTINUING_LOG_ODDS * running
    admitted = ~running & np.isin(abnormal, (2, 3))
    return FiniteWorld(
        states=states.astype(float),
        start=admitted / admitted.sum(),
        usual_care=logistic(log_odds),
        moves=np.stack([_moves(states, abnormal, action) for action in (0, 1)], axis=1),
        reward=np.append(abnormal, [COST_OF_DEATH, 0.0]),
    )


def _moves(states: pd.DataFrame, abnormal: Ints, action: int) -> Floats:
    """Given the state and the action, the columns move independently. Then the episode may end."""
    columns = [_next_grade(states, name, abnormal, action) for name in SIGNS]
    columns += [treat_with(RUNS_NEXT[states[name].to_numpy(), action]) for name in THERAPIES]
    moves = np.ones((len(states), 1))
    for chances in columns:
        moves = (moves[:, :, None] * chances[:, None, :]).reshape(len(states), -1)
    death, discharge = DEATH[abnormal], DISCHARGE[abnormal]
    return np.column_stack([moves * (1 - death - discharge), moves @ death, moves @ discharge])


def _next_grade(states: pd.DataFrame, name: str, abnormal: Ints, action: int) -> Floats:
    sign, grade = SIGNS[name], states[name].to_numpy()
    away, is_normal = np.sign(grade - sign.normal), grade == sign.normal
    recovery = (
        RECOVERY + RECOVERY_BY_THERAPY * states[sign.steadied_by].to_numpy() + RECOVERY_BY_ACTION * action
    )
    decline = DECLINE + DECLINE_PER_ABNORMAL_SIGN * abnormal + DECLINE_BY_ACTION * action * is_normal
    chances = np.zeros((len(states), sign.n_grades))
    for move, chance in (
        (-away, recovery),
        (np.where(is_normal, 1, away), decline / 2),
        (np.where(is_normal, -1, away), decline / 2),
        (0, 1 - recovery - decline),
    ):
        chances[np.arange(len(states)), np.clip(grade + move, 0, sign.n_grades - 1)] += chance
    return chances
