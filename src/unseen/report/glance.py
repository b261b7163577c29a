"""What stands beside the answer on the first screen: the checks at a glance, and what else to know."""

from unseen.evaluation.diagnostics.thresholds import check_name
from unseen.evaluation.results import VERDICTS
from unseen.report.comparisons import leading_estimator, main_reason
from unseen.report.study import Study
from unseen.report.wording import listed, quoted
from unseen.transitions.action_labels import is_number


def statuses(study: Study) -> list[tuple[str, str]]:
    """(label, worst status) for each check that binds the leading estimates of the policies in the answer."""
    table = study.checks_on(leading_estimator(study))
    found = []
    table = table[table["policy"].isin(["", *study.compared])]
    for check, rows in table.groupby(table["id"].map(check_name), sort=False):
        worst = max(rows["status"], key=VERDICTS.index)
        policies = list(rows.loc[rows["status"] == worst, "policy"].unique())
        some = "" if "" in policies or len(policies) == len(study.compared) else f" for {listed(policies, 2)}"
        found.append((f"{check} ✓" if worst == "supported" else f"{check}: {worst}{some}", worst))
    return found


def pointers(study: Study) -> list[tuple[str, str]]:
    """(section, sentence) for findings further down that bear on the answer."""
    leading, lines = leading_estimator(study), [("participants", text) for text in study.description.cautions]
    if (check := study.description.data_check) and check.warnings:
        more = f" There are {len(check.warnings)} such warnings." * (len(check.warnings) > 1)
        lines.append(("data", f"Not all of the data could be read. {check.warnings[0]}{more}"))
    if study.log.actions_ordered and not is_number(study.log.action_labels[0]):
        meanings = listed((f"{i} is {quoted(name)}" for i, name in enumerate(study.actions)), 4)
        lines.append(("protocol", f"In a policy, {meanings}; true is 1 and false is 0."))
    others = study.evaluation.estimates[study.evaluation.estimates["estimator"] != leading]
    failed = others.groupby("estimator", sort=False).filter(
        lambda rows: (rows["verdict"] == "violated").all()
    )
    own = study.evaluation.estimates[study.evaluation.estimates["estimator"] == leading]
    if len(failed) and not (own["verdict"] == "violated").all():
        names = listed(map(study.estimator_name, failed["estimator"].unique()))
        lines.append(("checks", f"The {names} estimates failed. {main_reason(failed.to_dict('records'))}"))
    if study.rehearsal is not None and leading is not None and len(summary := study.rehearsal.summary):
        recovers = summary.loc[summary["estimator"] == leading, "recovers"]
        if not recovers.all():
            text = "did not recover a truth planted on these same states."
            lines.append(("rehearsal", f"The {study.estimator_name(leading)} estimator {text}"))
    if study.evaluation.types.too_few_subjects:
        lines.append(("types", study.evaluation.types.note))
    if study.reference is not None:
        lines.append(("correction", "Uncorrected and corrected estimates, beside the finished record's."))
    return lines
