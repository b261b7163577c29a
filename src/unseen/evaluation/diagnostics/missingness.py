"""Are steps missing because of what happened in them?"""

from collections.abc import Iterator

import numpy as np

from unseen.evaluation.diagnostics.score_tests import presence_p_value
from unseen.evaluation.diagnostics.verdict import CheckResult, judge
from unseen.evaluation.followed import FollowedLog
from unseen.evaluation.learners.summary import LogSummary
from unseen.evaluation.nuisances.missingness import NO_NEXT, Comparison, unmatched_steps
from unseen.evaluation.stops import ENDS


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
