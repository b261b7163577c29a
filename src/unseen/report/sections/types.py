"""The latent types: who they are, how they respond, and what personalising gains."""

import numpy as np
import pandas as pd

from unseen.arrays import Ints
from unseen.evaluation.results import TYPE_KNOWN, USABLE
from unseen.report import aggregates
from unseen.report.answer import believable, difference, leading_estimator
from unseen.report.blocks import (
    Block,
    Bullets,
    Figure,
    Heading,
    Paragraph,
    Section,
    Table,
    numbers,
    words,
)
from unseen.report.figures import charts
from unseen.report.sections.intervals import MOST_GROUPS, grouped, interval_plot, interval_table
from unseen.report.study import Study
from unseen.report.wording import capitalised, count, figure, percent, quoted, type_name

MOST_VARIABLES = 10


def types(study: Study) -> Section | None:
    """One set of types: the joint model's where it looked for any, and otherwise the encoder's."""
    found = study.evaluation.types
    if found.n_types > 1:
        blocks = _joint(study)
    elif len(found.selection) > 1 or study.types is None:
        blocks = [Paragraph(found.note), *_selection(study)] if found.note else []
    else:
        blocks = _encoded(study, aggregates.types_of(study.log, study.types))
    return (
        Section("types", f"{capitalised(study.description.subject_noun)} types", blocks) if blocks else None
    )


def _encoded(study: Study, members: Ints) -> list[Block]:
    if len(np.unique(members[members >= 0])) < 2:
        return [Paragraph(f"The trajectory encoder put all {study.subjects} in one type.")]
    text = (
        f"A trajectory encoder grouped the {study.subjects} by how their states evolve. The estimates above "
        "do not use these groups, and an encoder returns groups whether or not real types exist. Responses "
        "are to the recorded action, adjusted linearly for the state: they describe, and are not causal "
        "estimates."
    )
    responses = aggregates.recorded_responses(study.log, members)
    return [Paragraph(text), *_portraits(study, members, responses)]


def _joint(study: Study) -> list[Block]:
    found, noun = study.evaluation.types, study.description.subject_noun
    members = aggregates.types_of(study.log, found.posterior)
    shown = study.shown_types
    rare = aggregates.rarely_measured(study.log, members)
    responses = found.responses[
        [
            kind in shown and (kind, name) not in rare
            for kind, name in found.responses[["type", "outcome"]].values
        ]
    ]
    text = (
        f"One model finds each {noun}'s type and each step's true action together (our extension). "
        f"A type is a pattern in these data, not a diagnosis. {found.note}"
    )
    blocks: list[Block] = [Paragraph(text)]
    joint = study.evaluation.estimates.query("estimator == 'posterior'")
    if len(joint) and (joint["verdict"] == "violated").all():
        blocks.append(
            Paragraph("The joint model failed its checks, so do not rely on its types.", "violated")
        )
    blocks += _portraits(study, members, responses)
    blocks += _by_type(study, shown)
    if len(found.clarity):
        names = ["Same type as at the end", "Type at least 90% certain"]
        caption = f"Share of {study.subjects} whose type is clear after their first steps."
        blocks += [
            Heading("How soon the type is clear"),
            Paragraph(_how_soon(study)),
            Figure("type_clarity", caption, charts.clarity(found.clarity, names), found.clarity),
        ]
    return [*blocks, *_personalised(study, shown), *_selection(study)]


def _portraits(study: Study, members: Ints, responses: pd.DataFrame) -> list[Block]:
    found = study.evaluation.types
    sizes = aggregates.type_sizes(members, found.n_types)
    kinds = range(len(sizes))
    columns = [
        words("Type", map(type_name, kinds)),
        numbers(
            f"{capitalised(study.subjects)} assigned", (f"{n:,} ({percent(n / sizes.sum())})" for n in sizes)
        ),
    ]
    if found.n_types > 1:
        shares = found.shares.set_index("type").reindex(kinds)
        certainty = shares["certainty"].where(sizes >= aggregates.MIN_GROUP)
        columns += [
            numbers("Estimated share", map(percent, shares["share"])),
            numbers("Mean certainty", map(percent, certainty)),
        ]
    blocks: list[Block] = [Table("type_shares", "Size of each type.", columns)]
    if not aggregates.shown_groups(sizes)[sizes > 0].all():
        few = count(aggregates.MIN_GROUP, study.description.subject_noun)
        blocks.append(
            Paragraph(f"A type of fewer than {few} is not described, nor is one that would give it away.")
        )
    if len(responses):
        outcomes = [
            study.description.outcome if n == "reward" else study.variable_name(n)
            for n in responses["outcome"]
        ]
        names = [
            f"Reward: {o}" if n == "reward" else o
            for n, o in zip(responses["outcome"], outcomes, strict=True)
        ]
        if len(study.actions) > 2:
            names = [
                f"{_action(study, a)}: {name}" for a, name in zip(responses["action"], names, strict=True)
            ]
        taken = f"“{study.actions[1]}”" if len(study.actions) == 2 else "each action"
        caption = f"Response one step after {taken}, against “{study.actions[0]}”, where types differ most."
        svg = _dots(responses.assign(name=names), "effect_sd", "Effect (standard deviations)")
        blocks.append(Figure("type_responses", caption, svg, responses))
    if len(profiles := aggregates.profiles(study.log, members)):
        named = profiles.assign(name=profiles["column"].map(study.variable_name))
        svg = _dots(named, "difference_sd", "Difference from the cohort (standard deviations)")
        caption = "What sets the types apart at time zero: the variables that differ most."
        blocks.append(Figure("type_profiles", caption, svg, profiles))
    return blocks


def _dots(table: pd.DataFrame, value: str, axis: str) -> str:
    wide = table.pivot_table(index="name", columns="type", values=value)
    spread = (wide.max(axis=1) - wide.min(axis=1)) if wide.shape[1] > 1 else wide.abs().max(axis=1)
    return charts.by_type(wide.loc[spread.nlargest(MOST_VARIABLES).index], axis, type_name)


def _action(study: Study, label: object) -> str:
    return dict(zip(map(str, study.evaluation.action_labels), study.actions, strict=True)).get(
        str(label), str(label)
    )


def _by_type(study: Study, shown: Ints) -> list[Block]:
    found = study.evaluation.types
    if found.estimates.empty or not len(shown):
        return []
    ran, leading = list(found.estimates["estimator"]), leading_estimator(study)
    estimator = str(leading if leading in ran else ran[0])
    blocks: list[Block] = [Heading("Who benefits, and who is harmed")]
    for part, noun in (("contrasts", "Differences"), ("estimates", "Values")):
        table = getattr(found, part)
        if (table := table[table["type"].isin(shown) & (table["estimator"] == estimator)]).empty:
            continue
        caption = f"{noun} within each type, by the {study.estimator_name(estimator)} estimator."
        if any(kind is not None for _, kind in study.true_values):
            caption += " The simulator's types are paired with the fitted ones by order of size."
        if part == "contrasts" and len(grouped(table)) <= MOST_GROUPS:
            blocks.append(Figure("type_contrasts", caption, interval_plot(study, table, "type")))
        blocks.append(interval_table(study, f"type_{part}", caption, table, "type"))
    return blocks


def _how_soon(study: Study) -> str:
    table = study.evaluation.types.clarity
    mostly = table[table["share_clear"] >= 0.8]
    row = mostly.iloc[0] if len(mostly) else table.iloc[-1]
    return (
        f"{'After' if len(mostly) else 'Even after'} {count(int(row['steps']), 'step')}, the type is at "
        f"least 90% certain for {'' if len(mostly) else 'only '}{percent(row['share_clear'])} of "
        f"{study.subjects}, and {percent(row['agreement'])} are given the type that their whole trajectory "
        "gives."
    )


def _personalised(study: Study, shown: Ints) -> list[Block]:
    found = study.evaluation.types
    if found.personalised.empty:
        return []
    text = (
        "A policy for each type was learned on training folds and evaluated on held-out ones. The usable "
        f"policy follows usual care for {count(study.question.warm_up, 'step')}, and infers the type from "
        "what it has seen so far. The policy that knows the type from the start cannot be used: it is an "
        "upper bound."
    )
    names = {USABLE: "The usable policy", TYPE_KNOWN: "The upper bound"}
    gains = [
        f"{names.get(row['policy'], row['policy'])} against {quoted(row['versus'])}: "
        + (
            f"{difference(study, row)} ({row['verdict']})."
            if believable(row)
            else "not ranked, as a check failed."
        )
        for row in found.gains.to_dict("records")
    ]
    blocks: list[Block] = [Heading("What personalising gains"), Paragraph(text)]
    if gains:
        blocks.append(Bullets(gains))
    blocks.append(
        interval_table(study, "personalised", "Values of the learned policies.", found.personalised)
    )
    if gains:
        blocks.append(interval_table(study, "gains", "Gains over the best single policy.", found.gains))
    if len(found.learned_actions) and len(
        chosen := found.learned_actions[found.learned_actions["type"].isin(shown)]
    ):
        wide = chosen.pivot_table(index="type", columns="action", values="share", sort=False).fillna(0.0)
        columns = [numbers(_action(study, action), map(percent, shares)) for action, shares in wide.items()]
        caption = "What the personalised policy does in the logged states."
        blocks.append(
            Table("learned_actions", caption, [words("Type", map(type_name, wide.index)), *columns], chosen)
        )
    return blocks


def _selection(study: Study) -> list[Block]:
    table = study.evaluation.types.selection
    if len(table) < 2:
        return []
    columns = [
        numbers("Types", map(figure, table["n_types"])),
        numbers("AIC", map(figure, table["aic"])),
        numbers("Heterogeneity left", map(figure, table["heterogeneity"])),
        numbers("Smallest share", map(percent, table["smallest_share"])),
        words("Chosen", ("yes" if chosen else "" for chosen in table["chosen"])),
    ]
    return [Table("type_selection", "The numbers of types that were tried.", columns, table)]
