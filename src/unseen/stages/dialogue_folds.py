"""Fit types of persuadee without one fold. Only the settings differ from the fit to everybody."""

from unseen.stages.dialogue_types import run

__all__ = ["run"]
