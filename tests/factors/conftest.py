"""Logs and fitted models that several tests share."""

import warnings

import numpy as np
import pandas as pd
import pytest

from unseen import Transitions, fit_types
from unseen.worlds.latent_types import TypeWorld


@pytest.fixture(scope="session")
def quick():
    """Fit in a few updates, for tests of plumbing. Such a fit earns its warnings."""

    def fit(log, n_types=2, **changes):
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", UserWarning)
            return fit_types(log, n_types, **{"updates": 12, "n_starts": 1} | changes)

    return fit


@pytest.fixture(scope="session")
def case1():
    return TypeWorld("case1")


@pytest.fixture(scope="session")
def case1_model(case1):
    return fit_types(case1.sample(100, 25).log, "auto", n_starts=1)


class Ward:
    """An untidy simulated chart. Treatment raises the pressure in one type and lowers it in the other."""

    state = ("pressure", "lactate", "score", "age", "hour", "unit", "ventilated", "last_dose", "never_taken")

    def frame(self, n, seed=0):
        rng = np.random.default_rng(seed)
        responder, length = rng.random(n) < 0.6, rng.integers(1, 24, n)
        pressure, lactate, ventilated = rng.normal(size=n), rng.lognormal(size=n), rng.random(n) < 0.3
        fixed = {"id": [f"{i:04}" for i in range(n)], "age": rng.uniform(20, 90, n), "responder": responder}
        fixed |= {"unit": rng.choice(["medical", "surgical", "cardiac"], n), "never_taken": np.nan}
        dose, alive, rows = np.zeros(n), np.ones(n, dtype=bool), []
        for t in range(24):
            treated, died = rng.random(n) < 1 / (1 + np.exp(pressure / 2)), rng.random(n) < 0.02
            row = {
                "t": t,
                "hour": 4.0 * t,
                "pressure": np.where(rng.random(n) < 0.15, np.nan, 9000 + 1500 * pressure),
                "lactate": lactate,
                "score": rng.poisson(3, n),
                "ventilated": ventilated.astype(float),
                "last_dose": dose,
                "drug": np.where(treated, "fluid", "none"),
                "reward": rng.normal(size=n),
                "died": died,
            }
            rows.append(pd.DataFrame(fixed | row)[alive & (t <= length)])
            pressure = 0.6 * pressure + np.where(responder, 1, -1) * treated + 0.4 * rng.normal(size=n)
            lactate = np.where(rng.random(n) < 0.3, rng.lognormal(size=n), lactate)
            ventilated = ventilated ^ (rng.random(n) < 0.1)
            dose, alive = treated * rng.uniform(1, 2, n), alive & ~died
        return pd.concat(rows, ignore_index=True).sort_values(["id", "t"], ignore_index=True)

    def log(self, frame, **changes):
        roles = {"subject": "id", "time": "t", "state": self.state, "action": "drug", "reward": "reward"}
        return Transitions.from_frame(
            frame, **roles | {"terminal": "died", "record_derived": ["last_dose"]} | changes
        )


@pytest.fixture(scope="session")
def ward():
    return Ward()


@pytest.fixture(scope="session")
def ward_model(ward):
    return fit_types(ward.log(ward.frame(200)), 2, n_starts=1, updates=200)
