"""Simulated short stays with graded signs, true ends and a minority type. They are ours, and invented.

Four signs each move by a grade at a time. Two therapies make four actions. Each therapy steadies two signs,
tends to be kept on, and shows in the next state. A stay is watched for 5 to 15 steps, unless death or
discharge comes first. The cost is the number of abnormal signs. A minority differs in how it moves, and
starts higher in the first column named:

``swings``  20%: glucose jumps about, and the pressor lowers the pressure
``rare``    10%: the kidney score drifts up
``mixed``   30%, with three continuous columns too: the pressor raises lactate, and the heart rate jumps about
``two``     the minorities of ``swings`` and ``rare`` together: three types
``alike``   the columns of ``mixed``, and one type
"""

from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit, softmax
from scipy.stats import norm

from unseen.arrays import Floats, Ints
from unseen.errors import InputError, suggest
from unseen.transitions import Transitions
from unseen.worlds.hidden_actions import Rng, draw
from unseen.worlds.latent_types import Population


class Sign(NamedTuple):
    n_grades: int
    normal: int
    steadied_by: str


SIGNS = {
    "heart_rate": Sign(3, 1, "fluid"),
    "pressure": Sign(4, 2, "pressor"),
    "glucose": Sign(5, 2, "pressor"),
    "kidney": Sign(6, 1, "fluid"),
}
THERAPIES = ("fluid", "pressor")
"""The action is fluid + 2 × pressor."""
LABS = ("lactate", "sodium", "albumin")

MOVES = np.arange(-2, 3)
JUMP, RISE, FALL = np.array([[0.15, 0.35, 0, 0.35, 0.15], [0, 0, 0, 0.8, 0.2], [0, 1, 0, 0, 0]])
"""Chances of `MOVES`."""


class Habit(NamedTuple):
    """With some ``chance``, a sign makes one of these ``moves`` in place of its usual one."""

    sign: str
    moves: Floats
    chance: float
    only_under: str | None = None


@dataclass(frozen=True)
class Kind:
    share: float
    habits: tuple[Habit, ...] = ()
    starts_higher: dict[str, float] = field(default_factory=dict)
    """In grades, or in standard deviations of a continuous column."""
    lactate_by_pressor: float = -0.3


_SWINGS = Kind(0.2, (Habit("glucose", JUMP, 0.55), Habit("pressure", FALL, 0.4, "pressor")), {"glucose": 1})
_RARE = Kind(0.1, (Habit("kidney", RISE, 0.5),), {"kidney": 1})
_MIXED = Kind(0.3, (Habit("heart_rate", JUMP, 0.45),), {"lactate": 0.8}, lactate_by_pressor=0.5)
MINORITIES = {
    "swings": (_SWINGS,),
    "rare": (_RARE,),
    "mixed": (_MIXED,),
    "two": (_SWINGS, _RARE),
    "alike": (),
}

SHORTEST, LONGEST = 5, 15
RECOVERY, RECOVERY_BY_THERAPY = 0.12, 0.25
"""An abnormal sign's chance to move toward normal, and what its therapy adds."""
DECLINE, DECLINE_PER_ABNORMAL_SIGN = 0.10, 0.03
"""A sign's chance to move away from normal, and what adds to it."""
DEATH = np.array([0.0, 0.0, 0.005, 0.03, 0.12])
DISCHARGE = np.array([0.15, 0.02, 0.0, 0.0, 0.0])
"""The chances of the two ends, by the number of signs that are abnormal after the step."""
COST_OF_DEATH = 10.0
LAB_MEMORY, LAB_BY_ABNORMAL_SIGN, LAB_NOISE = 0.7, 0.1, 0.6
THERAPY_LOG_ODDS, BY_ABNORMAL_SIGN, BY_RUNNING = -2.0, 0.5, 2.0
"""Usual care, for each therapy."""


@dataclass(frozen=True)
class ShortStays:
    """One of the worlds above. It has the methods of `TypeWorld`, and ``seed`` draws its patients."""

    case: str
    seed: int = 0

    def __post_init__(self) -> None:
        if self.case not in MINORITIES:
            raise InputError(f"There is no world called {self.case!r}. {suggest(self.case, MINORITIES)}")

    @cached_property
    def kinds(self) -> tuple[Kind, ...]:
        minorities = MINORITIES[self.case]
        return (Kind(1 - sum(kind.share for kind in minorities)), *minorities)

    @property
    def shares(self) -> Floats:
        return np.array([kind.share for kind in self.kinds])

    @property
    def labs(self) -> list[str]:
        return list(LABS) if self.case in ("mixed", "alike") else []

    def sample(self, n_individuals: int, n_steps: int = LONGEST, seed: int = 0) -> Population:
        """``n_steps`` is the longest that a stay is watched."""
        rng = np.random.default_rng([self.seed, seed, 3])
        types = rng.choice(len(self.kinds), n_individuals, p=self.shares)
        stays = [
            self._stays(kind, np.flatnonzero(types == k), n_steps, rng) for k, kind in enumerate(self.kinds)
        ]
        frame = pd.concat(stays).sort_values(["id", "t"], ignore_index=True)
        state = [*SIGNS, *self.labs, *THERAPIES]
        log = Transitions.from_frame(
            frame,
            subject="id",
            time="t",
            state=state,
            action="a",
            reward="cost",
            next_state=[f"next_{name}" for name in state],
            terminal="end",
            actions=range(2 ** len(THERAPIES)),
        )
        return Population(frame, log, types, np.eye(len(self.kinds))[types, 1:])

    def bayes_posterior(self, log: Transitions) -> Floats:
        """P(type | all that the log holds, and how the stay ended) under the true model: the ceiling."""
        totals = np.column_stack([self._log_likelihood(kind, log) for kind in self.kinds])
        return np.asarray(softmax(totals + np.log(self.shares), axis=1))

    def bayes_factor(self, log: Transitions) -> Floats:
        return self.bayes_posterior(log)[:, 1:]

    def _stays(self, kind: Kind, ids: Ints, n_steps: int, rng: Rng) -> pd.DataFrame:
        n, rows = len(ids), []
        state = pd.DataFrame({name: draw(np.tile(_first_grade(kind, name), (n, 1)), rng) for name in SIGNS})
        state = state.assign(**{lab: rng.normal(kind.starts_higher.get(lab, 0), 1, n) for lab in self.labs})
        state = state.assign(**dict.fromkeys(THERAPIES, 0))
        watched, staying = rng.integers(min(SHORTEST, n_steps), n_steps + 1, n), np.ones(n, dtype=bool)
        for t in range(n_steps):
            log_odds = THERAPY_LOG_ODDS + BY_ABNORMAL_SIGN * _abnormal(state)[:, None]
            given = rng.random((n, 2)) < expit(log_odds + BY_RUNNING * state[list(THERAPIES)].to_numpy())
            action = given @ np.array([1, 2])
            following = {name: draw(_next_grade(kind, name, state, action), rng) for name in SIGNS}
            labs = {lab: rng.normal(_next_lab(kind, lab, state, action), LAB_NOISE) for lab in self.labs}
            running = dict(zip(THERAPIES, given.T.astype(int), strict=True))
            after = pd.DataFrame({**following, **labs, **running})
            abnormal, luck = _abnormal(after), rng.random(n)
            died, end = luck < DEATH[abnormal], luck < DEATH[abnormal] + DISCHARGE[abnormal]
            cost = np.where(end, COST_OF_DEATH * died, abnormal)
            step = state.join(after[~end].add_prefix("next_")).assign(
                id=ids, t=t, a=action, cost=cost, end=end
            )
            rows.append(step[staying & (t < watched)])
            state, staying = after, staying & ~end
        return pd.concat(rows)

    def _log_likelihood(self, kind: Kind, log: Transitions) -> Floats:
        """Per individual, up to terms that are the same for every kind."""
        state, action, first = log.state, np.asarray(log.action, dtype=np.int64), log.initial_state
        going_on, following = ~log.terminal, log.next_state.fillna(0)
        start, moves = np.zeros(len(first)), np.zeros(len(log))
        n_abnormal = np.eye(len(SIGNS) + 1)[np.zeros(len(log), dtype=int)]  # its chances, after the step
        for name, sign in SIGNS.items():
            chances = _next_grade(kind, name, state, action)
            start += np.log(_first_grade(kind, name)[first[name].to_numpy(dtype=int)])
            with np.errstate(divide="ignore"):  # only a minority can jump two grades
                moves += np.log(chances[np.arange(len(log)), following[name].to_numpy(dtype=int)])
            normal = chances[:, [sign.normal]]
            n_abnormal = normal * n_abnormal + (1 - normal) * np.roll(n_abnormal, 1, axis=1)
        for lab in self.labs:
            start += norm.logpdf(first[lab], kind.starts_higher.get(lab, 0))
            moves += norm.logpdf(following[lab], _next_lab(kind, lab, state, action), LAB_NOISE)
        with np.errstate(divide="ignore"):
            ends = np.log(np.where(log.reward == COST_OF_DEATH, n_abnormal @ DEATH, n_abnormal @ DISCHARGE))
        return start + np.bincount(log.subject, np.where(going_on, moves, ends), log.n_subjects)


def _abnormal(state: pd.DataFrame) -> Ints:
    return np.asarray(np.sum([state[name] != sign.normal for name, sign in SIGNS.items()], axis=0))


def _given(therapy: str, action: Ints) -> Ints:
    return (action >> THERAPIES.index(therapy)) & 1


def _first_grade(kind: Kind, name: str) -> Floats:
    sign = SIGNS[name]
    distance = np.arange(sign.n_grades) - sign.normal - kind.starts_higher.get(name, 0)
    return np.asarray(softmax(-0.5 * distance**2))


def _next_grade(kind: Kind, name: str, state: pd.DataFrame, action: Ints) -> Floats:
    """(rows, grades). A move beyond the scale stops at its end."""
    sign, grade = SIGNS[name], state[name].to_numpy(dtype=int)
    recovery = RECOVERY + RECOVERY_BY_THERAPY * _given(sign.steadied_by, action)
    decline = DECLINE + DECLINE_PER_ABNORMAL_SIGN * _abnormal(state)
    below, above = grade < sign.normal, grade > sign.normal
    up = np.select([below, above], [recovery, decline], decline / 2)
    down = np.select([below, above], [decline, recovery], decline / 2)
    moves = np.column_stack([0 * up, down, 1 - up - down, up, 0 * up])
    for habit in kind.habits:
        if habit.sign == name:
            applies = _given(habit.only_under, action)[:, None] if habit.only_under else 1
            moves += habit.chance * applies * (habit.moves - moves)
    reached = np.clip(grade[:, None] + MOVES, 0, sign.n_grades - 1)
    return np.asarray(np.einsum("rm,rmg->rg", moves, np.eye(sign.n_grades)[reached]))


def _next_lab(kind: Kind, lab: str, state: pd.DataFrame, action: Ints) -> Floats:
    """The mean."""
    response = kind.lactate_by_pressor * _given("pressor", action) if lab == "lactate" else 0.0
    return LAB_MEMORY * state[lab].to_numpy() + LAB_BY_ABNORMAL_SIGN * _abnormal(state) + response
