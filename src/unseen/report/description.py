"""`unseen.description`, under the import path that the manual gives for writing a report from Python."""

from unseen.description import AttritionStep, LeftOut, MeasuredErrors, StudyDescription

__all__ = ["AttritionStep", "LeftOut", "MeasuredErrors", "StudyDescription"]
