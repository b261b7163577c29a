"""Everything that one report is made from."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from unseen.arrays import Ints
from unseen.description import StudyDescription
from unseen.errors import InputError
from unseen.evaluation.results import Evaluation, Rehearsal, Sensitivity
from unseen.evaluation.settings import Question
from unseen.policy import parse_policy
from unseen.report.aggregates import shown_groups, types_of
from unseen.report.wording import ESTIMATOR_NAMES, Scale, percent
from unseen.transitions import Transitions


@dataclass(frozen=True)
class Provenance:
    """What it takes to repeat the study."""

    settings: dict[str, Any] = field(default_factory=dict)
    versions: dict[str, str] = field(default_factory=dict)
    inputs: dict[str, str] = field(default_factory=dict)
    """File name to SHA-256."""


@dataclass(frozen=True, eq=False)
class Study:
    """A finished study. ``log`` and ``types`` hold subjects' rows, which the report only ever summarises."""

    description: StudyDescription
    log: Transitions
    evaluation: Evaluation
    question: Question
    types: pd.DataFrame | None = None
    """The encoder's ``subject, type``. The page shows the joint model's types, and how far these agree."""
    truth: pd.DataFrame | None = None
    """A simulator's ``policy, value, se``. Rows with a ``type`` hold the values within that type."""
    provenance: Provenance = field(default_factory=Provenance)
    sensitivity: Sensitivity | None = None
    rehearsal: Rehearsal | None = None
    reference: Evaluation | None = None
    """The same episodes evaluated on a better record, such as the finished chart."""
    encoder_cautions: tuple[str, ...] = ()
    """The encoder's reasons to doubt ``types``."""

    def __post_init__(self) -> None:
        if self.description.lower_is_better == self.evaluation.higher_is_better:
            raise InputError(
                f"The description has lower_is_better={self.description.lower_is_better}, but the evaluation "
                f"ran with higher_is_better={self.evaluation.higher_is_better}. Make them agree."
            )

    @cached_property
    def scale(self) -> Scale:
        """One precision for every value and difference on the page."""
        return Scale.for_errors(
            pd.concat([self.evaluation.estimates["se"], self.evaluation.usual_care["se"]])
        )

    @cached_property
    def policies(self) -> list[str]:
        """In the user's order. No table or figure sorts them by value."""
        return list(self.evaluation.estimates["policy"].unique())

    @cached_property
    def estimators(self) -> list[str]:
        return list(self.evaluation.estimates["estimator"].unique())

    @cached_property
    def true_values(self) -> dict[tuple[str, int | None], tuple[float, float]]:
        """(policy, type or None) to the true value and its Monte Carlo error.

        Both sets of types are numbered largest first. They are paired only if they are equally many.
        """
        if self.truth is None or self.truth.empty:
            return {}
        table = self.truth.reindex(columns=["policy", "type", "value", "se"])
        if table["type"].nunique() != self.evaluation.types.n_types:
            table = table[table["type"].isna()]
        return {
            (row["policy"], None if pd.isna(row["type"]) else int(row["type"])): (row["value"], row["se"])
            for row in table.to_dict("records")
        }

    @cached_property
    def shown_types(self) -> Ints:
        """The joint model's types that are large enough to be described."""
        found = self.evaluation.types
        return np.flatnonzero(shown_groups(np.bincount(types_of(self.log, found.posterior))))

    @property
    def exact(self) -> bool:
        """Whether the user vouched for the record, so that the page has no errors in it to speak of."""
        return self.evaluation.record == "exact"

    @property
    def actions(self) -> tuple[str, ...]:
        return self.description.action_names or tuple(map(str, self.evaluation.action_labels))

    @property
    def subjects(self) -> str:
        return f"{self.description.subject_noun}s"

    @property
    def value_name(self) -> str:
        return f"{'discounted' if self.evaluation.gamma else 'mean'} {self.description.outcome}"

    @property
    def direction(self) -> str:
        return "lower" if self.description.lower_is_better else "higher"

    @property
    def interval_name(self) -> str:
        return f"{percent(self.evaluation.level, exact=True)} CI"

    def estimator_name(self, estimator: str) -> str:
        if estimator == "posterior" and self.evaluation.types.n_types > 1:
            return "Joint"
        return ESTIMATOR_NAMES.get(estimator, estimator)

    def reads_type(self, policy: str) -> bool:
        parsed = parse_policy(policy, self.question.policies[policy])
        return parsed.names_type(self.log.action_labels, self.log.state.columns)

    def variable_name(self, column: str) -> str:
        return self.description.variable_names.get(column, column)
