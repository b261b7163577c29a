"""Everything that one report is made from."""

import math
import re
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from unseen.arrays import Floats, Ints
from unseen.description import StudyDescription
from unseen.disclosure import SHARED, Group, Rule, Units
from unseen.errors import InputError
from unseen.evaluation.followed import FollowedLog, follow, ways_of_leaving
from unseen.evaluation.results import MISSING_LEVEL, Evaluation, Forecast, Rehearsal, Sensitivity
from unseen.evaluation.settings import Question
from unseen.expression import PREVIOUS_ACTION
from unseen.policy import parse_policy
from unseen.report.aggregates import groups_by, shown_groups, types_of
from unseen.report.follow_up import COMPLETED, LOST, FollowUp
from unseen.report.specifications import Specified
from unseen.report.terms import Terms
from unseen.report.wording import ESTIMATOR_NAMES, RiskScale, Scale, capitalised, count, percent
from unseen.transitions import Transitions
from unseen.trials import Trials

OWN_NAMES = {PREVIOUS_ACTION: "previous action"}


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
    """A simulator's ``policy, value, se``. Rows with a ``type`` hold the values within that type, and rows
    with a ``step`` the value up to and including that step."""
    provenance: Provenance = field(default_factory=Provenance)
    sensitivity: Sensitivity | None = None
    rehearsal: Rehearsal | None = None
    reference: Evaluation | None = None
    """The same episodes evaluated on a better record, such as the finished chart."""
    encoder_cautions: tuple[str, ...] = ()
    """The encoder's reasons to doubt ``types``."""
    specifications: tuple[Specified, ...] = ()
    """The study's further analyses, if this is its main one."""
    forecast: Forecast | str = ""
    """For a chart review, or why there is none."""
    waves: tuple[dict[str, Any], ...] = ()
    """Of the review: the charts ``asked, read, unreadable, waiting``, and the ``width`` expected. They are
    among the settings, so they have been through the rule already."""
    rule: Rule = SHARED

    def __post_init__(self) -> None:
        if self.description.lower_is_better == self.evaluation.higher_is_better:
            raise InputError(
                f"The description has lower_is_better={self.description.lower_is_better}, but the evaluation "
                f"ran with higher_is_better={self.evaluation.higher_is_better}. Make them agree."
            )
        if self.log.is_time_zero is not None:  # the page is of the trials, and not of what came before them
            object.__setattr__(self, "log", Trials.of(self.log).cut(self.log, self.evaluation.horizon))

    @cached_property
    def terms(self) -> Terms:
        log = self.log
        has_rewards = log.reward is not None and bool(log.reward.any())
        is_sequential = log.enrolment is not None and log.enrolment.time_zero == "every"
        return Terms(self.description, self.evaluation, has_rewards, log.horizon != 1, is_sequential)

    @cached_property
    def steps(self) -> FollowedLog:
        """The rows that the estimators used. Under a horizon, some are rows that ``log`` calls incomplete."""
        return follow(self.log, self.evaluation.horizon)

    @cached_property
    def follow_up(self) -> FollowUp | None:
        if (table := self.evaluation.follow_up).empty:
            return None
        is_timed = not (self.evaluation.has_outcome or self.terms.is_one_decision)
        log, ways = self.steps, ways_of_leaving(self.steps)
        subjects = {way: len(np.unique(log.subject[rows])) for way, rows in ways.items()}
        stayed = ~np.isin(np.arange(log.n_episodes), log.episode[np.any(list(ways.values()), axis=0)])
        subjects[COMPLETED] = len(np.unique(log.initial_subject[stayed]))
        return FollowUp.of(
            table, self.rule, self.episodes, subjects, is_risk=self.terms.is_risk, is_timed=is_timed
        )

    @cached_property
    def everybody(self) -> Units:
        return Units([1] * self.log.n_subjects)

    @cached_property
    def episodes(self) -> Units:
        return Units(np.bincount(self.log.initial_subject))

    @cached_property
    def rows(self) -> Units:
        return Units(np.bincount(self.steps.subject))

    @cached_property
    def size(self) -> dict[str, int | None]:
        """The ``subjects``, ``episodes`` and ``steps``. No two differ by those of a few subjects."""
        log, rule = self.steps, self.rule
        subjects, each = Group.of_subjects(log.n_subjects), np.bincount(log.initial_subject)
        has_repeats = not rule.is_few(int((each > 1).sum()))
        unused = Group.of(() if log.incomplete is None else log.incomplete.subject)
        return {
            "subjects": rule.count(subjects),
            "episodes": rule.count(Group.of(log.initial_subject) if has_repeats else subjects),
            "steps": rule.part(Group.of(log.subject), unused),
        }

    @property
    def withholds_usual_care(self) -> bool:
        return math.isnan(self.evaluation.usual_care["value"].iloc[0])

    @property
    def few(self) -> str:
        return f"fewer than {self.rule.least} {self.subjects}"

    @property
    def has_losses(self) -> bool:
        """Whether some were censored. Then even usual care's value rests on weights, and on the actions."""
        return self.follow_up is not None and self.follow_up.totals[LOST] != 0

    @cached_property
    def scale(self) -> Scale:
        """One precision for every value and difference on the page."""
        return (RiskScale if self.terms.is_risk else Scale).for_errors(self._errors)

    def per_step(self, *numbers: float, signed: bool = False) -> str:
        """A sum and its interval as an average, on the outcome's own scale."""
        weight = self.evaluation.total_weight
        scale = Scale.for_errors(self._errors / weight)
        return scale.interval(*(number / weight for number in numbers), signed=signed)

    @property
    def _errors(self) -> Floats:
        return np.append(self.evaluation.estimates["se"], self.evaluation.usual_care["se"]).astype(float)

    @cached_property
    def policies(self) -> list[str]:
        """In the user's order. No table or figure sorts them by value."""
        return list(self.evaluation.estimates["policy"].unique())

    @property
    def primary(self) -> tuple[str, ...]:
        """Empty unless the user named it."""
        return self.evaluation.primary or self.question.primary or ()

    @cached_property
    def compared(self) -> list[str]:
        """The policies that the answer is about."""
        return [name for name in self.primary if name in self.policies] or self.policies

    @cached_property
    def in_order(self) -> list[str]:
        """Those, and then the rest."""
        return list(dict.fromkeys([*self.compared, *self.policies]))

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
        table = self.truth.reindex(columns=["policy", "type", "step", "value", "se"])
        table = table[table["step"].isna()]
        if table["type"].nunique() != self.evaluation.types.n_types:
            table = table[table["type"].isna()]
        return {
            (row["policy"], None if pd.isna(row["type"]) else int(row["type"])): (row["value"], row["se"])
            for row in table.to_dict("records")
        }

    @cached_property
    def true_curves(self) -> dict[tuple[str, int], float]:
        """(policy, step) to the true value up to and including that step."""
        if self.truth is None or "step" not in self.truth:
            return {}
        rows = self.truth.dropna(subset="step").to_dict("records")
        return {(row["policy"], int(row["step"])): row["value"] for row in rows}

    @cached_property
    def shown_types(self) -> Ints:
        """The joint model's types that are large enough to be described."""
        found = self.evaluation.types
        return np.flatnonzero(shown_groups(np.bincount(types_of(self.log, found.posterior))))

    @property
    def exact(self) -> bool:
        """Whether the user vouched for the record, so that the page has no errors in it to speak of."""
        return self.evaluation.record == "exact"

    @cached_property
    def by_action(self) -> list[Group]:
        """The steps, by their recorded action."""
        return groups_by(self.steps.action.astype(np.intp), self.steps.subject, self.log.n_actions)

    @cached_property
    def rare_actions(self) -> list[str]:
        """The labels of those that a few subjects have."""
        pairs = zip(self.evaluation.action_labels, self.by_action, strict=True)
        return [label for label, group in pairs if self.rule.is_few(group.subjects)]

    @cached_property
    def actions(self) -> tuple[str, ...]:
        """A rare one goes by its position, unless the user or the source has named it."""
        labels, settings = self.evaluation.action_labels, self.provenance.settings
        given = str([dict(self.question.policies), settings.get("columns", {}).get("actions")])
        names = zip(self.description.action_names or labels, labels, self.by_action, strict=True)
        return tuple(
            name
            if self.rule.names(label, group.subjects, given) or not name.startswith(label.removesuffix(".0"))
            else f"rare action {position}"
            for position, (name, label, group) in enumerate(names)
        )

    @property
    def subjects(self) -> str:
        return f"{self.description.subject_noun}s"

    @property
    def value_heading(self) -> str:
        return "Risk" if self.terms.is_risk else "Value"

    @property
    def direction(self) -> str:
        return "lower" if self.description.lower_is_better else "higher"

    @property
    def interval_name(self) -> str:
        return f"{percent(self.evaluation.level, exact=True)} CI"

    def in_unit(self, numbers: str) -> str:
        """A written value, with the outcome's unit. A risk carries its own."""
        return numbers if self.terms.is_risk else f"{numbers} {self.terms.unit}".rstrip()

    def a_value_of(self, numbers: str) -> str:
        """As in "gives a total score of 12 points over 6 steps"."""
        return f"a {self.terms.value} of {self.in_unit(numbers)}{self.terms.when}"

    def checks_on(self, estimator: str | None) -> pd.DataFrame:
        """The diagnostics that bind it."""
        table = self.evaluation.diagnostics
        return table[table["estimators"].map(lambda names: estimator in names.split(", ")).astype(bool)]

    def estimator_name(self, estimator: str) -> str:
        if estimator == "posterior" and self.evaluation.types.n_types > 1:
            return "joint latent-class"
        if estimator == "corrected" and self.exact:
            return "doubly robust, by type" if self.evaluation.types.n_types > 1 else ESTIMATOR_NAMES["drl"]
        return ESTIMATOR_NAMES.get(estimator, estimator)

    def estimator_label(self, estimator: str) -> str:
        return capitalised(self.estimator_name(estimator))

    def reads_type(self, policy: str) -> bool:
        parsed = parse_policy(policy, self.question.policies[policy])
        return parsed.names_type(self.log.action_labels, self.log.state.columns)

    def variable_name(self, column: str, level: str = "") -> str:
        name = self.description.variable_names.get(column, OWN_NAMES.get(column, column))
        if name in self.log.lagged and (lag := re.fullmatch(r"(.+)_lag(\d+)", name)):
            name = f"{self.variable_name(lag[1])}, {count(int(lag[2]), 'step')} earlier"
        return f"{name}: {self.level_name(column, level)}" if level else name

    def level_name(self, column: str, level: object, default: str | None = None) -> str:
        default = "missing" if level == MISSING_LEVEL else default or str(level)
        return self.description.variable_names.get(f"{column} = {level}", default)
