"""True policy values, by rolling the hospital out from time zero. No estimator may import this module.

A rollout is not stopped by a drawn death or discharge. It carries the chance w that the patient is still
there, and collects each end's cost times its chance, which leaves the mean alone and shrinks the noise:

    G = Σₜ γᵗ [ wₜ·P(neither)·SOFAₜ₊₁ + Σ_{u ≤ t} wᵤ·(P(death)·c_death + P(discharge)·c_discharge)ᵤ ],

for ever or up to a horizon. The risk of death is Σₜ wₜ·P(death), with usual care after the horizon.
"""

import math
import warnings
from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np
import pandas as pd

from unseen.arrays import Floats
from unseen.errors import InputError
from unseen.evaluation.results import USUAL_CARE
from unseen.expression import STEP_VARIABLE, TYPE_VARIABLE, USUAL_VARIABLE
from unseen.policy import Policy
from unseen.sources.sepsis.settings import CohortSettings, SurrogateSettings
from unseen.sources.sepsis.variables import EARLIER_FLUID
from unseen.transitions import Transitions
from unseen.worlds.hospital import physiology
from unseen.worlds.hospital.settings import HospitalSettings, RolloutSettings
from unseen.worlds.hospital.stays import CHILD_AGE, N_DECISIONS
from unseen.worlds.hospital.ward import BOLUS_ML, LEAVING_HOURS, MAINTENANCE_ML, Ward, usual_course

COLUMNS = ["policy", "type", "type_name", "share", "value", "se"]
NEGLIGIBLE = 1e-5  # the discounted share of patients at which a rollout stops
DAYS_TO_DEATH = {"death_in_hospital": math.inf, "death_28d": 28, "death_90d": 90}
"""For each `surrogate.outcome` that is a death, the last calendar day on which one counts."""

Rule = Callable[[pd.DataFrame], Floats]
"""From one state per patient, in the order of the log's ids, to (patients, actions) probabilities."""
Controller = Callable[[Transitions], Rule]
"""Reads the patients' first steps, and returns the rule that takes over."""


class NoTruthError(InputError):
    """The question is a fair one for the estimators, but the simulator cannot answer it."""


def true_values(
    hospital: HospitalSettings,
    policies: Sequence[Policy],
    gamma: float,
    *,
    horizon: int | None = None,
    curve: bool = False,
    cohort: CohortSettings | None = None,
    surrogate: SurrogateSettings | None = None,
    rollouts: RolloutSettings | None = None,
) -> pd.DataFrame:
    """The value of each policy and of usual care, overall and per type, with its Monte Carlo error ``se``.

    The overall rows have no ``type``. With ``curve``, a sum over a horizon has further overall rows, which
    have a ``step``: the value up to and including it. If the outcome is a death, the horizon is by default
    the cohort's last step. A policy that names a type is told the simulator's own. What the simulator cannot
    value, such as steps of another length, is left out with a warning that says why.
    """
    cohort, surrogate = cohort or CohortSettings(), surrogate or SurrogateSettings()
    if horizon is None and _days_to_death(surrogate):
        horizon = _logged_steps(cohort)
    value = partial(policy_value, horizon=horizon, curve=curve, surrogate=surrogate, rollouts=rollouts)
    tables = []
    for policy in [*policies, None]:
        try:
            _check_cohort(cohort, horizon)
            tables.append(value(hospital, policy, gamma))
        except NoTruthError as reason:
            name = policy.name if policy else USUAL_CARE
            warnings.warn(f"No true value for {name!r}: {reason}", stacklevel=2)
    return pd.concat(tables, ignore_index=True) if tables else pd.DataFrame(columns=COLUMNS)


def policy_value(
    hospital: HospitalSettings,
    policy: Policy | None,
    gamma: float,
    *,
    horizon: int | None = None,
    curve: bool = False,
    surrogate: SurrogateSettings | None = None,
    rollouts: RolloutSettings | None = None,
) -> pd.DataFrame:
    """One policy's rows of `true_values`. None stands for usual care."""
    surrogate = surrogate or SurrogateSettings()
    ward = _new_patients(hospital, rollouts or RolloutSettings())
    name = policy.name if policy else USUAL_CARE
    rule = None if policy is None else partial(_follow, policy, ward, surrogate, horizon is not None)
    if days := _days_to_death(surrogate):
        if gamma != 1 or horizon is None:
            raise InputError("A death is not discounted. Give a gamma of 1, and a horizon.")
        return _summarise(name, ward, _risks(ward, rule, horizon, days, surrogate.cut_points))
    steps = []
    for total in _running_totals(ward, rule, gamma, horizon, surrogate):
        if curve and horizon:
            steps.append(_summarise(name, ward, total)[:1].assign(step=ward.step - 1))
    table = pd.concat([_summarise(name, ward, total), *steps], ignore_index=True)
    return table.astype({"step": "Int64"}) if steps else table


def controlled_value(
    hospital: HospitalSettings,
    name: str,
    controller: Controller,
    warm_up: int,
    gamma: float,
    *,
    surrogate: SurrogateSettings | None = None,
    rollouts: RolloutSettings | None = None,
) -> pd.DataFrame:
    """The value, from time zero, of ``warm_up`` steps of usual care followed by the controller's rule.

    The controller sees what an analyst would: those steps with the finished chart's errors and the proxy, for
    every patient, with ids 0, 1, 2... The rule's rows for patients who have left are ignored.
    """
    if warm_up < 1:
        raise InputError("warm_up must be at least one step. Use true_values for a policy that needs none.")
    surrogate = surrogate or SurrogateSettings()
    ward = _new_patients(hospital, rollouts or RolloutSettings())
    course = usual_course(ward, warm_up)
    log = course_log(course, surrogate)
    assert log.reward is not None
    costs = gamma**log.step * (log.reward + gamma * log.terminal_reward / (1 - gamma))
    so_far = np.bincount(log.subject, costs, log.n_subjects)
    present = np.bincount(log.subject, log.terminal, log.n_subjects) == 0
    rule = controller(log)
    [later] = _running_totals(
        ward, lambda states: rule(states.reindex(columns=surrogate.state)), gamma, None, surrogate
    )
    return _summarise(name, ward, so_far + present * gamma**warm_up * later)


def course_log(course: pd.DataFrame, surrogate: SurrogateSettings, subject: str = "patient") -> Transitions:
    """The log that the extraction would give for a course of care, from the finished chart."""
    ended = course["died"] | course["discharged"]
    end_cost = np.where(course["died"], surrogate.death_cost, surrogate.discharge_cost)
    next_sofa = course.groupby(subject)["sofa"].shift(-1).mask(ended, end_cost)
    proxies = [f"window_{name}" for name in surrogate.proxies]
    frame = course.reindex(columns=[subject, "step", *surrogate.state, *proxies]).assign(
        action=np.digitize(course["fluid_ml"].fillna(0), surrogate.cut_points, right=True),
        reward=next_sofa if surrogate.reward == "next_sofa" else course["sofa"],
        ended=ended,
        end_cost=end_cost,
    )
    return Transitions.from_frame(
        frame,
        *(subject, "step", surrogate.state, "action", "reward"),
        terminal="ended",
        terminal_reward="end_cost",
        proxies=proxies,
        actions=surrogate.actions,
        record_derived=[name for name in surrogate.state if name in EARLIER_FLUID],
    )


def _new_patients(hospital: HospitalSettings, rollouts: RolloutSettings) -> Ward:
    return Ward(hospital, rollouts.n_rollouts, np.random.default_rng([rollouts.seed, 2]))


def _check_cohort(cohort: CohortSettings, horizon: int | None) -> None:
    """These settings change who is in the study, when it starts, or what a step and a state are."""
    usual = CohortSettings()
    free = {"hours_after", "hours_before", "min_age", "fio2_hold_hours", "default_weight_kg", "dated_events"}
    free |= {"vital_hold_hours", "lab_hold_hours", "ventilation_hold_hours", "vasopressor_hold_hours"}
    changed = [key for key, value in cohort if key not in free and value != getattr(usual, key)]
    if not CHILD_AGE + 1 <= cohort.min_age <= physiology.ADULT_AGES[0]:
        changed.append("min_age")
    if changed:
        raise NoTruthError(f"the simulator follows the default `cohort` setting of {', '.join(changed)}.")
    if min(horizon or 0, _logged_steps(cohort)) > N_DECISIONS:
        raise NoTruthError(f"the log's steps after the first {N_DECISIONS} were never charted.")


def _logged_steps(cohort: CohortSettings) -> int:
    return max(int(cohort.hours_after // cohort.step_hours), 1)


def _days_to_death(surrogate: SurrogateSettings) -> float | None:
    """None if policies are judged by SOFA."""
    return DAYS_TO_DEATH.get(surrogate.outcome)


def _follow(
    policy: Policy, ward: Ward, surrogate: SurrogateSettings, has_horizon: bool, states: pd.DataFrame
) -> Floats:
    actions, keywords = surrogate.actions, (TYPE_VARIABLE, STEP_VARIABLE, USUAL_VARIABLE)
    rule = policy.expression(actions)
    if unknown := [name for name in (rule.columns if rule else ()) if name not in (*states, *keywords)]:
        raise NoTruthError(f"the simulator does not keep {unknown[0]!r}.")
    usual = None
    if policy.shift(actions, states.columns):
        # The estimators shift usual care's chance given the state, which must then be the clinicians' own.
        if hidden := [name for name in physiology.seen_by_clinicians() if name not in surrogate.state]:
            raise NoTruthError(f"it follows usual care, which reads {hidden[0]!r}, and the state does not.")
        usual = _usual_doses(ward, surrogate.cut_points).sum(axis=0)
    known = {TYPE_VARIABLE: ward.types} | ({STEP_VARIABLE: ward.step} if has_horizon else {})
    return policy.probabilities(states.assign(**known), actions, usual=usual)


def _usual_doses(ward: Ward, cut_points: tuple[float, ...]) -> Floats:
    """(2, patients, levels): usual care's chance of each dose level by a bolus, and by maintenance."""
    usual = physiology.usual_care(ward.values)
    in_bolus, in_maintenance = (
        np.bincount(np.digitize(volumes, cut_points, right=True), minlength=len(cut_points) + 1)
        / len(volumes)
        for volumes in (BOLUS_ML, MAINTENANCE_ML)
    )
    return np.stack([np.outer(usual, in_bolus), np.outer(1 - usual, in_maintenance)])


def _bolus_chance(ward: Ward, rule: Rule | None, cut_points: tuple[float, ...]) -> Floats:
    """A policy picks a dose level. Within the level, the volume is drawn as under usual care."""
    if rule is None:
        return physiology.usual_care(ward.values)
    chosen, doses = rule(ward.states()), _usual_doses(ward, cut_points)
    given = doses.any(axis=(0, 1))
    if chosen[:, ~given].any():
        raise NoTruthError("it takes a dose level that the simulated hospital never gives.")
    bolus, maintenance = doses[:, :, given]
    return np.asarray((chosen[:, given] * bolus / (bolus + maintenance)).sum(axis=1))


def _running_totals(
    ward: Ward, rule: Rule | None, gamma: float, horizon: int | None, surrogate: SurrogateSettings
) -> Iterator[Floats]:
    """Each patient's cost up to each step of the horizon. Without one, only the cost for ever."""
    if not (0 <= gamma < 1 or (gamma == 1 and horizon)):
        raise InputError(f"gamma is {gamma}, and must be at least 0 and below 1, or 1 with a horizon.")
    total, of_ended, present = np.zeros(len(ward.age)), np.zeros(len(ward.age)), np.ones(len(ward.age))
    step = 0
    while step < horizon if horizon else gamma**step * present.mean() > NEGLIGIBLE:
        before = ward.sofa
        window = ward.advance(_bolus_chance(ward, rule, surrogate.cut_points))
        staying = 1 - window.death_chance - window.discharge_chance
        ending = window.death_chance * surrogate.death_cost
        ending += window.discharge_chance * surrogate.discharge_cost
        reward = staying * ward.sofa + ending if surrogate.reward == "next_sofa" else before
        total = total + gamma**step * (present * reward + of_ended)
        of_ended += present * ending
        present *= staying
        step += 1
        if horizon:
            yield total
    if not horizon:
        yield total + gamma**step * of_ended / (1 - gamma)


def _risks(ward: Ward, rule: Rule | None, horizon: int, days: float, cut_points: tuple[float, ...]) -> Floats:
    """Each patient's chance of a death that the tables would show, and that falls within the days."""
    risk, present = np.zeros(len(ward.age)), np.ones(len(ward.age))
    while present.mean() > NEGLIGIBLE and (ward.hospital.whole_stays or ward.step < N_DECISIONS):
        counted = _share_within(days, ward.step)
        window = ward.advance(_bolus_chance(ward, rule if ward.step < horizon else None, cut_points))
        risk += counted * present * window.death_chance
        present *= 1 - window.death_chance - window.discharge_chance
    return risk


def _share_within(days: float, step: int) -> float:
    """Of the deaths in a step. The extraction counts calendar days, and time zero is at any whole hour."""
    hours = np.add.outer(np.arange(24), step * physiology.STEP_HOURS + LEAVING_HOURS)
    return float((hours // 24 <= days).mean())


def _summarise(name: str, ward: Ward, returns: Floats) -> pd.DataFrame:
    groups: list[tuple[int | None, str, Floats]] = [(None, "all", returns)]
    groups += [
        (int(kind), physiology.TYPES[kind].name, returns[ward.types == kind])
        for kind in np.unique(ward.types)
    ]
    rows = [
        (name, kind, label, len(part) / len(returns), part.mean(), part.std(ddof=1) / np.sqrt(len(part)))
        for kind, label, part in groups
    ]
    return pd.DataFrame(rows, columns=COLUMNS).astype({"type": "Int64"})
