"""Measurement models: what the records say of the true action. `models.py` gives each estimator its own."""
