"""A policy as a configuration file gives it."""

import math
import re
from collections.abc import Collection
from typing import Annotated, Any, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator


class PolicyConfig(BaseModel):
    """A target policy: a name, and an action, probabilities or odds."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    name: str = Field(min_length=1, coerce_numbers_to_str=True, description="Its name in tables and figures.")
    action: bool | int | float | str | None = Field(
        default=None, description="An action, or an expression of the state whose value is one."
    )
    probabilities: tuple[float, ...] | dict[str, float] | None = Field(
        default=None, description="One per action: a list in the actions' order, or by the actions' names."
    )
    odds: Annotated[float, Field(gt=0)] | None = Field(
        default=None, description="Usual care, with the odds of treatment multiplied by this."
    )

    @property
    def spec(self) -> Any:
        """As JSON, for `unseen.policy.parse_policy`."""
        return {"shift": {"odds": self.odds}} if self.odds else self.probabilities or self.action

    @model_validator(mode="after")
    def _check(self) -> Self:
        if sum(part is not None for part in (self.action, self.probabilities, self.odds)) != 1:
            raise ValueError(
                f"policy {self.name!r} needs either action or probabilities or odds, and only one."
            )
        given = self.probabilities
        if given is not None and not are_probabilities(given.values() if isinstance(given, dict) else given):
            raise ValueError(f"the probabilities of {self.name!r} must be at least 0 and sum to 1.")
        return self


def are_probabilities(shares: Collection[float]) -> bool:
    return math.isclose(sum(shares), 1, abs_tol=1e-6) and min(shares) >= 0


def is_comparison(action: object) -> bool:
    """True of ``sbp < 100``, and false of labels such as ``5-FU`` and ``>10 mg``."""
    return isinstance(action, str) and re.search(r"[\w`)] *([<>]|[=!]=)", action) is not None
