"""Fit the mixture for one number of types, letting its classes differ in more ways where the log asks."""

from dataclasses import dataclass, replace

import numpy as np

from unseen.arrays import Floats
from unseen.evaluation.followed import FollowedLog
from unseen.evaluation.learners.linear import residuals
from unseen.evaluation.mixture.budget import trial_steps
from unseen.evaluation.mixture.em import TOLERANCE, EMRun, run_em
from unseen.evaluation.mixture.gaussian import Gaussian, log_density
from unseen.evaluation.mixture.sample import EMSample, SampleScaling, ViewData
from unseen.evaluation.mixture.starts import fit_from_starts, relabel
from unseen.evaluation.mixture.structure import SELECTION_ROWS, ModelStructure
from unseen.evaluation.numerics import NO_ROWS, cross_product
from unseen.evaluation.settings import ModelSettings

ALWAYS_FREE_SLOPES, ROWS_PER_FREE_SLOPE, MOST_FREE_SLOPES = 24, 40, 200
"""Every slope may differ by class only while those slopes are few, or each has many rows. Otherwise the
classes would form around chance differences in slope."""
SLOPE_TEST_ROWS = 4 * SELECTION_ROWS
"""Bounds the memory of the tests for varying slopes."""
SINGLE_SLOPE_MARGIN, ALL_SLOPES_MARGIN = 4, 12
"""On the χ² scale, beyond AIC's price: for one target's slope, and for a feature's slopes in all targets."""

TRIAL_STEPS, TRIAL_TOLERANCE = 20, 0.5
"""An extension is only tried, to within half a unit of log-likelihood, before it is run to convergence."""
MARGIN = 6
"""In log-likelihood beyond AIC's price, for variances by class or for error rates by state."""
MOST_AGREEMENT_LOST = 0.05
"""Free variances can also chase outliers; the classes then drift away from the record."""
TAIL_ROWS = 10_000
"""Enough to choose among a few degrees of freedom."""
TAIL_DEGREES = (2.5, 4.0, 7.0, 15.0)
"""About evenly spaced in 1/degrees, from barely a variance to nearly normal."""
TAIL_MARGIN, TAIL_MARGIN_PER_ROW = 5, 0.003
"""Student's law slows EM, so its gain in log-likelihood must be both beyond chance and sizeable."""
SCALE_ROUNDS, LEAST_SCALE = 5, 1e-6
"""For the scale that goes with each number of degrees; the iteration converges quickly."""


@dataclass(frozen=True, eq=False)
class FittedMixture:
    log: FollowedLog
    scaling: SampleScaling
    structure: ModelStructure
    sample: EMSample
    run: EMRun

    @property
    def smallest_type(self) -> float:
        """In subjects."""
        return float(self.run.posterior.types.sum(axis=1).min())

    @property
    def n_parameters(self) -> int:
        return self.structure.n_parameters(self.sample.n_actions)

    def run_on(self, max_iterations: int, tolerance: float = TOLERANCE) -> "FittedMixture":
        """Go on with EM, after a change of the structure or for more steps."""
        run = run_em(
            self.sample, self.structure, self.run.posterior, max_iterations, self.run.model, tolerance
        )
        return replace(self, run=run)

    def relabelled(self) -> "FittedMixture":
        return replace(self, run=relabel(self.run, self.sample, self.structure))


def fit_mixture(
    log: FollowedLog,
    scaling: SampleScaling,
    sample: EMSample,
    settings: ModelSettings,
    n_types: int,
    type_start: Floats | None,
) -> FittedMixture:
    structure = replace(ModelStructure.simplest(scaling.features), n_types=n_types)
    steps = trial_steps(structure, sample, settings)
    free_slopes = (structure.state.size - 1) * structure.n_targets * (n_types * log.n_actions - 1)
    affordable = max(ALWAYS_FREE_SLOPES, min(MOST_FREE_SLOPES, len(log) / ROWS_PER_FREE_SLOPE))
    ties_slopes = not structure.state.cells and free_slopes > affordable
    structure = replace(structure, varying=(0,) if ties_slopes else None)
    starts = [type_start] if type_start is not None and len(type_start) == n_types else []
    n_starts = 1 if n_types == 1 else settings.n_starts + len(starts)
    search = settings.model_copy(update={"n_starts": n_starts, "max_iterations": steps})
    run = fit_from_starts(log, scaling, structure, sample, search, starts).run

    fit = FittedMixture(log, scaling, structure, sample, run)
    if ties_slopes:
        fit = _with_varying_slopes(fit, steps)
    fit = _with_class_variances(_with_heavy_tails(fit, steps), steps)
    if settings.error_model != "constant" and not fit.structure.record_is_exact:
        fit = _with_state_errors(fit, steps, always=settings.error_model == "state")
    return fit.relabelled()


def _with_varying_slopes(fit: FittedMixture, steps: int) -> FittedMixture:
    rows = slice(SLOPE_TEST_ROWS)
    targets = np.vstack([view.features(fit.log)[:, rows] for view in fit.structure.views])
    weights = fit.run.posterior.weights.reshape(-1, len(fit.log))[:, rows]
    freer = replace(fit.structure, varying=_varying_slopes(fit.sample.design[:, rows], targets, weights))
    if freer.varying == fit.structure.varying:
        return fit
    run = run_em(fit.sample, freer, fit.run.posterior, steps)
    return replace(fit, structure=freer, run=run) if run.log_likelihood > fit.run.log_likelihood else fit


def _varying_slopes(design: Floats, targets: Floats, weights: Floats) -> tuple[int, ...]:
    """The features whose slopes clearly differ between the classes, by a score test for each."""
    present = ~np.isnan(targets)
    left = residuals(design, targets)
    means = (weights @ left.T) / (weights @ present.T + NO_ROWS)
    statistic = np.zeros((len(design), len(targets)))
    for w, mean in zip(weights, means, strict=True):
        centred = design - (design @ w / (w.sum() + NO_ROWS))[:, None]
        deviation = (left - mean[:, None]) * present
        variance = cross_product(centred**2, w**2, deviation**2)
        statistic += cross_product(centred, w, deviation) ** 2 / (variance + NO_ROWS)
    searched = 2 * np.log(statistic.size + 1)
    single = statistic.max(axis=1, initial=0) > searched + 2 * len(weights) + SINGLE_SLOPE_MARGIN
    spread_out = statistic.sum(axis=1) > 2 * (len(weights) - 1) * len(targets) + ALL_SLOPES_MARGIN
    return (0, *(int(i) for i in np.flatnonzero(single | spread_out) if i))


def _with_heavy_tails(fit: FittedMixture, steps: int) -> FittedMixture:
    views = zip(fit.run.model.vectors, fit.sample.views, strict=True)
    tails = tuple(_best_tails(model, view, fit.run.posterior.weights) for model, view in views)
    return replace(fit, structure=replace(fit.structure, tails=tails)).run_on(steps) if any(tails) else fit


def _best_tails(model: Gaussian | None, view: ViewData, weights: Floats) -> float | None:
    """The degrees of freedom that suit the residuals' lengths best, if clearly better than a normal law."""
    if model is None or view.vector is None:
        return None
    rows = slice(0, None, 1 + weights.shape[2] // TAIL_ROWS)
    distances, size = model.distances(view.vector)[:, rows], model.covariances.shape[1]
    weights = weights.reshape(len(distances), -1)[:, rows] * view.vector.complete[rows]
    total = weights.sum() + NO_ROWS
    normal = float(np.vdot(weights, log_density(distances, model.covariances, None)))
    best: dict[float | None, float] = {None: normal + TAIL_MARGIN + TAIL_MARGIN_PER_ROW * total}
    for tails in TAIL_DEGREES:
        scale = 1.0
        for _ in range(SCALE_ROUNDS):
            trust = weights / (tails + distances / scale)
            scale = max(float(np.vdot(trust, distances) / (trust.sum() * size)), LEAST_SCALE)
        best[tails] = float(
            np.vdot(weights, log_density(distances / scale, model.covariances * scale, tails))
        )
    return max(best, key=lambda tails: best[tails])


def _with_class_variances(fit: FittedMixture, steps: int) -> FittedMixture:
    k, sizes = fit.sample.n_actions, [len(view.continuous) for view in fit.structure.views]
    degrees = (fit.structure.n_types * k - 1) * sum(size * (size + 1) // 2 for size in sizes)
    if not degrees:
        return fit
    trial = replace(fit, structure=replace(fit.structure, class_variance=True))
    trial = trial.run_on(TRIAL_STEPS, TRIAL_TOLERANCE)
    before, after = (np.trace(f.run.posterior.error_matrix(fit.sample.record)) / k for f in (fit, trial))
    gain = trial.run.log_likelihood - fit.run.log_likelihood
    is_better = gain > degrees + MARGIN and after > before - MOST_AGREEMENT_LOST
    return trial.run_on(steps) if is_better else fit


def _with_state_errors(fit: FittedMixture, steps: int, always: bool) -> FittedMixture:
    k, n_linear = fit.sample.n_actions, fit.structure.state.n_linear
    if not (degrees := k * (k - 1) * (n_linear - 1)):
        return fit
    sample = replace(fit.sample, error_covariates=fit.sample.covariates.linear(n_linear))
    trial = replace(fit, structure=replace(fit.structure, state_errors=True), sample=sample)
    trial = trial.run_on(TRIAL_STEPS, TRIAL_TOLERANCE)
    is_better = trial.run.log_likelihood - fit.run.log_likelihood > degrees + MARGIN
    return trial.run_on(steps) if always or is_better else fit
