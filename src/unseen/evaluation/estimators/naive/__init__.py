"""Estimators that trust the record."""
