"""Regressions and classifiers: ours, and users' scikit-learn estimators."""
