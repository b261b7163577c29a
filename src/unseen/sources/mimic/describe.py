"""The sepsis study in words and aggregates, for the report. No patient's row goes in here."""

import pandas as pd

from unseen.description import AttritionStep, LeftOut, MeasuredErrors, StudyDescription
from unseen.sources.mimic.settings import CohortSettings, SurrogateSettings
from unseen.sources.mimic.surrogate import dose_level, select_steps
from unseen.sources.mimic.variables import MEASUREMENTS, STATE_COLUMNS

SYSTEMS = {"carevue": "CareVue", "metavision": "MetaVision"}
LATE_CHARTING = (
    "Late charting is measured against the finished chart. How far that chart is from what the patient "
    "received cannot be measured from it."
)
MIMIC_NOTES = (
    "Prescriptions have dates but no times, so time zero can come before the first dose was given.",
    "The data is in the format of MIMIC-III (Johnson, Pollard and Mark, PhysioNet).",
)


def describe(
    cohort: pd.DataFrame,
    steps: pd.DataFrame,
    attrition: pd.DataFrame,
    cohort_settings: CohortSettings,
    surrogate_settings: SurrogateSettings,
    *,
    simulated: bool = False,
    exact: bool = False,
) -> StudyDescription:
    """With an ``exact`` record, late charting is left unsaid."""
    selected, left_out = select_steps(steps, surrogate_settings)
    windows = selected[selected["decision"]]
    fitted = cohort[cohort["icustay_id"].isin(windows["icustay_id"])]
    rules = [
        AttritionStep(str(r), int(n), int(m))
        for r, n, m in attrition[["rule", "removed", "remaining"]].values
    ]
    timely = len(cohort) if surrogate_settings.before_time_zero else int(cohort["time_zero"].notna().sum())
    rules.append(AttritionStep("With a decision from time zero on", len(cohort) - timely, timely))
    rules.append(AttritionStep("With a chart of inputs", timely - len(fitted), len(fitted)))
    notes = MIMIC_NOTES if exact else (LATE_CHARTING, *MIMIC_NOTES)
    return StudyDescription(
        title="IV fluid in sepsis",
        question="What SOFA score would patients with sepsis have had under each policy for IV fluid?",
        outcome="SOFA score",
        lower_is_better=True,
        simulated=simulated,
        subject_noun="patient",
        episode_noun="ICU stay",
        treatment_noun="dose",
        treatment="IV fluid",
        step_length=cohort_settings.step_hours,
        time_unit="hour",
        action_names=surrogate_settings.action_names,
        protocol=_cohort_protocol(cohort_settings, surrogate_settings) | _step_protocol(surrogate_settings),
        attrition=tuple(rules),
        left_out=tuple(LeftOut(reason, rows) for reason, rows in left_out.items()),
        cohort=_cohort_table(fitted, windows, surrogate_settings),
        variable_names={name: STATE_COLUMNS[name] for name in surrogate_settings.state},
        measured_errors=() if exact else late_charting(windows, surrogate_settings),
        notes=("The hospital is simulated: no row describes a real patient.",) if simulated else notes,
    )


def late_charting(windows: pd.DataFrame, settings: SurrogateSettings) -> tuple[MeasuredErrors, ...]:
    """By charting system: how the chart at the end of each whole window differs from the finished one."""
    errors = []
    for system, rows in windows[windows["window_hours"] == windows["step_hours"]].groupby("system"):
        treated = dose_level(rows, "fluid_ml", settings) > 0
        charted = dose_level(rows, "fluid_ml_as_charted", settings) > 0
        errors.append(
            MeasuredErrors(
                label=f"Late charting, {SYSTEMS.get(str(system), str(system))}",
                missed=int((treated & ~charted).sum()),
                treated=int(treated.sum()),
                invented=int((~treated & charted).sum()),
                untreated=int((~treated).sum()),
            )
        )
    return tuple(errors)


def _cohort_protocol(c: CohortSettings, s: SurrogateSettings) -> dict[str, str]:
    onset = "the culture's time" if c.onset == "culture" else "the earlier of culture and antibiotic"
    early = "are fitted too, although they are" if s.before_time_zero else "are not fitted, because they are"
    return {
        "Eligibility": f"ICU stays of patients aged {c.min_age:g} or more, with Sepsis-3. Infection is "
        f"suspected at a culture with an antibiotic up to {c.antibiotic_after_hours:g} h later "
        f"({c.antibiotic_after_date_hours:g} h if the culture has only a date) or up to "
        f"{c.antibiotic_before_hours:g} h earlier, in the same admission. Onset is {onset}, for the earliest "
        f"suspicion with a 24-hour SOFA of at least {c.sofa_threshold} between {c.sofa_before_hours:g} h "
        f"before and {c.sofa_after_hours:g} h after.",
        "Time zero": "The first step at which the culture, the antibiotic and the SOFA criterion have all "
        f"happened. An event with only a date counts from the {c.dated_events.replace('_of_', ' of its ')}. "
        f"Earlier steps {early} selected on the future.",
        "Steps": f"A decision every {c.step_hours} h inside the ICU stay, from {c.hours_before:g} h before "
        f"onset to {c.hours_after:g} h after. The state holds only what was measured by then. Vital signs "
        f"are carried forward for {c.vital_hold_hours:g} h, and laboratory values for "
        f"{c.lab_hold_hours:g} h.",
    }


def _step_protocol(s: SurrogateSettings) -> dict[str, str]:
    record = {
        "final": "The finished chart.",
        "as_charted": "The chart as it stood at the end of each window. The state holds only what had been "
        "entered by the decision. The outcome comes from the finished chart.",
        "flip": f"The finished chart with planted errors: {s.miss_rate:.1%} of doses are recorded one "
        f"level too low, and {s.false_record_rate:.1%} of windows below the top level one level too high.",
    }[s.mode]
    if s.checked_share:
        record += f" A random {s.checked_share:.0%} of windows are validated against the finished chart."
    values = "measured in the window" if s.proxy_values == "fresh" else "carried forward to the window's end"
    proxies = ", ".join(MEASUREMENTS[name] for name in s.proxies)
    return {
        "Action": "The volume of IV crystalloid and colloid in the window up to the next decision: "
        f"{', or '.join(s.action_names)}. Blood, nutrition and drug carriers do not count.",
        "Record": record,
        "Proxy": f"{proxies}: the last value {values}." if proxies else "None.",
        "Outcome": f"SOFA from the latest values at the {'end' if s.reward == 'next_sofa' else 'start'} "
        "of each window. Lower is better.",
        "How episodes end": f"Death costs {s.death_cost:g} at every later step, and leaving the ICU alive "
        f"costs {s.discharge_cost:g}. A window that either cuts short is judged by its rate of fluid. "
        "The end of the study's last window ends the observation, and not the episode.",
    }


def _cohort_table(stays: pd.DataFrame, windows: pd.DataFrame, settings: SurrogateSettings) -> dict[str, str]:
    def share(flags: "pd.Series[bool]") -> str:
        return f"{flags.sum():,} of {len(flags):,} ({flags.mean():.0%})"

    def spread(values: "pd.Series[float]") -> str:
        return "{:,.1f} [{:,.1f}, {:,.1f}]".format(*values.quantile([0.5, 0.25, 0.75]))

    table = {
        "Days in the ICU, median [quartiles]": spread(
            (stays["end_time"] - stays["intime"]).dt.total_seconds() / 86400
        ),
        "Stays that ended in death": share(stays["died_in_icu"]),
        "Stays in an admission that ended in death": share(stays["died_in_hospital"]),
        "Stays charted in CareVue": share(stays["system"] == "carevue"),
        "Windows that ended in death": share(windows["died"]),
        "Windows that ended in discharge": share(windows["terminal"] & ~windows["died"]),
        "Windows with a dose in the finished chart": share(
            pd.Series(dose_level(windows, "fluid_ml", settings) > 0)
        ),
        "Fluid per window (ml), median [quartiles]": spread(windows["fluid_ml"]),
    }
    for name in settings.proxies:
        table[f"Windows with a fresh value: {MEASUREMENTS[name]}"] = share(windows[f"window_{name}"].notna())
    return table
