"""A study with a horizon, step by step: the curves, and who was followed for how long."""

import pandas as pd

from unseen.evaluation.results import RANGE_COLUMNS, USUAL_CARE
from unseen.report.blocks import Block, Figure, Paragraph, Section, Table, numbers, verdicts, words
from unseen.report.comparisons import leading_estimator, range_of, rows_of
from unseen.report.figures.curve import MOST_CURVES, Curve, curves
from unseen.report.follow_up import COMPLETED, ENDS, EVENTS, LOST
from unseen.report.sections.intervals import once, written
from unseen.report.study import Study
from unseen.report.wording import capitalised, count, shares_of, with_unit

TIMED_WAYS = {
    EVENTS: "Had the event",
    ENDS: "Ended in another way",
    LOST: "Lost to follow-up",
    COMPLETED: "Still under observation at the horizon",
}
UNTIMED_WAYS = {EVENTS: "Had the event", LOST: "Outcome unknown", COMPLETED: "Did not have the event"}


def curve_figure(study: Study) -> Figure | None:
    """None unless there are values before the horizon."""
    if (table := _curves(study)).empty:
        return None
    terms, scale = study.terms, study.scale
    names = [*study.policies[:MOST_CURVES], USUAL_CARE]
    drawn = []
    for name in names:
        rows = table[table["policy"] == name]
        last = rows.to_dict("records")[-1]
        points = rows.filter(["value", "lower", "upper", "truth", *RANGE_COLUMNS * bool(range_of(last))])
        points = (points * scale.factor).assign(time=_time(study, rows["step"] + 1))
        drawn.append(Curve(name, points, written(study, last), last["verdict"]))
    known = study.follow_up.under_observation if study.follow_up else {}
    observed = dict(zip(_time(study, pd.Series(list(known), dtype=int)), known.values(), strict=True))
    svg = curves(drawn, _axis(study), with_unit(capitalised(terms.value), terms.unit), observed)

    estimator = study.estimator_name(_estimator(study))
    caption = (
        f"{capitalised(terms.value)} so far, by the {estimator} estimator, with pointwise "
        f"{study.interval_name}s. The key gives the value at the horizon."
    )
    if RANGE_COLUMNS[0] in drawn[0].points:
        caption += " A policy's two lines are the ends of the range that the record's errors allow."
    if (table["verdict"] == "violated").any():
        caption += " A dotted line failed its checks: do not use it."
    if terms.is_risk and (table[table["verdict"] != "violated"].groupby("policy")["value"].diff() < 0).any():
        caption += " Each step is estimated separately, so a curve may dip."
    if study.evaluation.usual_care_curve["step"].diff().max() > 1 and terms.is_risk:
        caption += f" Points are left out so that no rise counts {study.few}."
    if "truth" in table:
        caption += " The truth comes from running the simulator, and no estimator saw it."
    if len(study.policies) > MOST_CURVES:
        caption += f" The first {MOST_CURVES} policies are drawn, and the table holds all."
    return Figure("curve", caption, svg)


def curve_table(study: Study) -> Table | None:
    if (table := _curves(study)).empty:
        return None
    rows = table.to_dict("records")
    columns = [
        words("Policy", once(table["policy"])),
        numbers(_axis(study), (f"{time:,.10g}" for time in _time(study, table["step"] + 1))),
        numbers(f"{study.value_heading} ({study.interval_name})", (written(study, row) for row in rows)),
        verdicts("Verdict at the horizon", table["verdict"]),
    ]
    if "truth" in table:
        columns.append(numbers("Truth (simulated)", map(study.scale.number, table["truth"])))
    return Table("curve", "Every point of the curves.", columns, table, folded=True)


def _estimator(study: Study) -> str:
    return leading_estimator(study) or study.estimators[0]


def _curves(study: Study) -> pd.DataFrame:
    """The leading estimator's curves and usual care's, each with its verdict and any truth."""
    evaluation, estimator = study.evaluation, _estimator(study)
    own = evaluation.curve[evaluation.curve["estimator"] == estimator]
    if own["step"].nunique() < 2:
        return pd.DataFrame()
    found = {row["policy"]: row["verdict"] for row in rows_of(evaluation.estimates, estimator)}
    parts = [own[own["policy"] == name].assign(verdict=found[name]) for name in study.policies]
    parts.append(evaluation.usual_care_curve.assign(policy=USUAL_CARE, estimator="", verdict=""))
    table = pd.concat([part.sort_values("step") for part in parts], ignore_index=True)
    if study.true_curves:
        table["truth"] = [
            study.true_curves.get(key) for key in zip(table["policy"], table["step"], strict=True)
        ]
        table["truth"] = table["truth"].astype(float)
    return table


def _time(study: Study, completed: "pd.Series[int]") -> "pd.Series[float]":
    return completed * (study.description.step_length or 1.0)


def _axis(study: Study) -> str:
    if study.description.step_length is None:
        return "Steps completed"
    return f"{capitalised(study.description.time_unit)}s from time zero"


def follow_up(study: Study) -> Section | None:
    if (found := study.follow_up) is None:
        return None
    terms, episodes = study.terms, f"{study.terms.episode}s"
    ways = dict(TIMED_WAYS if ENDS in found.totals else UNTIMED_WAYS)
    if not terms.is_risk:
        ways |= {ENDS: "Ended"} if ENDS in found.totals else {COMPLETED: "Outcome known"}
    shares = shares_of(study.rule, list(found.totals.values()), found.whole or 0)
    columns = [
        words("What was seen", map(ways.__getitem__, found.totals)),
        numbers(capitalised(episodes), shares),
    ]
    caption = f"What was seen of the {episodes}, under usual care."
    blocks: list[Block] = [Table("follow_up", caption, columns)]
    if ENDS in found.totals and len(periods := found.periods) > 1:
        edges = zip(_time(study, periods["start"]), _time(study, periods["stop"]), strict=True)
        columns = [
            words(_axis(study), (f"{start:,.10g} to {stop:,.10g}" for start, stop in edges)),
            numbers("Under observation at the start", (f"{n:,}" for n in periods["episodes"])),
            *(numbers(ways[way], (f"{n:,}" for n in periods[way])) for way in ways if way in periods),
        ]
        blocks.append(Table("follow_up_periods", "The same, by period.", columns))
    return Section(
        "follow-up", "Follow-up" if ENDS in found.totals else "Outcomes seen", blocks + _notes(study)
    )


def _notes(study: Study) -> list[Block]:
    assert study.follow_up is not None
    totals, lines = study.follow_up.totals, []
    if study.has_losses:
        lines.append(
            "Those who were lost stay in the study, and others like them are weighted to stand in for what "
            "was not seen. That is right only if the state and the action hold all the reasons for a loss "
            "that also bear on the outcome."
        )
    if study.terms.is_risk and totals.get(ENDS, 0) != 0:
        lines.append("Those that end in another way can no longer have the event, and count as free of it.")
    return list(map(Paragraph, lines))


def follow_up_facts(study: Study) -> list[str]:
    """For the page's head."""
    if study.follow_up is None:
        return []
    totals = study.follow_up.totals
    facts = [] if (events := totals.get(EVENTS)) is None else [count(events, "event")]
    if lost := totals[LOST]:
        how = "censored" if study.evaluation.outlasting else "lost to follow-up"
        facts.append(f"{lost:,} {how if ENDS in totals else 'with no known outcome'}")
    return facts
