"""The sepsis study in words and aggregates, for the report. No patient's row goes in here."""

from dataclasses import replace

import pandas as pd

from unseen.description import AttritionStep, LeftOut, MeasuredErrors, StudyDescription
from unseen.sources.sepsis.cautions import ALL_DIED, too_few_for_deaths
from unseen.sources.sepsis.data_check import DataCheck
from unseen.sources.sepsis.extract import Extraction
from unseen.sources.sepsis.protocol import protocol
from unseen.sources.sepsis.question import has_second_record
from unseen.sources.sepsis.release import Release
from unseen.sources.sepsis.settings import CohortSettings, SurrogateSettings
from unseen.sources.sepsis.surrogate import dose_level, second_record, select_steps
from unseen.sources.sepsis.variables import DEATHS, MEASUREMENTS, STATE_COLUMNS

SYSTEMS = {"carevue": "CareVue", "metavision": "MetaVision"}
TREATMENTS = {"fluid": "IV fluid", "vasopressor": "vasopressors"}
SIMULATED = "The hospital is simulated: no row describes a real patient."
LATE_CHARTING = (
    "Late charting is measured against the finished chart. How far that chart is from what the patient "
    "received cannot be measured from it."
)
ONE_NURSE = (
    "One nurse writes both the chart and {name}, so their errors need not be independent. Rates that are "
    "learned from the two may be too low."
)


def describe(
    release: Release,
    found: Extraction,
    check: DataCheck,
    cohort_settings: CohortSettings,
    settings: SurrogateSettings,
    *,
    horizon: int | None = None,
    simulated: bool = False,
    exact: bool = False,
) -> StudyDescription:
    """With an ``exact`` record, its errors are left unsaid."""
    selected, left_out = select_steps(found.steps, settings)
    windows = selected[selected["decision"]]
    if horizon:
        windows = windows.groupby("icustay_id").head(horizon)
    stays = found.cohort[found.cohort["icustay_id"].isin(windows["icustay_id"])]
    covered = second_record(windows, settings).notna()
    second = release.second_record if covered.any() and not exact else ""
    late = not exact and not release.no_history

    notes = [LATE_CHARTING] * late + [ONE_NURSE.format(name=second)] * bool(second)
    cautions, table = [], _cohort_table(stays, windows, settings)
    if second:
        table[f"Windows that {second} covers"] = _share(covered)
    elif has_second_record(release, settings) and not exact:
        cautions.append(f"{release.second_record} covers no step, so no error rates can be learned from it.")
    treatment = TREATMENTS[settings.treatment]
    outcome, asked = "SOFA score", "What SOFA score"
    if settings.outcome != "sofa":
        column, death = DEATHS[settings.outcome]
        outcome, asked = death, f"What risk of {death}"
        table[f"Stays with {death}"] = _share(stays[column].dropna().astype(bool))
        cautions += too_few_for_deaths(stays, column) + [ALL_DIED] * check.all_died
        notes += [release.follow_up] * (settings.outcome != "death_in_hospital")
    data_check = check.for_report()
    return StudyDescription(
        title=f"{treatment[0].upper()}{treatment[1:]} in sepsis",
        question=f"{asked} would patients with sepsis have had under each policy for {treatment}?",
        outcome=outcome,
        lower_is_better=True,
        simulated=simulated,
        subject_noun="patient",
        episode_noun="ICU stay",
        treatment_noun="dose",
        treatment=treatment,
        step_length=cohort_settings.step_hours,
        time_unit="hour",
        action_names=settings.action_names,
        protocol=protocol(cohort_settings, settings, second),
        attrition=_attrition(found, len(stays), settings),
        left_out=tuple(LeftOut(reason, rows) for reason, rows in left_out.items()),
        cohort={} if settings.selects_steps else table,  # its stays and windows need not be eligible
        variable_names={name: STATE_COLUMNS[name] for name in settings.state},
        measured_errors=late_charting(windows, settings) if late else (),
        notes=(SIMULATED,) if simulated else (*notes, *release.notes),
        data_check=replace(data_check, notes=()) if simulated else data_check,
        cautions=tuple(cautions),
    )


def _attrition(found: Extraction, fitted: int, settings: SurrogateSettings) -> tuple[AttritionStep, ...]:
    rules = found.attrition[["rule", "removed", "remaining"]].to_numpy()
    septic = len(found.cohort)
    timely = septic if settings.before_time_zero else int(found.cohort["time_zero"].notna().sum())
    return (
        *(AttritionStep(str(rule), int(removed), int(remaining)) for rule, removed, remaining in rules),
        AttritionStep("With a decision from time zero on", septic - timely, timely),
        AttritionStep("With a chart of inputs", timely - fitted, fitted),
    )


def late_charting(windows: pd.DataFrame, settings: SurrogateSettings) -> tuple[MeasuredErrors, ...]:
    """By charting system: how the chart at the end of each whole window differs from the finished one."""
    errors = []
    for system, rows in windows[windows["window_hours"] == windows["step_hours"]].groupby("system"):
        treated = dose_level(rows, settings.dose_column, settings) > 0
        charted = dose_level(rows, f"{settings.dose_column}_as_charted", settings) > 0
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


def _share(flags: "pd.Series[bool]") -> str:
    return f"{flags.sum():,} of {len(flags):,} ({flags.mean():.0%})"


def _cohort_table(stays: pd.DataFrame, windows: pd.DataFrame, settings: SurrogateSettings) -> dict[str, str]:
    def spread(values: "pd.Series[float]") -> str:
        return "{:,.1f} [{:,.1f}, {:,.1f}]".format(*values.quantile([0.5, 0.25, 0.75]))

    table = {
        "Days in the ICU, median [quartiles]": spread(
            (stays["end_time"] - stays["intime"]).dt.total_seconds() / 86400
        ),
        "Stays that ended in death": _share(stays["died_in_icu"]),
        "Stays followed by death soon after leaving the ICU": _share(stays["died_soon_after"]),
        "Stays in an admission that ended in death": _share(stays["died_in_hospital"]),
        "Windows that ended in death": _share(windows["died"]),
        "Windows that ended in discharge": _share(windows["terminal"] & ~windows["died"]),
        "Windows with a dose in the finished chart": _share(
            pd.Series(dose_level(windows, settings.dose_column, settings) > 0)
        ),
        "Fluid per window (ml), median [quartiles]": spread(windows["fluid_ml"]),
    }
    if (in_carevue := stays["system"] == "carevue").any():
        table["Stays charted in CareVue"] = _share(in_carevue)
    for name in settings.proxies:
        table[f"Windows with a fresh value: {MEASUREMENTS[name]}"] = _share(windows[f"window_{name}"].notna())
    return table
