"""Rows of estimates and contrasts: which may be compared, which policy leads, and how to say so."""

import math
from dataclasses import dataclass
from typing import Any

import pandas as pd

from unseen.evaluation.results import ONE_DECISION, RANGE_COLUMNS, USUAL_CARE, VALIDATED, VERDICTS
from unseen.evaluation.settings import NAIVE
from unseen.report.aggregates import end_values
from unseen.report.study import Study
from unseen.report.wording import Scale, capitalised, figure, listed, plain, quoted

Row = dict[Any, Any]
MOST_DETAILS = 3
"""Contrasts on the first screen. The tables have the rest."""
RATIO_DECIMALS = 2
"""As journals print a risk ratio."""


def believable(row: Row) -> bool:
    """Whether an estimate or a contrast may enter a comparison."""
    return row["verdict"] in ("supported", "weak") and math.isfinite(row["upper"] - row["lower"])


def clear(contrast: Row) -> bool:
    return bool(contrast["lower"] > 0 or contrast["upper"] < 0)


def favours_policy(study: Study, contrast: Row) -> bool:
    return bool(contrast["difference"] < 0) == study.description.lower_is_better


def leading_estimator(study: Study) -> str | None:
    evaluation = study.evaluation
    allows_any_errors = evaluation.corrected_by == VALIDATED or RANGE_COLUMNS[0] in evaluation.estimates
    estimates = evaluation.estimates[evaluation.estimates["policy"].isin(study.compared)]
    return best_checked(estimates, evaluation.types.n_types > 1, study.exact, allows_any_errors)


def best_checked(
    estimates: pd.DataFrame, has_types: bool, is_exact: bool, allows_any_errors: bool = False
) -> str | None:
    """The estimator with the best verdicts. Its values and their precision play no part in the choice.

    Ties go to the fewest assumptions, except that with several types one that knows them comes first,
    and that is the joint model unless `corrected` ``allows_any_errors``.
    """
    estimators = set(estimates["estimator"])
    if is_exact:
        order = ["corrected", "drl"] if has_types else ["drl", "corrected"]
        if not set(order) & estimators:  # the rest are not doubly robust, so only a last resort
            order = list(NAIVE)
    elif has_types and not allows_any_errors:
        order = ["posterior", "corrected", "lure"]
    else:
        order = ["corrected", "lure", "posterior"]

    def objections(estimator: str) -> tuple[int, int]:
        rows = rows_of(estimates, estimator)
        return -sum(map(believable, rows)), sum(row["verdict"] == "weak" for row in rows)

    return min((name for name in order if name in estimators), key=objections, default=None)


def described_estimator(study: Study) -> str:
    """Whose weights the page describes: the leading one's, or the record's own if no correction stands."""
    leading, estimates = leading_estimator(study), study.evaluation.estimates
    if leading is not None and (study.exact or any(map(believable, rows_of(estimates, leading)))):
        return leading
    return next((name for name in NAIVE if name in study.estimators), study.estimators[0])


@dataclass(frozen=True)
class Ranking:
    """One set of estimates, around the best that can be believed. A primary contrast stands alone."""

    usable: list[Row]
    """The best first. Empty if an objection leaves nothing to rank."""
    against: list[Row]
    """The best minus each other believable policy, the runner-up first."""
    refused: list[str]
    doubts: list[Row]
    """The rows behind a verdict other than `supported`."""

    @classmethod
    def of(cls, study: Study, estimates: list[Row], contrasts: list[Row]) -> "Ranking":
        estimates = [row for row in estimates if row["policy"] in study.compared]
        sign = 1 if study.description.lower_is_better else -1
        usable = sorted(filter(believable, estimates), key=lambda row: sign * row["value"])
        refused = [row["policy"] for row in estimates if not believable(row)]
        if not usable or (study.primary and refused):
            return cls([], [], refused, [row for row in estimates if not believable(row)])
        by_rival = against_each(contrasts, usable[0]["policy"])
        against = [by_rival[other["policy"]] for other in usable[1:]]
        if study.primary[1:] == (USUAL_CARE,):
            usual = rows_of(study.evaluation.versus_usual_care, usable[0].get("estimator", ""))
            against = [row for row in usual if row["policy"] == usable[0]["policy"]]
        if failed := [row for row in against if not believable(row)]:
            return cls([], [], refused, failed)
        return cls(usable, against, refused, [r for r in [*usable, *against] if r["verdict"] == "weak"])

    @property
    def best(self) -> Row | None:
        return self.usable[0] if self.usable else None

    @property
    def verdict(self) -> str:
        return "violated" if self.best is None else "weak" if self.doubts else "supported"

    def headline(self, study: Study) -> str:
        """It begins in lower case, so that a condition may stand before it."""
        if self.best is None and len(study.primary) == 2:
            return f"these data cannot compare {' with '.join(map(named, study.primary))}."
        if self.best is None:
            only = f"what {quoted(study.compared[0])} would achieve"
            return f"these data cannot say {'which policy is best' if len(study.compared) > 1 else only}."
        name, hedge = quoted(self.best["policy"]), "on weak evidence, " if self.doubts else ""
        if not self.against:
            if self.refused:
                return f"only {name} can be estimated, so the policies are not ranked."
            value = study.scale.estimate(*quoted_numbers(self.best)[:-2])
            return f"{hedge}{name} gives {study.a_value_of(value)}."
        if study.primary:
            row, what = self.primary(study), f"{study.terms.judged_by}{study.terms.when}"
            first, second = map(named, study.primary)
            if not clear(row):
                return f"there is no clear difference between {first} and {second} in the {what}."
            side = "lower" if row["difference"] < 0 else "higher"
            return f"{hedge}{first} gives a {side} {what} than {second}."
        if tied := [row["versus"] for row in self.against if not (clear(row) and favours_policy(study, row))]:
            rivals = listed(map(quoted, tied), 4)
            return f"no policy is clearly best. {name} cannot be told apart from {rivals}."
        rest = "the policies that can be estimated" if self.refused else "the policies compared"
        most = "lowest" if study.description.lower_is_better else "highest"
        return f"{hedge}{name} gives the {most} {study.terms.judged_by}{study.terms.when} among {rest}."

    def primary(self, study: Study) -> Row:
        """Its contrast, in the order in which the user named it."""
        return against_each(self.against, study.primary[0])[study.primary[1]]

    def figures(self, study: Study, versus_usual_care: list[Row]) -> list[str]:
        """The best policy's value and its contrasts, a sentence each."""
        assert self.best is not None
        if study.primary and self.against:
            return self._of_primary(study)
        name = self.best["policy"]
        usual = [row for row in versus_usual_care if row["policy"] == name and believable(row)]
        value = study.scale.interval(*quoted_numbers(self.best))
        lines = [f"{quoted(name)} gives {study.a_value_of(value)}."]
        for row in (leads := [*self.against[:MOST_DETAILS], *usual]):
            effect = effect_of(study, name, row["versus"]).replace(ONE_DECISION, "") * (row is leads[0])
            lines.append(
                f"Against {named(row['versus'])}{f' ({effect})' * bool(effect)}: {difference(study, row)}."
            )
        if study.terms.is_sum:
            lines.insert(0, _per_step(study, self.best))
        elif usual:
            lines[-1] += f" Usual care gave {study.in_unit(study.scale.interval(*ends(usual_care(study))))}."
        if self.refused:
            lines.append(f"Not ranked, because a check failed: {listed(map(quoted, self.refused))}.")
        return lines

    def _of_primary(self, study: Study) -> list[str]:
        effect = effect_of(study, *study.primary).replace(ONE_DECISION, "")
        rows = sorted(self.usable, key=lambda row: study.primary.index(row["policy"]))
        rows += [usual_care(study)] * (not study.withholds_usual_care)
        values = listed(
            f"{study.in_unit(study.scale.interval(*quoted_numbers(row)))} under {named(row['policy'])}"
            for row in rows
        )
        return [
            f"Primary contrast{f', {effect}' * bool(effect)}: {difference(study, self.primary(study))}.",
            f"The {study.terms.value} is {values}.",
            *([_per_step(study, rows[0])] if study.terms.is_sum else []),
        ]


def effect_of(study: Study, policy: str, versus: str) -> str:
    """What kind of effect a contrast is, if its policies agree on that."""
    kinds = {study.evaluation.effects.get(name, "") for name in (policy, versus) if name != USUAL_CARE}
    return kinds.pop() if len(kinds) == 1 else ""


def _per_step(study: Study, row: Row) -> str:
    own, usual = (study.in_unit(study.per_step(*quoted_numbers(part))) for part in (row, usual_care(study)))
    beside = f", and {usual} under usual care" * (not study.withholds_usual_care)
    return (
        f"Per step, the {study.terms.average} {study.terms.outcome} is {own} under {quoted(row['policy'])}"
        f"{beside}.{after_an_end(study)}"
    )


def after_an_end(study: Study) -> str:
    """An average per step is not one among those still there. With its leading space; empty without ends."""
    if not study.log.terminal.any():
        return ""
    worth = listed(map(figure, end_values(study.log))).replace(" and ", " or ")
    whole = study.description.episode_noun
    return (
        f" Steps after the {whole} has ended count {f'as {worth}' if worth else 'too, at their set value'}."
    )


def why_usual_care_is_withheld(study: Study) -> str:
    return f"Usual care and the contrasts with it are withheld, since its value would count {study.few}."


def usual_care(study: Study) -> Row:
    return {**study.evaluation.usual_care.to_dict("records")[0], "policy": USUAL_CARE}


def ends(row: Row) -> tuple[float, float, float]:
    """An estimate or a difference, and its interval."""
    return float(row["difference" if "versus" in row else "value"]), row["lower"], row["upper"]


def range_of(row: Row) -> tuple[float, ...]:
    """The least and the most that the record's errors allow. Empty for a single estimate."""
    return tuple(end for name in RANGE_COLUMNS if math.isfinite(end := row.get(name, math.nan)))


def quoted_numbers(row: Row) -> tuple[float, ...]:
    """`ends`, with any range in the place of its middle."""
    middle, *bounds = ends(row)
    return (*(range_of(row) or [middle]), *bounds)


def ratio(contrast: Row) -> str:
    """The risk ratio with its interval. Empty if there is none."""
    if not math.isfinite(contrast.get("ratio", math.nan)):
        return ""
    if range_of(contrast):
        return f"within {Scale(RATIO_DECIMALS).estimate(contrast['ratio_lower'], contrast['ratio_upper'])}"
    return Scale(RATIO_DECIMALS).interval(contrast["ratio"], contrast["ratio_lower"], contrast["ratio_upper"])


def named(policy: str) -> str:
    return policy if policy == USUAL_CARE else quoted(policy)


def difference(study: Study, contrast: Row) -> str:
    """A contrast with its interval, and what it amounts to."""
    numbers = amount(study, contrast)
    if study.terms.is_risk and ratio(contrast):
        numbers = f"risk difference {numbers}, risk ratio {ratio(contrast)}"
    side = "better" if favours_policy(study, contrast) else "worse"
    return f"{numbers}, {side if clear(contrast) else 'no clear difference'}{_borderline(contrast)}"


def _borderline(contrast: Row) -> str:
    """The difference decides. Its interval and the ratio's are made on different scales, and may disagree."""
    if not ratio(contrast) or clear(contrast) == (contrast["ratio_lower"] > 1 or contrast["ratio_upper"] < 1):
        return ""
    return " (borderline: the two intervals disagree)"


def amount(study: Study, contrast: Row) -> str:
    """A difference with its interval and its unit."""
    numbers = study.scale.interval(*quoted_numbers(contrast), signed=True)
    return f"{numbers} {study.terms.difference_unit}".rstrip()


def rows_of(table: pd.DataFrame, estimator: str) -> list[Row]:
    return [row for row in table.to_dict("records") if row["estimator"] == estimator]


def turned(contrast: Row) -> Row:
    """The same contrast, the other way round."""
    numbers = {
        "difference": -contrast["difference"],
        "lower": -contrast["upper"],
        "upper": -contrast["lower"],
    }
    if range_of(contrast):
        numbers |= {"least": -contrast["most"], "most": -contrast["least"]}
    if "ratio" in contrast:
        inverses = {"ratio": "ratio", "ratio_lower": "ratio_upper", "ratio_upper": "ratio_lower"}
        numbers |= {new: 1 / contrast[old] if contrast[old] else math.inf for new, old in inverses.items()}
    return {**contrast, **numbers, "policy": contrast["versus"], "versus": contrast["policy"]}


def against_each(contrasts: list[Row], policy: str) -> dict[str, Row]:
    """``policy`` minus each other policy, whichever way round the rows hold them."""
    return {row["versus"]: row for row in both_ways(contrasts) if row["policy"] == policy}


def both_ways(contrasts: list[Row]) -> list[Row]:
    return [*contrasts, *map(turned, contrasts)]


def main_reason(rows: list[Row]) -> str:
    row = _most_objected(rows)
    return (
        capitalised(row["reason"])
        if row["verdict"] != "supported"
        else "The estimate has no finite interval."
    )


def main_advice(study: Study, rows: list[Row]) -> str:
    """That of the check which gave `main_reason`."""
    row, checks = _most_objected(rows), study.evaluation.diagnostics
    advice = checks.loc[(checks["id"] == row["check_id"]) & (checks["status"] == row["verdict"]), "advice"]
    return plain(next(iter(advice), ""))


def _most_objected(rows: list[Row]) -> Row:
    """Among the rows with the worst verdict, the first that the commonest check decided."""
    worst = max((row["verdict"] for row in rows), key=VERDICTS.index)
    rows = [row for row in rows if row["verdict"] == worst]
    ids = [row["check_id"] for row in rows]
    return max(rows, key=lambda row: ids.count(row["check_id"]))
