"""Receipts that jobs leave, and the one writer that turns them into MLflow runs."""
