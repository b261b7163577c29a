"""Are the record, the trace and the outcome independent, given the state and the hidden class?"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy.special import chdtrc

from unseen.arrays import Floats
from unseen.evaluation.diagnostics.identification import FittedViews
from unseen.evaluation.diagnostics.verdict import USE_KNOWN_RATES, CheckResult, judge
from unseen.evaluation.learners.linear import regress
from unseen.evaluation.mixture.bridges import record_bridge
from unseen.evaluation.mixture.em import run_em
from unseen.evaluation.mixture.extensions import FittedMixture
from unseen.evaluation.mixture.sample import Covariates, ViewData
from unseen.evaluation.numerics import NO_SPREAD, FeatureMatrix, inverse_root

REFIT_STEPS, REFIT_TOLERANCE = 40, 0.1
"""A likelihood ratio needs only a fraction of a unit of precision."""
TRACE_DIRECTIONS = 2
"""The rank test uses the trace's strongest directions; more would only dilute it."""
FEW_MOMENTS, INTERACTIONS, LARGEST_INTERACTION = 4, 4, 2
"""So few moments are also crossed with the design's first features, clipped to two standard deviations."""
SUBJECTS_PER_MOMENT = 20
"""With this many, the moments' covariance is clustered by subject. With fewer, that would be too noisy."""
LEAST_MOMENT_VARIANCE = 0.02
"""As a share of the largest. Projecting out the action's effect leaves directions with nothing but error."""


def independence_checks(views: FittedViews) -> Iterator[CheckResult]:
    (outcome, trace), (first, second), n_rows = views.white, views.names, len(views.fit.log)
    if not len(outcome) or not len(trace):
        return  # the structure check speaks for an empty view
    ratio, degrees = _likelihood_ratio(views)
    yield judge(
        "structure.trace_explained",
        f"share of the {second}'s noise that the {first} explains",
        1 - np.exp(-max(ratio, 0) / max((trace != 0).any(axis=0).sum(), 1)),
        passed=f"The {second} is not just a function of the {first}.",
        failed=f"The {second} is largely a function of the {first}, so the two are one view of the action.",
        advice=f"Name a separate proxy that is in neither state nor reward. {USE_KNOWN_RATES}",
    )
    advice = f"The hidden classes may follow that noise instead of the action. {USE_KNOWN_RATES}"
    yield judge(
        "independence.likelihood_ratio",
        f"p-value of letting the {second} depend on the {first}",
        chdtrc(degrees, max(ratio, 0)),
        passed=f"Given the hidden action, the {second} and the {first} show no shared noise.",
        failed=f"The {second} and the {first} share noise that the action does not explain.",
        advice=advice,
        size=(ratio - degrees) / n_rows,
    )
    statistic, degrees = _rank_statistic(views)
    yield judge(
        "independence.rank",
        "p-value of the rank test",
        chdtrc(degrees, statistic) if degrees else 1.0,
        passed=f"The record and the {second} follow the {first} only along the action's effect."
        if degrees
        else f"The {first} has too few dimensions for this test, so it cannot object.",
        failed=f"The record and the {second} follow the {first} in more ways than one action can explain.",
        advice=advice,
        size=(statistic - degrees) / n_rows,
    )


def _likelihood_ratio(views: FittedViews) -> tuple[float, int]:
    """For letting the trace depend on the outcome within classes, with its degrees of freedom."""
    fit, outcome = views.fit, views.white[0]
    plain = freed = fit.sample.views[1]
    null, targets = fit.run.log_likelihood, 0
    if (vector := plain.vector) is not None:
        stacked = FeatureMatrix(np.vstack([vector.design.values, outcome, vector.targets]))
        freed = replace(freed, vector=replace(vector, stacked=stacked, size=vector.size + len(outcome)))
        targets += len(vector.targets)
    if plain.category is not None:
        if plain.covariates.cell is not None:  # compare like with like: both models logistic
            null = _refit(fit, replace(plain, covariates=Covariates(FeatureMatrix(fit.sample.design))))
        freed = replace(freed, covariates=Covariates(FeatureMatrix(np.vstack([fit.sample.design, outcome]))))
        targets += plain.n_categories - 1
    return 2 * (_refit(fit, freed) - null), targets * len(outcome)


def _refit(fit: FittedMixture, trace: ViewData) -> float:
    """The log-likelihood with this trace, starting from whatever of the fitted model still has its shape."""
    model, (outcome, before) = fit.run.model, fit.sample.views
    vectors = model.vectors if trace.vector is before.vector else (model.vectors[0], None)
    warm = replace(model, categories=(model.categories[0], None), vectors=vectors)
    sample = replace(fit.sample, views=(outcome, trace))
    return run_em(sample, fit.structure, fit.run.posterior, REFIT_STEPS, warm, REFIT_TOLERANCE).log_likelihood


def _rank_statistic(views: FittedViews) -> tuple[float, int]:
    """Test that Cov([record, trace], outcome | state) has rank k − 1, within states.

    The trace, less its class means unmixed from the record, has mean zero given the action. So has the
    outcome once the state's own directions of effect are projected out. Small errors in either do not move
    the mean of their product.
    """
    log, sample, run = views.fit.log, views.fit.sample, views.fit.run
    design, outcome, trace, k = (
        sample.design,
        views.white[0],
        views.white[1][-TRACE_DIRECTIONS:],
        log.n_actions,
    )
    if len(outcome) < k:
        return 0.0, 0
    present = [(view != 0).any(axis=0) for view in (outcome, trace)]
    if views.fit.structure.outcome.continuous:
        present[0] = ~np.isnan(views.raw[0]).any(axis=0)
    classes, varying = run.posterior.weights.reshape(-1, len(log)), views.fit.structure.varying
    means = [
        regress(design, view, classes * rows, varying).reshape(-1, k, len(view), len(design))
        for view, rows in zip((outcome, trace), present, strict=True)
    ]
    unmixed = record_bridge(run.model.error_matrices(sample), sample.record)
    moments = np.zeros((len(trace), len(outcome), len(log)))
    for of_type, outcome_means, trace_means in zip(run.posterior.weights.sum(axis=1), *means, strict=True):
        noise = trace - sum(unmixed[a] * (trace_means[a] @ design) for a in range(k))
        across = _across_the_effects(outcome, outcome_means, design)
        moments += (noise * of_type * present[0] * present[1])[:, None] * across
    flat: Floats = moments.reshape(-1, len(log))
    if len(flat) <= FEW_MOMENTS:
        features = np.clip(design[:INTERACTIONS], -LARGEST_INTERACTION, LARGEST_INTERACTION)
        flat = (flat[:, None] * features).reshape(-1, len(log))
    if log.n_subjects >= SUBJECTS_PER_MOMENT * len(flat):
        flat = sample.by_subject(flat)
    root = inverse_root(flat @ flat.T, LEAST_MOMENT_VARIANCE)
    return float(((root @ flat.sum(axis=1)) ** 2).sum()), int(np.linalg.matrix_rank(root))


def _across_the_effects(outcome: Floats, means: Floats, design: Floats) -> Floats:
    """The outcome's noise, without the directions in which the actions move it in each row's state."""
    across = outcome - means[0] @ design
    directions: list[Floats] = []
    for of_action in means[1:]:
        gap = (of_action - means[0]) @ design
        for direction in directions:
            gap -= direction * (direction * gap).sum(axis=0)
        directions.append(gap / np.sqrt((gap * gap).sum(axis=0) + NO_SPREAD))
        across -= directions[-1] * (directions[-1] * across).sum(axis=0)
    return np.asarray(across)
