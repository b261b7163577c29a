"""Is the propensity that the user gave the one that the log shows?"""

import numpy as np

from unseen.arrays import Floats
from unseen.evaluation.checks.verdict import CheckResult, judge
from unseen.evaluation.features.summary import LogSummary, standardised, zero_mean_p_value
from unseen.evaluation.learners.linear import residuals
from unseen.evaluation.logs import knows_propensity, recorded
from unseen.evaluation.numerics import one_hot
from unseen.transitions import Transitions


def propensity_check(log: Transitions, summary: LogSummary, is_exact: bool) -> CheckResult:
    """An exact record has the propensity for its mean. Any other has a linear function of it."""
    assert log.propensity is not None
    known = knows_propensity(log)
    record, chances = one_hot(recorded(log)[known], log.n_actions)[1:], log.propensity[known].T[1:]
    design = summary.design if known.all() else summary.design.compress(known, axis=1)
    given = np.vstack([design[:1], chances])
    state = standardised(residuals(given, design[1:]), beside=design[1:])
    left: Floats
    features: Floats
    if is_exact:
        left, features = record - chances, np.vstack([given, state])
    else:
        left, features = residuals(given, record), state
    p_values = [zero_mean_p_value(own * features, log.subject[known]) for own in left if len(features)]
    return judge(
        "overlap.propensity",
        "p-value of the given propensity predicting the record in all states",
        min([1.0, *(p_value * len(p_values) for p_value in p_values)]),
        passed="The log agrees with the given propensity.",
        failed="The actions in the log do not follow the given propensity.",
        advice="Check the propensity and the order of the actions, or leave it out to have it estimated.",
    )
