"""Has EM found the action, or merely what was measured?"""

from collections.abc import Iterator

import numpy as np

from unseen.arrays import Flags, Floats
from unseen.evaluation.checks.verdict import USE_KNOWN_RATES, CheckResult, judge
from unseen.evaluation.features.views import NEXT, PROXY, RARE_REPEATS, carried_forward, view_values
from unseen.evaluation.latent.extensions import FittedMixture
from unseen.evaluation.learners.linear import residuals
from unseen.evaluation.numerics import one_hot

RARE_FLAG = 0.01
"""A flag that is almost never or almost always set cannot be what the classes follow."""
LEAST_NORM, LEAST_TIE = 1e-6, 0.01
"""Keep the correlations, and their ratio, finite where the state fixes a flag or the record."""

_ADVICE = f"Use only fresh measurements, or leave the column out. {USE_KNOWN_RATES}"


def artefact_checks(fit: FittedMixture) -> Iterator[CheckResult]:
    log, read = fit.log, (*fit.structure.outcome.continuous, *fit.structure.trace.continuous)
    flags = {f"'{name}'": np.nan_to_num(column.to_numpy()) for name, column in log.measured.items()}
    stale = [_carried_forward_check("", 0.0, is_read=False)]
    for name in (*read, *fit.structure.stale):
        if name.startswith((NEXT, PROXY)):
            label, (repeated, share) = name.partition(" ")[2], carried_forward(log, name)
            flags[f"whether '{label}' was missing"] = view_values(log, name).isna().to_numpy() & ~log.terminal
            if share > RARE_REPEATS:
                flags[f"whether '{label}' was carried forward"] = repeated
                stale.append(_carried_forward_check(label, share, is_read=name in read))
    yield _measurement_check(fit, flags)
    yield max(stale, key=lambda check: (check.status == "violated", check.value, check.meaning))


def _measurement_check(fit: FittedMixture, flags: dict[str, Flags | Floats]) -> CheckResult:
    flags = {name: flag for name, flag in flags.items() if RARE_FLAG < np.mean(flag != 0) < 1 - RARE_FLAG}
    ratio, culprit = 0.0, ""
    if flags:
        k, hidden = fit.log.n_actions - 1, fit.run.posterior.weights.sum(axis=0)[1:]
        record = one_hot(fit.sample.record, k + 1)[1:]
        left = residuals(fit.sample.design, np.vstack([hidden, record, *flags.values()]))
        left /= np.linalg.norm(left, axis=1, keepdims=True) + LEAST_NORM
        ties = np.abs(left[:k] @ left[k:].T).max(axis=0)
        ratio, culprit = ties[k:].max() / max(ties[:k].max(), LEAST_TIE), list(flags)[int(ties[k:].argmax())]
    return judge(
        "artefacts.measurement_tie",
        "the hidden class's tie to measurement flags, over its tie to the record",
        ratio,
        passed="The hidden class follows the record more than it follows what was measured.",
        failed=f"The hidden class follows {culprit} about as much as the record, or more.",
        advice=_ADVICE,
    )


def _carried_forward_check(column: str, share: float, is_read: bool) -> CheckResult:
    return judge(
        "artefacts.carried_forward",
        "largest share of a column's values that are carried forward",
        share,
        passed="No column is often carried forward.",
        failed=f"Column '{column}' is often carried forward: a repeated value is stale, "
        "and cannot show the action.",
        advice=_ADVICE,
        size=share if is_read else 0.0,
    )
