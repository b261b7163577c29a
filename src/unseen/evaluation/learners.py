"""Users' scikit-learn estimators as nuisance models. scikit-learn is imported only when one is used."""

from dataclasses import dataclass
from importlib import import_module
from typing import Any

import numpy as np

from unseen.arrays import Floats, Ints
from unseen.errors import InputError
from unseen.evaluation.settings import LearnerSpec

LEAST_PROBABILITY = 1e-3
"""Trees predict exact zeros. The overlap check counts anything this rare as unsupported."""


def prototype(learner: Any, role: str, needs: str = "predict") -> Any:
    """An unfitted estimator, checked for what its role needs."""
    from sklearn.base import BaseEstimator
    from sklearn.utils.validation import has_fit_parameter

    if isinstance(learner, LearnerSpec):
        module, _, name = learner.estimator.rpartition(".")
        try:
            kind = getattr(import_module(module), name)
            if not (isinstance(kind, type) and issubclass(kind, BaseEstimator)):
                raise TypeError("it is not a scikit-learn estimator")
            learner = kind(**learner.params)
        except (ImportError, AttributeError, TypeError, ValueError) as error:
            raise InputError(
                f"Cannot make the {role} {learner.estimator!r}: {error}. "
                "Give an import path such as sklearn.ensemble.ExtraTreesRegressor, and its own arguments."
            ) from None
    final = learner.steps[-1][1] if hasattr(learner, "steps") else learner
    if not has_fit_parameter(final, "sample_weight") or not hasattr(learner, needs):
        raise InputError(
            f"The {role} {type(final).__name__} must take sample_weight in fit and have {needs}. Choose "
            "another."
        )
    return learner


def fit_weighted(learner: Any, features: Floats, target: Floats | Ints, weights: Floats, seed: int) -> Any:
    """A seeded copy of ``learner``, fitted to the rows with any weight. ``features`` is (rows, columns)."""
    from sklearn.base import clone

    model = clone(learner)
    unseeded = [k for k, v in model.get_params().items() if k.endswith("random_state") and v is None]
    model.set_params(**dict.fromkeys(unseeded, seed))
    key = f"{model.steps[-1][0]}__sample_weight" if hasattr(model, "steps") else "sample_weight"
    rows = weights > 1e-6
    if rows.sum() < 2:
        raise InputError(
            "A training fold has almost no rows of one action or type, too few for the chosen learner. "
            "Use the default learner, fewer types, or fewer action levels."
        )
    return model.fit(features[rows], target[rows], **{key: weights[rows]})


def as_features(design: Floats) -> Floats:
    return np.ascontiguousarray((design[1:] if len(design) > 1 else design).T)


@dataclass(frozen=True, eq=False)
class CrossFitted:
    """Two models, each fitted to half the rows, so that EM never sees a learner's in-sample residuals."""

    models: tuple[Any, Any]
    n_classes: int
    """Zero for a regression."""

    @classmethod
    def fit(cls, learner: Any, features: Floats, target: Floats, weights: Floats, seed: int) -> "CrossFitted":
        """``target`` is a vector to regress, or (classes, rows) weights to classify."""
        models = []
        for half in (0, 1):
            rows = _halves(len(features)) == half
            if target.ndim == 1:
                models.append(fit_weighted(learner, features[rows], target[rows], weights[rows], seed))
            else:
                labels = np.repeat(np.arange(len(target)), rows.sum())
                stacked = np.tile(features[rows], (len(target), 1))
                models.append(
                    fit_weighted(learner, stacked, labels, (target * weights)[:, rows].ravel(), seed)
                )
        return cls((models[0], models[1]), 0 if target.ndim == 1 else len(target))

    def predict(self, features: Floats, training: bool) -> Floats:
        first, second = (self._predict(model, features) for model in self.models)
        return np.where(_halves(len(features)) == 0, second, first) if training else (first + second) / 2

    def _predict(self, model: Any, features: Floats) -> Floats:
        if not self.n_classes:
            return np.asarray(model.predict(features))
        table = np.zeros((self.n_classes, len(features)))
        table[model.classes_] = model.predict_proba(features).T
        table = np.maximum(table, LEAST_PROBABILITY)
        return np.asarray(table / table.sum(axis=0))


def _halves(n_rows: int) -> Ints:
    return np.random.default_rng(0).permutation(n_rows) % 2
