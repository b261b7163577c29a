"""Whether the bound at a hidden confounder's true strength holds the truth, and how much too wide it is."""

from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from unseen.benchmarks.replications import batch_names, seeds
from unseen.evaluation.api import evaluate
from unseen.evaluation.results import USUAL_CARE
from unseen.policy import PolicySpec, Shift
from unseen.storage import write_csv
from unseen.worlds.confounded import N_STEPS, N_SUBJECTS, ConfoundedWorld, Strength
from unseen.worlds.finite import RECORD_RATES

POLICIES: dict[str, PolicySpec] = {"always": 1, "never": 0, "sicker": "grade >= 2", "more": Shift(3)}
CONTRASTS = (("always", "never"), ("always", "sicker"), ("always", USUAL_CARE), ("more", USUAL_CARE))
RECORDS: dict[str, tuple[str, dict[str, Any]]] = {
    "exact": ("true_action", {"record": "exact"}),
    "wrong": ("a", {"estimators": ["corrected"], "error_rates": RECORD_RATES, "errors": "random"}),
    "learned": ("a", {"estimators": ["lure"]}),
}
"""The action's column, and the options. A wrong record's rates are known, or learned by EM."""
CELLS = [
    f"{confounder},{question},{record}"
    for confounder in ("anew", "lasting")
    for question in ("horizon", "endless")
    for record in RECORDS
    if (question, record) != ("horizon", "learned")
]
N_LOGS, LOGS_PER_BATCH = 40, 5
BATCHES = batch_names(dict.fromkeys(CELLS, N_LOGS), LOGS_PER_BATCH)


def run_batch(batch: str) -> pd.DataFrame:
    with threadpool_limits(1):
        return pd.concat([run_log(*run) for run in seeds(batch, LOGS_PER_BATCH)], ignore_index=True)


def run_log(cell: str, seed: int, n_subjects: int = N_SUBJECTS) -> pd.DataFrame:
    """Each contrast's bound at the confounder's true strength."""
    confounder, question, record = cell.split(",")
    world = ConfoundedWorld(confounder == "lasting", N_STEPS if question == "horizon" else None)
    action, options = RECORDS[record]
    log = world.log(world.simulate(seed, n_subjects), action)
    result = evaluate(log, POLICIES, world.gamma, horizon=world.horizon, seed=seed, curve=False, **options)
    rows = []
    for pair in CONTRASTS:
        truth, strength = _known(world, *pair)
        bounds = result.confounding_bounds(strength.outcome, strength.treatment)
        own = bounds[(bounds["policy"] == pair[0]) & (bounds["versus"] == pair[1])]
        rows.append(own.assign(contrast=" − ".join(pair), truth=truth, **vars(strength)))
    return pd.concat(rows).assign(cell=cell, seed=seed)


@cache
def _known(world: ConfoundedWorld, policy: str, versus: str) -> tuple[float, Strength]:
    first, second = POLICIES[policy], POLICIES.get(versus)
    return world.true_value(first) - world.true_value(second), world.strength(first, second)


def performance(rows: pd.DataFrame) -> pd.DataFrame:
    """By cell and contrast, over every run whatever its verdict."""

    def summary(group: pd.DataFrame) -> "pd.Series[float]":
        errors, truth = group["difference"] - group["truth"], group["truth"]
        figures: dict[str, Any] = {"runs": len(group), "violated": (group["verdict"] == "violated").sum()}
        figures |= {name: group[name].iloc[0] for name in ("outcome", "treatment", "truth")}
        figures |= {"real_bias": errors.mean(), "real_bias_se": errors.sem(), "bound": group["bias"].mean()}
        figures["bound_over_bias"] = figures["bound"] / np.abs(errors.mean())
        for name, ends in {"holds": ("lower", "upper"), "holds_without_margin": ("least", "most")}.items():
            flags = truth.between(group[ends[0]], group[ends[1]])
            figures |= {name: flags.mean(), f"{name}_se": flags.sem()}
        return pd.Series(figures)

    table = rows.groupby(["cell", "contrast"], sort=True).apply(summary).reset_index()
    return table.astype({"runs": int, "violated": int})


def summarise(rows: pd.DataFrame, folder: Path) -> None:
    table = performance(rows)
    write_csv(rows, folder / "bounds.csv")
    write_csv(table, folder / "by_contrast.csv")
    print(table.drop(columns=table.filter(regex="^holds.*_se$").columns).round(3).to_string(index=False))
