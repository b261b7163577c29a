"""Are the record, the trace and the outcome independent, given the state and the hidden class?"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import chdtrc

from unseen.arrays import Floats
from unseen.evaluation.bridges import record_bridge
from unseen.evaluation.checks.verdict import USE_KNOWN_RATES, Check, judge
from unseen.evaluation.em import Run, run_em
from unseen.evaluation.form import Form, residuals
from unseen.evaluation.regression import Block, inverse_root, regress
from unseen.evaluation.sample import Inputs, Sample, Vector, View
from unseen.evaluation.views import uses_proxies
from unseen.transitions import Transitions

P_LIMITS = (0.01, 1e-4)
NEGLIGIBLE_CORRELATION = 0.02
"""Dependence below this is at worst `weak`, however certain: a large log makes any flaw significant."""


@dataclass(frozen=True, eq=False)
class Evidence:
    """The model fitted to a log, with the outcome and the trace as plain (features, rows) numbers."""

    log: Transitions
    form: Form
    sample: Sample
    run: Run
    raw: tuple[Floats, Floats]
    """Standardised, with NaN where missing."""
    left: tuple[Floats, Floats]
    """What the state leaves of them, whitened, with zero where missing."""

    @classmethod
    def gather(cls, log: Transitions, form: Form, sample: Sample, run: Run) -> "Evidence":
        raw = form.outcome.features(log), form.trace.features(log)
        left = [residuals(sample.design, view) for view in raw]
        white = [whiten(view) for view in left]
        return cls(log, form, sample, run, raw, (white[0], white[1]))

    @property
    def names(self) -> tuple[str, str]:
        return ("outcome", "proxy") if uses_proxies(self.log) else ("next state", "reward")


def whiten(values: Floats) -> Floats:
    """Principal components of unit variance; directions without variance are dropped."""
    spread = np.sqrt(np.einsum("jn,jn->j", values, values) / values.shape[1])
    values = values[spread > 1e-4] / spread[spread > 1e-4, None]
    variances, directions = np.linalg.eigh(values @ values.T / values.shape[1])
    kept = variances > 1e-6
    return np.asarray((directions[:, kept] / np.sqrt(variances[kept])).T @ values)


def independence_checks(evidence: Evidence) -> list[Check]:
    outcome, trace = evidence.left
    if not len(outcome) or not len(trace):
        return []  # the structure check speaks for an empty view
    first, second = evidence.names
    gain, degrees = _freed_gain(evidence)
    explained = 1 - np.exp(-max(gain, 0) / max((trace != 0).any(axis=0).sum(), 1))
    rank, rank_degrees = _rank_statistic(evidence)
    advice = f"The hidden classes may follow that noise instead of the action. {USE_KNOWN_RATES}"
    return [
        judge(
            "structure",
            f"share of the {second}'s noise that the {first} explains",
            explained,
            (0.5, 0.8),
            passed=f"The {second} is not just a function of the {first}.",
            failed=f"The {second} is largely a function of the {first}, so the two are one view of the "
            "action.",
            advice=f"Name a separate proxy that is in neither state nor reward. {USE_KNOWN_RATES}",
        ),
        judge(
            "independence",
            f"p-value of letting the {second} depend on the {first}",
            chdtrc(degrees, max(gain, 0)),
            P_LIMITS,
            passed=f"Given the hidden action, the {second} and the {first} show no shared noise.",
            failed=f"The {second} and the {first} share noise that the action does not explain.",
            advice=advice,
            worst=_worst(gain - degrees, len(evidence.log)),
        ),
        judge(
            "independence",
            "p-value of the rank test",
            chdtrc(rank_degrees, rank) if rank_degrees else 1.0,
            P_LIMITS,
            passed=f"The record and the {second} follow the {first} only along the action's effect."
            if rank_degrees
            else f"The {first} has too few dimensions for this test, so it cannot object.",
            failed=f"The record and the {second} follow the {first} in more ways than one action can "
            "explain.",
            advice=advice,
            worst=_worst(rank - rank_degrees, len(evidence.log)),
        ),
    ]


def _worst(excess: float, n_rows: int) -> str:
    return "violated" if excess > NEGLIGIBLE_CORRELATION**2 * n_rows else "weak"


def _freed_gain(evidence: Evidence) -> tuple[float, int]:
    """The likelihood ratio for letting the trace depend on the outcome within classes, and its degrees."""
    sample, run, extra = evidence.sample, evidence.run, evidence.left[0]
    view, size = sample.views[1], len(sample.design)
    vector, inputs, targets = view.vector, view.inputs, 0
    if vector is not None:
        values = vector.block.values
        stacked = np.vstack([values[: vector.size], extra, values[vector.size :]])
        targets += len(values) - vector.size
        vector = Vector(Block(stacked), vector.size + len(extra), vector.complete, vector.patterns)
    null = run.log_likelihood
    if view.category is not None:
        targets += view.n_categories - 1
        if inputs.cell is not None:  # compare like with like: both models logistic
            plain = View(view.vector, Inputs(Block(sample.design)), view.category, view.n_categories)
            null = _refit(evidence, plain)
        inputs = Inputs(Block(np.vstack([sample.design[:size], extra])))
    freed = _refit(evidence, View(vector, inputs, view.category, view.n_categories))
    return 2 * (freed - null), targets * len(extra)


def _refit(evidence: Evidence, trace: View) -> float:
    sample, model = evidence.sample, evidence.run.model
    changed = replace(sample, views=(sample.views[0], trace))
    warm = replace(model, categories=(model.categories[0], None))
    return run_em(changed, evidence.form, evidence.run.posterior, 40, warm, tolerance=0.1).log_likelihood


def _rank_statistic(evidence: Evidence) -> tuple[float, int]:
    """Test that Cov([record, trace], outcome | state) has rank k − 1, within states.

    The trace, less its class means unmixed from the record, has mean zero given the action. So has the
    outcome once the state's own directions of effect are projected out. Small errors in either do not move
    the mean of their product.
    """
    log, sample, posterior = evidence.log, evidence.sample, evidence.run.posterior
    design, (outcome, trace) = sample.design, evidence.left
    trace, k = trace[-2:], log.n_actions
    if len(outcome) < k:
        return 0.0, 0
    present = [(view != 0).any(axis=0) for view in (outcome, trace)]
    if evidence.form.outcome.continuous:
        present[0] = ~np.isnan(evidence.raw[0]).any(axis=0)
    classes = posterior.weights.reshape(-1, len(log))
    means = [
        regress(design, view, classes * rows, evidence.form.varying).reshape(-1, k, len(view), len(design))
        for view, rows in zip((outcome, trace), present, strict=True)
    ]
    unmixed = record_bridge(evidence.run.model.errors.probabilities(sample.error_inputs), sample.record)
    moments = np.zeros((len(trace), len(outcome), len(log)))
    for of_type, outcome_means, trace_means in zip(posterior.weights.sum(axis=1), *means, strict=True):
        across = outcome - outcome_means[0] @ design
        directions: list[Floats] = []
        for a in range(1, k):
            gap = (outcome_means[a] - outcome_means[0]) @ design
            for direction in directions:
                gap -= direction * (direction * gap).sum(axis=0)
            directions.append(gap / np.sqrt((gap * gap).sum(axis=0) + 1e-12))
            across -= directions[-1] * (directions[-1] * across).sum(axis=0)
        noise = trace - sum(unmixed[a] * (trace_means[a] @ design) for a in range(k))
        moments += (noise * of_type * present[0] * present[1])[:, None] * across
    flat: Floats = moments.reshape(-1, len(log))
    if len(flat) <= 4:
        flat = (flat[:, None] * np.clip(design[:4], -2, 2)).reshape(-1, len(log))
    if log.n_subjects >= 20 * len(flat):
        flat = sample.by_subject(flat)
    root = inverse_root(flat @ flat.T, 0.02)
    return float(((root @ flat.sum(axis=1)) ** 2).sum()), int(np.linalg.matrix_rank(root))
