"""`unseen check` for a table: how it was read, who was followed for how long, and what each policy means."""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from unseen.cli.follow_up_summary import nothing_to_learn, summarise_follow_up
from unseen.cli.record_summary import summarise_record
from unseen.evaluation.analyses.notes import question_notes
from unseen.evaluation.followed import FollowedLog, follow
from unseen.evaluation.task import Task
from unseen.folds import assign_folds
from unseen.reviews.charts import Charts
from unseen.reviews.periods import Periods
from unseen.sources.table.oddities import find_oddities
from unseen.sources.table.read import read_log
from unseen.sources.table.settings import ColumnSettings, TableSettings
from unseen.stages.question import read_model, read_question
from unseen.storage import read_json
from unseen.transitions import REASONS

READY, MOST_ODDITIES = "Ready", 20


def check_table(path: Path, settings: dict[str, Any], charts: list[str]) -> str:
    """Print what was found, and return what to do next."""
    columns, question, model = (
        ColumnSettings(**settings["columns"]),
        read_question(settings),
        read_model(settings),
    )
    table = read_log(path, columns, TableSettings(**settings["table"]))
    whole = Charts(**read_json(charts[0])).added_to(Periods.read(path, settings)) if charts else table.log
    log = follow(whole, question.horizon)
    counts = np.bincount(log.action.astype(int), minlength=log.n_actions)
    actions = (f"{label!r} in {count:,}" for label, count in zip(log.action_labels, counts, strict=True))
    missing = {name: count for name, count in log.state.isna().sum().items() if count}
    measure = f"risk of {columns.measure}" if columns.counts_events else columns.measure
    left_out = {reason: n for reason, n in whole.left_out.items() if reason not in REASONS} | log.left_out
    lines = [
        *table.notes,
        *(f"Counted: {count:,} {what}." for what, count in whole.tally.items()),
        *_design(log),
        f"Recorded actions: {', '.join(actions)} steps.",
        *summarise_follow_up(log),
        f"A {'higher' if question.higher_is_better else 'lower'} {measure} is better.",
        *(f"Left out: {count:,} rows, {reason}." for reason, count in left_out.items()),
        *(f"Missing: {name} in {count:,} states." for name, count in missing.items()),
        *summarise_record(log, model.record == "exact", question.error_rates is not None),
    ]
    print(f"{path}: {len(log):,} steps of {log.n_subjects:,} subjects.", *lines, sep="\n  ")
    assign_folds(table.log, settings["n_folds"])
    task = Task.from_log(log, question, model)
    n_types = 2 if model.n_types == "auto" else model.n_types
    for line in (*_policies(task, n_types), *question_notes(task, n_types)):
        print(f"  {line}")
    for subgroup, levels in task.subgroups.items():
        print(
            f"  Subgroup {subgroup}:", ", ".join(f"{level} in {own.sum():,}" for level, own in levels.items())
        )
    cautions = (*table.cautions, *filter(None, [nothing_to_learn(log)]))
    oddities = list(islice(find_oddities(table, columns), MOST_ODDITIES))
    for warning in (*table.warned, *oddities, *table.doubts, *cautions):
        print(f"Warning: {warning}")
    if table.doubts:
        return "Take such columns out of the state, unless they were known before the action"
    return "Mend that first" if cautions else f"{READY}, if those cells are right" if oddities else READY


def _design(log: FollowedLog) -> Iterator[str]:
    if log.enrolment is not None:
        for rule, subjects, _, steps in log.enrolment.flow.itertuples(index=False):
            yield f"Eligibility, {rule}: {subjects:,} subjects, at {steps:,} steps."
        yield f"With time_zero {log.enrolment.time_zero}, follow-up starts {log.n_episodes:,} times."
    if log.cluster is not None:
        yield f"Clusters: {len(np.unique(log.cluster)):,}."
    if log.weight is not None:
        yield f"Sampling weights run from {log.weight.min():.3g} to {log.weight.max():.3g}."


def _policies(task: Task, n_types: int) -> Iterator[str]:
    log = task.log
    recorded = log.action.astype(int), np.arange(len(log))
    for name, rules in task.rules(n_types).items():
        policy = task.policies[name]
        meaning = policy.in_words(log.action_labels, ordered=log.actions_ordered)
        chances = np.mean([rule(log.state) for rule in rules], axis=0)
        own = chances.sum(axis=0)  # zero where usual care decides
        if not own.any():
            yield f"Policy {name!r} follows usual care in every step. {meaning}"
            continue
        steps = "steps" if np.allclose(own, 1) else f"the {own.sum():,.0f} steps that it decides itself"
        agreement = chances[recorded].sum() / own.sum()
        yield f"Policy {name!r} agrees with the record in {agreement:.0%} of {steps}. {meaning}"
