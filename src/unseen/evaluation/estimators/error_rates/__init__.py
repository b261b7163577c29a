"""Estimators that undo the record's errors at known or validated rates."""
