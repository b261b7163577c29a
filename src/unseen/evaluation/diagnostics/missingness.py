"""Are steps missing because of what happened in them?"""

from collections.abc import Iterator

import numpy as np

from unseen.evaluation.diagnostics.score_tests import presence_p_value
from unseen.evaluation.diagnostics.verdict import CheckResult, judge
from unseen.evaluation.followed import FollowedLog
from unseen.evaluation.inference import Estimate
from unseen.evaluation.learners.linear import regress
from unseen.evaluation.learners.summary import LogSummary
from unseen.evaluation.logs import recorded, rewards
from unseen.evaluation.nuisances.missingness import NO_NEXT, Comparison, unmatched_steps
from unseen.evaluation.numerics import TINY, one_hot
from unseen.evaluation.stops import ENDS
from unseen.trials import ELAPSED


def missingness_check(log: FollowedLog, summary: LogSummary, is_exact: bool) -> CheckResult:
    assert log.incomplete is not None
    p_values = []
    for own in Comparison.each(log, summary, is_exact, unmatched_steps(log)):
        given, ended, outcomes = own.stacked
        subject = np.append(log.subject[own.complete], log.incomplete.subject[own.missing])
        if own.kind & NO_NEXT:  # that an end never lacks its next state is no surprise
            p_values.append(presence_p_value(own.is_complete, outcomes, np.vstack([given, ended]), subject))
        else:
            p_values.append(presence_p_value(own.is_complete, np.vstack([ended, outcomes]), given, subject))
    return judge(
        "losses.outcome",
        "p-value of steps being incomplete whatever happened in them",
        min(1.0, min(p_values) * len(p_values)),
        passed="Incomplete steps turned out as the complete ones did, as far as they show.",
        failed="Whether a step is complete depends on what happened in it. The complete ones are weighted "
        "for that, which is right only if the loss does not also depend on what is missing.",
        advice="Recover the missing actions or rewards, above all in the steps that end an episode.",
    )


def follow_up_checks(log: FollowedLog) -> Iterator[CheckResult]:
    """Where the rows leave it open how episodes stopped, or who was at risk."""
    if log.outcome is not None:
        yield judge(
            "losses.unclear_stops",
            "share of episodes that stop early with their outcome, or without it, whichever is less",
            log.unclear_stops,
            passed="It is clear which early stops are ends and which are losses.",
            failed="Some episodes stop early with their outcome and some without. The second kind is taken "
            "as censored, and so as like those who stayed. That is wrong if they had ended as the first did.",
            advice="Flag every true end, such as a discharge, as terminal, also where the outcome is lost.",
        )
    if (log.stop == ENDS).any() and log.incomplete is not None:
        last_steps = np.zeros(len(log.initial_state))
        for rows in (log, log.incomplete):
            np.maximum.at(last_steps, rows.episode, rows.step + 1)
        yield judge(
            "losses.skipped_steps",
            "share of the steps before an episode's last row that have no row",
            1 - (len(log) + len(log.incomplete)) / last_steps.sum(),
            passed="Episodes have a row for nearly every step until they stop.",
            failed="Steps that were survived have no row. If a step that ends an episode always has one, "
            "ends seem too common.",
            advice="Give every step a row, with an empty action if it is unknown, or set a period.",
        )


def trend_beyond_the_log(log: FollowedLog, summary: LogSummary) -> float:
    """What a value would gain if the reward's trend with the log's clock went on in the trials that outlast
    it, and nobody's episode ended. Q takes those steps to be like the log's last."""
    clock = log.state[ELAPSED].to_numpy(dtype=float)
    design = summary.encoder.design(log.state.assign(**{ELAPSED: clock.max()}))
    design = np.vstack([design, one_hot(recorded(log), log.n_actions)[1:], clock])
    weights = log.has_reward * log.fitting_weights[log.episode]
    return log.overrun * float(regress(design, rewards(log)[None], weights[None])[0, 0, -1])


def trend_check(policy: str, found: Estimate, gain: float, is_risk: bool) -> CheckResult:
    """A higher hazard acts only on those who would have had no event."""
    return judge(
        "losses.trend",
        "standard errors by which the value would move if the trend went on beyond the log",
        abs(gain) * (1 - is_risk * np.clip(found.value, 0, 1)) / (found.se + TINY),
        passed="The outcome changes too little over time for the trials that outlast the log to matter.",
        failed="Some trials outlast the log, and count as if later steps were like its last. But the outcome "
        f"changes over time, so the value of '{policy}' rests on that.",
        advice="Leave out the late trials with an eligibility rule on `step`, or shorten the horizon.",
    )
