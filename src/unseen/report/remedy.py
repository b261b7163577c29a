"""What to ask instead, when the log lacks what a policy would do."""

import json
from collections.abc import Sequence
from dataclasses import dataclass

from unseen.report.answer import answer
from unseen.report.comparisons import believable, leading_estimator, rows_of
from unseen.report.study import Study
from unseen.report.wording import listed, quoted
from unseen.transitions.action_labels import is_number

SUGGESTED_ODDS = 2
"""No weight at one step then exceeds 2, so most logs can value it."""


@dataclass(frozen=True)
class Remedy:
    text: str
    lines: tuple[str, ...] = ()
    """To add under ``policies`` in the configuration."""


def overlap_remedy(study: Study, policies: Sequence[str] = ()) -> Remedy | None:
    """None if none of the ``policies`` lacks positivity. By default they are those of the answer."""
    is_conditional = answer(study).if_exact is not None
    if not (
        lacking := [name for name in _lacking(study, is_conditional) if name in (policies or study.compared)]
    ):
        return None
    following, leading = study.evaluation.following_usual_care, leading_estimator(study)
    rows = rows_of(study.evaluation.estimates, leading or "")
    if is_conditional and study.sensitivity is not None:
        rows = study.sensitivity.if_exact.to_dict("records")
    names = listed(map(quoted, lacking), 3)
    text = f"The log has too little of what {names} would do."
    if sound := [r["policy"] for r in rows if believable(r) and r["policy"] in {*following} - {*lacking}]:
        stay = "stays" if len(sound) == 1 else "stay"
        return Remedy(
            f"{text} See {listed(map(quoted, sound), 3)} instead, which {stay} close to usual care."
        )
    if set(following) & set(lacking):
        return Remedy(f"{text} Stay closer to usual care: bring odds nearer to 1, and leave more to “usual”.")
    text += " Shift the odds of usual care instead, or leave some choices to it."
    second = study.log.action_labels[1]
    action = str(second) if is_number(second) else repr(str(second))
    if str(second) in study.rare_actions and study.actions[1] != str(second):
        action = "ACTION"
    rule = json.dumps(f"{action} if CONDITION else usual", ensure_ascii=False)
    lines = (
        f"- {{name: more often, odds: {SUGGESTED_ODDS:g}}}",
        f"- {{name: less often, odds: {1 / SUGGESTED_ODDS:g}}}",
        f"- {{name: if needed, action: {rule}}}",
    )
    return Remedy(text, lines)


def _lacking(study: Study, is_conditional: bool) -> list[str]:
    """By the checks on the estimates that give the answer."""
    if is_conditional and study.sensitivity is not None:
        checks = study.sensitivity.if_exact.rename(columns={"check_id": "id", "verdict": "status"})
    else:
        checks = study.checks_on(leading_estimator(study))
    objects = checks["id"].str.startswith("overlap.") & (checks["status"] != "supported")
    return [name for name in study.policies if name in set(checks.loc[objects, "policy"])]
