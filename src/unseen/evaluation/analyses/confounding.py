"""How strong a hidden confounder would have to be to undo each contrast. `docs/confounding.md` derives it.

For one decision this is the bound of Chernozhukov et al.: bias ≤ C_Y·C_D·√(E ε²·E α²), with ε the residual
and α the contrast's weight. The sum over steps, and the allowance for a wrong record, are ours.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from unseen.arrays import Flags, Floats, Ints
from unseen.evaluation import strength
from unseen.evaluation.analyses.held_out import Contrast, HeldOut, PolicyRows, SplitRows
from unseen.evaluation.followed import FollowedLog
from unseen.evaluation.logs import knows_propensity, recorded
from unseen.evaluation.numerics import TINY, earlier_sums, total_by
from unseen.evaluation.results import ALL_COLUMNS, CONFOUNDING_COLUMNS, RANDOMISED, RANGE_COLUMNS

LEAST_STEP_ROWS = 200
"""The root of a mean over fewer rows is too small on average, so such steps are taken together."""
NO_WEIGHT = 1e-6
"""Beside the weights' own mean of at least one, a root mean square that is only rounding."""

VIOLATED = "The estimate failed its checks, so there is no conclusion to undo."
ALIKE = "The two do the same in every logged state, so a confounder moves both alike."
TOO_NOISY = "The record says too little of the true action to measure the residual's variance."
NOT_CLEAR = "The interval includes zero already. A confounder could be hiding a difference."


@dataclass(frozen=True)
class BiasScale:
    value: float
    se: float
    note: str = ""


def exposed_rows(log: FollowedLog) -> Flags:
    """Those at or after a choice that was not randomised. An arm that is drawn once leaves no choice."""
    chosen = ~knows_propensity(log)
    switches = np.append(False, (np.diff(log.episode) == 0) & (np.diff(recorded(log)) != 0))
    if log.propensity is not None and not (chosen & (switches | (log.step == 0))).any():
        return np.zeros(len(log), dtype=bool)
    return np.asarray(chosen | (earlier_sums(chosen[None] * 1.0, log.episode)[0] > 0))


def step_groups(log: FollowedLog) -> Ints:
    """Per row, its run of steps. An endless sum has one model for all steps, and so one group."""
    if log.horizon is None:
        return np.zeros(len(log), dtype=np.intp)
    groups, number, size, left = [], 0, 0, len(log)
    for count in np.bincount(log.step):
        groups.append(number)
        size, left = size + count, left - count
        if min(size, left) >= LEAST_STEP_ROWS:
            number, size = number + 1, 0
    return np.array(groups)[log.step]


def confounding_table(
    held_out: HeldOut, keys: Sequence[Contrast], table: pd.DataFrame, benchmarks: pd.DataFrame, t: float
) -> pd.DataFrame:
    """`Evaluation.confounding`. The contrasts' ``table`` and the ``benchmarks`` are indexed by position in
    ``keys``, and ``t`` is the quantile of the intervals."""
    scales = _scales(held_out, keys)
    half, se = strength.half_range_and_se(table, t)
    size = np.maximum(np.abs(table["difference"].to_numpy(float)) - half, 0)
    spans_zero = (table["lower"] <= 0) & (table["upper"] >= 0)
    notes = [
        VIOLATED if verdict == "violated" and own.note != RANDOMISED else own.note or NOT_CLEAR * is_open
        for verdict, own, is_open in zip(table["verdict"], scales, spans_zero, strict=True)
    ]
    scale, scale_se = np.array([(own.value, own.se) for own in scales]).reshape(-1, 2).T
    has_value = (scale > 0) & (table["verdict"] != "violated").to_numpy()
    positive = np.where(has_value, scale, np.nan)
    to_zero = strength.factor_to_reach_zero(size, t * se, positive, t * scale_se)
    table = table.assign(
        robustness_value=strength.equal_shares(size / positive),
        robustness_value_interval=np.where(has_value, strength.equal_shares(to_zero), np.nan),
        scale=scale,
        scale_se=scale_se,
        note=notes,
    )
    is_all = benchmarks["column"] == ALL_COLUMNS
    strongest = benchmarks[~is_all].groupby(level=0).head(1)
    table = table.join(strongest.add_prefix("benchmark_")).assign(
        benchmark=strongest["column"].reindex(table.index, fill_value=""),
        all_columns_strength=benchmarks.loc[is_all, "strength"].reindex(table.index),
    )
    return table.filter([*CONFOUNDING_COLUMNS, *RANGE_COLUMNS])


def _scales(held_out: HeldOut, keys: Sequence[Contrast]) -> list[BiasScale]:
    exposed, groups = exposed_rows(held_out.log), step_groups(held_out.log)
    if not exposed.any():
        return [BiasScale(0.0, 0.0, RANDOMISED)] * len(keys)
    found: dict[Contrast, BiasScale] = {}
    for names, splits in held_out.models.items():
        for pair in {(policy, versus) for policy, versus, name in keys if name in names}:
            by_split = [list(_squares(split, *pair)) for split in splits]
            scale = _scale(held_out.log, groups, np.mean(by_split, axis=0) * exposed)
            found |= {Contrast(*pair, name): scale for name in names}
    return [found[key] for key in keys]


def _squares(rows: SplitRows, policy: str, versus: str | None) -> Iterator[tuple[Floats, Floats]]:
    """Each row's α² and ε², for each part of  α₁ε₁ − α₂ε₂ = (α₁ − α₂)·ε + min(α₁, α₂)·(ε₁ − ε₂).

    ε is the residual of the policy with the greater weight. Usual care's own value has no bias.
    """
    first = rows.policies[policy]

    def squares(weight: Floats, residual: Floats) -> tuple[Floats, Floats]:
        """The weight depends on the state and the action alone, so the posterior serves for it."""
        of_residual = rows.actions.bridge * first.censoring_weight * residual
        return (rows.actions.posterior * weight).sum(axis=(0, 1)), of_residual.sum(axis=(0, 1))

    if versus is None:
        departs = not np.allclose(first.action_ratio, first.left)  # else the two differ by fitting alone
        gap = departs * (first.weights - rows.usual_care)
        yield squares(gap**2 + coin_variance(first), first.residual**2)
        return
    second = rows.policies[versus]
    gap = first.weights - second.weights
    leads = (1 + np.sign(gap)) / 2
    yield squares(
        gap**2 + coin_variance(first) + coin_variance(second),
        leads * first.residual**2 + (1 - leads) * second.residual**2,
    )
    shared = np.minimum(*(_at_stake(own, rows.usual_care) for own in (first, second)))
    yield squares(shared**2, (first.residual - second.residual) ** 2)


def coin_variance(rows: PolicyRows) -> Floats:
    """A policy's own coin counts as part of the data. Without that, one that treats as often as usual care
    does would seem to have usual care's weights, and so to be safe."""
    return (np.maximum(rows.state_ratio, 0) * rows.coin) ** 2


def _at_stake(rows: PolicyRows, usual_care: Floats) -> Floats:
    """Of a weight, what a confounder can change. Where usual care's choice stands, only its departure."""
    weights = rows.weights
    return np.where(rows.left > 0, np.minimum(weights, np.abs(weights - usual_care)), weights)


def _scale(log: FollowedLog, groups: Ints, squares: Floats) -> BiasScale:
    """Σ √(E α²·E ε²) over the parts and the groups of steps. ``squares`` is (parts, 2, rows)."""
    by_row, size = np.zeros(len(log)), groups.max() + 1
    for part, (of_weight, of_residual) in enumerate(squares / len(log)):
        weights, residuals = total_by(groups, of_weight, size), total_by(groups, of_residual, size)
        if part == 0 and residuals.sum() < 0:
            return BiasScale(np.nan, np.nan, TOO_NOISY)
        is_open = (weights > NO_WEIGHT**2) & (residuals > 0)
        ratio = np.sqrt(np.where(is_open, residuals, 1) / np.where(is_open, weights, 1))
        # The rows' terms sum to the root of the product, and are its derivatives too.
        by_row += is_open[groups] * (ratio[groups] * of_weight + of_residual / (ratio[groups] + TINY)) / 2
    if not by_row.any() and squares[0, 0].mean() <= NO_WEIGHT**2:
        return BiasScale(0.0, 0.0, ALIKE)
    units = log.subject if log.horizon is None else log.initial_subject
    influence = total_by(log.subject, by_row, log.n_subjects)
    influence -= by_row.sum() * np.bincount(units, minlength=log.n_subjects) / len(units)
    return BiasScale(float(by_row.sum()), float(np.linalg.norm(influence)))
