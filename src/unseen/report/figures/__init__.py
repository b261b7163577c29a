"""Matplotlib figures, drawn from aggregates and returned as SVG text."""
