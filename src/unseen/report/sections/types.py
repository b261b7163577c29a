"""The latent types: who they are, how they respond, and what personalising gains."""

import numpy as np
import pandas as pd

from unseen.arrays import Ints
from unseen.disclosure import WITHHELD, Group
from unseen.evaluation.results import TYPE_KNOWN, USABLE
from unseen.report import aggregates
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
from unseen.report.comparisons import believable, difference, leading_estimator
from unseen.report.figures import charts
from unseen.report.sections.intervals import MOST_GROUPS, grouped, interval_plot, interval_table
from unseen.report.study import Study
from unseen.report.wording import capitalised, count, figure, number, percent, quoted, type_name

MOST_VARIABLES = 10
REWARD = "reward"
"""The reward's name among `TypeResults.responses`."""


def types(study: Study) -> Section | None:
    """One set of types, the joint model's."""
    found, noun = study.evaluation.types, study.description.subject_noun
    if found.n_types == 1:
        said = f"{found.note} {_encoder(study)}".strip()
        blocks: list[Block] = [*([Paragraph(said)] if said else []), *_cautions(study), *_selection(study)]
        is_needed = found.note or study.encoder_cautions
        return Section("types", f"{capitalised(noun)} types", blocks) if is_needed else None
    finds = f"each {noun}'s type" + ("" if study.exact else " and each step's true action together")
    text = (
        f"One model finds {finds} (our extension). "
        f"A type is a pattern in these data, not a diagnosis. {found.note} {_encoder(study)}"
    )
    blocks = [Paragraph(text.strip()), *_cautions(study)]
    joint = study.evaluation.estimates.query("estimator == 'posterior'")
    if len(joint) and (joint["verdict"] == "violated").all():
        blocks.append(
            Paragraph("The joint model failed its checks, so do not rely on its types.", "violated")
        )
    members = aggregates.types_of(study.log, found.posterior)
    blocks += [*_sizes(study, members), *_responses(study, members), *_profiles(study, members)]
    blocks += _by_type(study, study.shown_types)
    if len(found.clarity):
        caption = f"Share of {study.subjects} whose type is clear after their first steps."
        blocks += [
            Heading("How soon the type is clear"),
            Paragraph(_how_soon(study)),
            Figure("type_clarity", caption, charts.clarity(found.clarity), found.clarity),
        ]
    blocks += [*_personalised(study, study.shown_types), *_selection(study)]
    return Section("types", f"{capitalised(noun)} types", blocks)


def _encoder(study: Study) -> str:
    """How the encoder's groups, one of EM's starts, compare with the types that were kept."""
    if study.types is None or (groups := study.types["type"].nunique()) < 2:
        return ""
    found = study.evaluation.types
    text = f"The trajectory encoder, which gives the model one of its starts, proposed {groups} groups"
    if groups != found.n_types:
        return f"{text}."
    proposed, kept = (pd.Series(aggregates.types_of(study.log, t)) for t in (study.types, found.posterior))
    table = pd.crosstab(proposed, kept)
    agreement = table.max(axis=1).sum() / study.log.n_subjects
    if np.isnan(shown := study.rule.share(agreement, study.everybody)):
        return (
            f"{text}, which match these types for {'all but ' * int(agreement > 0.5)}a few {study.subjects}."
        )
    return f"{text}, which match these types for {percent(shown)} of {study.subjects}."


def _cautions(study: Study) -> list[Block]:
    if not study.encoder_cautions:
        return []
    text = "The trajectory encoder gave these cautions. They are about its own groups, not the model's types."
    return [Paragraph(text), Bullets(study.encoder_cautions)]


def _sizes(study: Study, members: Ints) -> list[Block]:
    found = study.evaluation.types
    sizes, shares = np.bincount(members, minlength=found.n_types), found.shares
    counts = study.rule.counts([Group.of_subjects(n) for n in sizes.tolist()])

    def described(column: str) -> list[str]:
        return [
            percent(x) if kind in study.shown_types else WITHHELD for kind, x in enumerate(shares[column])
        ]

    columns = [
        words("Type", map(type_name, shares["type"])),
        numbers("Estimated share", described("share")),
        numbers(f"{capitalised(study.subjects)} assigned", map(number, counts)),
        numbers("Mean certainty", described("certainty")),
    ]
    blocks: list[Block] = [Table("type_shares", "Size of each type.", columns)]
    if len(study.shown_types) < found.n_types:
        blocks.append(Paragraph(f"A type of {study.few} is not described, nor is one that gives it away."))
    return blocks


def _allowed(study: Study, table: pd.DataFrame, column: str, pairs: set[tuple[int, str]]) -> pd.DataFrame:
    keep = [pair in pairs for pair in zip(table["type"], table[column], strict=True)]
    return table[table["type"].isin(study.shown_types) & np.array(keep, dtype=bool)]


def _responses(study: Study, members: Ints) -> list[Block]:
    log = study.log
    outcomes = log.next_state.assign(**{REWARD: log.reward})
    pairs = aggregates.describable(outcomes, log.subject, members)
    if (table := _allowed(study, study.evaluation.types.responses, "outcome", pairs)).empty:
        return []
    names = table["outcome"].map(
        lambda name: f"Outcome: {study.description.outcome}" if name == REWARD else study.variable_name(name)
    )
    if len(study.actions) > 2:
        names = table["action"].map(lambda label: f"{_action(study, label)}: ") + names
    taken = quoted(study.actions[1]) if len(study.actions) == 2 else "each action"
    caption = f"Response one step after {taken}, against {quoted(study.actions[0])}, where types differ most."
    svg = _dots(table.assign(name=names), "effect_sd", "Effect (standard deviations of the noise)")
    return [Figure("type_responses", caption, svg, table)]


def _profiles(study: Study, members: Ints) -> list[Block]:
    pairs = aggregates.describable(study.log.initial_state, study.log.initial_subject, members)
    if (table := _allowed(study, study.evaluation.types.profiles, "column", pairs)).empty:
        return []
    named = table.assign(name=table["column"].map(study.variable_name))
    svg = _dots(named, "difference_sd", "Difference from the cohort (standard deviations)")
    caption = "What sets the types apart at time zero: the variables that differ most."
    return [Figure("type_profiles", caption, svg, table)]


def _dots(table: pd.DataFrame, value: str, axis: str) -> str:
    wide = table.pivot_table(index="name", columns="type", values=value)
    spread = (wide.max(axis=1) - wide.min(axis=1)) if wide.shape[1] > 1 else wide.abs().max(axis=1)
    return charts.by_type(wide.loc[spread.nlargest(MOST_VARIABLES).index], axis)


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
    caption = "Values of the learned policies."
    if any((policy, None) in study.true_values for policy in found.personalised["policy"]):
        caption += (
            " The truth is that of the policies learned from the whole log, run on new simulated "
            f"{study.subjects}; each fold's policies differ a little from these."
        )
    blocks.append(interval_table(study, "personalised", caption, found.personalised))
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
        numbers("Smallest share", (WITHHELD if np.isnan(x) else percent(x) for x in table["smallest_share"])),
        words("Chosen", ("yes" if chosen else "" for chosen in table["chosen"])),
    ]
    return [Table("type_selection", "The numbers of types that were tried.", columns, table)]
