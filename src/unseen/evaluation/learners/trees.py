"""Boosted trees, grown on each half of the subjects. scikit-learn is imported only when they are."""

from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np

from unseen.arrays import Flags, Floats, Ints
from unseen.evaluation.numerics import FeatureMatrix, one_hot

BOOSTING = {
    "max_iter": 60,
    "learning_rate": 0.2,
    "max_leaf_nodes": 16,
    "l2_regularization": 5.0,
    "early_stopping": False,
    "random_state": 0,
}
"""Small trees in long steps, for speed: a linear fit refines their prediction. The other half chooses how
many of the rounds count."""
MOST_ROWS = 50_000
"""Of each half. Trees of this size gain little from more."""


@dataclass(frozen=True, eq=False)
class HalfTrees:
    models: tuple[Any, Any]
    """Each was grown without the half of its own position."""
    rounds: int
    n_classes: int
    """Zero for a regression."""

    @classmethod
    def grow(
        cls, design: FeatureMatrix, target: Floats | Ints, half: Flags, n_classes: int = 0
    ) -> "HalfTrees | None":
        """A regression, or a classifier of ``target``. None if a half has only one value of it."""
        from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

        kind = HistGradientBoostingClassifier if n_classes else HistGradientBoostingRegressor
        halves = [some_rows(flags) for flags in (~half, half)]
        if any(len(np.unique(target[rows])) < 2 for rows in halves):
            return None
        models = [kind(**BOOSTING).fit(_by_row(design, rows), target[rows]) for rows in halves[::-1]]
        truth = one_hot(np.asarray(target, dtype=np.intp), n_classes) if n_classes else target[None]
        losses = sum(
            np.array(
                [((truth[:, rows] - stage) ** 2).sum() for stage in _stages(model, design, rows, n_classes)]
            )
            for model, rows in zip(models, halves, strict=True)
        )
        return cls((models[0], models[1]), int(np.argmin(losses)) + 1, n_classes)

    def predict(self, design: FeatureMatrix, half: Flags | None = None) -> Floats:
        """For training subjects, give ``half``: each row is then predicted by the trees that never saw it."""
        n_rows = design.values.shape[1]
        result = np.zeros((self.n_classes or 1, n_rows))
        for i, model in enumerate(self.models):
            rows = np.arange(n_rows) if half is None else np.flatnonzero(half == i)
            if len(rows):
                stage = next(islice(_stages(model, design, rows, self.n_classes), self.rounds - 1, None))
                result[:, rows] += stage / 2 if half is None else stage
        return result


def some_rows(flags: Flags) -> Ints:
    """The flagged rows, evenly thinned to at most `MOST_ROWS`."""
    rows = np.flatnonzero(flags)
    return rows[:: len(rows) // MOST_ROWS + 1]


def _by_row(design: FeatureMatrix, rows: Ints) -> Floats:
    return np.ascontiguousarray(design.values.take(rows, axis=1).T)


def _stages(model: Any, design: FeatureMatrix, rows: Ints, n_classes: int) -> Any:
    """The predictions after each round, as (targets, rows)."""
    if not n_classes:
        return (means[None] for means in model.staged_predict(_by_row(design, rows)))
    places = one_hot(model.classes_, n_classes)
    return (places @ chances.T for chances in model.staged_predict_proba(_by_row(design, rows)))
