"""Results that were saved before checks had ids. Only here is anything found by its words."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

# Frozen: words of each check's measure in those releases, with its id and the `violated` limit that it had.
_CHECKS = {
    "share of the (outcome|next state)'s variance": ("structure.outcome_variance", 1e-4),
    "share of the (proxy|reward)'s variance": ("structure.trace_variance", 1e-4),
    "noise that the": ("structure.trace_explained", 0.8),
    "measurement flags": ("artefacts.measurement_tie", 1.0),
    "carried forward": ("artefacts.carried_forward", 0.5),
    "correlated over time": ("heterogeneity.residuals", 1e-4),
    "p-value of letting": ("independence.likelihood_ratio", 1e-4),
    "rank test": ("independence.rank", 1e-4),
    "z-score of the (outcome|next state)": ("strength.outcome", 2.5),
    "z-score of the (proxy|reward)": ("strength.trace", 2.5),
    "learned error matrix": ("record.learned_matrix", 0.18),
    "error rates imply": ("record.implied_shares", 0.0),
    "fewest validated": ("record.validated_count", 10),
    "validated errors": ("record.validated_fit", 1e-4),
    "hardly has": ("overlap.unsupported", 0.2),
    "number of transitions": ("overlap.effective_transitions", 20),
    "number of subjects": ("overlap.effective_subjects", 6),
    "that is negative": ("overlap.negative_weight", 0.4),
    "extra penalty": ("overlap.added_penalty", 0.5),
    "a type's weights": ("overlap.type_weights", 8.0),
    "miscalibration": ("stability.miscalibration", 0.3),
    "predicting the record": ("stability.calibration", np.nan),
    "skewness": ("stability.skewness", np.nan),
    "smallest type": ("stability.smallest_type", 10),
    "EM converged": ("stability.convergence", 0.5),
    "EM starts": ("stability.start_agreement", 0.7),
    "a fold's classes": ("stability.fold_agreement", 0.75),
    "between splits": ("stability.splits", 1.5),
    "width of the interval": ("stability.range", 1.0),
    "distance from lure": ("stability.against_lure", 4.0),
    "user's learners": ("stability.user_learners", np.nan),
}
_REWARD_BESIDE_A_PROXY = "share of the reward's variance"


def add_check_ids(evaluation: Mapping[str, Any], no_check: str) -> dict[str, Any]:
    """The fields of an `Evaluation` whose tables gain columns."""
    old = evaluation["diagnostics"]
    found = [_identify(measure, evaluation["route"]) for measure in old["measure"]]
    ids = [check_id for check_id, _ in found]
    reasons = (f"{row['check'].capitalize()}: {row['meaning']}" for row in old.to_dict("records"))
    by_reason = dict(zip(reasons, ids, strict=True))

    def with_ids(tables: Mapping[str, Any]) -> dict[str, pd.DataFrame]:
        return {
            name: table.assign(check_id=[by_reason.get(reason, no_check) for reason in table["reason"]])
            for name, table in tables.items()
            if isinstance(table, pd.DataFrame) and "reason" in table
        }

    return with_ids(evaluation) | {
        "diagnostics": old.assign(
            id=ids, weak_limit=old["threshold"], violated_limit=[limit for _, limit in found]
        ),
        "types": replace(evaluation["types"], **with_ids(vars(evaluation["types"]))),
    }


def _identify(measure: str, route: str) -> tuple[str, float]:
    if route == "proxy" and measure.startswith(_REWARD_BESIDE_A_PROXY):
        return "structure.reward_variance", np.nan
    return next((check for words, check in _CHECKS.items() if re.search(words, measure)), (measure, np.nan))


def lacks_subjects(note: str) -> bool:
    return "cannot support" in note
