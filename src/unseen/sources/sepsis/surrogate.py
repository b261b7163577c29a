"""From steps to transitions: what counts as the action, how it is recorded, and what it costs."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from unseen.arrays import Floats, Ints
from unseen.errors import InputError
from unseen.sources.sepsis.settings import SurrogateSettings
from unseen.sources.sepsis.variables import CHARTED, DEATHS, FROM_THE_RECORD, MEASUREMENTS
from unseen.transitions import Transitions

BEFORE_TIME_ZERO = "before time zero"
NO_INPUT_CHART = "in a stay with no input charted, so that its fluid is unknown"
ONLY_CLOSING = "time zero comes only when the study's last window has closed"


def dose_level(steps: pd.DataFrame, column: str, settings: SurrogateSettings) -> Ints:
    """How many cut points the volume exceeds. A window that was cut short is judged by its rate."""
    whole_window = (steps[column] * steps["step_hours"] / steps["window_hours"]).round(2)
    return np.asarray(np.searchsorted(settings.cut_points, whole_window, side="left"))


def second_record(steps: pd.DataFrame, settings: SurrogateSettings) -> "pd.Series[int]":
    """The action by the database's second record, and missing where that says nothing."""
    column = f"{settings.dose_column}_second_record"
    if not settings.second_record or column not in steps:
        return pd.Series(pd.NA, steps.index, dtype="Int64")
    return pd.Series(dose_level(steps, column, settings), steps.index, "Int64").where(steps[column].notna())


def select_steps(steps: pd.DataFrame, settings: SurrogateSettings) -> tuple[pd.DataFrame, dict[str, int]]:
    """The steps to fit, with the point that closes each stay's last window, and a count of the others."""
    early = ~steps["eligible"] & (not settings.before_time_zero)
    has_decision = (steps["decision"] & ~early).groupby(steps["icustay_id"]).transform("any")
    reasons = {
        BEFORE_TIME_ZERO: early,
        ONLY_CLOSING: ~has_decision,
        NO_INPUT_CHART: ~steps["inputs_charted"] & settings.require_input_chart,
    }
    keep, left_out = pd.Series(True, index=steps.index), {}
    for reason, rows in reasons.items():
        if count := int((rows & keep).sum()):
            left_out[reason] = count
        keep &= ~rows
    if not keep.any():
        causes = "; ".join(f"{count:,} {reason}" for reason, count in left_out.items())
        raise InputError(
            f"The cohort has no step to fit ({causes}). Check the tables and the cohort settings."
        )
    return steps[keep].sort_values(["subject_id", "icustay_id", "time"], ignore_index=True), left_out


def build_transitions(
    steps: pd.DataFrame, settings: SurrogateSettings, *, finished: bool = False
) -> Transitions:
    """The log that the estimators see.

    With ``finished``, the same rows and states carry the finished chart's action, whatever the mode: the
    reference that an estimate from a faulty record is compared with.
    """
    steps, left_out = select_steps(steps, settings)
    flips, checks = np.random.default_rng(settings.seed).spawn(2)
    final = dose_level(steps, settings.dose_column, settings)
    suffix = "_as_charted" if settings.mode == "as_charted" else ""
    state = pd.DataFrame(
        {name: steps[name + suffix * (name in CHARTED)] for name in settings.state}, dtype=float
    )
    recorded = dose_level(steps, settings.dose_column + suffix, settings)
    if settings.mode == "flip":
        recorded = _flip(final, settings, flips)
        for name, shift in _earlier_fluid_shifts(steps, final, recorded, settings, flips).items():
            if name in state:
                state[name] = (state[name] + shift).clip(lower=0).round(2)

    ends = steps["terminal"] & steps["decision"]
    proxies = {f"window_{name}": steps[f"window_{name}"] for name in settings.proxies}
    if settings.proxy_values == "carried_forward":
        following = steps.groupby("icustay_id")[list(settings.proxies)].shift(-1)
        proxies = {
            f"latest_{name}": steps[f"window_{name}"].fillna(following[name].mask(ends, steps[name]))
            for name in settings.proxies
        }
    measured = {
        f"window_{name}_measured": steps[f"window_{name}"].notna().astype(float)
        for name in MEASUREMENTS
        if name in settings.state or name in settings.proxies
    }
    checked = (checks.random(len(steps)) < settings.checked_share) & (not finished)
    second = second_record(steps, settings)
    # The outcome always comes from the finished chart, so that every mode estimates the same cost.
    costs = _sofa_costs(steps, ends, settings) if settings.outcome == "sofa" else _deaths(steps, settings)
    frame = state.assign(
        **{name: steps[name] for name in ("subject_id", "icustay_id", "time")},
        **proxies,
        **measured,
        action=final if finished else recorded,
        validated_action=pd.Series(final, dtype="Int64").where(checked),
        second_record=second,
        terminal=ends,
        **costs,
    )
    if settings.outcome != "sofa":
        frame = frame[steps["decision"]]  # with an outcome, a stay's last row is a decision too
    roles: dict[str, Any] = {role: role for role in costs}
    log = Transitions.from_frame(
        frame,
        subject="subject_id",
        episode="icustay_id",
        time="time",
        state=settings.state,
        action="action",
        actions=settings.actions,
        terminal="terminal",
        proxies=list(proxies),
        validated_action="validated_action" if checked.any() else None,
        validation_chance=settings.checked_share if checked.any() else None,
        second_record="second_record" if second[steps["decision"]].notna().any() and not finished else None,
        record_derived=[name for name in settings.state if name in FROM_THE_RECORD[settings.treatment]],
        measured=list(measured),
        eligibility=settings.eligibility,
        time_zero=settings.time_zero,
        **roles,
    )
    return replace(log, left_out=left_out | log.left_out)


def _sofa_costs(steps: pd.DataFrame, ends: "pd.Series[bool]", settings: SurrogateSettings) -> dict[str, Any]:
    """SOFA scores a vasopressor's dose, so as the cost of giving one it would only count the treatment."""
    # Steps that were stored without `sofa_outcome` have the same score as `sofa`.
    whole = "sofa_outcome" if "sofa_outcome" in steps else "sofa"
    sofa = steps[whole if settings.treatment == "fluid" else "sofa_without_drugs"].astype(float)
    end_cost = pd.Series(np.where(steps["died"], settings.death_cost, settings.discharge_cost), dtype=float)
    if settings.reward == "next_sofa":
        sofa = sofa.groupby(steps["icustay_id"]).shift(-1).mask(ends, end_cost)
    return {"reward": sofa, "terminal_reward": end_cost}


def _deaths(steps: pd.DataFrame, settings: SurrogateSettings) -> dict[str, Any]:
    column, name = DEATHS[settings.outcome]
    if steps[column].isna().all():
        raise InputError(
            f"The table of patients has no date of death in its column 'dod', so {name} is unknown. "
            "Use a release that has them, or set surrogate.outcome to death_in_hospital."
        )
    return {"outcome": steps[column].astype(float)}


def _flip(final: Ints, settings: SurrogateSettings, random: np.random.Generator) -> Ints:
    """One level too low at the miss rate, and one too high at the false-record rate, within the levels."""
    draw = random.random(len(final))
    recorded = final - (draw < settings.miss_rate) + (draw >= 1 - settings.false_record_rate)
    return np.asarray(np.clip(recorded, 0, len(settings.cut_points)))


def _earlier_fluid_shifts(
    steps: pd.DataFrame, final: Ints, recorded: Ints, settings: SurrogateSettings, random: np.random.Generator
) -> dict[str, Floats]:
    """What the flips add to the earlier fluid in later states, which would else give the true action away.

    A flipped window takes the volume of a random whole window of its recorded level.
    """
    volume = steps["fluid_ml"].to_numpy()
    change, whole = np.zeros(len(steps)), ~steps["terminal"].to_numpy()
    for level, lowest in enumerate((0.0, *(cut + 1 for cut in settings.cut_points))):
        flipped, donors = (recorded == level) & (final != level), volume[(final == level) & whole]
        change[flipped] = random.choice(donors if len(donors) else [lowest], flipped.sum()) - volume[flipped]
    by_stay = pd.Series(change).groupby(steps["icustay_id"])
    lags = range(1, 24 // int(steps["step_hours"].iloc[0]) + 1)
    earlier = np.array([by_stay.shift(lag, fill_value=0.0) for lag in lags])
    return {"fluid_previous": earlier[0], "fluid_24h": earlier.sum(axis=0)}
