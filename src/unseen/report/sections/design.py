"""What was studied: the protocol, who was left out, and who remained."""

from dataclasses import asdict

import numpy as np
import pandas as pd

from unseen.evaluation.settings import HIDDEN_ACTION, NAIVE
from unseen.policy import parse_policy
from unseen.report.aggregates import MIN_GROUP, WITHHELD, baseline
from unseen.report.blocks import Block, Bullets, Heading, Paragraph, Section, Table, numbers, words
from unseen.report.study import Study
from unseen.report.wording import ESTIMATOR_MEANINGS, capitalised, count, listed, percent
from unseen.transitions import REASONS

LONG_TABLE = 40


def protocol(study: Study) -> Section:
    evaluation, counts = study.evaluation, study.evaluation.counts
    lines = dict(study.description.protocol)
    repeats = f", repeated over {counts['repeats']} random splits" if counts["repeats"] > 1 else ""
    state = [study.variable_name(column) for column in study.log.state.columns]
    own = {
        **_estimand(study),
        "State": "; ".join(state[:LONG_TABLE] or ["None, so the analysis is crude"])
        + (f"; {len(state):,} in all." if state[LONG_TABLE:] else "."),
        "Estimation": f"Cross-fitted in {counts['folds']} folds of whole {study.subjects}{repeats}. "
        f"Intervals are clustered by {study.description.subject_noun}.{_traces(study)}",
        "Estimators": " ".join(
            f"{study.estimator_name(name)} {_meaning(study, name)}." for name in study.estimators
        ),
    }
    lines |= {heading: text for heading, text in own.items() if heading not in lines}
    policies = study.question.policies
    strategies = [
        words("Policy", policies),
        words(
            "Action" if study.terms.is_one_decision else "Action at each step",
            (strategy(study, n) for n in policies),
        ),
    ]
    blocks: list[Block] = [
        Table(
            "protocol",
            "The protocol.",
            [words("Item", lines), words("Definition", lines.values())],
            prose=True,
        ),
        Table("strategies", "The strategies compared.", strategies, prose=True),
    ]
    if notes := [*study.description.notes, *evaluation.notes]:
        blocks += [Heading("Notes"), Bullets(notes)]
    return Section("protocol", "Protocol", blocks)


def _estimand(study: Study) -> dict[str, str]:
    evaluation, terms = study.evaluation, study.terms
    if evaluation.horizon is None:
        return {
            "Discount": f"γ = {evaluation.gamma:g} per step, an effective horizon of "
            f"{evaluation.total_weight:.3g} steps. The value is E Σ γᵗ Rₜ from time zero, not normalised."
        }
    is_cut = not evaluation.has_outcome and bool((study.log.step >= evaluation.horizon).any())
    return {"Horizon": terms.following + " Later steps are not used." * is_cut, "Value": terms.definition}


def _traces(study: Study) -> str:
    if study.exact:
        return ""
    traces = ["a second record"] if study.log.second_record is not None else []
    if study.log.proxies.shape[1]:
        traces.append(f"a separate proxy ({listed(map(study.variable_name, study.log.proxies.columns))})")
    if not traces and (study.terms.is_one_decision or set(study.estimators).isdisjoint(HIDDEN_ACTION)):
        return ""
    own = "the next state and the outcome" if not study.terms.has_rewards else "the reward and the next state"
    return f" The true action is traced through {listed(traces) or own}."


def _meaning(study: Study, estimator: str) -> str:
    if study.exact and estimator == "corrected":
        return "is double reinforcement learning within each latent type (our extension)"
    trusting = estimator in NAIVE and not study.exact
    return ESTIMATOR_MEANINGS[estimator] + ", and trusts the record" * trusting


def strategy(study: Study, name: str) -> str:
    """A policy's definition in the study's own words."""
    policy, log = parse_policy(name, study.question.policies[name]), study.log
    text = policy.in_words(log.action_labels, ordered=log.actions_ordered, names=study.actions)
    bound = " No one knows the type from the start, so this value is an upper bound."
    return text + bound * study.reads_type(name)


def cohort(study: Study) -> Section:
    description, log = study.description, study.steps
    episodes, rows = f"{description.episode_noun}s", f"{capitalised(study.terms.step)}s"
    blocks: list[Block] = []
    if steps := description.attrition:
        columns = [
            words("Rule", (capitalised(step.rule) for step in steps)),
            numbers("Removed", (f"{step.removed:,}" for step in steps)),
            numbers("Remaining", (f"{step.remaining:,}" for step in steps)),
        ]
        data = pd.DataFrame(map(asdict, steps))
        blocks.append(Table("attrition", f"Attrition: how many {episodes} each rule removed.", columns, data))
    if left_out := _left_out(study):
        columns = [
            words("Reason", map(capitalised, left_out)),
            numbers("Rows", (f"{n:,}" for n in left_out.values())),
        ]
        data = pd.DataFrame(left_out.items(), columns=["reason", "rows"])
        blocks.append(Table("left_out", f"Rows that are not used as {rows.lower()}.", columns, data))

    taken = np.bincount(log.action.astype(int), minlength=log.n_actions)
    facts = {
        capitalised(study.subjects): f"{log.n_subjects:,}",
        capitalised(episodes): f"{len(log.initial_state):,}",
        rows: f"{len(log):,}",
        **{
            f"{rows} recorded as “{action}”": f"{n:,} ({percent(n / len(log))})"
            for action, n in zip(study.actions, taken, strict=True)
        },
        **description.cohort,
    }
    if study.evaluation.horizon and log.incomplete is not None and (blank := len(log.incomplete)):
        is_few = len(np.unique(log.incomplete.subject)) < MIN_GROUP
        facts[f"Further {rows.lower()}, with no recorded action"] = WITHHELD if is_few else f"{blank:,}"
    if checked := study.evaluation.counts["validated"]:
        facts[f"{rows} with a validated action"] = f"{checked:,} ({percent(checked / len(log))})"
    blocks.append(Table("cohort", "The cohort.", [words("Count", facts), numbers("Value", facts.values())]))
    if not baseline_columns(study):
        return Section("cohort", "Cohort", blocks)
    blocks.append(table := _baseline(study))
    if any(cell.text == WITHHELD for cell in table.columns[1].cells):
        few = count(MIN_GROUP, description.subject_noun)
        blocks.append(Paragraph(f"A figure is withheld where it would describe fewer than {few}."))
    return Section("cohort", "Cohort", blocks)


def _left_out(study: Study) -> dict[str, int]:
    """Under a horizon, a row that makes no whole transition is still used for what it holds."""
    rows = {**study.log.left_out, **{row.reason: row.rows for row in study.description.left_out}}
    return {
        reason: n for reason, n in rows.items() if study.evaluation.horizon is None or reason not in REASONS
    }


def baseline_columns(study: Study) -> list[str]:
    first = study.log.initial_state
    return [name for name in study.description.variable_names if name in first] or list(first.columns)


def _baseline(study: Study) -> Table:
    first = study.log.initial_state
    rows = [
        (
            study.variable_name(column) + (f": {level}" if level else ""),
            value,
            percent(first[column].isna().mean()),
        )
        for column in baseline_columns(study)
        for level, value in baseline(study.log, column)
    ]
    names, values, missing = zip(*rows, strict=True)
    columns = [
        words("Variable", names),
        numbers("Median (quartiles) or n (%)", values),
        numbers("Missing", missing),
    ]
    caption = f"The state at time zero, over {count(len(first), study.description.episode_noun)}."
    return Table("baseline", caption, columns, folded=len(rows) > LONG_TABLE)
