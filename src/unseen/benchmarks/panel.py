"""A quick panel: one contrast or value in each of many small worlds, with default settings.

Run it before and after a change to the estimators. The seeds are the same, so the errors pair up.
"""

import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from unseen.benchmarks.replications import batch_names, performance, seeds
from unseen.evaluation.api import evaluate
from unseen.policy import PolicySpec
from unseen.storage import write_csv
from unseen.transitions import Transitions
from unseen.worlds import fading, finite, wide
from unseen.worlds.failures import Flawed
from unseen.worlds.graded import graded_ward
from unseen.worlds.hidden_actions import (
    CartPole,
    Continuous,
    Tabular,
    ThreeActions,
    Typed,
    Wide,
    World,
    flip_rates,
)
from unseen.worlds.icu_sepsis import icu_sepsis
from unseen.worlds.one_decision import OneDecision

ARMS: dict[str, PolicySpec] = {"always": 1, "never": 0}
TAU, ROLLOUTS, LOGS_PER_BATCH = 0.2, 100_000, 10
WITH_EM = ("lure", "posterior", "corrected")
EXACT = {"record": "exact"}
KNOWN_RATES = {"estimators": ["corrected"], "error_rates": finite.RECORD_RATES, "errors": "random"}


@dataclass(frozen=True)
class Cell:
    """With two policies the target is their contrast, and with one its value."""

    simulate: Callable[[int], Transitions]
    truth: Callable[[], float]
    options: dict[str, Any]
    n_logs: int = 30
    policies: dict[str, PolicySpec] = field(default_factory=ARMS.copy)


def _one_decision(n_logs: int = 60, **flaws: Any) -> Cell:
    world = OneDecision(**flaws)
    return Cell(lambda seed: world.log(world.simulate(seed)), lambda: 0.0, EXACT, n_logs)


def _hidden_action(
    world: World,
    estimators: tuple[str, ...] = WITH_EM,
    change: Callable[[pd.DataFrame, np.random.Generator], pd.DataFrame] = lambda table, rng: table,
    roles: dict[str, str] | None = None,
    n_logs: int = 30,
    tau: float = TAU,
    **options: Any,
) -> Cell:
    def simulate(seed: int) -> Transitions:
        table = change(world.simulate(tau, seed), np.random.default_rng([seed, 1]))
        return world.log(table, **roles or {})

    if roles is None and not getattr(world, "proxy", False):
        options["error_rates"] = flip_rates(tau, world.n_actions)
    return Cell(
        simulate,
        lambda: world.true_value(n_rollouts=ROLLOUTS)[0],
        {"gamma": world.gamma, "estimators": estimators, "errors": "random", **options},
        n_logs,
        {"target": type(world).target},
    )


def _validated(by_record: float, table: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
    chosen = rng.random(len(table)) < 0.1 + by_record * table["a"]
    return table.assign(chart=table["true_action"].where(chosen))


def _second_record(table: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
    return table.assign(second=table["true_action"] ^ (rng.random(len(table)) < TAU))


def _lost_records(by_outcome: float, table: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
    return table.assign(a=table["a"].mask(rng.random(len(table)) < 0.2 + by_outcome * (table["r"] > 2)))


def _finite(
    make: Callable[[], finite.FiniteWorld], n_logs: int, options: dict[str, Any], **roles: Any
) -> Cell:
    return Cell(
        lambda seed: make().log(make().simulate(seed, 1_500), **roles),
        lambda: make().true_value(1) - make().true_value(0),
        {"gamma": finite.GAMMA, **options},
        n_logs,
    )


def _deaths(options: dict[str, Any], action: str) -> Cell:
    """The risk of death in the graded ward, where a twentieth of the patients leave after each step."""
    return Cell(
        lambda seed: graded_ward().death_log(graded_ward().simulate_deaths(seed, 1_500, 0.05), action),
        lambda: graded_ward().risk_of_death(1, 6) - graded_ward().risk_of_death(0, 6),
        {"horizon": 6, **options},
        20,
    )


def _fading(n_types: int, n_logs: int) -> Cell:
    world = fading.FadingWorld(n_types)
    options = {"estimators": WITH_EM, "error_rates": fading.RECORD_RATES, "n_types": n_types}
    return Cell(
        lambda seed: world.log(world.simulate(seed, 600)),
        lambda: float(world.true_curve(1)[0][-1] - world.true_curve(0)[0][-1]),
        {"horizon": fading.HORIZON, "curve": False, "personalise": False, "errors": "random", **options},
        n_logs,
    )


def _wide(world: wide.WideState) -> Cell:
    return Cell(
        lambda seed: world.log(world.simulate(seed), "true_action"),
        lambda: wide.ALWAYS,
        EXACT,
        20,
        {"always": 1},
    )


_PROXY, _BY_VIEWS = Flawed(effect=4.0, proxy=True), ("lure", "corrected")
CELLS = {
    "one decision": _one_decision(),
    "log-normal confounder": _one_decision(log_sd=2.0),
    "three cells in the wrong unit": _one_decision(wrong_units=3),
    "linear in a skewed column": _one_decision(30, log_sd=0.7, confounder="charted"),
    "square": _one_decision(30, confounder="square"),
    "thresholds": _one_decision(10, confounder="boxes", n_subjects=3_000),
    "rare event": _one_decision(risk=0.01),
    "tabular": _hidden_action(Tabular()),
    "continuous": _hidden_action(Continuous()),
    "small log": Cell(
        lambda seed: Continuous().log(Continuous().simulate(0, seed, 30, 10)),
        lambda: Continuous().true_value(1, ROLLOUTS)[0],
        {"gamma": Continuous.gamma, **EXACT},
        policies={"always": 1},
    ),
    "cartpole": _hidden_action(CartPole(), n_logs=20),
    "three actions": _hidden_action(ThreeActions(), n_logs=20),
    "rule among many columns": _hidden_action(Wide(), ("corrected",), n_logs=20),
    "very wrong record": _hidden_action(Flawed(selectivity=3), ("corrected",), tau=0.35),
    "heavy tails": _hidden_action(Flawed(heavy_tails=True), n_logs=20),
    "two types": _hidden_action(Typed(fixed_shares=True), n_logs=10, n_types="auto", personalise=False),
    "validated": _hidden_action(
        Flawed(), ("corrected",), partial(_validated, 0), {"validated_action": "chart"}
    ),
    "validated by record": _hidden_action(
        Flawed(), ("corrected",), partial(_validated, 0.4), {"validated_action": "chart"}
    ),
    "second record": _hidden_action(Flawed(), _BY_VIEWS, _second_record, {"second_record": "second"}),
    "proxy": _hidden_action(_PROXY, _BY_VIEWS),
    "proxy shares noise": _hidden_action(replace(_PROXY, proxy_noise=0.1), _BY_VIEWS),
    "missing at random": _hidden_action(Flawed(), ("corrected",), partial(_lost_records, 0)),
    "missing by outcome": _hidden_action(Flawed(), ("corrected",), partial(_lost_records, 0.3)),
    "graded ward": _finite(graded_ward, 20, EXACT, action="true_action"),
    "graded ward with rates": _finite(graded_ward, 20, KNOWN_RATES),
    "icu-sepsis with rates": _finite(icu_sepsis, 10, KNOWN_RATES),
    "icu-sepsis": _finite(icu_sepsis, 10, EXACT, action="true_action"),
    "deaths with dropout": _deaths(EXACT, "true_action"),
    "deaths with dropout and rates": _deaths(KNOWN_RATES, "a"),
    "fading": _fading(1, 20),
    "fading with two types": _fading(2, 10),
    "wide with one confounder": _wide(wide.WideState(100, confounder="one")),
    "wide with a product": _wide(wide.WideState(50, confounder="product")),
    "wide with a factor": _wide(wide.WideState(250, confounder="factor")),
    "wide with many confounders": _wide(wide.WideState(100, confounder="all", strength=0.4)),
}
BATCHES = batch_names({name: cell.n_logs for name, cell in CELLS.items()}, LOGS_PER_BATCH)


def run_batch(batch: str) -> pd.DataFrame:
    with threadpool_limits(1):
        return pd.concat([run_log(*run) for run in seeds(batch, LOGS_PER_BATCH)], ignore_index=True)


def run_log(name: str, seed: int) -> pd.DataFrame:
    cell = CELLS[name]
    with warnings.catch_warnings(action="ignore"):  # some cells lose rows on purpose
        log = cell.simulate(seed)
    clock = time.process_time()
    result = evaluate(log, cell.policies, seed=seed, **cell.options)
    seconds = time.process_time() - clock
    rows = (
        result.contrasts.rename(columns={"difference": "value"})
        if len(cell.policies) > 1
        else result.estimates
    )
    return rows[["estimator", "value", "se", "lower", "upper", "verdict", "check_id"]].assign(
        cell=name, seed=seed, cpu_seconds=seconds, truth=_truth(name), truth_se=0.0
    )


@cache
def _truth(name: str) -> float:
    return CELLS[name].truth()


def summarise(rows: pd.DataFrame, folder: Path) -> None:
    keys = ["cell", "estimator"]
    table = performance(rows, keys).join(rows.groupby(keys)["cpu_seconds"].mean(), on=keys)
    write_csv(rows, folder / "estimates.csv")
    write_csv(table, folder / "by_cell.csv")
    shown = [*keys, "runs", "bias", "rmse", "rmse_se", "mean_se", "coverage", "supported", "cpu_seconds"]
    print(table[shown].round(3).to_string(index=False))
