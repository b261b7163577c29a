"""A pipeline that takes sample weights as any estimator does, so that it can stand inside another."""

from typing import Any

from sklearn.pipeline import Pipeline


class WeightedPipeline(Pipeline):  # type: ignore[misc]
    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Any:
        return super().fit(X, y, **{f"{self.steps[-1][0]}__sample_weight": sample_weight})
