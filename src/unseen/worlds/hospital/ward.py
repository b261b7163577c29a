"""Simulated patients, step by step: what they are given, and what is written down."""

from collections import deque
from dataclasses import dataclass

import numpy as np
import pandas as pd

from unseen.arrays import Flags, Floats, Ints
from unseen.worlds.hospital import physiology
from unseen.worlds.hospital.physiology import STEP_HOURS
from unseen.worlds.hospital.settings import HospitalSettings

# Volumes per window, equally likely. Only the kind matters to the body, and not the dose.
MAINTENANCE_ML = np.array([0.0, 40.0, 100.0])
BOLUS_ML = np.array([600.0, 800.0, 1000.0])
STEPS_A_DAY = 24 // STEP_HOURS
LEAVING_HOURS = np.arange(1, STEP_HOURS)
"""How far into its last window a stay may end, equally likely."""


@dataclass(frozen=True)
class Window:
    """What happened to each patient in one step, if they were still there at its start."""

    bolus: Flags
    fluid_ml: Floats  # by the finished chart, which can be wrong
    cvp: Floats
    death_chance: Floats
    discharge_chance: Floats


class Ward:
    """Patients who all start at time zero. Everybody is moved on; the caller keeps track of who has left."""

    def __init__(self, hospital: HospitalSettings, n: int, rng: np.random.Generator) -> None:
        self.hospital, self.rng, self.step = hospital, rng, 0
        self.types, self.age, self.values = physiology.arrivals(n, hospital.n_types, rng)
        self.male = rng.random(n) < 0.55
        self._organs = deque([physiology.organ_scores(self.values)], maxlen=STEPS_A_DAY)
        self._fluid = deque([np.zeros(n)], maxlen=STEPS_A_DAY)

    @property
    def sofa(self) -> Ints:
        return np.asarray(np.sum(list(self._organs[-1].values()), axis=0))

    def states(self) -> pd.DataFrame:
        """The state now, under the names that the extraction gives it."""
        organs = self._organs[-1]
        worst = [np.max([earlier[organ] for earlier in self._organs], axis=0) for organ in organs]
        columns = {
            "age": self.age,
            "male": self.male,
            "hours_since_onset": self.step * STEP_HOURS,
            "sofa": self.sofa,
            "sofa_24h": np.sum(worst, axis=0),
            **{f"sofa_{organ}": score for organ, score in organs.items()},
            **dict(zip(physiology.NAMES, self.values.T, strict=True)),
            **{f"{name}_measured": 1 for name in physiology.NAMES if name != "urine"},
            "ventilated": 0,
            "vasopressor": 0,
            "fluid_previous": self._fluid[-1],
            "fluid_24h": np.sum(self._fluid, axis=0),
        }
        return pd.DataFrame(columns, dtype=float)

    def advance(self, bolus_chance: Floats) -> Window:
        """Treat each patient with the given chance, chart it, and move on by one step.

        Every call draws the same random numbers whatever is given, so that policies share their noise.
        """
        hospital, rng, n = self.hospital, self.rng, len(self.age)
        bolus = rng.random(n) < bolus_chance
        wrong = rng.random(n) < np.where(bolus, hospital.miss_rate, hospital.false_record_rate)
        dose = rng.integers(len(BOLUS_ML), size=n)
        fluid = np.where(bolus ^ wrong, BOLUS_ML[dose], MAINTENANCE_ML[dose])
        cvp = physiology.venous_pressure(self.values, bolus, rng)
        cvp[rng.random(n) >= hospital.proxy_share] = np.nan
        expected = physiology.expected_next(self.values, self.types, bolus)
        self.values = physiology.measure(expected, rng)
        self.step += 1
        self._organs.append(physiology.organ_scores(self.values))
        self._fluid.append(fluid)
        return Window(bolus, fluid, cvp, *physiology.end_chances(expected, self.age))


def usual_course(ward: Ward, n_steps: int) -> pd.DataFrame:
    """Usual care for ``n_steps`` decisions: one row per patient and step, with the hidden truth.

    A patient who is still there at the end has one more row, with only a state (``decision`` is false).
    """
    present = np.ones(len(ward.age), dtype=bool)
    rows = []
    for step in range(n_steps + 1):
        frame = ward.states().assign(patient=np.arange(len(present)), step=step, type=ward.types)
        frame = frame.assign(decision=step < n_steps, bolus=False, died=False, discharged=False)
        if step < n_steps:
            window, died, discharged = _usual_step(ward)
            frame = frame.assign(
                bolus=window.bolus,
                fluid_ml=window.fluid_ml,
                window_cvp=window.cvp,
                died=died,
                discharged=discharged,
            )
        rows.append(frame[present])
        present &= ~(frame["died"] | frame["discharged"]).to_numpy()
    return pd.concat(rows).sort_values(["patient", "step"], ignore_index=True)


def usual_ends(ward: Ward, present: Flags) -> tuple[Ints, Flags]:
    """Usual care until all who are ``present`` have left: the hour from time zero, and whether by death."""
    hours, dead = np.zeros(len(present), dtype=np.intp), np.zeros(len(present), dtype=bool)
    while present.any():
        start = ward.step * STEP_HOURS
        _, died, discharged = _usual_step(ward)
        leaving = present & (died | discharged)
        hours[leaving] = start + ward.rng.choice(LEAVING_HOURS, leaving.sum())
        dead |= present & died
        present = present & ~leaving
    return hours, dead


def _usual_step(ward: Ward) -> tuple[Window, Flags, Flags]:
    """The window, who died in it, and who was discharged."""
    window = ward.advance(physiology.usual_care(ward.values))
    luck = ward.rng.random(len(ward.age))
    return window, luck < window.death_chance, luck > 1 - window.discharge_chance
