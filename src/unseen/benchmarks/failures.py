"""Do the verdicts catch a failed assumption before it gives a confident wrong number?"""

from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from unseen.benchmarks.replications import HELD_BACK, as_headline, batch_names, performance, seeds, truth
from unseen.evaluation.api import evaluate
from unseen.storage import write_csv
from unseen.worlds.failures import Flawed
from unseen.worlds.hidden_actions import flip_rates

TAU = 0.2
VALIDATED_SHARE = 0.1
FAILURES = {
    "crossing": (0.5, 1.0),
    "shared_noise": (0.05, 0.1, 0.2, 0.7),
    "parallel_noise": (0.1, 0.2, 0.5),
    "reward_from_next": (0.1, 0.5, 1.0),
    "weakness": (0.5, 0.75, 0.95),
    "type_gap": (0.2, 0.5, 0.8, 1.6),
    "carried_forward": (0.03, 0.1, 0.5),
    "skew": (0.7, 2.0),
    "hindsight": (0.1, 0.3),
    "selectivity": (3.0, 8.0),
}
ONLY_LURE_FAILS = ("crossing", "shared_noise", "parallel_noise", "reward_from_next", "weakness")
LARGE_EFFECT = Flawed(effect=4.0, proxy=True)
"""The larger the effect, the more a small error in the learned rates costs."""
PROXY_NOISES = (0.1, 0.2, 0.3, 0.5)
WORLDS = {
    "sound,plain": Flawed(),
    "sound,heavy tails": Flawed(heavy_tails=True),
    "sound,proxy": Flawed(proxy=True, reward_from_next=1.0),
    "sound,proxy follows the state": replace(LARGE_EFFECT, proxy_trend=1.0),
    **{f"proxy_noise,{x}": replace(LARGE_EFFECT, proxy_noise=x) for x in PROXY_NOISES},
    **{f"{name},{x}": Flawed(**{name: x}) for name, strengths in FAILURES.items() for x in strengths},  # type: ignore[arg-type]
}
BATCHES = batch_names({cell: 100 if cell.startswith("sound") else 40 for cell in WORLDS}, start=HELD_BACK)


def run_batch(batch: str) -> pd.DataFrame:
    parts = []
    with threadpool_limits(1):
        for cell, seed in seeds(batch):
            world, (failure, strength) = WORLDS[cell], cell.split(",")
            table, policies = world.simulate(TAU, seed), {"target": Flawed.target}
            estimators = ("lure", "posterior", "corrected")
            errors = "any" if failure == "hindsight" else "random"
            run = partial(evaluate, policies=policies, gamma=world.gamma, n_folds=2, seed=seed, errors=errors)
            runs = [run(world.log(table), estimators=estimators, error_rates=flip_rates(TAU)).estimates]
            without_rates = runs[0][runs[0]["estimator"] != "corrected"]
            runs += [as_headline(without_rates, "headline"), as_headline(runs[0], "headline, known rates")]
            if world.proxy:
                result = run(world.log(table), estimators=["corrected"])
                runs.append(result.estimates.assign(estimator="corrected, learned"))
            if failure in (*ONLY_LURE_FAILS, "hindsight"):
                checked = np.random.default_rng([seed, 1]).random(len(table)) < VALIDATED_SHARE
                log = world.log(
                    table.assign(checked=table["true_action"].where(checked)), validated_action="checked"
                )
                result = run(log, estimators=["corrected"])
                runs.append(result.estimates.assign(estimator="corrected, validated"))
            parts.append(
                pd.concat(runs).assign(failure=failure, strength=strength, seed=seed, **truth(world, 30_000))
            )
    return pd.concat(parts, ignore_index=True)


def summarise(rows: pd.DataFrame, folder: Path) -> None:
    table = performance(rows, ["failure", "strength", "estimator"])
    objections = rows[rows["verdict"] != "supported"].assign(check=rows["check_id"])
    reasons = objections.groupby(["failure", "strength", "estimator"])["check"].agg(
        lambda c: c.mode().iloc[0]
    )
    table = table.join(reasons.rename("commonest_reason"), on=["failure", "strength", "estimator"])
    write_csv(table, folder / "by_strength.csv")
    write_csv(performance(rows, ["failure", "estimator"]), folder / "by_failure.csv")
    shown = [
        "failure",
        "strength",
        "estimator",
        "runs",
        "bias",
        "rmse",
        "coverage",
        "supported",
        "supported_miss",
    ]
    print(table[[*shown, "supported_miss_se", "commonest_reason"]].round(2).to_string(index=False))
