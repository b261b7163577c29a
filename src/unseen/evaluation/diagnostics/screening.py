"""Does what the default learners screened out of a wide state matter after all?"""

from dataclasses import replace

import numpy as np
from scipy.special import stdtr

from unseen.arrays import Floats, Ints
from unseen.evaluation.diagnostics.verdict import CheckResult, judge
from unseen.evaluation.followed import FollowedLog
from unseen.evaluation.learners.candidates import Candidates, flattened, outcome_targets, record_targets
from unseen.evaluation.learners.encoding import ColumnLevels, StateEncoder, StateFeatures
from unseen.evaluation.learners.linear import residuals
from unseen.evaluation.learners.scaling import choose_scale
from unseen.evaluation.learners.screening import EXPLAINED

MOST_FOLLOWED = 16
"""The test looks at the next values of so many kept features, to bound the work."""
SIGN_FLIPS = 100
"""They give the test's standard error to within 7%, which Student's distribution allows for."""


def set_aside_check(log: FollowedLog, features: StateFeatures, columns: list[ColumnLevels]) -> CheckResult:
    """Against the ``columns``, together, driving what follows while they drive or follow the action.

    Only the targets are adjusted for the kept ``features``. Adjusting the tested ones too would mix a
    subject's later states into them, and tie baseline columns to the outcome.
    """
    encoder = StateEncoder.fit(features, log.state)
    design, record = encoder.design(log.state), record_targets(log)
    following = np.where(log.terminal, np.nan, encoder.design(log.next_state)[1 : 1 + MOST_FOLLOWED])
    # What follows is taken given the record, so that an instrument is no confounder.
    later = residuals(np.vstack([design, record]), np.vstack([outcome_targets(log), following]))
    scaled = [
        own
        if own.levels
        else replace(own, scale=choose_scale(own.numbers(log.state), record, len(log), log.n_subjects))
        for own in columns
    ]
    candidates = Candidates.of(log, scaled)
    now, news = flattened(candidates.now[candidates.is_linear]), candidates.news(candidates.is_linear)
    news = flattened(news / np.sqrt((news**2).mean(axis=1, keepdims=True) + EXPLAINED))

    actions = [_JointScores(side, y, log.subject) for side in (now, news) for y in residuals(design, record)]
    outcomes = (_JointScores(now, y, log.subject) for y in later if np.mean(y**2) > EXPLAINED)
    p_values = [action.p_value(outcome) for outcome in outcomes for action in actions]
    return judge(
        "structure.set_aside",
        "p-value of the joint association of what was screened out with the action and the outcome",
        min([1.0, *(len(p_values) * p for p in p_values)]),
        passed="What was screened out shows no association with both the action and the outcome.",
        failed="Many columns or levels are each weakly associated with both the action and the outcome, "
        "and the log has too few rows to adjust for them all.",
        advice="Summarise them in a few columns, such as a risk score, or collect more rows.",
    )


class _JointScores:
    """Each feature's sum of products with one target: as observed, and with subjects' signs flipped."""

    def __init__(self, features: Floats, target: Floats, subject: Ints) -> None:
        self.by_subject = np.add.reduceat(features * target, np.unique(subject, return_index=True)[1], axis=1)
        signs = np.random.default_rng(0).choice([-1.0, 1.0], (self.by_subject.shape[1], SIGN_FLIPS))
        self.totals = np.column_stack([self.by_subject.sum(axis=1), self.by_subject @ signs])

    def p_value(self, other: "_JointScores") -> float:
        """Against the features predicting both targets, along the same or the opposite direction.

        The statistic sums the products of different subjects' scores, so many weak ties add up in it.
        """
        own = np.vdot(self.by_subject, other.by_subject)
        statistics = (self.totals * other.totals).sum(axis=0) - own
        spread = np.sqrt(np.mean(statistics[1:] ** 2)) + EXPLAINED * (1 + self.by_subject.size)
        return float(2 * stdtr(SIGN_FLIPS, -abs(statistics[0]) / spread))
