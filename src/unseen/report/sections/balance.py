"""How alike the weights make those who were given each action."""

import numpy as np
import pandas as pd

from unseen.arrays import Flags
from unseen.evaluation.analyses.held_out import kept_subjects
from unseen.evaluation.logs import recorded
from unseen.evaluation.settings import NAIVE
from unseen.report import aggregates
from unseen.report.blocks import Block, Figure, Paragraph, Section, Table, numbers, words
from unseen.report.comparisons import Row, described_estimator
from unseen.report.figures import charts
from unseen.report.sections.intervals import once
from unseen.report.study import Study
from unseen.report.wording import Scale, listed, quoted
from unseen.transitions import Transitions

NOTABLE = 0.1
"""In standard deviations: the usual limit of a negligible difference."""
BEYOND_CHANCE = 2
"""Standard errors."""
MOST_DRAWN = 25
DIFFERENCE = Scale(2)


def balance(study: Study) -> Section | None:
    blocks, is_withheld = list[Block](), False
    estimator = described_estimator(study)
    by_action, by_policy = (
        table[table["estimator"] == estimator].dropna(subset=["before", "after"])
        for table in (study.evaluation.balance, study.evaluation.policy_balance)
    )
    if len(by_action):
        shown, of_policies = _shown(study, by_action, by_policy)
        is_withheld = len(shown) < len(by_action)
        if len(shown):
            blocks += _by_action(study, estimator, shown)
        if len(of_policies):
            blocks += _by_policy(study, of_policies)
    if is_withheld:
        text = f"A figure is left out where it would describe {study.few}, or give one away."
        blocks.append(Paragraph(text))
    return Section("balance", "Balance", blocks) if blocks else None


def _shown(
    study: Study, by_action: pd.DataFrame, by_policy: pd.DataFrame
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Their rows that describe no small cell of the recorded actions, among the subjects that were used."""
    log = study.steps.select_subjects(kept_subjects(study.steps))
    cells = {"first": _cells(log, log.step == 0)}
    cells["all"] = _cells(log, log.step >= 0) if log.step.any() else cells["first"]
    position, nowhere = study.evaluation.action_labels.index, np.zeros(log.n_actions, dtype=bool)
    is_shown = [
        cells[row["steps"]]
        .get((row["column"], row["level"]), nowhere)[[position(row["action"]), position(row["versus"])]]
        .all()
        for row in by_action.to_dict("records")
    ]
    is_common = np.array([label not in study.rare_actions for label in study.evaluation.action_labels])
    everywhere = np.array(
        [
            is_common.sum() > 1 and cells["all"].get(key, nowhere)[is_common].all()
            for key in zip(by_policy["column"], by_policy["level"], strict=True)
        ],
        dtype=bool,
    )
    weights = study.evaluation.overlap.dropna(subset="effective_subjects")
    everywhere &= by_policy["policy"].isin(weights["policy"]).to_numpy()  # not those that a few carry
    return by_action[np.array(is_shown, dtype=bool)], by_policy[everywhere]


def _cells(log: Transitions, rows: Flags) -> dict[tuple[str, str], Flags]:
    groups = recorded(log)[rows], log.subject[rows], log.n_actions
    return {
        (column, level): shown
        for column in log.state.columns
        for level, shown in aggregates.shown_means(log.state[column][rows], *groups).items()
    }


def _by_action(study: Study, estimator: str, table: pd.DataFrame) -> list[Block]:
    titles = {"first": "First step" * (not study.terms.is_one_decision), "all": "All steps"}
    sizes = table.assign(before=table["before"].abs(), after=table["after"].abs())
    largest = sizes.groupby(["steps", "column", "level"], sort=False)[["before", "after"]].max()
    order = largest.max(axis=1).groupby(level=[1, 2], sort=False).max().nlargest(MOST_DRAWN).index
    names = pd.Index([study.variable_name(*key) for key in order])
    panels = {
        titles[steps]: pd.DataFrame(largest.xs(steps)).reindex(order).set_axis(names)
        for steps in table["steps"].unique()
    }
    total = len(table.drop_duplicates(["column", "level"]))
    caption = (
        "Standardised differences, with numbers compared by rank, between the actions"
        + (", the largest of any pair" if len(study.actions) > 2 else "")
        + f", before and after weighting. The dashed line is at {NOTABLE}."
        + f" The {len(order)} largest of {total:,} are drawn." * (total > len(order))
    )
    actions = dict(zip(study.evaluation.action_labels, study.actions, strict=True))
    rows = table.to_dict("records")
    pairs = (
        f"{actions[row['action']]} − {actions[row['versus']]}"
        + f", {titles[row['steps']].lower()}" * bool(titles[row["steps"]])
        for row in rows
    )
    columns = [
        words("Variable", once(study.variable_name(row["column"], row["level"]) for row in rows)),
        words("Comparison", pairs),
        numbers("Before", (DIFFERENCE.number(row["before"], signed=True) for row in rows)),
        numbers("After ± SE", map(_after, rows)),
    ]
    return [
        Paragraph(f"{_method(study, estimator)} {_finding(study, table)}"),
        Figure("balance", caption, charts.balance(panels, NOTABLE)),
        Table("balance", "Every standardised difference.", columns, table, folded=True),
    ]


def _after(row: Row) -> str:
    return f"{DIFFERENCE.number(row['after'], signed=True)} ± {DIFFERENCE.number(row['se'])}"


def _method(study: Study, estimator: str) -> str:
    text = (
        f"Each {study.terms.step} is weighted by one over the chance of its action: the held-out chance that "
        f"the {study.estimator_name(estimator)} estimates use."
    )
    if not study.exact:
        text += (
            " The groups are the recorded actions, errors and all."
            if estimator in NAIVE
            else " The groups are the true actions, with the record's errors undone at that estimate's rates."
        )
    if not study.terms.is_one_decision:
        text += " At a later step, the state compared is the one in which that step's action was chosen."
    return text


def _finding(study: Study, table: pd.DataFrame) -> str:
    size = table["after"].abs()
    left = table[(size > NOTABLE) & (size > BEYOND_CHANCE * table["se"])].sort_values("after", key=np.abs)[
        ::-1
    ]
    if left.empty:
        beyond = f", but for some within {BEYOND_CHANCE} standard errors of zero" * bool(
            (size > NOTABLE).any()
        )
        return (
            f"After weighting, no difference shown is above {NOTABLE}{beyond}. That says nothing of what was "
            "not measured."
        )
    names = dict.fromkeys(
        quoted(study.variable_name(*key)) for key in zip(left["column"], left["level"], strict=True)
    )
    return (
        f"After weighting, the groups still differ by more than {NOTABLE}, and by more than "
        f"{BEYOND_CHANCE} standard errors, in {listed(names, 4)}. There the estimates lean on the model "
        "of the outcome."
    )


def _by_policy(study: Study, table: pd.DataFrame) -> list[Block]:
    groups = [own for _, own in table.groupby("policy", sort=False)]
    worst = [max(own.to_dict("records"), key=lambda row: abs(row["after"])) for own in groups]
    columns = [
        words("Policy", (row["policy"] for row in worst)),
        numbers("Largest before", (DIFFERENCE.number(own["before"].abs().max()) for own in groups)),
        numbers(
            "Largest after ± SE", (_after(row | {"after": abs(row["after"])}).lstrip("+") for row in worst)
        ),
        words("In", (study.variable_name(row["column"], row["level"]) for row in worst)),
    ]
    caption = (
        f"Under each policy's own weights: the {study.terms.step}s that did as it would, against all that it "
        "reaches. This is the balance that its estimate needs."
    )
    return [Table("policy_balance", caption, columns, table)]
