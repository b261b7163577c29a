"""Pool the folds into the study's findings, which are all aggregates."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from unseen.arrays import Floats, Ints
from unseen.disclosure import MIN_GROUP
from unseen.persuasion.fit import DialogueFit
from unseen.persuasion.relations import relate, user_labels
from unseen.persuasion.steering import Decision, steer
from unseen.persuasion.strategies import cluster_strategies, describe_strategies
from unseen.report.aggregates import shown_groups
from unseen.sources.persuasion.corpus import TRAITS, Corpus
from unseen.sources.persuasion.settings import PersuasionSettings

USUAL, SINGLE, PER_TYPE = "Usual persuading", "Single policy", "Policy per type"
CONTRASTS = ((SINGLE, USUAL), (PER_TYPE, USUAL), (PER_TYPE, SINGLE))
ESTIMATOR = "doubly_robust"
NEGATIVE_CONTROL = "agreeableness"
"""Measured by a questionnaire, so no strategy changes it. A gain in it is confounding or chance."""


@dataclass(frozen=True, eq=False)
class Findings:
    counts: dict[str, int]
    types: pd.DataFrame
    """Of the fit to everybody. A type with few users has no figures."""
    stability: float | None
    notes: tuple[str, ...]
    folds: pd.DataFrame
    relations: pd.DataFrame
    strategies: pd.DataFrame
    choices: pd.DataFrame
    """The policies as learned from everybody."""
    estimates: pd.DataFrame
    contrasts: pd.DataFrame
    control_contrasts: pd.DataFrame
    """The same analysis with `NEGATIVE_CONTROL` as its outcome."""


def analyse(
    corpus: Corpus, whole: DialogueFit, fits: Sequence[DialogueFit], settings: PersuasionSettings, seed: int
) -> Findings:
    """``fits`` give every held-out figure. ``whole``, the fit to everybody, only describes."""
    dialogues = corpus.dialogues
    donation = dialogues["donation"].clip(upper=settings.donation_cap).to_numpy()
    turns = [
        decisions(corpus, fit, cluster_strategies(corpus, fit, settings.n_strategies, seed), settings)
        for fit in fits
    ]
    estimates, contrasts = value_policies(dialogues, fits, turns, donation, settings.follow_odds)
    control = contrasts.iloc[:0]
    if (trait := dialogues[NEGATIVE_CONTROL]).nunique() > 1:
        filled = trait.fillna(trait.median()).to_numpy()
        control = value_policies(dialogues, fits, turns, filled, settings.follow_odds)[1]
    if (control["lower"] > 0).any():
        for table in (estimates, contrasts):
            table.loc[table["policy"] != USUAL, "verdict"] = "violated"

    strategy = cluster_strategies(corpus, whole, settings.n_strategies, seed)
    strategies = describe_strategies(corpus, strategy, MIN_GROUP)
    labels = user_labels(corpus, settings.donation_cap)
    return Findings(
        counts={
            "dialogues": len(dialogues),
            "persuadees": len(labels),
            "persuaders": dialogues["persuader"].nunique(),
            "both_roles": int(labels.index.isin(dialogues["persuader"]).sum()),
            "exchanges": len(corpus.exchanges),
            "unanswered": corpus.n_unanswered,
            "gave_nothing": int((donation == 0).sum()),
            "capped": int((dialogues["donation"] > settings.donation_cap).sum()),
            "without_traits": int(labels[TRAITS].isna().any(axis=1).sum()),
        },
        types=_describe_types(whole, labels),
        stability=whole.stability,
        notes=whole.notes,
        folds=pd.DataFrame(
            {
                "fold": number,
                "training": int(fit.split.training.sum()),
                "held_out": int(fit.split.held_out.sum()),
                "n_types": fit.n_types,
                "stability": np.nan if fit.stability is None else fit.stability,
            }
            for number, fit in enumerate(fits)
        ),
        relations=relate(corpus, fits, settings, seed),
        strategies=strategies[strategies["persuaders"] >= MIN_GROUP],
        choices=_choices(decisions(corpus, whole, strategy, settings), whole, donation, settings),
        estimates=estimates,
        contrasts=contrasts,
        control_contrasts=control,
    )


def decisions(
    corpus: Corpus, fit: DialogueFit, strategy: Ints, settings: PersuasionSettings
) -> list[Decision]:
    """The policy's turns. A history is the last exchange, and the mean of all exchanges so far."""
    dialogue, turn = (corpus.exchanges[name].to_numpy() for name in ("dialogue", "turn"))
    size = settings.n_components
    said = np.hstack([fit.reply[:, :size], fit.prompt[:, :size], np.eye(settings.n_strategies)[strategy]])
    so_far = pd.DataFrame(said).groupby(dialogue).cumsum().to_numpy() / (turn[:, None] + 1)
    history = np.hstack([said, so_far])
    at_turn = (np.flatnonzero(turn == settings.warm_up + step) for step in range(settings.n_decisions))
    return [
        Decision.fit(
            dialogue[rows],
            history[rows - 1],
            fit.belief[rows],
            strategy[rows],
            fit.split.training,
            settings.n_strategies,
        )
        for rows in at_turn
    ]


def value_policies(
    dialogues: pd.DataFrame,
    fits: Sequence[DialogueFit],
    turns: Sequence[Sequence[Decision]],
    outcome: Floats,
    odds: float,
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Score each dialogue under the policies learned without it, and return the values and contrasts.

    Persuaders chose their words freely, so no policy's value is better than ``weak``.
    """
    scores = {name: outcome.astype(float) for name in (USUAL, SINGLE, PER_TYPE)}
    weights = {name: np.ones(len(outcome)) for name in scores}
    for fit, fold in zip(fits, turns, strict=True):
        new = fit.split.held_out
        for name in (SINGLE, PER_TYPE):
            found = steer(fold, outcome, fit.split.training, odds, by_type=name == PER_TYPE)
            scores[name][new], weights[name][new] = found.score[new], found.weight[new]
    estimates = pd.DataFrame(
        {"policy": name, "estimator": "mean" if name == USUAL else ESTIMATOR}
        | clustered_mean(score, dialogues, "value")
        | {
            "verdict": "supported" if name == USUAL else "weak",
            "effective_dialogues": weights[name].sum() ** 2 / (weights[name] ** 2).sum(),
            "mean_weight": weights[name].mean(),
        }
        for name, score in scores.items()
    )
    contrasts = pd.DataFrame(
        {"policy": name, "versus": other, "estimator": ESTIMATOR}
        | clustered_mean(scores[name] - scores[other], dialogues, "difference")
        | {"verdict": "weak"}
        for name, other in CONTRASTS
    )
    return estimates, contrasts


def clustered_mean(values: Floats, dialogues: pd.DataFrame, name: str) -> dict[str, float]:
    """The mean and its 95% interval, allowing for dialogues that share a persuadee or a persuader.

    The variance is two-way clustered, V₁ + V₂ − V₁₂, and never less than either one-way variance.
    """
    influence = dialogues.assign(influence=(values - values.mean()) / len(values))

    def variance(*by: str) -> float:
        totals = influence.groupby(list(by))["influence"].sum().to_numpy()
        return float(totals @ totals) * len(totals) / max(len(totals) - 1, 1)

    first, second = variance("persuadee"), variance("persuader")
    se = max(first, second, first + second - variance("persuadee", "persuader")) ** 0.5
    clusters = min(dialogues["persuadee"].nunique(), dialogues["persuader"].nunique())
    mean, margin = float(values.mean()), float(stdtrit(max(clusters - 1, 1), 0.975)) * se
    return {name: mean, "se": se, "lower": mean - margin, "upper": mean + margin}


def _describe_types(whole: DialogueFit, labels: pd.DataFrame) -> pd.DataFrame:
    kind = whole.types["type"].to_numpy()
    sizes = np.bincount(kind, minlength=whole.n_types)
    groups = labels.groupby(kind)
    means = groups.mean().where(groups.count() >= MIN_GROUP).reindex(range(whole.n_types))
    means.loc[~shown_groups(sizes)] = np.nan
    return means.assign(users=sizes).rename_axis("type").reset_index()


def _choices(
    turns: Sequence[Decision], whole: DialogueFit, donation: Floats, settings: PersuasionSettings
) -> pd.DataFrame:
    single, per_type = (
        steer(turns, donation, whole.split.training, settings.follow_odds, by_type=by_type).choices
        for by_type in (False, True)
    )
    table = pd.DataFrame(per_type).add_prefix("type_")
    table.insert(0, "single", single[:, 0])
    table.insert(0, "turn", settings.warm_up + 1 + np.arange(len(table)))
    return table
