"""How wrong would the record have to be to change a conclusion? (Ours.)"""

from dataclasses import replace
from itertools import combinations, product

import numpy as np
import pandas as pd

from unseen.arrays import Floats, Ints
from unseen.evaluation.checks.overlap import pool_overlap
from unseen.evaluation.checks.rates import implied_shares
from unseen.evaluation.checks.stability import range_check
from unseen.evaluation.checks.verdict import Check, verdict
from unseen.evaluation.form import choose_form
from unseen.evaluation.inference import Estimate, Pool
from unseen.evaluation.question import Plan
from unseen.evaluation.results import Sensitivity
from unseen.evaluation.scorer import Overlap, Score, Scorer, measure_overlap
from unseen.evaluation.settings import ModelSettings, Question, SensitivitySettings
from unseen.evaluation.split import Split
from unseen.evaluation.survey import Survey
from unseen.evaluation.target import Start, Target
from unseen.policy import parse_policy
from unseen.transitions import Transitions

Rates = tuple[float, float]
"""The miss rate and the false-record rate."""

EXACT = (0.0, 0.0)
LEAST_SHARE = 0.02
_GRID = [
    "policy",
    "versus",
    "miss_rate",
    "false_rate",
    "difference",
    "se",
    "lower",
    "upper",
    "feasible",
    "verdict",
]
_TIPPING = ["policy", "versus", "ahead", "miss_rate", "false_rate", "sentence", "verdict", "reason"]


def rate_matrix(n_actions: int, miss_rate: float, false_rate: float) -> Floats:
    """A missed dose is recorded as the first action; a false record is any other action, equally often."""
    matrix = (1 - miss_rate) * np.eye(n_actions)
    matrix[1:, 0] = miss_rate
    matrix[0] = [1 - false_rate, *[false_rate / (n_actions - 1)] * (n_actions - 1)]
    return matrix


def sensitivity(
    log: Transitions,
    question: Question,
    folds: Ints,
    settings: SensitivitySettings | None = None,
    survey: Survey | None = None,
) -> Sensitivity:
    """`corrected` contrasts at each pair of rates. With a ``survey``, its types are used, and held fixed.

    Policies that read the type are left out. Q and the behaviour policy use the built-in learners.
    """
    settings = settings or SensitivitySettings()
    policies = {
        name: spec
        for name, spec in question.policies.items()
        if not parse_policy(name, spec).names_type(log.action_labels, log.state.columns)
    }
    if len(policies) < 2:
        return Sensitivity(pd.DataFrame(columns=_GRID), pd.DataFrame(columns=_TIPPING))
    plan = Plan.make(log, question.model_copy(update={"policies": policies, "estimators": ("drl",)}), 1)
    points = list(product(sorted({0.0, *settings.miss_rates}), sorted({0.0, *settings.false_rates})))
    possible = [point for point in points if point == EXACT or _is_feasible(log, point)]
    estimates, overlaps = _estimate(log, plan, question.gamma, folds, possible, survey)
    held_out = [split == fold for split in folds for fold in range(split.max() + 1)]
    general = [check for check in (survey.checks if survey else ()) if check.check == "heterogeneity"]
    checks: dict[Rates, list[Check]] = {point: [] for point in possible}
    for (name, point), estimate in estimates.items():
        checks[point] += pool_overlap(log, held_out, overlaps[name, point])[1]
        checks[point].append(range_check(log, name, "corrected", estimate, question.gamma))
    grids, tipping = [], []
    for a, b in combinations(policies, 2):
        rows = []
        for point in points:
            row = {
                "policy": a,
                "versus": b,
                "miss_rate": point[0],
                "false_rate": point[1],
                "feasible": point in possible,
            }
            if point in possible:
                row |= (estimates[a, point] - estimates[b, point]).summary(question.level, "difference")
                row["verdict"] = verdict(general + checks[point], "corrected", (a, b))[0]
            rows.append(row)
        grids.append(pd.DataFrame(rows, columns=_GRID))
        status, reason = verdict(general + checks[EXACT], "corrected", (a, b))
        found = _tipping_point(grids[-1], a, b, question.higher_is_better, status)
        tipping.append((a, b, *found, status, reason))
    return Sensitivity(pd.concat(grids, ignore_index=True), pd.DataFrame(tipping, columns=_TIPPING))


def _is_feasible(log: Transitions, point: Rates) -> bool:
    return sum(point) < 0.9 and implied_shares(log, rate_matrix(log.n_actions, *point)).min() > LEAST_SHARE


def _estimate(
    log: Transitions, plan: Plan, gamma: float, folds: Ints, points: list[Rates], survey: Survey | None
) -> tuple[dict[tuple[str, Rates], Estimate], dict[tuple[str, Rates], list[Overlap]]]:
    form = choose_form(log) if survey is None else survey.form
    if plan.given is not None:  # given states have no posterior over types
        form = replace(form, n_types=1)
    types = survey.posterior.types if survey is not None and form.n_types > 1 else None
    by_split: dict[tuple[str, Rates], list[Estimate]] = {key: [] for key in product(plan.rules, points)}
    overlaps: dict[tuple[str, Rates], list[Overlap]] = {key: [] for key in by_split}
    for assignment in folds:
        held_out = [assignment == fold for fold in range(assignment.max() + 1)]
        scores: dict[tuple[str, Rates], list[Score]] = {key: [] for key in by_split}
        for flags in held_out:
            split = Split(log, form, flags, ModelSettings(), types=types)
            scorer, start = Scorer(split, gamma, plan.given), Start.initial(split, plan.given)
            targets = {name: Target(split, rules[0], start, gamma) for name, rules in plan.rules.items()}
            for point in points:
                weighting = split.from_record(rate_matrix(log.n_actions, *point))
                for name, target in targets.items():
                    solutions = [scorer.solve(target, weighting, i) for i in range(form.n_types)]
                    scores[name, point].append(scorer.score(name, "corrected", solutions))
                    overlaps[name, point].append(measure_overlap(name, ["corrected"], solutions))
        for key, parts in scores.items():
            by_split[key].append(Pool(log, held_out).estimate(parts))
    return {key: Estimate.average(splits) for key, splits in by_split.items()}, overlaps


def _tipping_point(
    grid: pd.DataFrame, a: str, b: str, higher_is_better: bool, status: str
) -> tuple[str, float, float, str]:
    exact = grid.iloc[0]
    if status == "violated":
        return "", np.nan, np.nan, f"The log cannot rank {a} and {b}, even if the record is exact."
    if exact["lower"] <= 0 <= exact["upper"]:
        return "", np.nan, np.nan, f"Neither {a} nor {b} is clearly ahead, even if the record is exact."
    positive = exact["difference"] > 0
    ahead, behind = (a, b) if positive == higher_is_better else (b, a)
    grid = grid.assign(margin=grid["lower"] if positive else -grid["upper"])
    grid = grid[grid["feasible"] & (grid["verdict"] != "violated")]
    miss, widest = _first_zero(grid[grid["false_rate"] == 0], "miss_rate")
    false, _ = _first_zero(grid[grid["miss_rate"] == 0], "false_rate")
    if np.isnan(miss):
        sentence = (
            f"{ahead} stays ahead of {behind} even if {widest:.0%} of doses go unrecorded, the most assessed."
        )
    else:
        sentence = f"{ahead} stays ahead of {behind} unless more than {miss:.0%} of doses go unrecorded."
    if not np.isnan(false):
        sentence += f" The lead also goes if over {false:.0%} of untreated steps are recorded as treated."
    return ahead, miss, false, sentence


def _first_zero(line: pd.DataFrame, column: str) -> tuple[float, float]:
    """Where the margin first reaches zero, by linear interpolation, and the highest rate tried."""
    rates, margins = line[column].to_numpy(), line["margin"].to_numpy()
    if (margins > 0).all():
        return np.nan, float(rates[-1])
    i = int((margins <= 0).argmax())
    return float(np.interp(0, margins[[i, i - 1]], rates[[i, i - 1]])), float(rates[-1])
