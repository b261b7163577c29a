"""Does what was set aside of a wide state matter after all?"""

from unseen.evaluation.checks.verdict import CheckResult, judge
from unseen.evaluation.features.narrowing import SetAside


def set_aside_check(set_aside: SetAside) -> CheckResult:
    return judge(
        "structure.set_aside",
        "p-value of the joint tie of what was set aside to the action and the outcome",
        set_aside.p_value,
        passed="The columns and levels that were set aside show no tie to both the action and the outcome.",
        failed="Many columns or levels are each weakly tied to both the action and the outcome, "
        "and the log has too few rows to adjust for them all.",
        advice="Summarise them in a few columns, such as a risk score, or collect more rows.",
    )
