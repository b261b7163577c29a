"""Is there enough in the log to tell the hidden actions apart, and is it the action that EM has found?"""

from itertools import combinations

import numpy as np
from scipy.special import chdtrc, ndtri

from unseen.arrays import Floats
from unseen.evaluation.checks.independence import P_LIMITS, Evidence
from unseen.evaluation.checks.verdict import ALL_CORRECTING, USE_KNOWN_RATES, Check, judge
from unseen.evaluation.form import residuals
from unseen.evaluation.persistence import Persistence
from unseen.evaluation.regression import inverse_root, one_hot, total_by
from unseen.evaluation.views import NEXT, PROXY, carried_forward, recorded, rewards, uses_proxies, view_values
from unseen.transitions import Transitions

NEGLIGIBLE_PERSISTENCE = 0.01
_BANDS = (0.015, 0.08, 0.25, 0.5, 0.75, 0.92, 0.985)


def structure_checks(evidence: Evidence) -> list[Check]:
    checks = []
    for name, raw in zip(evidence.names, evidence.raw, strict=True):
        left = residuals(evidence.sample.design, raw)
        totals = [np.nanvar(row) * np.isfinite(row).sum() + 1e-12 for row in raw]
        remedy = "Check the proxy columns." if uses_proxies(evidence.log) else "Name a separate proxy."
        checks.append(
            judge(
                "structure",
                f"share of the {name}'s variance that the state leaves",
                ((left**2).sum(axis=1) / totals).max(initial=0),
                (1e-3, 1e-4),
                passed=f"The {name} holds something beyond the state.",
                failed=f"The {name} is constant, missing or fixed by the state, so it cannot show the "
                "action.",
                advice=f"{remedy} {USE_KNOWN_RATES}",
            )
        )
    if uses_proxies(evidence.log) and not evidence.log.terminal.all():
        reward = rewards(evidence.log)[~evidence.log.terminal]
        left = residuals(evidence.sample.design[:, ~evidence.log.terminal], reward[None] - reward.mean())
        checks.append(
            judge(
                "structure",
                "share of the reward's variance that the state leaves",
                left.var() / reward.var() if np.ptp(reward) else 1.0,
                (1e-4, 0.0),
                passed="The reward is not a copy of the state.",
                failed="The reward is a copy of the current state, so a step's action cannot change it.",
                advice="Use the value after the action as the reward.",
                worst="weak",
            )
        )
    return checks


def strength_checks(evidence: Evidence) -> list[Check]:
    """A first-stage test, as for instruments. It rests on the record, since EM can invent separation."""
    return [
        judge(
            "proxy strength",
            f"z-score of the {name}'s tie to the record",
            association(
                evidence.log, evidence.sample.design, view, evidence.run.posterior.weights.sum(axis=1)
            )[0],
            (4.5, 2.5),
            passed=f"The {name} clearly responds to the action.",
            failed=f"The action barely moves the {name}, so EM has little to find the true action with.",
            advice=f"Collect more subjects, or name a stronger proxy. {USE_KNOWN_RATES}",
        )
        for name, view in zip(evidence.names, evidence.left, strict=True)
    ]


def association(log: Transitions, design: Floats, view: Floats, types: Floats) -> tuple[float, float]:
    """For the two recorded actions that differ least in a whitened view: a z-score, and their distance."""
    if not len(view):
        return 0.0, 0.0
    record = one_hot(recorded(log), log.n_actions)
    results = []
    for a, b in combinations(range(log.n_actions), 2):
        statistic, degrees, squared_distance = np.zeros(2), np.zeros(2), 0.0
        for of_type in types:
            weights = of_type * (record[a] + record[b])
            surprise = weights * residuals(design, np.where(weights > 0.05, record[a], np.nan)[None])[0]
            for i, instrument in enumerate((surprise[None], surprise * design[:12])):
                root = inverse_root(instrument @ instrument.T)
                statistic[i] += ((root @ (instrument @ view.T)) ** 2).sum()
                degrees[i] += len(view) * len(instrument)
            squared_distance += float(surprise @ surprise)
        z = -ndtri(np.clip(chdtrc(degrees, statistic), 1e-300, 0.5))
        results.append(
            (float(z.max()), float(np.sqrt(max(*(statistic - degrees), 0) / (squared_distance + 1e-9))))
        )
    return min(results)


def record_quality_check(errors: Floats) -> Check:
    """``errors`` is (true, recorded, states)."""
    diagonal = np.einsum("aan->an", errors)
    rivals = np.where(np.eye(len(errors), dtype=bool)[:, :, None], 0, errors).max(axis=0)
    return judge(
        "record quality",
        "how far the learned error matrix is from chance (1 is exact, 0 is chance)",
        np.quantile((diagonal - rivals).min(axis=0), 0.05),
        (0.28, 0.18),
        passed="The hidden classes agree with the record far more often than chance.",
        failed="The hidden classes hardly agree with the record. EM has probably found something else, "
        "such as who got better, or the record is nearly useless.",
        advice=USE_KNOWN_RATES,
    )


def calibration_checks(evidence: Evidence) -> list[Check]:
    """`posterior` needs EM's probabilities to be right, and the record can tell: set it aside, predict it
    from everything else, and compare within bands of that prediction and of the trace."""
    sample, k = evidence.sample, evidence.log.n_actions
    errors = evidence.run.model.errors.probabilities(sample.error_inputs)
    record = one_hot(sample.record, k)
    without = evidence.run.posterior.weights.sum(axis=0) / (errors * record).sum(axis=1) + 1e-300
    predicted = (errors * (without / without.sum(axis=0))[:, None]).sum(axis=0)
    statistic, degrees = 0.0, 0
    for a in range(1 if k == 2 else 0, k):
        for score in (np.log(without[a] / np.delete(without, a, axis=0).sum(axis=0)), *evidence.left[1][:1]):
            band = np.searchsorted(np.quantile(score[:20_000], _BANDS), score)
            variance = total_by(band, predicted[a] * (1 - predicted[a]), len(_BANDS) + 1)
            statistic += (total_by(band, record[a] - predicted[a], len(variance)) ** 2 / (variance + 1)).sum()
            degrees += int((variance > 1).sum())
    advice = "Transform skewed columns, for example by a logarithm."
    gross = judge(
        "stability",
        "size of EM's miscalibration against the record, beyond chance",
        np.sqrt(max(statistic - degrees - 3 * np.sqrt(2 * degrees), 0) / len(sample.record)),
        (0.1, 0.3),
        passed="EM's model is close enough to the log for lure to correct what is left.",
        failed="EM's model fits the log badly, which biases the error rates and the bridges together.",
        advice=f"{advice} {USE_KNOWN_RATES}",
    )
    slight = judge(
        "stability",
        "p-value of EM's probabilities predicting the record as they should",
        chdtrc(degrees, statistic) if degrees else 1.0,
        P_LIMITS,
        passed="EM's probabilities are well calibrated against the record.",
        failed="EM's probabilities are miscalibrated, as skewed noise makes them, and posterior rests on "
        "them.",
        advice=f"Prefer lure. {advice}",
        estimators=("posterior",),
        worst="weak" if statistic - degrees > 3e-4 * len(sample.record) else "supported",
    )
    return [gross, slight]


def symmetry_check(evidence: Evidence) -> Check:
    """Skewed noise along the action's effect shifts EM's probabilities, well before the record shows it."""
    weights, skews = evidence.run.posterior.weights, [(0.0, 0.0)]
    for model, view in zip(evidence.run.model.vectors, evidence.sample.views, strict=True):
        if model is None or view.vector is None:
            continue
        design, targets = np.split(view.vector.block.values, [view.vector.size])
        for i, of_type in enumerate(weights * view.vector.complete):
            first, k = i * len(of_type), len(of_type)
            means = model.coefficients[first : first + k]
            direction = np.linalg.solve(
                model.covariances[first], (means[-1] - means[0]) @ design.mean(axis=1)
            )
            noise, total = direction @ targets - direction @ means @ design, of_type.sum() + 1e-9
            noise = np.clip(noise / np.sqrt(np.vdot(of_type, noise**2) / total + 1e-300), -3, 3)
            terms = (of_type * (noise * noise * noise - 3 * np.vdot(of_type, noise**2) / total * noise)).sum(
                axis=0
            )
            skews.append((abs(terms.sum()) / total, abs(terms.sum()) / (np.linalg.norm(terms) + 1e-9)))
    return judge(
        "stability",
        "skewness of the noise along the action's effect, where it is beyond chance",
        max(skew * (z > 3.3) for skew, z in skews),
        (0.08, 1.0),
        passed="The noise is about symmetric, as EM's model assumes.",
        failed="The noise is skewed, which shifts the probabilities that posterior rests on.",
        advice="Prefer lure, or transform skewed columns, for example by a logarithm.",
        estimators=("posterior",),
        worst="weak",
    )


def artefact_checks(evidence: Evidence) -> list[Check]:
    log, design = evidence.log, evidence.sample.design
    flags = {f"'{name}'": np.nan_to_num(column.to_numpy()) for name, column in log.measured.items()}
    read = (*evidence.form.outcome.continuous, *evidence.form.trace.continuous)
    stale = [(False, 0.0, "")]
    for name in (*read, *evidence.form.stale):
        if name.startswith((NEXT, PROXY)):
            label, (repeated, share) = name.partition(" ")[2], carried_forward(log, name)
            flags[f"whether '{label}' was missing"] = view_values(log, name).isna().to_numpy() & ~log.terminal
            if share > 0.02:
                flags[f"whether '{label}' was carried forward"] = repeated
                stale.append((name in read and share > 0.5, share, label))
    misleads, share, stalest = max(stale)
    flags = {name: flag for name, flag in flags.items() if 0.01 < np.mean(flag != 0) < 0.99}
    ratio, culprit = 0.0, ""
    if flags:
        k, hidden = log.n_actions - 1, evidence.run.posterior.weights.sum(axis=0)[1:]
        left = residuals(
            design, np.vstack([hidden, one_hot(evidence.sample.record, k + 1)[1:], *flags.values()])
        )
        left /= np.linalg.norm(left, axis=1, keepdims=True) + 1e-6
        ties = np.abs(left[:k] @ left[k:].T).max(axis=0)
        ratio, culprit = ties[k:].max() / max(ties[:k].max(), 0.01), list(flags)[int(ties[k:].argmax())]
    advice = f"Use only fresh measurements, or leave the column out. {USE_KNOWN_RATES}"
    return [
        judge(
            "artefacts",
            "the hidden class's tie to measurement flags, over its tie to the record",
            ratio,
            (0.7, 1.0),
            passed="The hidden class follows the record more than it follows what was measured.",
            failed=f"The hidden class follows {culprit} about as much as the record, or more.",
            advice=advice,
        ),
        judge(
            "artefacts",
            "largest share of a column's values that are carried forward",
            share,
            (0.05, 0.5),
            passed="No column is often carried forward.",
            failed=f"Column '{stalest}' is often carried forward: a repeated value is stale, and cannot "
            "show the action.",
            advice=advice,
            worst="violated" if misleads else "weak",
        ),
    ]


def heterogeneity_check(persistence: Persistence, n_types: int) -> Check:
    beyond = "the state" if n_types == 1 else f"the state and the {n_types} fitted types"
    size = persistence.correlation
    return judge(
        "heterogeneity",
        "p-value of a subject's residuals being correlated over time",
        persistence.p_value,
        P_LIMITS,
        passed=f"Subjects show no lasting differences beyond {beyond}.",
        failed=f"A subject's residuals are correlated over time ({size:.2f}), so something beyond {beyond} "
        "shapes what happens next.",
        advice="Set n_types to auto or raise it, or add what is missing, such as earlier values, to the "
        "state.",
        estimators=ALL_CORRECTING,
        worst="violated" if size > 3 * NEGLIGIBLE_PERSISTENCE else "weak",
    )
