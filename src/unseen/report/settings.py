"""The user's own words for a study. Only the report reads them, and planning loads nothing else of it."""

import re
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, StringConstraints, field_validator

TIME_UNITS = ("second", "minute", "hour", "day", "week", "month", "year")
_LENGTH = re.compile(rf"(\d+(?:\.\d+)?) *({'|'.join(TIME_UNITS)})s?")

Text = Annotated[str, StringConstraints(strip_whitespace=True, max_length=300)]


class ReportSettings(BaseModel):
    """What is left empty keeps the source's words. All is plain text."""

    model_config = ConfigDict(frozen=True, extra="forbid", coerce_numbers_to_str=True)

    title: Text = Field(default="", description="The page's title.")
    question: Text = Field(default="", description="The question. By default it is made of the names below.")
    outcome: Text = Field(
        default="",
        description="The outcome as a noun, such as `weight gain`. For a risk, the event: `death`.",
    )
    outcome_unit: Text = Field(default="", description="Such as `kg`. A risk is always a percentage.")
    treatment: Text = Field(default="", description="What the policies decide on, such as `insulin`.")
    treatment_unit: Text = Field(
        default="", description="Such as `mg`. It follows each action that is a number and has no name."
    )
    actions: dict[str, Text] = Field(
        default={}, description="Names for the actions, by their labels: `{0: placebo, 1: aspirin}`."
    )
    labels: dict[str, Text] = Field(
        default={},
        description="Names for state columns, subgroups and levels: `{age: 'Age, years', sex = F: Female}`.",
    )
    step_length: Text = Field(
        default="", description="Such as `4 hours` or `1 year`. Horizons and curves are then given in time."
    )
    simulated: bool = Field(default=False, description="Marks a table as simulated.")
    subject: Text = Field(default="", description="One of them, such as `patient`. The plural adds an s.")

    @field_validator("actions", mode="before")
    @classmethod
    def _labels_as_text(cls, given: Any) -> Any:
        """YAML reads the labels ``no`` and ``true`` as booleans."""
        return {str(label): name for label, name in given.items()} if isinstance(given, dict) else given

    @field_validator("step_length")
    @classmethod
    def _is_a_length(cls, text: str) -> str:
        if text and not ((found := _LENGTH.fullmatch(text)) and float(found[1])):
            raise ValueError(
                f"{text!r} is no length of time. Give a positive number and one of {', '.join(TIME_UNITS)}, "
                "such as '4 hours'."
            )
        return text

    @property
    def step(self) -> tuple[float, str] | None:
        """``step_length`` as a number and a singular unit."""
        found = _LENGTH.fullmatch(self.step_length)
        return (float(found[1]), found[2]) if found else None
