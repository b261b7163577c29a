"""The checks' figures as they may be shared, since some are counts, or counts over a known total."""

import math

import numpy as np
import pandas as pd

from unseen.disclosure import SHARED, Units
from unseen.transitions import Transitions

OF_SUBJECTS = ("overlap.effective_subjects", "overlap.effective_events", "stability.smallest_type")
OF_ROWS = ("overlap.effective_transitions", "record.validated_count")
SHARES_OF_EPISODES = ("losses.unclear_stops",)
SHARES_OF_ROWS = (
    *("artefacts.carried_forward", "losses.skipped_steps", "overlap.unsupported"),
    *("record.implied_shares", "record.validated_overlap"),
)
COUNTING = (*OF_SUBJECTS, *OF_ROWS, *SHARES_OF_EPISODES, *SHARES_OF_ROWS)


def shared_figures(diagnostics: pd.DataFrame, log: Transitions) -> pd.DataFrame:
    """`Evaluation.diagnostics`, with a missing ``value`` where it is withheld."""
    rows, episodes = Units(np.bincount(log.subject)), Units(np.bincount(log.initial_subject))
    checks = diagnostics.to_dict("records")
    carriers = {
        (check["policy"], check["estimators"]): check["value"]
        for check in checks
        if check["id"] == "overlap.effective_subjects"
    }
    validated = (log.subject[log.validated_action == action] for action in range(log.n_actions))
    fewest_validated = min(len(np.unique(own)) for own in validated)

    def figure(check: str, value: float, binds: tuple[str, str]) -> float:
        if check in (*SHARES_OF_ROWS, *SHARES_OF_EPISODES):
            return SHARED.share(value, rows if check in SHARES_OF_ROWS else episodes)
        if check not in COUNTING or not math.isfinite(value):
            return value
        behind = {
            "overlap.effective_transitions": carriers.get(binds, value),
            "record.validated_count": fewest_validated,
        }
        return math.nan if SHARED.is_few(min(value, behind.get(check, value))) else SHARED.rounded(value)

    values = [figure(own["id"], own["value"], (own["policy"], own["estimators"])) for own in checks]
    return diagnostics.assign(value=np.array(values, dtype=float))
