"""The studies of config/studies, and the rule for partly observed periods against a known hazard.

The studies' files are looked for in the folder that the variable UNSEEN_STUDY_DATA names, or else here.
"""

import os
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import yaml

from unseen.arrays import Flags, Floats
from unseen.config import read_config
from unseen.evaluation.api import evaluate
from unseen.evaluation.results import Evaluation
from unseen.planning.snakefile import installed_snakefile
from unseen.sources.table.read import read_log
from unseen.stages.question import read_question
from unseen.storage import write_csv
from unseen.transitions import Transitions

CONFIGS = Path(installed_snakefile()).parent / "config" / "studies"
BATCHES = ["pbc", "blackwell", "nhefs", "haart", "actg175", "censoring"]
HAZARD, N_PERIODS = 0.15, 4
CENSORING = ("steady", "staggered", "piled")
"""At three times the hazard; evenly over five periods; and nine in ten at 2.4 periods, the rest never."""


def run_study(name: str, folder: Path, **changes: Any) -> Evaluation:
    """What the workflow computes from the study's configuration, with its file in ``folder``."""
    config = read_config(yaml.safe_load((CONFIGS / f"{name}.yaml").read_text("utf-8")) | changes)
    assert config.columns and config.data
    log = read_log(folder / config.data, config.columns, config.table).log
    question = read_question(config.settings())
    return evaluate(
        log,
        question.policies,
        record=config.record,
        horizon=question.horizon,
        higher_is_better=question.higher_is_better,
        curve=question.curve,
        n_folds=config.n_folds,
        n_repeats=config.n_repeats,
    )


def kaplan_meier_risk(times: Floats, events: Flags, by: float) -> float:
    survival = 1.0
    for time in np.unique(times[events & (times <= by)]):
        survival *= 1 - (events & (times == time)).sum() / (times >= time).sum()
    return 1 - survival


def pbc_kaplan_meier(folder: Path) -> pd.DataFrame:
    """The risk of death by each year's end, in each arm."""
    people = pd.read_csv(folder / "pbc.csv").drop_duplicates("id")
    rows = []
    for arm, policy in enumerate(["placebo", "D-penicillamine"]):
        own = people[people["trt"] == arm]
        times, deaths = own["futime"].to_numpy(), own["status"].to_numpy() == 2
        rows += [(policy, step, kaplan_meier_risk(times, deaths, 365.25 * (step + 1))) for step in range(8)]
    return pd.DataFrame(rows, columns=["policy", "step", "reference"])


def censored_risks(pattern: str, n_subjects: int) -> dict[str, float]:
    """The risk by the last period's end: the truth, ours, and that under each of two simpler rules."""
    rng = np.random.default_rng(0)
    death = rng.exponential(1 / HAZARD, n_subjects)
    loss = {
        "steady": rng.exponential(1 / (3 * HAZARD), n_subjects),
        "staggered": rng.uniform(0, N_PERIODS + 1, n_subjects),
        "piled": np.where(rng.random(n_subjects) < 0.9, 2.4, N_PERIODS + 1),
    }[pattern]
    end, died = np.minimum(death, loss), death < loss
    frame = pd.DataFrame({"s": 0.0, "a": rng.integers(2, size=n_subjects), "end": end, "died": died})
    log = Transitions.from_frame(
        frame, None, None, ["s"], "a", period=1, follow_up_end="end", status="died", previous_action=True
    )
    assert log.incomplete is not None and log.incomplete.reward is not None
    counted = np.concatenate([log.step, log.incomplete.step[~np.isnan(log.incomplete.reward)]])
    deaths = np.bincount(log.step, log.reward)[:N_PERIODS]
    periods = np.arange(N_PERIODS)
    at_risk = {
        "ours": np.bincount(counted)[:N_PERIODS],
        "none counted": deaths + (end > periods[:, None] + 1).sum(axis=1),
        "all counted": (end > periods[:, None]).sum(axis=1),
    }
    risks = {rule: float(1 - np.prod(1 - deaths / counts)) for rule, counts in at_risk.items()}
    return {"truth": 1 - np.exp(-HAZARD * N_PERIODS), **risks, "censored": np.mean(~died & (end < N_PERIODS))}


def run_batch(batch: str) -> pd.DataFrame:
    if batch == "censoring":
        rows = pd.DataFrame({pattern: censored_risks(pattern, 400_000) for pattern in CENSORING})
        return rows.rename_axis("policy").reset_index().melt("policy", var_name="versus").assign(study=batch)
    folder = Path(os.environ.get("UNSEEN_STUDY_DATA", "."))
    result = run_study(batch, folder)
    parts = [
        result.estimates,
        result.usual_care.assign(policy="usual care"),
        result.contrasts.rename(columns={"difference": "value"}),
    ]
    if batch == "pbc":
        parts.append(result.curve.merge(pbc_kaplan_meier(folder)))
    return pd.concat(parts).drop(columns=["estimator", "se", "reason"]).assign(study=batch)


def summarise(rows: pd.DataFrame, folder: Path) -> None:
    write_csv(rows, folder / "real_studies.csv")
    for study, own in rows.groupby("study", sort=False):
        table = own.drop(columns="study").dropna(axis=1, how="all").round(3)
        print(f"\n{study}\n{table.to_string(index=False, na_rep='')}")
