"""Regressions and classifiers: ours, and users' scikit-learn estimators."""

from unseen.evaluation.learners.user import prototype

__all__ = ["prototype"]
