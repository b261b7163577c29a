"""Values by a horizon: death in ICU-Sepsis with each kind of record, and a world whose effect fades."""

import time
from functools import cache
from pathlib import Path

import pandas as pd
from threadpoolctl import threadpool_limits

from unseen.benchmarks.outside import RECORDS
from unseen.benchmarks.replications import batch_names, over_logs, performance, seeds
from unseen.evaluation.api import evaluate
from unseen.evaluation.results import Evaluation
from unseen.policy import PolicySpec, Shift
from unseen.storage import write_csv
from unseen.worlds import fading
from unseen.worlds.finite import N_SUBJECTS
from unseen.worlds.icu_sepsis import icu_sepsis

SEPSIS_HORIZON, SICKER, LEAVING = 12, 7, 0.1
"""Where patients drop out, a tenth of those with a SOFA of 7 or more do so after each step."""
SEPSIS_POLICIES: dict[str, PolicySpec] = {"always": 1, "never": 0, "more": Shift(3), "less": Shift(1 / 3)}
CONTRASTS = (("always", "never"), ("more", "less"))
FADING_POLICIES: dict[str, PolicySpec] = {
    "always": 1,
    "never": 0,
    "early": "1 if step < 3 else usual",
    "less": Shift(1 / 3),
}
CELLS = (
    *(f"icu-sepsis,{record}" for record in ("exact", "known rates", "two records")),
    *(f"dropout,{record}" for record in ("exact", "known rates")),
    *("fading,1 type", "fading,2 types"),
)
N_LOGS, LOGS_PER_BATCH = 30, 2
OTHER_COUNTS = {"dropout,known rates": 10, "fading,2 types": 120}
BATCHES = batch_names(dict.fromkeys(CELLS, N_LOGS) | OTHER_COUNTS, LOGS_PER_BATCH)


def run_batch(batch: str) -> pd.DataFrame:
    with threadpool_limits(1):
        return pd.concat([run_log(*run) for run in seeds(batch, LOGS_PER_BATCH)], ignore_index=True)


def run_log(cell: str, seed: int, n_subjects: int | None = None) -> pd.DataFrame:
    """One log's values and contrasts. ``cell`` is a world and a case, with a comma between them."""
    world, case = cell.split(",")
    clock = time.process_time()
    result = (
        _fading(int(case[0]), seed, n_subjects)
        if world == "fading"
        else _sepsis(world, case, seed, n_subjects)
    )
    seconds, truths = time.process_time() - clock, _truths(case if world == "fading" else "")
    gaps = result.contrasts.merge(pd.DataFrame(CONTRASTS, columns=["policy", "versus"]))
    gaps = gaps.assign(
        policy=gaps["policy"] + " − " + gaps["versus"], value=gaps["difference"], kind="contrast"
    )
    rows = pd.concat([result.estimates.assign(kind="value"), gaps], join="inner")
    return rows.join(truths, on="policy").assign(world=world, case=case, seed=seed, cpu_seconds=seconds)


def _sepsis(name: str, record: str, seed: int, n_subjects: int | None) -> Evaluation:
    world, kind = icu_sepsis(), RECORDS[record]
    leaving = (name == "dropout") * LEAVING * (world.states["sofa"].to_numpy() >= SICKER)
    log = world.death_log(world.simulate_deaths(seed, n_subjects or N_SUBJECTS, leaving), **kind.columns)
    return evaluate(log, SEPSIS_POLICIES, horizon=SEPSIS_HORIZON, seed=seed, **kind.options)


def _fading(n_types: int, seed: int, n_subjects: int | None) -> Evaluation:
    world = fading.FadingWorld(n_types)
    return evaluate(
        world.log(world.simulate(seed, n_subjects or fading.N_SUBJECTS)),
        FADING_POLICIES,
        estimators=["lure", "posterior", "corrected"],
        error_rates=fading.RECORD_RATES,
        errors="random",
        n_types=n_types,
        horizon=fading.HORIZON,
        seed=seed,
        curve=False,
        personalise=False,
    )


@cache
def _truths(fading_case: str) -> pd.DataFrame:
    if fading_case:
        curves = {
            name: fading.FadingWorld(int(fading_case[0])).true_curve(p) for name, p in FADING_POLICIES.items()
        }
        known = {name: (values[-1], errors[-1]) for name, (values, errors) in curves.items()}
    else:
        known = {
            name: (icu_sepsis().risk_of_death(p, SEPSIS_HORIZON), 0.0) for name, p in SEPSIS_POLICIES.items()
        }
    for a, b in CONTRASTS:
        if a in known and b in known:
            known[f"{a} − {b}"] = (known[a][0] - known[b][0], known[a][1] + known[b][1])
    return pd.DataFrame.from_dict(known, orient="index", columns=["truth", "truth_se"])


def summarise(rows: pd.DataFrame, folder: Path) -> None:
    keys = ["world", "case", "estimator"]
    pooled, by_policy = (
        over_logs(rows, [*keys, "kind"], ["cpu_seconds"]),
        performance(rows, [*keys, "policy"]),
    )
    objections = rows[rows["verdict"] != "supported"].value_counts([*keys, "verdict", "check_id"])
    write_csv(rows, folder / "estimates.csv")
    write_csv(pooled, folder / "pooled.csv")
    write_csv(by_policy, folder / "by_policy.csv")
    write_csv(objections.sort_index().reset_index(), folder / "objections.csv")
    shown = [*keys, "policy", "bias", "bias_se", "rmse", "rmse_se", "mean_se", "coverage", "supported"]
    print(
        pooled.round(3).to_string(index=False), by_policy[shown].round(4).to_string(index=False), sep="\n\n"
    )
