"""The first screen: which estimate answers the question, and what it allows one to say.

Policies are compared only on estimates that allow for a wrong record and are not `violated`.
"""

import math
from dataclasses import dataclass, fields
from typing import Any

import pandas as pd

from unseen.evaluation.results import USABLE, USUAL_CARE, VERDICTS
from unseen.evaluation.tipping import TippingPoint
from unseen.report.study import Study
from unseen.report.wording import VERDICT_MEANINGS, capitalised, listed, percent, plain, quoted, type_name

Row = dict[Any, Any]
MOST_DETAILS = 3
FEW_SUBJECTS = 20
"""Below this, an interval clustered by subject is not to be relied on."""


@dataclass(frozen=True)
class Answer:
    headline: str
    details: tuple[str, ...]
    verdict: str
    reason: str
    estimator: str | None
    """Whose verdict this is; None when every estimator that ran trusts the record."""
    advice: str = ""


def believable(row: Row) -> bool:
    """Whether an estimate or a contrast may enter a comparison."""
    return row["verdict"] in ("supported", "weak") and math.isfinite(row["upper"] - row["lower"])


def clear(contrast: Row) -> bool:
    return bool(contrast["lower"] > 0 or contrast["upper"] < 0)


def favours_policy(study: Study, contrast: Row) -> bool:
    return bool(contrast["difference"] < 0) == study.description.lower_is_better


def leading_estimator(study: Study) -> str | None:
    """The estimator with the best verdicts. Its values and their precision play no part in the choice.

    Ties go to the fewest assumptions, except that with several types the joint model comes first.
    """
    order = ["corrected", "lure"]
    order.insert(0 if study.evaluation.types.n_types > 1 else 2, "posterior")

    def objections(estimator: str) -> tuple[int, int]:
        rows = _rows(study.evaluation.estimates, estimator)
        return sum(not believable(row) for row in rows), sum(row["verdict"] == "weak" for row in rows)

    return min((name for name in order if name in study.estimators), key=objections, default=None)


def answer(study: Study) -> Answer:
    estimator = leading_estimator(study)
    if estimator is None:
        reason = (
            "Every estimator that ran takes the record as true. Add lure, or add corrected with the "
            "record's error rates (the identity matrix, if the record is known to be exact)."
        )
        headline = "No estimate here allows for errors in the record, so no policy is ranked."
        return Answer(headline, tuple(_what_remains(study)), "naive", reason, None)

    rows = _rows(study.evaluation.estimates, estimator)
    usable = [row for row in rows if believable(row)]
    if not usable:
        headline = "These data cannot say " + (
            "which policy is best." if len(rows) > 1 else f"what {quoted(rows[0]['policy'])} would achieve."
        )
        details = ["No policy is ranked, because no estimate passed its checks.", *_what_remains(study)]
        return _doubted(study, headline, details, rows, "violated")

    sign = 1 if study.description.lower_is_better else -1
    best, *others = sorted(usable, key=lambda row: sign * row["value"])
    contrasts = _against(study.evaluation.contrasts, estimator, best["policy"])
    against = [contrasts[other["policy"]] for other in others]
    refused = [row["policy"] for row in rows if not believable(row)]
    if doubted := [row for row in against if not believable(row)]:
        headline = "These data cannot say which policy is best."
        details = ["No policy is ranked, because a comparison failed its checks.", *_what_remains(study)]
        return _doubted(study, headline, details, doubted, "violated")

    usual = [r for r in _rows(study.evaluation.versus_usual_care, estimator) if r["policy"] == best["policy"]]
    shown = [*against[:MOST_DETAILS], *filter(believable, usual)]
    value = study.scale.interval(best["value"], best["lower"], best["upper"])
    details = [f"{quoted(best['policy'])} gives a {study.value_name} of {value}."]
    details += [f"Against {named(row['versus'])}: {difference(study, row)}." for row in shown]
    if refused:
        details.append(f"Not ranked, because a check failed: {listed(map(quoted, refused))}.")
    if study.reads_type(best["policy"]):
        details.append(
            f"{quoted(best['policy'])} needs the type from the start, so its value is an upper bound."
        )
    details += _harmed(study, estimator, best["policy"]) + _personalising(study)
    if others:
        details += _tipping(study, against[0])
    details += _disagreement(study, estimator)

    doubts = [row for row in [best, *others, *against] if row["verdict"] == "weak"]
    headline = _headline(
        study, best, against, partial=bool(refused), hedge="On weak evidence, " if doubts else ""
    )
    if doubts:
        return _doubted(study, headline, details, doubts, "weak")
    return Answer(headline, tuple(details), "supported", VERDICT_MEANINGS["supported"], estimator)


def _doubted(study: Study, headline: str, details: list[str], rows: list[Row], verdict: str) -> Answer:
    """With the reason and the advice of the check that decided most of these rows."""
    row, checks = _most_objected(rows), study.evaluation.diagnostics
    advice = checks.loc[(checks["id"] == row["check_id"]) & (checks["status"] == verdict), "advice"]
    return Answer(
        headline, tuple(details), verdict, main_reason(rows), row["estimator"], plain(next(iter(advice), ""))
    )


def named(policy: str) -> str:
    return policy if policy == USUAL_CARE else quoted(policy)


def difference(study: Study, contrast: Row) -> str:
    """A contrast with its interval, and what it amounts to."""
    numbers = study.scale.interval(contrast["difference"], contrast["lower"], contrast["upper"], signed=True)
    if not clear(contrast):
        return f"{numbers}, no clear difference"
    return f"{numbers}, {'better' if favours_policy(study, contrast) else 'worse'}"


def _headline(study: Study, best: Row, against: list[Row], *, partial: bool, hedge: str) -> str:
    name = quoted(best["policy"])
    if not against:
        if partial:
            return f"Only {name} can be estimated, so the policies are not ranked."
        return f"{hedge}{name} gives a {study.value_name} of {study.scale.number(best['value'])}."
    if tied := [row["versus"] for row in against if not (clear(row) and favours_policy(study, row))]:
        return f"No policy is clearly best. {name} cannot be told apart from {listed(map(quoted, tied), 4)}."
    among = "the policies that can be estimated" if partial else "the policies compared"
    most = "lowest" if study.description.lower_is_better else "highest"
    return f"{hedge}{name} gives the {most} {study.description.outcome} of {among}."


def _rows(table: pd.DataFrame, estimator: str) -> list[Row]:
    return [row for row in table.to_dict("records") if row["estimator"] == estimator]


def turned(contrast: Row) -> Row:
    """The same contrast, the other way round."""
    numbers = {
        "difference": -contrast["difference"],
        "lower": -contrast["upper"],
        "upper": -contrast["lower"],
    }
    return {**contrast, **numbers, "policy": contrast["versus"], "versus": contrast["policy"]}


def _against(contrasts: pd.DataFrame, estimator: str, policy: str) -> dict[str, Row]:
    """``policy`` minus each other policy, whichever way round the table holds them."""
    rows = _rows(contrasts, estimator)
    return {row["versus"]: row for row in [*rows, *map(turned, rows)] if row["policy"] == policy}


def _most_objected(rows: list[Row]) -> Row:
    """Among the rows with the worst verdict, the first that the commonest check decided."""
    worst = max((row["verdict"] for row in rows), key=VERDICTS.index)
    rows = [row for row in rows if row["verdict"] == worst]
    ids = [row["check_id"] for row in rows]
    return max(rows, key=lambda row: ids.count(row["check_id"]))


def main_reason(rows: list[Row]) -> str:
    row = _most_objected(rows)
    return (
        capitalised(row["reason"])
        if row["verdict"] != "supported"
        else "The estimate has no finite interval."
    )


def _what_remains(study: Study) -> list[str]:
    """What can be said without the hidden-action model."""
    row = study.evaluation.usual_care.iloc[0]
    value = study.scale.interval(row["value"], row["lower"], row["upper"])
    lines = [
        "What the data can support is an estimate for usual care, which does not rely on the recorded "
        f"actions: a {study.value_name} of {value}."
    ]
    if study.log.n_subjects < FEW_SUBJECTS:
        lines = [f"With so few {study.subjects}, even the estimate for usual care, {value}, is unreliable."]
    pairs = _tipping_points(study)
    lines += [_assumed(study, row) for row in pairs if row["ahead"]][:2]
    if study.sensitivity is not None and len(study.sensitivity.tipping) and len(lines) == 1:
        lines.append("Taking the record as exact does not separate any two policies either.")
    return lines


def tipping_sentence(study: Study, pair: Row) -> str:
    """In the study's words. Where the actions have no order, the first need not mean "no treatment"."""
    if "highest_miss_rate" not in pair:  # saved by a release that kept only the sentence
        return str(pair["sentence"])
    point = TippingPoint(**{field.name: pair[field.name] for field in fields(TippingPoint)})
    first = quoted(study.actions[0])
    if study.log.actions_ordered:
        return point.sentence(missed=f"{study.description.treatment_noun}s go unrecorded")
    return point.sentence(
        f"the other actions are recorded as {first}", f"{first} steps are recorded otherwise"
    )


def _tipping_points(study: Study) -> list[Row]:
    rows = [] if study.sensitivity is None else study.sensitivity.tipping.to_dict("records")
    return [row for row in rows if row["verdict"] != "violated"]


def _assumed(study: Study, pair: Row) -> str:
    doubt = " (weak)" if pair["verdict"] == "weak" else ""
    return f"With assumed error rates{doubt}: {tipping_sentence(study, pair)}"


def _tipping(study: Study, lead: Row) -> list[str]:
    """What the sensitivity analysis says of the narrowest lead, whether or not it agrees."""
    pairs = [] if study.sensitivity is None else study.sensitivity.tipping.to_dict("records")
    for row in pairs:
        if {row["policy"], row["versus"]} != {lead["policy"], lead["versus"]}:
            continue
        if row["ahead"] and row["verdict"] != "violated":
            return [_assumed(study, row)]
        if clear(lead):
            return [f"The sensitivity analysis does not confirm the lead over {quoted(lead['versus'])}."]
    return []


def _harmed(study: Study, estimator: str, best: str) -> list[str]:
    """The best policy on average may be the wrong one for a type."""
    found, lines = study.evaluation.types, []
    for kind in study.shown_types if len(found.contrasts) else ():
        table = found.contrasts[found.contrasts["type"] == kind]
        losses = [
            row
            for row in _against(table, estimator, best).values()
            if believable(row) and clear(row) and not favours_policy(study, row)
        ]
        if losses:
            row = max(losses, key=lambda row: abs(row["difference"]))
            share = percent(found.shares.loc[found.shares["type"] == kind, "share"].iloc[0])
            lines.append(
                f"But in {type_name(kind).lower()} ({share} of {study.subjects}), against "
                f"{quoted(row['versus'])}: {difference(study, row)}."
            )
    return lines[:2]


def _personalising(study: Study) -> list[str]:
    return [
        f"Personalising by inferred type, against {named(row['versus'])}: {difference(study, row)}"
        + (" (weak)." if row["verdict"] == "weak" else ".")
        for row in study.evaluation.types.gains.to_dict("records")
        if row["policy"] == USABLE and believable(row)
    ][:1]


def _disagreement(study: Study, estimator: str) -> list[str]:
    """Two estimates that both passed their checks, and whose intervals do not meet, cannot both be right."""
    rows = [row for row in study.evaluation.estimates.to_dict("records") if believable(row)]
    leading = {row["policy"]: row for row in rows if row["estimator"] == estimator}
    return [
        f"Caution: {study.estimator_name(row['estimator'])} ({row['verdict']}) disagrees about "
        f"{quoted(row['policy'])}. The two intervals do not meet, so at least one is wrong."
        for row in rows
        if (lead := leading.get(row["policy"]))
        and (row["lower"] > lead["upper"] or row["upper"] < lead["lower"])
    ][:1]
