"""True policy values, by rolling the hospital out from time zero. No estimator may import this module.

A rollout is not stopped by a drawn death or discharge. It carries the chance w that the patient is still
there, and collects each end's cost times its chance, which leaves the mean alone and shrinks the noise:

    G = Σₜ γᵗ wₜ [ (P(death)·c_death + P(discharge)·c_discharge) / (1 − γ) + P(neither)·SOFAₜ₊₁ ].
"""

import warnings
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import pandas as pd

from unseen.arrays import Floats
from unseen.errors import InputError
from unseen.evaluation.results import USUAL_CARE
from unseen.expression import TYPE_VARIABLE
from unseen.policy import Policy
from unseen.sources.sepsis.settings import CohortSettings, SurrogateSettings
from unseen.sources.sepsis.variables import EARLIER_FLUID
from unseen.transitions import Transitions
from unseen.worlds.hospital import physiology
from unseen.worlds.hospital.settings import HospitalSettings, RolloutSettings
from unseen.worlds.hospital.stays import CHILD_AGE
from unseen.worlds.hospital.ward import BOLUS_ML, MAINTENANCE_ML, Ward, usual_course

COLUMNS = ["policy", "type", "type_name", "share", "value", "se"]
NEGLIGIBLE = 1e-5  # the discounted share of patients at which a rollout stops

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
    cohort: CohortSettings | None = None,
    surrogate: SurrogateSettings | None = None,
    rollouts: RolloutSettings | None = None,
) -> pd.DataFrame:
    """The value of each policy and of usual care, overall and per type, with its Monte Carlo error ``se``.

    The overall rows have no ``type``. A policy that names a type is told the simulator's own. What the
    simulator cannot value, such as steps of another length, is left out with a warning that says why.
    """
    tables = []
    for policy in [*policies, None]:
        try:
            _check_cohort(cohort or CohortSettings())
            tables.append(policy_value(hospital, policy, gamma, surrogate=surrogate, rollouts=rollouts))
        except NoTruthError as reason:
            name = policy.name if policy else USUAL_CARE
            warnings.warn(f"No true value for {name!r}: {reason}", stacklevel=2)
    return pd.concat(tables, ignore_index=True) if tables else pd.DataFrame(columns=COLUMNS)


def policy_value(
    hospital: HospitalSettings,
    policy: Policy | None,
    gamma: float,
    *,
    surrogate: SurrogateSettings | None = None,
    rollouts: RolloutSettings | None = None,
) -> pd.DataFrame:
    """One policy's rows of `true_values`. None stands for usual care."""
    surrogate = surrogate or SurrogateSettings()
    ward = _new_patients(hospital, rollouts or RolloutSettings())
    rule = None if policy is None else partial(_follow, policy, ward, surrogate.actions)
    return _summarise(policy.name if policy else USUAL_CARE, ward, _returns(ward, rule, gamma, surrogate))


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
    later = _returns(ward, lambda states: rule(states.reindex(columns=surrogate.state)), gamma, surrogate)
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


def _check_cohort(cohort: CohortSettings) -> None:
    """These settings change who is in the study, when it starts, or what a step and a state are."""
    usual = CohortSettings()
    free = {"hours_after", "hours_before", "min_age", "fio2_hold_hours", "default_weight_kg"}
    free |= {"vital_hold_hours", "lab_hold_hours", "ventilation_hold_hours", "vasopressor_hold_hours"}
    changed = [key for key, value in cohort if key not in free and value != getattr(usual, key)]
    if not CHILD_AGE + 1 <= cohort.min_age <= physiology.ADULT_AGES[0]:
        changed.append("min_age")
    if changed:
        raise NoTruthError(f"the simulator follows the default `cohort` setting of {', '.join(changed)}.")


def _follow(policy: Policy, ward: Ward, actions: tuple[int, ...], states: pd.DataFrame) -> Floats:
    rule = policy.expression(actions)
    if unknown := [name for name in (rule.columns if rule else ()) if name not in (*states, TYPE_VARIABLE)]:
        raise NoTruthError(f"the simulator does not keep {unknown[0]!r}.")
    return policy.probabilities(states.assign(**{TYPE_VARIABLE: ward.types}), actions)


def _bolus_chance(ward: Ward, rule: Rule | None, cut_points: tuple[float, ...]) -> Floats:
    """A policy picks a dose level. Within the level, the volume is drawn as under usual care."""
    usual = physiology.usual_care(ward.values)
    if rule is None:
        return usual
    chosen = rule(ward.states())
    in_bolus, in_maintenance = (
        np.bincount(np.digitize(volumes, cut_points, right=True), minlength=len(cut_points) + 1)
        for volumes in (BOLUS_ML, MAINTENANCE_ML)
    )
    given = in_bolus + in_maintenance > 0
    if chosen[:, ~given].any():
        raise NoTruthError("it takes a dose level that the simulated hospital never gives.")
    bolus, maintenance = np.outer(usual, in_bolus[given]), np.outer(1 - usual, in_maintenance[given])
    return np.asarray((chosen[:, given] * bolus / (bolus + maintenance)).sum(axis=1))


def _returns(ward: Ward, rule: Rule | None, gamma: float, surrogate: SurrogateSettings) -> Floats:
    if not 0 <= gamma < 1:
        raise InputError(f"gamma is {gamma}, and must be at least 0 and below 1.")
    total, weight = np.zeros(len(ward.age)), np.ones(len(ward.age))
    while weight.mean() > NEGLIGIBLE:
        before = ward.sofa
        window = ward.advance(_bolus_chance(ward, rule, surrogate.cut_points))
        staying = 1 - window.death_chance - window.discharge_chance
        ending = window.death_chance * surrogate.death_cost
        ending += window.discharge_chance * surrogate.discharge_cost
        reward = staying * ward.sofa + ending if surrogate.reward == "next_sofa" else before
        total += weight * (reward + gamma * ending / (1 - gamma))
        weight *= gamma * staying
    return total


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
