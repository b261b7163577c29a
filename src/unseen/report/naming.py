"""Put the user's own words in place of the source's."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from unseen.action_labels import is_number
from unseen.description import StudyDescription
from unseen.errors import InputError, suggest
from unseen.report.settings import ReportSettings

_AS_YAML_READS = {"True": ("true", "yes", "on"), "False": ("false", "no", "off")}


def renamed(description: StudyDescription, names: ReportSettings, labels: Sequence[Any]) -> StudyDescription:
    """``labels`` are the log's actions."""
    given = {"title": names.title, "question": names.question, "treatment": names.treatment}
    given |= {"outcome": names.outcome, "outcome_unit": names.outcome_unit, "subject_noun": names.subject}
    changes: dict[str, Any] = {field: text for field, text in given.items() if text}
    if names.outcome or names.treatment:  # the source's own question would use the old names
        changes["question"] = names.question
    if names.outcome:
        changes["outcome_is_column"] = False
    if names.step:
        changes["step_length"], changes["time_unit"] = names.step
    return replace(description, **changes, action_names=_action_names(description, names, labels))


def _action_names(
    description: StudyDescription, names: ReportSettings, labels: Sequence[Any]
) -> tuple[str, ...]:
    unit = names.treatment_unit
    actions = list(description.action_names) or [
        f"{float(label):g} {unit}" if unit and is_number(label) else str(label) for label in labels
    ]
    for key, name in names.actions.items():
        position = _position(key, labels)
        actions[position] = name or actions[position]
    if repeated := [name for name in actions if actions.count(name) > 1]:
        raise InputError(f"report.actions leaves two actions with the name {repeated[0]!r}. Rename one.")
    return tuple(actions)


def _position(key: str, labels: Sequence[Any]) -> int:
    texts = [str(label) for label in labels]
    if key in texts:
        return texts.index(key)
    for position, label in enumerate(labels):
        is_same_number = is_number(label) and key in (f"{float(label):g}", str(float(label)))
        if is_same_number or str(label).lower() in _AS_YAML_READS.get(key, (key.lower(),)):
            return position
    raise InputError(f"report.actions names {key!r}, which is no action in the log. {suggest(key, texts)}")
