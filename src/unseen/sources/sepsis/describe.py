"""The sepsis study in words and aggregates, for the report. No patient's row goes in here."""

from dataclasses import replace

import pandas as pd

from unseen.description import AttritionStep, LeftOut, MeasuredErrors, StudyDescription
from unseen.disclosure import Group, Units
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
    cautions, table = [], _cohort_counts(stays, windows, settings)
    if second:
        table[f"Windows that {second} covers"] = _split(windows, covered)
    elif has_second_record(release, settings) and not exact:
        cautions.append(f"{release.second_record} covers no step, so no error rates can be learned from it.")
    treatment = TREATMENTS[settings.treatment]
    outcome, asked = "SOFA score", "What SOFA score"
    if settings.outcome != "sofa":
        column, death = DEATHS[settings.outcome]
        outcome, asked = death, f"What risk of {death}"
        table[f"Stays with {death}"] = _split(stays, stays[column].dropna().astype(bool))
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
        # With eligibility rules, these stays and windows need not be in the study.
        cohort={} if settings.selects_steps else _medians(stays, windows),
        cohort_counts={} if settings.selects_steps else table,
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
    stays = Units(
        found.cohort["subject_id"].value_counts()
    )  # the others are taken to come back no more often
    return tuple(
        AttritionStep(str(rule), int(removed), int(remaining), stays.group(int(removed)).subjects)
        for rule, removed, remaining in (
            *rules,
            ("With a decision from time zero on", septic - timely, timely),
            ("With a chart of inputs", timely - fitted, fitted),
        )
    )


def late_charting(windows: pd.DataFrame, settings: SurrogateSettings) -> tuple[MeasuredErrors, ...]:
    """By charting system: how the chart at the end of each whole window differs from the finished one."""
    errors = []
    for system, rows in windows[windows["window_hours"] == windows["step_hours"]].groupby("system"):
        treated = _is_dosed(rows, settings.dose_column, settings)
        charted = _is_dosed(rows, f"{settings.dose_column}_as_charted", settings)
        missed, noted = _split(rows, ~charted[treated])
        invented, blank = _split(rows, charted[~treated])
        errors.append(
            MeasuredErrors(
                label=f"Late charting, {SYSTEMS.get(str(system), str(system))}",
                missed=missed.size,
                treated=missed.size + noted.size,
                invented=invented.size,
                untreated=invented.size + blank.size,
                subjects=(missed.subjects, noted.subjects, invented.subjects, blank.subjects),
            )
        )
    return tuple(errors)


def _is_dosed(windows: pd.DataFrame, column: str, settings: SurrogateSettings) -> "pd.Series[bool]":
    return pd.Series(dose_level(windows, column, settings) > 0, windows.index)


def _split(table: pd.DataFrame, flags: "pd.Series[bool]") -> tuple[Group, Group]:
    """Those of the table's rows that have a flag: where it is true, and where it is false."""
    patients, is_true = table["subject_id"].loc[flags.index], flags.to_numpy(dtype=bool)
    return Group.of(patients[is_true].tolist()), Group.of(patients[~is_true].tolist())


def _medians(stays: pd.DataFrame, windows: pd.DataFrame) -> dict[str, str]:
    columns = {
        "Days in the ICU": (stays["end_time"] - stays["intime"]).dt.total_seconds() / 86400,
        "Fluid per window (ml)": windows["fluid_ml"],
    }
    return {
        f"{name}, median [quartiles]": "{:,.1f} [{:,.1f}, {:,.1f}]".format(
            *values.quantile([0.5, 0.25, 0.75])
        )
        for name, values in columns.items()
    }


def _cohort_counts(
    stays: pd.DataFrame, windows: pd.DataFrame, settings: SurrogateSettings
) -> dict[str, tuple[Group, Group]]:
    of_stays = {
        "that ended in death": stays["died_in_icu"],
        "followed by death soon after leaving the ICU": stays["died_soon_after"],
        "in an admission that ended in death": stays["died_in_hospital"],
    }
    if (in_carevue := stays["system"] == "carevue").any():
        of_stays["charted in CareVue"] = in_carevue
    of_windows = {
        "that ended in death": windows["died"],
        "that ended in discharge": windows["terminal"] & ~windows["died"],
        "with a dose in the finished chart": _is_dosed(windows, settings.dose_column, settings),
    }
    for name in settings.proxies:
        of_windows[f"with a fresh value: {MEASUREMENTS[name]}"] = windows[f"window_{name}"].notna()
    return {f"Stays {label}": _split(stays, flags) for label, flags in of_stays.items()} | {
        f"Windows {label}": _split(windows, flags) for label, flags in of_windows.items()
    }
