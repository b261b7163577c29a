"""The methods that the types benchmark compares. Each sees a training log and nothing of the truth."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

import numpy as np
from sklearn.cluster import KMeans
from sklearn.linear_model import Ridge
from sklearn.neural_network import MLPRegressor

from unseen.arrays import Floats, Ints
from unseen.benchmarks.count_mixture import fit_count_mixture
from unseen.benchmarks.sequential_autoencoder import fit_static_factor
from unseen.factors.fit import fit_types
from unseen.factors.model import TypeModel
from unseen.factors.settings import TypeSettings
from unseen.transitions import Transitions

Represent = Callable[[Transitions], Floats]


@dataclass(frozen=True)
class Task:
    log: Transitions
    n_types: int
    seed: int
    updates: int | None = None


@dataclass(frozen=True)
class Fitted:
    """Functions from a log to each individual's type and to a vector that stands for it."""

    label: Callable[[Transitions], Ints]
    represent: Represent
    model: TypeModel | None = None


def _fit(task: Task, settings: TypeSettings, n_types: int | Literal["auto"]) -> TypeModel:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # the cautions are in the model's notes, and are counted
        return fit_types(task.log, n_types, task.seed, settings=settings, updates=task.updates, device="cpu")


def quantised(settings: TypeSettings, task: Task) -> Fitted:
    model = _fit(task, settings, "auto" if settings.n_types == "auto" else task.n_types)
    return Fitted(
        lambda log: model.table(log)["type"].to_numpy(),
        lambda log: model.posterior(log).to_numpy() @ model.codes,
        model,
    )


def clustered(represent: Represent, task: Task) -> Fitted:
    clusters = KMeans(task.n_types, n_init=10, random_state=task.seed).fit(represent(task.log))
    return Fitted(lambda log: clusters.predict(represent(log)), represent)


def embedded(model: TypeModel, task: Task) -> Fitted:
    return clustered(lambda log: model.embedding(log).to_numpy(), task)


def continuous_latent(task: Task) -> Fitted:
    """The paper's model with a Gaussian z in place of the quantiser."""
    return embedded(_fit(task, TypeSettings.paper(warm_start=True, n_starts=1), 1), task)


def _by_individual(rows: Any, log: Transitions) -> Floats:
    """For the worlds whose trajectories all have the same length."""
    return np.asarray(rows).reshape(log.n_subjects, len(log) // log.n_subjects, -1)


def _states(log: Transitions) -> Floats:
    return np.hstack([log.initial_state.to_numpy()[:, None], _by_individual(log.next_state, log)])


def _inputs(log: Transitions) -> Floats:
    return np.hstack([log.state, log.action])


def state_summaries(log: Transitions) -> Floats:
    return np.hstack([_states(log).mean(axis=1), _states(log).std(axis=1)])


def ridge_coefficients(log: Transitions) -> Floats:
    """Each individual's own regression of s′ on (1, s, a)."""
    inputs = _by_individual(np.column_stack([np.ones(len(log)), _inputs(log)]), log)
    pairs = zip(inputs, _by_individual(log.next_state, log), strict=True)
    return np.array([Ridge(fit_intercept=False).fit(x, y).coef_.ravel() for x, y in pairs])


def sequential_autoencoder(task: Task) -> Fitted:
    static_factor = fit_static_factor(_states(task.log), task.seed, task.updates or 500)
    return clustered(lambda log: static_factor(_states(log)), task)


def count_mixture(task: Task) -> Fitted:
    posterior = fit_count_mixture(task.log, task.n_types, task.seed)
    return Fitted(lambda log: posterior(log).argmax(axis=1), posterior)


def population_level(task: Task) -> Fitted:
    """One model for everybody. Its single embedding would score zero, so we give it the mean residuals."""
    model = MLPRegressor(
        hidden_layer_sizes=(48, 48), learning_rate_init=0.01, early_stopping=True, random_state=task.seed
    ).fit(_inputs(task.log), task.log.next_state.to_numpy())

    def mean_residual(log: Transitions) -> Floats:
        return np.asarray(_by_individual(log.next_state - model.predict(_inputs(log)), log).mean(axis=1))

    return clustered(mean_residual, task)


def _ablation() -> dict[str, TypeSettings]:
    """From plain VQ-VAE upward. Each row adds one thing to the row before, and all have one start."""
    additions: dict[str, dict[str, Any]] = {
        "plain VQ-VAE": {"encoder": "mlp", "conditional": False, "noise": "none", "n_starts": 1},
        "add Conv1D encoder": {"encoder": "conv"},
        "add conditional decoder": {"conditional": True},
        PAPER: {"noise": "input"},
        "add actions": {"see_actions": True},
        "add warm dictionary": {"warm_start": True},
        ONE_START: {"noise": "likelihood", "refine": True},
    }
    ladder, so_far = {}, dict[str, Any]()
    for name, addition in additions.items():
        so_far |= addition
        ladder[name] = TypeSettings.paper(**so_far)
    return ladder


PAPER, ONE_START = "add noise estimator (the paper)", "add likelihood and EM (ours, one start)"
DEFAULT, AUTO, EMBEDDING = "ours (default)", "ours, auto", "ours, continuous embedding"
SUMMARIES, RIDGE = "k-means on state mean and sd", "k-means on ridge coefficients"
COUNTS, AUTO_ONCE = "mixture of count tables", "ours, auto, one start"

METHODS: dict[str, Callable[[Task], Fitted]] = {
    SUMMARIES: partial(clustered, state_summaries),
    RIDGE: partial(clustered, ridge_coefficients),
    COUNTS: count_mixture,
    "population-level component": population_level,
    "sequential autoencoder": sequential_autoencoder,
    "continuous latent": continuous_latent,
    "the paper, LSTM": partial(quantised, TypeSettings.paper(encoder="lstm", n_starts=1)),
    **{name: partial(quantised, settings) for name, settings in _ablation().items()},
    "ours, LSTM, one start": partial(quantised, TypeSettings(encoder="lstm", n_starts=1)),
    DEFAULT: partial(quantised, TypeSettings()),
    AUTO: partial(quantised, TypeSettings(n_types="auto")),
    AUTO_ONCE: partial(quantised, TypeSettings(n_types="auto", n_starts=1)),
}
