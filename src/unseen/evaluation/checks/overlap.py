"""Does the log have what a policy would do, in the states that it would reach?"""

from collections.abc import Sequence

import numpy as np

from unseen.arrays import Flags, Floats
from unseen.evaluation.checks.verdict import Check, judge
from unseen.evaluation.scorer import Overlap
from unseen.evaluation.settings import NAIVE
from unseen.transitions import Transitions


def pool_overlap(
    log: Transitions, held_out: Sequence[Flags], parts: Sequence[Overlap]
) -> tuple[dict[str, float], list[Check]]:
    """The figures and checks of one policy and one weighting, from every fold of every repeat."""
    weights, repeats = np.zeros(len(log)), np.sum(held_out) / log.n_subjects
    for flags, part in zip(held_out, parts, strict=True):
        weights[flags[log.subject]] += part.weights / repeats
    outside, total = np.sum([part.unsupported for part in parts], axis=0)
    figures = _describe(log, weights)
    figures["unsupported_share"] = min(1.0, outside / total) if total > 0 else 1.0
    figures["bounded_rows"] = sum(part.bounded_rows for part in parts) / repeats
    added = float(np.mean([part.added_penalty for part in parts]))
    by_type = [part.by_type for part in parts if part.by_type is not None]
    worst = _wildest_fold(np.array(by_type)) if by_type else None
    return figures, _checks(parts[0].policy, parts[0].estimators, figures, added, worst)


def _wildest_fold(sums: Floats) -> float:
    """From (folds, types, 2) sums, the largest ratio of a fold's root mean square weight to the others'."""
    own, others = ((part[..., 0] + 1) / (part[..., 1] + 1) for part in (sums, sums.sum(axis=0) - sums))
    return float(np.sqrt((own / others).max()))


def _describe(log: Transitions, weights: Floats) -> dict[str, float]:
    size = np.abs(weights).astype(float) + 1e-300
    per_subject = np.bincount(log.subject, size / size.max())
    effective = float(size.sum() ** 2 / max(size @ size, 1e-300)) if size.max() > 1e-200 else 0.0
    quantiles = np.quantile(weights, (0.5, 0.9, 0.99))
    return {
        "effective_size": effective,
        "effective_share": effective / len(weights),
        "effective_subjects": float(per_subject.sum() ** 2 / (per_subject @ per_subject)),
        "mean_weight": float(weights.mean()),
        "max_weight": float(size.max()),
        "negative_share": float(size[weights < 0].sum() / size.sum()),
        **dict(zip(("q50", "q90", "q99"), quantiles.tolist(), strict=True)),
    }


def _checks(
    policy: str, estimators: tuple[str, ...], figures: dict[str, float], added: float, worst: float | None
) -> list[Check]:
    if estimators[0] in NAIVE:
        return []
    advice = "Evaluate a policy closer to usual care, lower the discount, or collect more subjects."
    rows = [
        (
            "share of the policy's steps that the log hardly has",
            figures["unsupported_share"],
            (0.05, 0.2),
            "The log has the actions that this policy takes, in the states that it reaches.",
            f"'{policy}' takes actions, or reaches states, that the log hardly has, so its value is a guess.",
        ),
        (
            "effective number of transitions",
            figures["effective_size"],
            (100, 20),
            "The weights are spread over enough transitions.",
            f"A few heavily weighted transitions decide the value of '{policy}'.",
        ),
        (
            "effective number of subjects",
            figures["effective_subjects"],
            (20, 6),
            "The weights are spread over enough subjects.",
            f"A few subjects decide the value of '{policy}', too few for its interval to be trusted.",
        ),
        (
            "share of the weight that is negative",
            figures["negative_share"],
            (0.2, 0.4),
            "The density ratio interpolates between logged states.",
            f"'{policy}' leads away from the logged states, so its value is extrapolated.",
        ),
        (
            "extra penalty needed for Q and the ratio to converge, per transition",
            added,
            (0.03, 0.5),
            "Q and the density ratio converged with little or no extra penalty.",
            f"Q or the density ratio of '{policy}' diverged until heavily shrunk, which biases the value.",
        ),
    ]
    if worst is not None:  # one small type's wild ratio hides among the others' in the pooled figures
        rows.append(
            (
                "size of a type's weights in its wildest fold, over that in the others",
                worst,
                (4.0, 8.0),
                "The density ratio is steady within every type.",
                f"In one fold a type's weights for '{policy}' are wild, and they decide its value.",
            )
        )
    return [
        judge(
            "overlap",
            measure,
            value,
            limits,
            passed=ok,
            failed=bad,
            advice=advice,
            estimators=estimators,
            policy=policy,
        )
        for measure, value, limits, ok, bad in rows
    ]
