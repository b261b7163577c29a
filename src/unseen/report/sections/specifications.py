"""Every analysis of the study side by side, and in how many of them the conclusion holds."""

import math
from collections import Counter

import pandas as pd

from unseen import disclosure
from unseen.evaluation.results import USUAL_CARE
from unseen.report.blocks import Block, Cell, Figure, Paragraph, Section, Table, numbers, verdicts, words
from unseen.report.comparisons import MOST_DETAILS, named
from unseen.report.conclusion import conclude
from unseen.report.figures.forest import Group, Interval
from unseen.report.figures.specification_curve import specification_curve
from unseen.report.specifications import Conclusion, Contrast, Specified, Standing, standing
from unseen.report.study import Study
from unseen.report.wording import listed, number, quoted
from unseen.specifications import MAIN, changes_in_words, flattened, in_words

MOST_CHOICES = 30
"""Rows of choices that fit under the curve. The table has them all."""


def in_how_many(study: Study) -> str:
    """For the first screen. Empty without specifications."""
    if not study.specifications:
        return ""
    main = conclude(study)
    conclusions = [main, *(other.conclusion for other in study.specifications)]
    standings = [standing(main, found) for found in conclusions]
    tally, total = Counter(standings), len(conclusions)
    if not main.is_an_answer:
        if not (answered := tally[Standing.AN_ANSWER]):
            return f"None of the {total} analyses can compare the policies."
        return (
            f"The main analysis cannot compare the policies, and {answered} of the {total - 1} others can. "
            "To report one of those alone would be to choose by the result."
        )
    held = [found for found, stands in zip(conclusions, standings, strict=True) if stands is Standing.HOLDS]
    weak = sum(found.verdict == "weak" for found in held)
    text = f"This conclusion holds in {len(held)} of {total} analyses, the main one included"
    text += f", on weak evidence in {'all' if weak == len(held) else weak} of those." if weak else "."
    rest = [
        f" In {tally[kind]}, {kind.value}." for kind in Standing if tally[kind] and kind is not Standing.HOLDS
    ]
    if idle := sum(other.contrasts == main.contrasts for other in conclusions[1:]):
        rest.append(f" {idle} of the specifications left every contrast exactly as it was.")
    return text + "".join(rest)


def specifications(study: Study) -> Section | None:
    if not study.specifications:
        return None
    analyses = [Specified(MAIN, {}, conclude(study)), *study.specifications]
    pairs = _pairs(study, analyses[0].conclusion)
    blocks: list[Block] = [
        Paragraph(in_how_many(study)),
        Paragraph(
            "Each specification is the main analysis with some settings changed, and is judged by the "
            "estimator that heads its own page. A conclusion holds where the same policies can be compared "
            "and the same one is clearly best, or again none is, and no clear lead is reversed. The "
            "analyses share their data and their assumptions, so agreement is no test, and does not rule "
            "out a bias that all of them have."
        ),
    ]
    if any(other.conclusion.contrast(*pair) for other in analyses for pair in pairs):
        blocks.append(_curve(study, analyses, pairs))
    blocks += [_table(study, analyses, pairs[0]), _changes(analyses)]
    return Section("specifications", "Specifications", blocks)


def _pairs(study: Study, main: Conclusion) -> list[tuple[str, str]]:
    """The main analysis's best policy against its nearest rivals, and against usual care."""
    ranked = [name for name in dict.fromkeys([*main.compared, *study.policies]) if name != USUAL_CARE]
    pairs = [(ranked[0], rival) for rival in ranked[1 : 1 + MOST_DETAILS]]
    usual = (ranked[0], USUAL_CARE)
    return [*pairs, usual] if main.contrast(*usual) or not pairs else pairs


def _minus(pair: tuple[str, str]) -> str:
    return f"{quoted(pair[0])} minus {named(pair[1])}"


def _curve(study: Study, analyses: list[Specified], pairs: list[tuple[str, str]]) -> Figure:
    main = analyses[0].conclusion

    def rank(position: int) -> float:
        row = analyses[position].conclusion.contrast(*pairs[0])
        return row.difference if row and math.isfinite(row.difference) else math.inf

    order = sorted((n for n, other in enumerate(analyses) if other.conclusion.scale == main.scale), key=rank)
    groups = [
        Group(_minus(pair), [_interval(n, analyses[n].conclusion.contrast(*pair)) for n in order])
        for pair in pairs
    ]
    made = [_choices(analyses[n]) for n in order]
    labels = _choice_labels([choice for other in analyses for choice in _choices(other)])
    choices = {label: [choice in own for own in made] for choice, label in labels.items()}
    caption = (
        f"Specification curve: each analysis's contrasts with their {study.interval_name}s and verdicts, "
        "sorted by the first. The main analysis, M, is shaded. Arrows mark what lies beyond the scale."
    )
    if len(choices) > MOST_CHOICES:
        choices = {}
    else:
        caption += " Squares mark what a specification changes."
    if left_out := len(analyses) - len(order):
        caption += f" Only the table has the {left_out} whose outcome is on another scale."
    if supposing := [_number(n) for n in sorted(order) if analyses[n].conclusion.is_conditional]:
        which = "all of them" if len(supposing) == len(order) else listed(supposing, MOST_CHOICES)
        caption += f" The record is supposed to be exact in {which}."
    svg = specification_curve(groups, choices, main.scale, main.yardstick or 0.0)
    return Figure("specification_curve", caption, svg, _behind_the_curve(analyses, pairs))


def _choices(analysis: Specified) -> list[tuple[str, str]]:
    return [(key, in_words(value)) for key, value in flattened(analysis.changes)]


def _choice_labels(choices: list[tuple[str, str]]) -> dict[tuple[str, str], str]:
    """Grouped by key, which loses its section unless two sections have it."""
    keys = list(dict.fromkeys(key for key, _ in choices))
    ends = [key.rpartition(".")[2] for key in keys]
    names = {key: end if ends.count(end) == 1 else key for key, end in zip(keys, ends, strict=True)}
    ordered = sorted(dict.fromkeys(choices), key=lambda choice: keys.index(choice[0]))
    return {(key, value): f"{names[key]}: {value}" for key, value in ordered}


def _number(position: int) -> str:
    return str(position) if position else "M"


def _interval(position: int, row: Contrast | None) -> Interval:
    ends = (row.difference, row.lower, row.upper) if row else (math.nan,) * 3
    return Interval(_number(position), *ends, row.verdict if row else "violated", "", leading=position == 0)


def _behind_the_curve(analyses: list[Specified], pairs: list[tuple[str, str]]) -> pd.DataFrame:
    rows = [
        {"specification": other.name, "scale": other.conclusion.scale, **vars(row)}
        for other in analyses
        for pair in pairs
        if (row := other.conclusion.contrast(*pair))
    ]
    return pd.DataFrame(rows).drop(columns=["is_clear_lead", "text"])


def _table(study: Study, analyses: list[Specified], pair: tuple[str, str]) -> Table:
    main, conclusions = analyses[0].conclusion, [other.conclusion for other in analyses]

    def contrast(found: Conclusion) -> Cell:
        if (row := found.contrast(*pair)) is None:
            return Cell("not estimated")
        estimator = "if the record is exact" if found.is_conditional else found.estimator_name
        return Cell(row.text, estimator if found.scale == main.scale else f"{estimator}; {found.scale}")

    standings = ["", *(standing(main, found).value for found in conclusions[1:])]
    columns = [
        words("Analysis", _numbered(analyses)),
        numbers(
            study.subjects.capitalize(),
            (number(study.rule.count(disclosure.Group.of_subjects(found.subjects))) for found in conclusions),
        ),
        numbers(_minus(pair), map(contrast, conclusions)),
        verdicts(
            "Its verdict", (row.verdict if (row := found.contrast(*pair)) else "" for found in conclusions)
        ),
        words("The main conclusion", standings),
    ]
    return Table("specifications", f"All analyses, in the order given. {main.scale}.", columns)


def _changes(analyses: list[Specified]) -> Table:
    columns = [
        words("Analysis", _numbered(analyses)),
        words("Changes", (changes_in_words(other.changes) or "None" for other in analyses)),
        words("Answer", (other.conclusion.headline for other in analyses)),
    ]
    caption = "What each analysis changes, and its answer. Its own page is in the folder “specifications”."
    return Table("specification_changes", caption, columns, prose=True, folded=True)


def _numbered(analyses: list[Specified]) -> list[str]:
    return [f"{_number(position)}. {other.name}" for position, other in enumerate(analyses)]
