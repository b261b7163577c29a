"""The hospital's stays: who came, when, and what happened to them, before any of it is charted."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from unseen.worlds.hospital.physiology import STEP_HOURS
from unseen.worlds.hospital.settings import HospitalSettings
from unseen.worlds.hospital.ward import Ward, usual_course, usual_ends

N_DECISIONS = 12
STEP_MINUTES = 60 * STEP_HOURS
CHILD_AGE = 15
# Stays that the extraction ought to remove, and why.
EXCLUSIONS = (
    *("no birth date", "child", "no heart rate", "no culture", "no antibiotic"),
    *("no organ failure", "sepsis after discharge", "no input chart"),
)
HEALTHY = {"pf_ratio": 450, "platelets": 250, "bilirubin": 0.6, "mean_bp": 85, "gcs": 15, "creatinine": 0.8}


@dataclass(frozen=True)
class Stays:
    """``stays`` has a row per patient. ``course`` has a row per step, with its stay's ids and system."""

    stays: pd.DataFrame
    course: pd.DataFrame


def minutes(count: ArrayLike) -> NDArray[np.timedelta64]:
    return np.asarray(count, dtype=np.int64).astype("timedelta64[m]")


def simulate_stays(hospital: HospitalSettings) -> Stays:
    """Usual care for ``n_patients`` with sepsis, and for some others, in the order of their ids."""
    rng = np.random.default_rng([hospital.seed, 0])
    others = np.resize(EXCLUSIONS, hospital.n_patients // 10)
    exclusion = rng.permutation(np.concatenate([np.full(hospital.n_patients, ""), others]))
    n = len(exclusion)
    ward = Ward(hospital, n, rng)
    course = usual_course(ward, N_DECISIONS)
    patient = course["patient"].to_numpy()
    course.loc[exclusion[patient] == "no organ failure", list(HEALTHY)] = list(HEALTHY.values())
    course.loc[exclusion[patient] == "sepsis after discharge", "discharged"] |= course["died"]
    course.loc[exclusion[patient] == "sepsis after discharge", "died"] = False

    # A stay ends one, two or three hours into its last window; the others go on unobserved.
    last = course.groupby("patient").tail(1)
    ended = (last["died"] | last["discharged"]).to_numpy()
    remainder = np.where(ended, 60 * rng.integers(1, STEP_HOURS, n), rng.integers(300, 6000, n))
    onset = np.datetime64("2110-01-01T00:00", "us") + minutes(60 * rng.integers(0, 24 * 365 * 80, n))
    stays = pd.DataFrame(
        {
            "subject_id": 10_001 + np.arange(n),
            "hadm_id": 1_000_001 + np.arange(n),
            "icustay_id": 2_000_001 + np.arange(n),
            "metavision": rng.random(n) < 0.5,
            "exclusion": exclusion,
            "type": ward.types,
            "age": np.where(exclusion == "child", CHILD_AGE, ward.age).astype(int),
            "male": ward.male,
            "onset": onset,
            "intime": onset - minutes(rng.integers(120, 230, n)),
            "outtime": onset + minutes(last["step"].to_numpy() * STEP_MINUTES + remainder),
            "died": last["died"].to_numpy(),
        }
    )
    if hospital.whole_stays:  # drawn last, so that the charted hours are the same either way
        going_on = ~ended & (exclusion == "")
        hours, died = usual_ends(ward, going_on)
        stays["outtime"] = stays["outtime"].mask(going_on, onset + minutes(60 * hours))
        stays["died"] |= died
    shared = stays[["subject_id", "hadm_id", "icustay_id", "metavision", "exclusion"]].iloc[patient]
    course = pd.concat([shared.reset_index(drop=True), course], axis=1)
    course["time"] = onset[patient] + minutes(course["step"] * STEP_MINUTES)
    course["window_minutes"] = np.where(
        course["died"] | course["discharged"], remainder[patient], STEP_MINUTES
    )
    return Stays(stays, course)
