"""A log in few numbers per row: the reward, the next state's worth, and what the state leaves of them.

The pilot's tests look at these, since whatever moves neither cannot move a value.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import chdtrc

from unseen.arrays import Floats, Ints
from unseen.evaluation.estimand import Estimand
from unseen.evaluation.features.encoding import StateEncoder, StateFeatures
from unseen.evaluation.learners.linear import regress, residuals, ridge_penalties
from unseen.evaluation.logs import recorded, rewards
from unseen.evaluation.numerics import NO_SPREAD, cross_product, inverse_root, one_hot, totals_by
from unseen.transitions import IncompleteRows, Transitions

TYPICAL = Estimand(0.9)
"""The pilot knows no question. The discount only weighs the next state's columns against each other."""
VALUE_RIDGE = 3.0
"""In rows' worth: enough to keep a rare level's value finite."""
ROUNDING = 1e-6
"""Residuals below this share of their target's size are left by the solver, and mean nothing."""


@dataclass(frozen=True, eq=False)
class LogSummary:
    encoder: StateEncoder
    design: Floats
    value: Floats
    """The coefficients of a linear V under usual care."""
    outcomes: Floats
    """(2, rows): the reward, and γ·V(S′)."""
    surprises: Floats
    """What the state and the record leave of the outcomes, standardised."""
    record_surprises: Floats
    """What the state leaves of each record but the first."""

    @classmethod
    def of(cls, log: Transitions, features: StateFeatures) -> "LogSummary":
        encoder = StateEncoder.fit(features, log.state)
        design, later = encoder.design(log.state), encoder.design(log.next_state)
        later[:, log.terminal] = 0
        value = usual_care_value(log, design, later, TYPICAL)
        outcomes = np.array(
            [rewards(log), TYPICAL.gamma * value @ later + TYPICAL.after_end(log.terminal_reward)]
        )
        del later
        record = one_hot(recorded(log), log.n_actions)[1:]
        surprises = standardised(within_records(log, design, outcomes), beside=outcomes)
        return cls(encoder, design, value, outcomes, surprises, residuals(design, record))

    def outcomes_of(self, rows: IncompleteRows) -> Floats:
        """As ``outcomes``. A missing next state is taken for an average one."""
        assert rows.reward is not None
        onward = TYPICAL.gamma * self.value @ self.encoder.design(rows.next_state) * ~rows.terminal
        return np.array([rows.reward, onward + TYPICAL.after_end(rows.terminal_reward)])


def usual_care_value(log: Transitions, now: Floats, later: Floats, estimand: Estimand) -> Floats:
    """Least-squares temporal differences. ``later`` is the next states' design, and zero after an end."""
    ones, ridge = np.ones(len(log)), np.diag(ridge_penalties(len(now), VALUE_RIDGE))
    system = cross_product(now, ones, now) - estimand.gamma * cross_product(now, ones, later) + ridge
    return np.linalg.solve(system, now @ estimand.known_return(log))


def within_records(log: Transitions, design: Floats, targets: Floats) -> Floats:
    """The residuals of a regression on the design, one for each recorded action."""
    record = one_hot(recorded(log), log.n_actions)
    fits = regress(design, targets, record)
    return np.asarray(targets - sum(flags * (fit @ design) for flags, fit in zip(record, fits, strict=True)))


def standardised(left: Floats, beside: Floats) -> Floats:
    """Residuals at unit variance, or zero where nothing is left of the targets ``beside`` them."""
    spread = left.std(axis=1, keepdims=True)
    is_real = spread > ROUNDING * np.sqrt((beside**2).mean(axis=1, keepdims=True))
    return np.asarray(left * is_real / (spread + NO_SPREAD))


def zero_mean_p_value(terms: Floats, subject: Ints) -> float:
    """That every row of ``terms`` has mean zero: a score test, clustered by subject."""
    sums = totals_by(subject, terms, int(subject.max()) + 1)
    root = inverse_root(sums @ sums.T)
    degrees = int(np.linalg.matrix_rank(root)) if len(root) else 0
    return float(chdtrc(degrees, ((root @ sums.sum(axis=1)) ** 2).sum())) if degrees else 1.0
