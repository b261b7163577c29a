"""Users' scikit-learn estimators as learners. scikit-learn is imported only when one is used."""

from dataclasses import dataclass
from importlib import import_module
from typing import Any

import numpy as np

from unseen.arrays import Flags, Floats, Ints
from unseen.errors import InputError
from unseen.evaluation.learners.protocol import Learner, Predictor
from unseen.evaluation.logs import halves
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
    """An unfitted copy, checked for what its role needs: ``predict``, or ``predict_proba``."""
    from sklearn.base import clone, is_classifier
    from sklearn.utils.validation import has_fit_parameter

    learner = _from_spec(learner, role) if isinstance(learner, LearnerSpec) else clone(learner)
    parts, wanted = _parts(learner), "regressor" if needs == "predict" else "classifier"
    last = learner.steps[-1][1] if hasattr(learner, "steps") else learner
    is_other_kind = hasattr(last, "fit_predict") or is_classifier(learner) != (wanted == "classifier")
    # A stack has its methods only once it is fitted.
    if is_other_kind or not (hasattr(learner, needs) or hasattr(last, "final_estimator")):
        raise InputError(
            f"The {role} must be a {wanted} that has {needs}, and {type(last).__name__} is not. "
            "Choose another."
        )
    for part in parts:
        is_final = hasattr(part, "predict") and not hasattr(part, "transform") and len(_parts(part)) == 1
        if is_final and not has_fit_parameter(part, "sample_weight"):
            raise InputError(
                f"The {role} {type(part).__name__} must take sample_weight in fit. Choose another."
            )
        try:
            if hasattr(part, "_parameter_constraints"):  # scikit-learn itself checks them only in fit
                part._validate_params()
        except ValueError as error:
            raise InputError(f"The {role} has a bad parameter. {error}") from None
    return learner


def _parts(value: Any) -> list[Any]:
    """An estimator and all those inside it: a pipeline's steps, a stack's members, a search's grid."""
    if hasattr(value, "fit") and hasattr(value, "get_params") and not isinstance(value, type):
        return [value, *_parts(value.get_params(deep=False))]
    inside = value.values() if isinstance(value, dict) else value if isinstance(value, list | tuple) else ()
    return [part for item in inside for part in _parts(item)]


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
        return _Means(
            [_fit_copy(self.estimator, design.by_row, y, weights, design.subject, self.seed) for y in targets]
        )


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
        subject = None if design.subject is None else np.tile(design.subject, n_classes)
        return _Chances(
            _fit_copy(self.estimator, rows, labels, (targets * weights).ravel(), subject, self.seed),
            n_classes,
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


def _fit_copy(
    estimator: Any, features: Floats, target: Floats | Ints, weights: Floats, subject: Ints | None, seed: int
) -> Any:
    """A seeded copy of ``estimator``, fitted to the rows with any weight. ``features`` is (rows, columns)."""
    from sklearn import clone, config_context
    from sklearn.pipeline import Pipeline
    from sklearn.utils.metadata_routing import get_routing_for_object

    from unseen.evaluation.learners.pipeline import WeightedPipeline

    rows = weights > LEAST_WEIGHT
    if rows.sum() < 2:
        raise InputError(
            "A training fold has almost no rows of one action or type, too few for the chosen learner. "
            "Use the default learner, fewer types, or fewer action levels."
        )
    model = clone(estimator)
    for part in _parts(model):
        if part.get_params(deep=False).get("random_state", seed) is None:
            part.set_params(random_state=seed)
        if type(part) is Pipeline:
            part.__class__ = WeightedPipeline

    given: dict[str, Any] = {"sample_weight": weights[rows]}
    if subject is not None and get_routing_for_object(getattr(model, "cv", None)).consumes(
        "split", ["groups"]
    ):
        given["groups"] = subject[rows]
    # Without routing, every stack, vote and search hands the weights on, whatever has been requested.
    with config_context(enable_metadata_routing=False):
        return model.fit(features[rows], target[rows], **given)


@dataclass(frozen=True, eq=False)
class OnHalves:
    """Fits ``learner`` to each half of the subjects, so that no prediction has seen its own subject."""

    learner: Learner
    subject: Ints
    """Of each row."""

    def fit(self, design: FeatureMatrix, targets: Floats, weights: Floats) -> Predictor:
        in_first = halves(self.subject)
        first, second = (
            self.learner.fit(
                FeatureMatrix(design.values[:, rows], self.subject[rows]), targets[:, rows], weights[rows]
            )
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
