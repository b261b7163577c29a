"""Put the user's own words in place of the source's."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from unseen.description import StudyDescription
from unseen.errors import InputError, suggest
from unseen.report.settings import ReportSettings
from unseen.report.study import OWN_NAMES
from unseen.report.wording import capitalised, listed, quoted
from unseen.transitions.action_labels import is_number
from unseen.trials import ELAPSED

_AS_YAML_READS = {"True": ("true", "yes", "on"), "False": ("false", "no", "off")}


def renamed(
    description: StudyDescription,
    names: ReportSettings,
    labels: Sequence[Any],
    state: Sequence[str] = (),
    subgroups: Sequence[str] = (),
) -> StudyDescription:
    """``labels`` are the log's actions, and ``state`` its columns."""
    given = {"title": names.title, "question": names.question, "treatment": names.treatment}
    given |= {"outcome": names.outcome, "outcome_unit": names.outcome_unit, "subject_noun": names.subject}
    changes: dict[str, Any] = {field: text for field, text in given.items() if text}
    if names.outcome or names.treatment:  # the source's own question would use the old names
        changes["question"] = names.question
    if names.outcome:
        changes["outcome_is_column"] = False
    if names.step:
        changes["step_length"], changes["time_unit"] = names.step
    if names.labels:
        changes["variable_names"] = _variable_names(description, names, [*state, ELAPSED], subgroups)
    actions, protocol = _action_names(description, names, labels), dict(description.protocol)
    if description.outcome_is_column and names.outcome and "Outcome" in protocol:
        protocol["Outcome"] = f"{capitalised(names.outcome)}. {protocol['Outcome']}"
    if names.actions and not description.action_names and "Action" in protocol:
        # Only what the user has named, since another's label may be rare.
        named = sorted(_position(key, labels) for key, name in names.actions.items() if name)
        meanings = (f"{labels[position]} means {quoted(actions[position])}" for position in named)
        protocol["Action"] += f" {capitalised(listed(meanings, len(named)))}." * bool(named)
    is_simulated = description.simulated or names.simulated
    return replace(description, **changes, action_names=actions, protocol=protocol, simulated=is_simulated)


def _variable_names(
    description: StudyDescription, names: ReportSettings, state: Sequence[str], subgroups: Sequence[str]
) -> dict[str, str]:
    """The user's come first, in their order."""
    known = [*state, *subgroups]
    for key in names.labels:
        if key not in known and key.rpartition(" = ")[0] not in known:
            raise InputError(
                f"report.labels names {key!r}, which is no state column or subgroup. {suggest(key, known)}"
            )
    rest = description.variable_names or {name: OWN_NAMES.get(name, name) for name in state}
    return names.labels | {name: label for name, label in rest.items() if name not in names.labels}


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
