"""How the nuisances fitted: the held-out losses, and the behaviour model's calibration."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise
from statistics import fmean

import numpy as np
import pandas as pd

from unseen.evaluation.inference.scores import FoldScores
from unseen.evaluation.learners.ridge import Choice
from unseen.evaluation.nuisances.behaviour import BANDS
from unseen.transitions import Transitions


def learner_table(scores: Sequence[Sequence[FoldScores]]) -> pd.DataFrame:
    """Q and the ratio are those of each policy's first reading of the record."""
    choices: dict[tuple[str, str], list[Choice]] = defaultdict(list)
    for fold in (fold for folds in scores for fold in folds):
        if fold.behaviour and fold.behaviour.choice:
            choices["behaviour", ""].append(fold.behaviour.choice)
        for policy in (policy for policy in fold.policies if policy.reading == 0):
            for nuisance, choice in (pair for of_type in policy.choices for pair in of_type.items()):
                choices[nuisance, policy.policy].append(choice)
    rows = [
        (
            *key,
            name,
            fmean(c.losses[name] for c in own if name in c.losses),
            fmean(c.chosen == name for c in own),
        )
        for key, own in choices.items()
        for name in dict.fromkeys(name for choice in own for name in choice.losses)
    ]
    return pd.DataFrame(rows, columns=["nuisance", "policy", "learner", "loss", "chosen"])


def calibration_table(log: Transitions, scores: Sequence[Sequence[FoldScores]]) -> pd.DataFrame:
    """From the first split. With two actions, the first one's would only mirror the second's."""
    parts = [fold.behaviour.calibration for fold in scores[0] if fold.behaviour]
    rows = [
        (str(label), f"{low:g} to {high:g}", round(count), chance / count, seen / count)
        for a, label in enumerate(log.action_labels)
        if parts and (a or log.n_actions > 2)
        for (low, high), (count, chance, seen) in zip(pairwise(BANDS), np.sum(parts, axis=0)[a], strict=True)
        if count
    ]
    return pd.DataFrame(rows, columns=["action", "band", "rows", "predicted", "observed"])
