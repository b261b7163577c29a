"""Estimators that rest on EM's hidden classes."""
