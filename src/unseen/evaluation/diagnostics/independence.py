"""Are the record, the trace and the outcome independent, given the state and the hidden class?"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy.special import chdtrc

from unseen.evaluation.diagnostics.identification import FittedViews
from unseen.evaluation.diagnostics.verdict import USE_KNOWN_RATES, CheckResult, judge
from unseen.evaluation.mixture.em import run_em
from unseen.evaluation.mixture.extensions import FittedMixture
from unseen.evaluation.mixture.sample import Covariates, ViewData
from unseen.evaluation.numerics import FeatureMatrix

REFIT_STEPS, REFIT_TOLERANCE = 40, 0.1
"""A likelihood ratio needs only a fraction of a unit of precision."""


def independence_checks(views: FittedViews) -> Iterator[CheckResult]:
    (outcome, trace), (first, second), n_rows = views.white, views.names, len(views.fit.log)
    if not len(outcome) or not len(trace):
        return  # the strength check speaks for an empty view
    ratio, degrees = _likelihood_ratio(views)
    yield judge(
        "structure.trace_explained",
        f"share of the {second}'s noise that the {first} explains",
        1 - np.exp(-max(ratio, 0) / max((trace != 0).any(axis=0).sum(), 1)),
        passed=f"The {second} is not just a function of the {first}.",
        failed=f"The {second} is largely a function of the {first}, so the two are one view of the action.",
        advice=f"Name a separate proxy that is in neither state nor reward. {USE_KNOWN_RATES}",
    )
    yield judge(
        "independence.likelihood_ratio",
        f"p-value of letting the {second} depend on the {first}",
        chdtrc(degrees, max(ratio, 0)),
        passed=f"Given the hidden action, the {second} and the {first} show no shared noise.",
        failed=f"The {second} and the {first} share noise that the action does not explain.",
        advice=f"The hidden classes may follow that noise instead of the action. {USE_KNOWN_RATES}",
        size=(ratio - degrees) / n_rows,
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
