"""Temporary: the numbers of 0761e62, to 1e-8, while the core is restructured. Run as a script to freeze."""

import json
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression, Ridge

import unseen
from unseen.benchmarks.panel import CELLS
from unseen.evaluation.settings import ESTIMATORS
from unseen.worlds.fading import RECORD_RATES, FadingWorld
from unseen.worlds.failures import Flawed
from unseen.worlds.graded import graded_ward
from unseen.worlds.hidden_actions import CartPole, Continuous, Typed, flip_rates

FROZEN = Path(__file__).with_name("frozen.json")
POLICIES = {"always": 1, "never": 0, "more": unseen.Shift(3)}
RECORDS = {
    "exact": (
        {"action": "true_action"},
        {"record": "exact", "estimators": ["drl", "corrected", "mis", "sis", "fqe"]},
    ),
    "rates": ({}, {"estimators": ["corrected"], "error_rates": RECORD_RATES}),
    "validated": ({"validated_action": "chart"}, {"estimators": ["corrected"]}),
    "second": ({"second_record": "second"}, {}),
    "proxy": ({"proxies": ["z"]}, {"estimators": ["lure", "posterior", "corrected"]}),
    "em": ({}, {"estimators": ["lure", "posterior", "drl"]}),
}


def grid(record, horizon, n_types):
    table, rng = FadingWorld(n_types).simulate(1, 350), np.random.default_rng(2)
    true, u = table["true_action"], rng.random((3, len(table)))
    table = table.assign(
        chart=true.where(u[0] < 0.2), second=true ^ (u[1] < 0.15), z=1.5 * true + rng.normal(size=len(true))
    )
    table["r"] = table["r"].mask(u[2] < 0.05 + 0.1 * (table["a"] == 0))
    roles, options = RECORDS[record]
    log = unseen.Transitions.from_frame(
        table, "id", "step", ["x", "y"], **{"action": "a"} | roles, reward="r"
    )
    return unseen.evaluate(log, POLICIES, n_folds=2, n_repeats=1, horizon=horizon, n_types=n_types, **options)


def cell(name):
    own = CELLS[name]
    return unseen.evaluate(own.simulate(0), own.policies, **own.options | {"n_folds": 2})


def in_world(world, call=unseen.evaluate, size=None, **options):
    return call(world.log(world.simulate(0.2, 0, size)), POLICIES, world.gamma, n_folds=2, **options)


def ward(**options):
    table = graded_ward().simulate(0, 800)
    return unseen.evaluate(graded_ward().log(table), POLICIES, n_folds=2, **options)


ALL = {"estimators": ESTIMATORS, "error_rates": flip_rates(0.2)}
LEARNERS = {"q_learner": Ridge(), "behaviour_learner": LogisticRegression(), "outcome_learner": Ridge()}
GRID = {"miss_rates": [0.2], "false_rates": [0.1]}
CASES = {
    **{
        f"{r}, {h}, {t}": (lambda r=r, h=h, t=t: grid(r, h, t))
        for r in RECORDS
        for h in (None, 5)
        for t in (1, 2)
    },
    **{
        name: (lambda name=name: cell(name))
        for name in (
            "one decision",
            "rare event",
            "thresholds",
            "three actions",
            "tabular",
            "deaths with dropout and rates",
            "wide with a factor",
            "missing by outcome",
        )
    },
    "all, given starts": lambda: in_world(Continuous(), initial_states=Continuous().initial_states(), **ALL),
    "all, ends": lambda: in_world(CartPole(), **ALL),
    "learners": lambda: in_world(Flawed(), size=100, **ALL, **LEARNERS),
    "learners, horizon": lambda: in_world(
        Flawed(), size=100, horizon=4, estimators=["drl", "lure"], **LEARNERS
    ),
    "types, given starts": lambda: in_world(
        Typed(),
        size=150,
        n_types=2,
        estimators=["posterior"],
        initial_states=pd.DataFrame(np.eye(4), columns=list(Typed.columns)),
    ),
    "ward, horizon": lambda: ward(
        horizon=4, gamma=0.9, estimators=["corrected", "mis", "sis"], error_rates=RECORD_RATES
    ),
    "history": lambda: in_world(Flawed(type_gap=1.6), estimators=["corrected"], error_rates=flip_rates(0.2)),
    "map": lambda: in_world(Typed(), unseen.sensitivity_analysis, 150, n_types=2, **GRID),
}


def figures(name):
    with warnings.catch_warnings(action="ignore"):
        result = CASES[name]()
    if name == "map":
        tables = {"grid": result.grid, "if_exact": result.if_exact}
    else:
        names = [
            "estimates",
            "contrasts",
            "versus_usual_care",
            "usual_care",
            "curve",
            "usual_care_curve",
            "overlap",
        ]
        names += ["balance", "policy_balance", "confounding", "learners", "calibration"]
        tables = {part: getattr(result, part) for part in names}
        if "posterior" in set(result.estimates["estimator"]) or name.endswith(", 2"):
            tables |= {
                f"types.{part}": getattr(result.types, part)
                for part in ("estimates", "personalised", "gains")
            }
    return {
        f"{part}.{column}": values.tolist()
        for part, table in tables.items()
        for column, values in table.items()
        if values.dtype.kind == "f" or column in ("verdict", "check_id")
    }


@pytest.mark.parametrize("name", [pytest.param(n, marks=pytest.mark.xdist_group(n)) for n in CASES])
def test_no_number_has_moved(name):
    frozen, found = json.loads(FROZEN.read_text())[name], figures(name)
    # Weights were kept in single precision for the overlap table alone.
    moved = [
        key
        for key, values in frozen.items()
        if found[key] != values and (isinstance(values[0], str) or found[key]
        != pytest.approx(values, rel=1e-5 if key.startswith("overlap") else 1e-8, abs=1e-8, nan_ok=True))
    ]
    assert not moved, [(key, found[key][:4], frozen[key][:4]) for key in moved]


if __name__ == "__main__":
    FROZEN.write_text(json.dumps({name: figures(name) for name in CASES}))
