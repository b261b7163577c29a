"""True values of the policies that were learned from the hospital's log. No estimator may import this."""

from functools import partial

import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment

from unseen.arrays import Floats, Ints
from unseen.evaluation.analyses.learned_policy import PersonalisedPolicy
from unseen.evaluation.results import LEARNED_SINGLE, TYPE_KNOWN, USABLE, USUAL_CARE
from unseen.expression import TYPE_VARIABLE
from unseen.policy import parse_policy
from unseen.sources.sepsis.settings import CohortSettings, SurrogateSettings
from unseen.transitions import Transitions
from unseen.worlds.hospital.settings import HospitalSettings, RolloutSettings
from unseen.worlds.hospital.truth import COLUMNS, Rule, controlled_value, course_log, true_values
from unseen.worlds.hospital.ward import Ward, usual_course

N_TO_PAIR = 1000
"""Patients on whom the fitted types are paired with the true ones."""


def learned_values(
    hospital: HospitalSettings,
    policy: PersonalisedPolicy,
    gamma: float,
    *,
    cohort: CohortSettings | None = None,
    surrogate: SurrogateSettings | None = None,
    rollouts: RolloutSettings | None = None,
) -> pd.DataFrame:
    """As `true_values`, on new patients. What the simulator cannot value is left out.

    The upper bound is told the simulator's types, and so needs as many fitted ones. The usable policy is
    never told a type, and reads the finished chart and fresh proxies.
    """
    surrogate = surrogate or SurrogateSettings()
    state, kept = list(surrogate.state), Ward(hospital, 1, np.random.default_rng(0)).states()
    if policy.horizon is not None or any(name not in kept for name in state):
        return pd.DataFrame(columns=COLUMNS)

    def controller(first_steps: Transitions) -> Rule:
        return partial(policy.probabilities, types=policy.infer_types(first_steps))

    rules = [parse_policy(LEARNED_SINGLE, lambda states: policy.rule(-1)(states[state]).T)]
    if len(policy.shares) == hospital.n_types:
        fitted = _pair_types(hospital, policy, surrogate)

        def told(states: pd.DataFrame) -> Floats:
            return policy.probabilities(states[state], fitted[states[TYPE_VARIABLE].to_numpy(dtype=np.int64)])

        rules.append(parse_policy(TYPE_KNOWN, told))
    table = true_values(hospital, rules, gamma, cohort=cohort, surrogate=surrogate, rollouts=rollouts)
    table = table[table["policy"] != USUAL_CARE]
    if table.empty or (surrogate.mode, surrogate.proxy_values) != ("final", "fresh"):
        return table
    usable = controlled_value(
        hospital, USABLE, controller, policy.warm_up, gamma, surrogate=surrogate, rollouts=rollouts
    )
    return pd.concat([table, usable], ignore_index=True)


def _pair_types(hospital: HospitalSettings, policy: PersonalisedPolicy, surrogate: SurrogateSettings) -> Ints:
    """For each of the simulator's types, the fitted one that its new patients are taken for."""
    ward = Ward(hospital, N_TO_PAIR, np.random.default_rng(0))
    inferred = policy.infer_types(course_log(usual_course(ward, policy.warm_up), surrogate))
    counts = np.zeros((hospital.n_types, hospital.n_types))
    np.add.at(counts, (ward.types, inferred), 1)
    return np.asarray(linear_sum_assignment(counts, maximize=True)[1])
