"""What the trajectory encoder's types add to the estimates, as one more start for EM."""

import time
from pathlib import Path

import pandas as pd
from threadpoolctl import threadpool_limits

from unseen.benchmarks.replications import HELD_BACK, batch_names, seeds
from unseen.evaluation.api import evaluate
from unseen.storage import write_csv
from unseen.transitions import Transitions
from unseen.worlds.hidden_actions import Typed
from unseen.worlds.hospital.sample import hospital_log
from unseen.worlds.hospital.settings import HospitalSettings

WORLDS = {"2 types": Typed(), "3 types": Typed((1.0, -0.6, 2.2), (0.45, 0.3, 0.25))}
TAU, GAMMA = 0.2, 0.9
BATCHES = batch_names(dict.fromkeys([*WORLDS, "hospital"], 4), 1, HELD_BACK)


def _log(name: str, seed: int) -> Transitions:
    if name in WORLDS:
        return WORLDS[name].log(WORLDS[name].simulate(TAU, seed))
    return hospital_log(HospitalSettings(seed=seed))


def run_batch(batch: str) -> pd.DataFrame:
    from unseen.factors.fit import fit_types

    ((name, seed),) = seeds(batch, 1)
    log, rows = _log(name, seed), []
    with threadpool_limits(1):
        clock = time.process_time()
        encoder = fit_types(log, n_types="auto", n_starts=1, seed=seed, device="cpu")
        for start, types in {"encoder": encoder.posterior(log), "none": None}.items():
            result = evaluate(
                log,
                {"always": 1, "never": 0},
                GAMMA,
                ["posterior"],
                seed=seed,
                n_types="auto",
                type_start=types,
                personalise=False,
            )
            seconds, clock = time.process_time() - clock, time.process_time()
            contrast = result.contrasts[["difference", "se", "verdict"]]
            rows.append(contrast.assign(start=start, n_types=result.types.n_types, cpu_seconds=seconds))
    return pd.concat(rows).assign(world=name, seed=seed, encoder_types=encoder.n_types)


def summarise(rows: pd.DataFrame, folder: Path) -> None:
    table = rows.pivot(index=["world", "seed", "encoder_types"], columns="start")
    table["moved_in_se", ""] = (table["difference", "encoder"] - table["difference", "none"]) / table[
        "se", "none"
    ]
    write_csv(rows, folder / "estimates.csv")
    print(table.round(3).to_string())
