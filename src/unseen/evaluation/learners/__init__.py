"""The default learners, with their own scaling and screening, and users' scikit-learn estimators."""
