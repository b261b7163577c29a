"""A simulated quarterly cohort for a target trial of a preventive drug. It is ours.

The drug's benefit builds up, and fades slowly after a stop. Former users start again more readily, so the
time before time zero confounds. The risk also rises with the calendar, as does prescribing.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

from unseen.arrays import Floats
from unseen.transitions import Transitions
from unseen.worlds.hidden_actions import Rng

STATE = ["age", "female", "diabetes", "severity"]
"""Sex has no effect on anything."""
N_QUARTERS, HORIZON, WASHOUT, LEAST_SEVERITY = 14, 6, 2, -0.5
KEPT = 0.75
"""The share of the drug's protection that is left a quarter later."""
CHART_SHARE = 0.15
OVERSAMPLING = 3
"""Of the frail, if the cohort is a sample. Frailty is not in the state, and guides no treatment."""


@dataclass(frozen=True)
class Dispensing:
    n_subjects: int = 5_000
    benefit: float = 1.5
    """In log-odds, at full protection."""
    in_diabetes: float = 1.0
    """The benefit's factor there."""
    n_clinics: int = 0
    """They differ in size, in prescribing, in risk and in benefit. With none, patients are independent."""
    is_sample: bool = False
    trend: float = 0.03
    """Of the risk, in log-odds a quarter."""

    def simulate(self, seed: int) -> pd.DataFrame:
        """``taken`` is the truth. ``dispensed`` misses doses, more so in the quarter of the event, and some
        patients go on collecting after a stop. ``chart`` is the truth for some. ``coin`` errs at random."""
        rng = np.random.default_rng(seed)
        table = pd.concat(self._usual_care(rng)).sort_values(["id", "quarter"], ignore_index=True)
        is_read = (rng.random(self.n_subjects) < CHART_SHARE)[table["id"]]
        table["chart"] = table["taken"].astype("Int64").where(is_read)
        table["coin"] = table["taken"] ^ (rng.random(len(table)) < 0.1)
        columns = [
            "id",
            "clinic",
            "weight",
            "quarter",
            *STATE,
            "taken",
            "dispensed",
            "coin",
            "chart",
            "event",
        ]
        return table[columns]

    def log(self, table: pd.DataFrame, action: str = "taken", **options: Any) -> Transitions:
        design = {"cluster": "clinic"} if self.n_clinics else {}
        rules = {"new user": f"count({action}, {WASHOUT}) == 0", "indicated": f"severity > {LEAST_SEVERITY}"}
        given: dict[str, Any] = design | {
            "weight": "weight" if self.is_sample else None,
            "eligibility": rules,
        }
        given |= {"terminal": "event", "previous_action": True} | options
        return Transitions.from_frame(table, "id", "quarter", STATE, action, "event", **given)

    def true_risks(self, action: str, time_zero: str, n_subjects: int = 400_000) -> pd.DataFrame:
        """For each time zero of a large cohort: its state, its weight, and the chance of the event within
        the horizon if the drug is ``always`` or ``never`` taken, or is in the first quarter (``start``), or
        is not (``wait``). The ``action`` is the column by which new users are found."""
        rng = np.random.default_rng(0)
        large = replace(self, n_subjects=n_subjects, n_clinics=n_subjects * bool(self.n_clinics))
        starts = pd.concat(large._usual_care(rng, eligible_by=action))
        starts = starts.drop_duplicates("id") if time_zero == "first" else starts
        policies: dict[str, Callable[[int], int | None]] = {
            "always": lambda step: 1,
            "never": lambda step: 0,
            "start": lambda step: None if step else 1,
            "wait": lambda step: None if step else 0,
        }
        return starts.assign(**{name: self._risks(starts, own) for name, own in policies.items()})

    def _risks(self, now: pd.DataFrame, policy: Callable[[int], int | None]) -> Floats:
        rng, survival = np.random.default_rng(1), np.ones(len(now))
        for step in range(HORIZON):
            now = self._treated(now, rng, policy(step))
            survival *= 1 - self._hazard(now)
            now = self._next(now, rng)
        return 1 - survival

    def _usual_care(self, rng: Rng, eligible_by: str | None = None) -> Iterator[pd.DataFrame]:
        """Each quarter's rows or, given a record, the states of those who are eligible by it."""
        now = self._enrol(rng)
        for _ in range(N_QUARTERS):
            if eligible_by:
                yield now[(now["quarters_off"] >= WASHOUT) & (now["severity"] > LEAST_SEVERITY)]
            now, luck = self._treated(now, rng, None), rng.random((4, len(now)))
            event = luck[0] < self._hazard(now)
            recorded = np.where(now["taken"], np.where(event, 0.7, 0.9), np.where(now["collects"], 0.5, 0.02))
            now = now.assign(event=1 * event, dispensed=1 * (luck[1] < recorded))
            if eligible_by:
                on = now["taken"] ^ (luck[3] < 0.1) if eligible_by == "coin" else now[eligible_by]
                now["quarters_off"] = (now["quarters_off"] + 1) * (1 - on)
            else:
                yield now
            now = self._next(now[~event & (luck[2] > expit(-4.2 + 0.4 * now["severity"]))], rng)

    def _enrol(self, rng: Rng) -> pd.DataFrame:
        n = self.n_subjects
        sizes = rng.lognormal(0, 0.6, max(self.n_clinics, 1))
        clinic = rng.choice(len(sizes), n, p=sizes / sizes.sum())
        habit, risk, gain = rng.normal(0, 0.3 * bool(self.n_clinics), (3, len(sizes)))[:, clinic]
        factor = OVERSAMPLING if self.is_sample else 1
        is_frail = rng.random(n) < factor / (factor + 4)
        table = {
            "id": np.arange(n),
            "clinic": clinic,
            "weight": np.where(is_frail, 1.0, factor),
            "age": rng.normal(67, 9, n).round(),
            "female": rng.integers(2, size=n),
            "diabetes": 1 * (rng.random(n) < 0.35),
            "severity": rng.normal(size=n).round(2),
            "collects": rng.random(n) < 0.15,
        }
        hidden = {"habit": habit, "risk": risk + 0.6 * is_frail * self.is_sample, "gain": gain}
        return pd.DataFrame(table | hidden).assign(quarter=0, taken=0, protection=0.0, quarters_off=0)

    def _treated(self, now: pd.DataFrame, rng: Rng, action: int | None) -> pd.DataFrame:
        start = -2.6 + 0.6 * now["severity"] + 2.5 * now["protection"] + 0.04 * now["quarter"]
        log_odds = np.where(now["taken"], 1.8 + 0.4 * now["severity"], start) + 0.4 * now["diabetes"]
        usual = 1 * (rng.random(len(now)) < expit(log_odds + now["habit"]))
        taken = usual if action is None else action
        return now.assign(taken=taken, protection=KEPT * now["protection"] + (1 - KEPT) * taken)

    def _hazard(self, now: pd.DataFrame) -> Floats:
        benefit = self.benefit * np.where(now["diabetes"], self.in_diabetes, 1) * (1 + now["gain"])
        log_odds = -4 + 0.03 * (now["age"] - 67) + 0.4 * now["diabetes"] + 0.5 * now["severity"]
        return np.asarray(
            expit(log_odds + self.trend * now["quarter"] + now["risk"] - benefit * now["protection"])
        )

    def _next(self, now: pd.DataFrame, rng: Rng) -> pd.DataFrame:
        drift = 0.85 * now["severity"] - 0.1 * now["taken"] * bool(self.benefit)
        return now.assign(
            severity=(drift + rng.normal(0, 0.5, len(now))).round(2), quarter=now["quarter"] + 1
        )


def case_cohort(table: pd.DataFrame, seed: int, share: float = 0.2) -> pd.DataFrame:
    """All who have the event, and a ``share`` of the others, with their weights."""
    chance = np.where(table.groupby("id")["event"].transform("max"), 1, share)
    is_drawn = np.random.default_rng([seed, 1]).random(table["id"].max() + 1)[table["id"]] < chance
    return table.assign(weight=table["weight"] / chance).iloc[np.flatnonzero(is_drawn)]
