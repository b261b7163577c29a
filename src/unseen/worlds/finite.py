"""Simulated patients in a finite Markov decision process, whose values are solved exactly.

A log of it holds the true action and three traces of it, whose errors are independent of all else.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from unseen.arrays import Floats, Ints
from unseen.policy import PolicySpec, parse_policy
from unseen.transitions import Transitions
from unseen.worlds.hidden_actions import Rng, draw, treat_with

RECORD_RATES = np.array([[0.95, 0.05], [0.20, 0.80]])
"""[true][recorded]: a chart misses more doses than it invents."""
SECOND_RECORD_RATES = np.array([[0.97, 0.03], [0.24, 0.76]])
"""As MIMIC-IV's record of administered drugs differs from its chart."""
PROXY_SHIFT = 1.5
"""How far a dose moves the proxy, in standard deviations of its noise."""
GAMMA = 0.9
N_SUBJECTS, N_STEPS = 4_000, 18
"""A hospital's cohort, followed for three days in steps of four hours."""
UNTIL_ALL_END = 1_000


@dataclass(frozen=True, eq=False)
class FiniteWorld:
    """The living states are the rows of ``states``. Death and discharge follow them, in that order."""

    states: pd.DataFrame
    """What the analyst sees of each living state."""
    start: Floats
    usual_care: Floats
    """Per living state, the chance of treatment."""
    moves: Floats
    """(living states, 2 actions, living states + 2)."""
    reward: Floats
    """Of reaching each state. That of an end is also received at every later step."""

    def simulate(self, seed: int, n_subjects: int = N_SUBJECTS, n_steps: int = N_STEPS) -> pd.DataFrame:
        """One row per step. ``a`` is the record, ``second`` the second record, and ``z`` the proxy."""
        rng = np.random.default_rng(seed)
        subject, time, state, action, following = self._walk(n_subjects, n_steps, rng)
        ended = following >= len(self.states)
        steps = {
            "id": subject,
            "t": time,
            "state": state,
            "true_action": action,
            "a": draw(RECORD_RATES[action], rng),
            "second": draw(SECOND_RECORD_RATES[action], rng),
            "z": PROXY_SHIFT * action + rng.normal(size=len(action)),
            "r": self.reward[following],
            "end": ended,
            "after_end": np.where(ended, self.reward[following], 0.0),
        }
        before = self.states.iloc[state].reset_index(drop=True)
        after = self.states.reindex(following).reset_index(drop=True).add_prefix("next_")
        return pd.concat([pd.DataFrame(steps), before, after], axis=1)

    def simulate_deaths(
        self, seed: int, n_subjects: int = N_SUBJECTS, leaving: Floats | float = 0.0
    ) -> pd.DataFrame:
        """As a cohort's table: no next states, and ``died``, which is known however late it comes.

        After each step, a patient who is still there drops out with the state's chance of ``leaving``, and
        their outcome is lost.
        """
        table = self.simulate(seed, n_subjects, UNTIL_ALL_END)
        last = table.groupby("id")[["end", "after_end"]].transform("last")
        assert last["end"].all()
        rng, chances = np.random.default_rng([seed, 1]), np.broadcast_to(leaving, len(self.states))
        leaves = ~table["end"] & (table["t"] < N_STEPS) & (rng.random(len(table)) < chances[table["state"]])
        has_left = leaves.groupby(table["id"]).cumsum() > leaves
        table["died"] = (
            (last["after_end"] == self.reward[-2])
            .astype(float)
            .mask(leaves.groupby(table["id"]).transform("any"))
        )
        return table[~has_left & (table["t"] < N_STEPS)].drop(
            columns=["r", "after_end", *self.states.add_prefix("next_")]
        )

    def death_log(self, table: pd.DataFrame, action: str = "a", **options: Any) -> Transitions:
        return Transitions.from_frame(
            table, "id", "t", list(self.states.columns), action, terminal="end", outcome="died", **options
        )

    def log(self, table: pd.DataFrame, action: str = "a", **options: Any) -> Transitions:
        """With one record only, unless ``options`` name ``second_record`` or ``proxies``."""
        return Transitions.from_frame(
            table,
            subject="id",
            time="t",
            state=list(self.states.columns),
            action=action,
            reward="r",
            next_state=[f"next_{name}" for name in self.states],
            terminal="end",
            terminal_reward="after_end",
            **options,
        )

    def true_value(self, policy: PolicySpec | None) -> float:
        """The discounted value of a policy, or of usual care for None."""
        moves, living = self._moves_under(policy), len(self.states)
        gain = np.append(self.reward[:living], self.reward[living:] / (1 - GAMMA))
        return float(self.start @ np.linalg.solve(np.eye(living) - GAMMA * moves[:, :living], moves @ gain))

    def risk_of_death(self, policy: PolicySpec | None, horizon: int, ever: bool = True) -> float:
        """With the policy for ``horizon`` steps, and usual care from then on; unless ``ever``, by then."""
        usual, moves, living = self._moves_under(None), self._moves_under(policy), len(self.states)
        risk = ever * np.linalg.solve(np.eye(living) - usual[:, :living], usual[:, living])
        for _ in range(horizon):
            risk = moves[:, :living] @ risk + moves[:, living]
        return float(self.start @ risk)

    def _moves_under(self, policy: PolicySpec | None) -> Floats:
        if policy is None:
            chances = treat_with(self.usual_care)
        else:
            chances = parse_policy("policy", policy).probabilities(
                self.states, (0, 1), usual=treat_with(self.usual_care)
            )
        return np.asarray(np.einsum("sa,san->sn", chances, self.moves))

    def _walk(self, n_subjects: int, n_steps: int, rng: Rng) -> Ints:
        """Rows: subject, time, state, action and next state, ordered by subject and time."""
        state: Ints = rng.choice(len(self.states), n_subjects, p=self.start)
        subject, parts = np.arange(n_subjects), []
        for time in range(n_steps):
            action = (rng.random(len(state)) < self.usual_care[state]).astype(int)
            following = draw(self.moves[state, action], rng)
            parts.append([subject, np.full(len(state), time), state, action, following])
            alive = following < len(self.states)
            subject, state = subject[alive], following[alive]
            if not len(state):
                break
        walk = np.hstack(parts)
        return walk[:, np.argsort(walk[0], kind="stable")]
