"""Were steps lost because of what happened in them?"""

from unseen.evaluation.checks.verdict import CheckResult, judge
from unseen.evaluation.features.losses import Losses


def losses_check(losses: Losses) -> CheckResult:
    return judge(
        "losses.outcome",
        "p-value of steps being incomplete whatever happened in them",
        losses.doubt,
        passed="Incomplete steps turned out as the complete ones did, as far as they show.",
        failed="Whether a step is complete depends on what happened in it. The complete ones are weighted "
        "for that, which is right only if the loss does not also depend on what is missing.",
        advice="Recover the missing actions or rewards, above all in the steps that end an episode.",
    )
