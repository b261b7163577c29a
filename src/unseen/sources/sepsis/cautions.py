"""What a sepsis cohort cannot support, said beside the answer."""

import math

import pandas as pd

# Two-sided 5% test with 80% power: a difference must be 1.96 + 0.84 standard errors.
DETECTABLE_ERRORS = 2.8
# Trials of fluid in sepsis look for differences in mortality of 5 to 10 percentage points.
PLAUSIBLE_EFFECT = 0.1
LEAST_RISK = 0.1  # so that a cohort with hardly any deaths does not look precise
ALL_DIED = (
    "Every patient in these tables has a date of death, as in the MIMIC-III demo, which was drawn from "
    "patients who died. Risks of death here say nothing about other patients."
)


def too_few_for_deaths(stays: pd.DataFrame, column: str) -> list[str]:
    """Compares the cohort with the best case: as many patients, randomised to two policies in equal parts."""
    patients = stays["subject_id"].nunique()
    risk = min(max(float(stays[column].mean()), LEAST_RISK), 1 - LEAST_RISK)
    detectable = DETECTABLE_ERRORS * math.sqrt(4 * risk * (1 - risk) / patients)
    if not detectable > PLAUSIBLE_EFFECT:
        return []
    points = min(5 * round(20 * detectable), 100)
    return [
        "The patients are too few to compare policies by death. Even a randomised trial of as many "
        f"could reliably detect only a difference of about {points} percentage points. These data show that "
        "the study runs, and cannot say which policy is better."
    ]
