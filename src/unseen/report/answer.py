"""The first screen: what the leading estimator says, or else what follows if the record is exact.

Policies are compared only on estimates that are neither `violated` nor `naive`.
"""

from dataclasses import dataclass, replace

from unseen.evaluation.results import USABLE
from unseen.report.collect import to_narrow_a_range, what_to_collect
from unseen.report.comparisons import (
    Ranking,
    Row,
    after_an_end,
    against_each,
    believable,
    clear,
    difference,
    ends,
    favours_policy,
    leading_estimator,
    main_advice,
    main_reason,
    named,
    range_of,
    rows_of,
    usual_care,
    why_usual_care_is_withheld,
)
from unseen.report.study import Study
from unseen.report.suppositions import (
    INDEPENDENT_ERRORS,
    WHY_A_RANGE,
    if_correlated,
    if_exact,
    rests_on_two_records,
    tipping_point,
    tipping_points,
    tipping_sentence,
)
from unseen.report.wording import VERDICT_MEANINGS, capitalised, listed, percent, quoted, type_name

FEW_SUBJECTS = 20
"""Below this, an interval clustered by subject is not to be relied on."""


@dataclass(frozen=True)
class IfExact:
    """The verdict on an answer that supposes the record to be exact."""

    verdict: str
    reason: str


@dataclass(frozen=True)
class Answer:
    headline: str
    details: tuple[str, ...]
    verdict: str
    reason: str
    estimator: str | None
    """Whose verdict this is; None when the record may be wrong, and every estimator that ran trusts it."""
    advice: str = ""
    if_exact: IfExact | None = None
    """Set when the headline and the details are conditional. ``verdict`` then says why they must be."""
    collect: str = ""
    """What further data would give an answer without that condition, or one number for a range."""


def answer(study: Study) -> Answer:
    estimator = leading_estimator(study)
    if estimator is None:
        reason = (
            "Every estimator that ran takes the record as true. Add lure or corrected, or, if the record is "
            "known to be exact, say so in the settings."
        )
        headline = "No estimate here allows for errors in the record, so no policy is ranked."
        return _without_correction(study, Answer(headline, (), "naive", reason, None))

    evaluation = study.evaluation
    estimates, contrasts = rows_of(evaluation.estimates, estimator), rows_of(evaluation.contrasts, estimator)
    ranking = Ranking.of(study, estimates, contrasts)
    advice = main_advice(study, ranking.doubts) if ranking.doubts else ""
    headline = capitalised(ranking.headline(study))
    found = Answer(headline, (), ranking.verdict, _reason(ranking), estimator, advice)
    if ranking.best is not None:
        collect = to_narrow_a_range(study) if range_of(ranking.best) else ""
        return replace(found, details=_details(study, estimator, ranking), collect=collect)
    cause = "a comparison failed" if any(map(believable, estimates)) else "no estimate passed"
    text = f"No policy is ranked, because {cause} its checks."
    if study.primary:
        text = "The primary analysis failed its checks, and no other takes its place."
    found = replace(found, details=(text,))
    if study.exact:
        return replace(found, details=(*found.details, _usual_care(study)))
    return _without_correction(study, found)


def _reason(ranking: Ranking) -> str:
    if ranking.doubts:
        return main_reason(ranking.doubts)
    meaning = VERDICT_MEANINGS["supported"]
    return (
        f"This leaves out {listed(map(quoted, ranking.refused), 3)}. {meaning}"
        if ranking.refused
        else meaning
    )


def _details(study: Study, estimator: str, ranking: Ranking) -> tuple[str, ...]:
    assert ranking.best is not None
    best = ranking.best["policy"]
    lines = ranking.figures(study, rows_of(study.evaluation.versus_usual_care, estimator))
    if study.withholds_usual_care:
        lines.append(why_usual_care_is_withheld(study))
    if range_of(ranking.best):
        lines.append(WHY_A_RANGE)
    if study.reads_type(best):
        lines.append(f"{quoted(best)} needs the type from the start, so its value is an upper bound.")
    lines += _harmed(study, estimator, best) + _personalising(study)
    if rests_on_two_records(study, estimator):
        moves = if_correlated(study, ranking.against[0]) if ranking.against else ""
        lines.append(f"{INDEPENDENT_ERRORS} {moves}".strip())
    if ranking.against:
        lines += _tipping(study, ranking.against[0])
    return (*lines, *_disagreement(study, estimator))


def _without_correction(study: Study, failed: Answer) -> Answer:
    """The best that can be said when the record may be wrong, and no correction can be believed."""
    supposed = if_exact(study)
    if supposed is None:
        details = (*failed.details, _usual_care(study), *_on_the_map(study))
        return replace(failed, details=details, collect=what_to_collect(study))
    if supposed.best is None:  # so knowing the record better would not help
        hopeless = f"Taking the record as exact gives no answer either. {_reason(supposed)}"
        return replace(failed, details=(*failed.details, hopeless, _usual_care(study)))
    lines = [
        *supposed.figures(study, []),
        *_room_for_error(study, supposed),
        _usual_care(study, is_averaged=True),
    ]
    return replace(
        failed,
        headline=f"If the record is exact, {supposed.headline(study)}",
        details=tuple(lines),
        if_exact=IfExact(supposed.verdict, _reason(supposed)),
        collect=what_to_collect(study),
    )


def _room_for_error(study: Study, supposed: Ranking) -> list[str]:
    """Of the best policy's clear leads, the one that the fewest errors would undo."""
    pairs = [pair for row in supposed.against if (pair := tipping_point(study, row)) and pair["ahead"]]

    def least_rate(pair: Row) -> float:
        return min((rate for rate in (pair["miss_rate"], pair["false_rate"]) if rate >= 0), default=1.0)

    return [f"Room for error: {tipping_sentence(study, min(pairs, key=least_rate))}"] if pairs else []


def _usual_care(study: Study, is_averaged: bool = False) -> str:
    if study.withholds_usual_care:
        return why_usual_care_is_withheld(study)
    numbers = ends(usual_care(study))
    value = study.scale.interval(*numbers)
    if study.log.n_subjects < FEW_SUBJECTS:
        return f"With so few {study.subjects}, even the estimate for usual care, {value}, is unreliable."
    whatever = "" if study.exact or study.has_losses else ", whether or not the record is right"
    text = f"Usual care gave {study.a_value_of(value)}{whatever}."
    if study.terms.is_sum and not is_averaged:
        average = study.in_unit(study.per_step(*numbers))
        text += f" Its {study.terms.average} per step is {average}.{after_an_end(study)}"
    return text


def _on_the_map(study: Study) -> list[str]:
    if study.sensitivity is None:
        return ["The sensitivity analysis, which was not run, would say what follows if the record is exact."]
    pairs = tipping_points(study)
    lines = [_assumed(study, pair) for pair in pairs if pair["ahead"] and pair["verdict"] != "violated"][:2]
    if pairs and not lines:
        return ["Taking the record as exact does not separate any two policies either."]
    return lines


def _assumed(study: Study, pair: Row) -> str:
    doubt = " (weak)" if pair["verdict"] == "weak" else ""
    return f"With assumed error rates{doubt}: {tipping_sentence(study, pair)}"


def _tipping(study: Study, lead: Row) -> list[str]:
    """What the sensitivity analysis says of the narrowest lead, whether or not it agrees."""
    if (pair := tipping_point(study, lead)) is None:
        return []
    if pair["ahead"] and pair["verdict"] != "violated":
        return [_assumed(study, pair)]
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
            for row in against_each(rows_of(table, estimator), best).values()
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
    rows = [row for row in rows if row["policy"] in study.compared]
    leading = {row["policy"]: row for row in rows if row["estimator"] == estimator}
    return [
        f"Caution: the {study.estimator_name(row['estimator'])} estimate ({row['verdict']}) disagrees about "
        f"{quoted(row['policy'])}. The two intervals do not meet, so at least one is wrong."
        for row in rows
        if (lead := leading.get(row["policy"]))
        and (row["lower"] > lead["upper"] or row["upper"] < lead["lower"])
    ][:1]
