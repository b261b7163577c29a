"""Individualized policy learning: one policy for a population, with each individual's code as an input."""
