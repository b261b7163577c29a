"""Users' scikit-learn estimators as learners. scikit-learn is imported only when one is used."""

from dataclasses import dataclass
from importlib import import_module
from typing import Any

import numpy as np

from unseen.arrays import Flags, Floats, Ints
from unseen.errors import InputError
from unseen.evaluation.learners.protocol import Learner, Predictor
from unseen.evaluation.numerics import FeatureMatrix
from unseen.evaluation.settings import LearnerSpec, ModelSettings, Question

LEAST_PROBABILITY = 1e-3
"""Trees predict exact zeros. The overlap check counts anything this rare as unsupported."""
LEAST_WEIGHT = 1e-6
"""Lighter rows are not handed to an estimator, where they would still count towards a leaf's size."""


@dataclass(frozen=True, eq=False)
class UserLearners:
    """The user's choices, checked. None stands for the built-in model."""

    q: Learner | None
    behaviour: Learner | None
    outcome: Learner | None

    @classmethod
    def make(cls, settings: ModelSettings, question: Question | None = None) -> "UserLearners":
        q = None if question is None else question.q_learner
        behaviour, outcome, seed = settings.behaviour_learner, settings.outcome_learner, settings.seed
        return cls(
            None if q is None else UserRegressor(prototype(q, "q_learner"), seed),
            None
            if behaviour is None
            else UserClassifier(prototype(behaviour, "behaviour_learner", "predict_proba"), seed),
            None if outcome is None else UserRegressor(prototype(outcome, "outcome_learner"), seed),
        )

    @property
    def enter_em(self) -> bool:
        return self.behaviour is not None or self.outcome is not None


def prototype(learner: Any, role: str, needs: str = "predict") -> Any:
    """An unfitted estimator, checked for what its role needs: ``predict``, or ``predict_proba``."""
    from sklearn.base import ClassifierMixin, ClusterMixin, DensityMixin, OutlierMixin
    from sklearn.utils.validation import has_fit_parameter

    if isinstance(learner, LearnerSpec):
        learner = _from_spec(learner, role)
    parts = [step for _, step in learner.steps] if hasattr(learner, "steps") else [learner]
    name, wanted = type(parts[-1]).__name__, "regressor" if needs == "predict" else "classifier"
    other_kinds = (ClusterMixin, DensityMixin, OutlierMixin, *[ClassifierMixin] * (wanted == "regressor"))
    if isinstance(parts[-1], other_kinds) or not hasattr(learner, needs):
        raise InputError(
            f"The {role} must be a {wanted} that has {needs}, and {name} is not. Choose another."
        )
    if not has_fit_parameter(parts[-1], "sample_weight"):
        raise InputError(f"The {role} {name} must take sample_weight in fit. Choose another.")
    try:
        for part in parts:
            if hasattr(part, "_parameter_constraints"):  # scikit-learn itself checks them only in fit
                part._validate_params()
    except ValueError as error:
        raise InputError(f"The {role} has a bad parameter. {error}") from None
    return learner


def _from_spec(spec: LearnerSpec, role: str) -> Any:
    from sklearn.base import BaseEstimator

    module, _, name = spec.estimator.rpartition(".")
    try:
        kind = getattr(import_module(module), name)
        if not (isinstance(kind, type) and issubclass(kind, BaseEstimator)):
            raise TypeError("it is not a scikit-learn estimator")
        return kind(**spec.params)
    except (ImportError, AttributeError, TypeError, ValueError) as error:
        raise InputError(
            f"Cannot make the {role} {spec.estimator!r}: {error}. "
            "Give an import path such as sklearn.ensemble.ExtraTreesRegressor, and its own arguments."
        ) from None


@dataclass(frozen=True, eq=False)
class UserRegressor:
    estimator: Any
    seed: int

    def fit(self, design: FeatureMatrix, targets: Floats, weights: Floats) -> Predictor:
        return _Means([_fit_copy(self.estimator, design.by_row, y, weights, self.seed) for y in targets])


@dataclass(frozen=True, eq=False)
class _Means:
    models: list[Any]

    def predict(self, design: FeatureMatrix) -> Floats:
        return np.array([model.predict(design.by_row) for model in self.models])


@dataclass(frozen=True, eq=False)
class UserClassifier:
    estimator: Any
    seed: int

    def fit(self, design: FeatureMatrix, targets: Floats, weights: Floats) -> Predictor:
        """Each row is given once for each class, weighted by its share in that class."""
        n_classes, n_rows = targets.shape
        rows, labels = np.tile(design.by_row, (n_classes, 1)), np.repeat(np.arange(n_classes), n_rows)
        return _Chances(
            _fit_copy(self.estimator, rows, labels, (targets * weights).ravel(), self.seed), n_classes
        )


@dataclass(frozen=True, eq=False)
class _Chances:
    model: Any
    n_classes: int

    def predict(self, design: FeatureMatrix) -> Floats:
        table = np.zeros((self.n_classes, len(design.by_row)))
        table[self.model.classes_] = self.model.predict_proba(design.by_row).T
        table = np.maximum(table, LEAST_PROBABILITY)
        return np.asarray(table / table.sum(axis=0))


def _fit_copy(estimator: Any, features: Floats, target: Floats | Ints, weights: Floats, seed: int) -> Any:
    """A seeded copy of ``estimator``, fitted to the rows with any weight. ``features`` is (rows, columns)."""
    from sklearn.base import clone

    model = clone(estimator)
    unseeded = [k for k, v in model.get_params().items() if k.endswith("random_state") and v is None]
    model.set_params(**dict.fromkeys(unseeded, seed))
    key = f"{model.steps[-1][0]}__sample_weight" if hasattr(model, "steps") else "sample_weight"
    rows = weights > LEAST_WEIGHT
    if rows.sum() < 2:
        raise InputError(
            "A training fold has almost no rows of one action or type, too few for the chosen learner. "
            "Use the default learner, fewer types, or fewer action levels."
        )
    return model.fit(features[rows], target[rows], **{key: weights[rows]})


@dataclass(frozen=True, eq=False)
class OnHalves:
    """Fits ``learner`` to each half of the rows, so that EM and the weights see no in-sample residual."""

    learner: Learner

    def fit(self, design: FeatureMatrix, targets: Floats, weights: Floats) -> Predictor:
        in_first = np.random.default_rng(0).permutation(len(weights)) % 2 == 0
        first, second = (
            self.learner.fit(FeatureMatrix(design.values[:, rows]), targets[:, rows], weights[rows])
            for rows in (in_first, ~in_first)
        )
        return _TwoPredictors(first, second, design, in_first)


@dataclass(frozen=True, eq=False)
class _TwoPredictors:
    first: Predictor
    second: Predictor
    training: FeatureMatrix
    in_first: Flags

    def predict(self, design: FeatureMatrix) -> Floats:
        """For the training matrix itself, each row from the other half's model. For any other, their mean."""
        first, second = self.first.predict(design), self.second.predict(design)
        return np.where(self.in_first, second, first) if design is self.training else (first + second) / 2
