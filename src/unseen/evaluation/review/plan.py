"""A plan for the next wave of charts, and a forecast of what any number of them would give."""

from bisect import bisect_left
from dataclasses import dataclass, field
from functools import cached_property
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd

from unseen.arrays import Flags, Floats
from unseen.errors import InputError
from unseen.evaluation.diagnostics.thresholds import THRESHOLDS
from unseen.evaluation.followed import FollowedLog, follow
from unseen.evaluation.inference import few_clusters
from unseen.evaluation.logs import has_enough_charts, recorded, requested
from unseen.evaluation.measurement.validation import WHOLE_SHARE, Validation
from unseen.evaluation.numerics import one_hot, total_by, totals_by
from unseen.evaluation.results import Forecast
from unseen.evaluation.review.allocation import Allocation
from unseen.evaluation.review.spread import Spread
from unseen.evaluation.settings import ModelSettings, Question
from unseen.evaluation.stated_rates import check_rates
from unseen.evaluation.strength import quantile
from unseen.evaluation.task import Task
from unseen.policy import parse_policy
from unseen.transitions import Transitions

FORECAST_POINTS = 16


@dataclass(frozen=True, eq=False)
class ReviewPlan:
    """The first three fields name subjects."""

    chosen: "pd.Index[Any]"
    """Whose charts to read next, in random order."""
    chances: "pd.Series[float]" = field(repr=False)
    """By id, the chance of being chosen in this wave or an earlier one. Give it as ``validation_chance``."""
    wave_chances: "pd.Series[float]" = field(repr=False)
    """That of this wave alone, for a subject who was not chosen before."""
    se: float
    """The primary estimate's expected standard error once they are read, and its interval's ``width``."""
    width: float
    forecast: Forecast = field(repr=False)


@dataclass(frozen=True, eq=False)
class ReviewDesign:
    log: FollowedLog
    primary: tuple[str, ...]
    level: float
    allocation: Allocation
    n_asked: int

    @classmethod
    def of(
        cls, log: Transitions, question: Question, settings: ModelSettings, pending: Flags | None = None
    ) -> "ReviewDesign":
        """The ``pending`` subjects are on a sheet already, and are not chosen again."""
        if settings.record == "exact":
            raise InputError("The record is said to be exact, so no chart could add to it. Leave record out.")
        log = follow(log, question.horizon)
        primary = _primary(log, question)
        if question.error_rates is not None:
            check_rates(question.error_rates, log)
        policies = {name: spec for name, spec in question.policies.items() if name in primary}
        update = {"policies": policies, "estimators": ("drl",), "curve": False}
        task = Task.from_log(
            log, question.model_copy(update=update), settings.model_copy(update={"n_types": 1})
        )
        is_asked = total_by(log.subject, requested(log), log.n_subjects) > 0
        earlier, response = _earlier_waves(log, is_asked)
        has_no_steps = np.bincount(log.subject, minlength=log.n_subjects) == 0
        is_taken = is_asked | has_no_steps | (False if pending is None else pending)
        allocation = Allocation(Spread.of(task, primary), earlier, is_taken, response)
        return cls(log, primary, question.level, allocation, int(is_asked.sum()))

    def plan(self, n_subjects: int | None, width: float | None, seed: int) -> ReviewPlan:
        own, ids = self.allocation, self.log.subject_ids
        wave = own.wave(self._size(n_subjects, width))
        rng = np.random.default_rng([seed, own.n_left, len(self.log)])  # another stream for each wave
        chosen, chances = rng.permutation(np.flatnonzero(own.draw(wave, rng))), own.overall(wave)
        by_id = [pd.Series(values, ids, name="chance") for values in (chances, wave)]
        se = own.se(chances)
        return ReviewPlan(ids[chosen], by_id[0], by_id[1], se, self._width(se), self.forecast())

    def forecast(self) -> Forecast:
        own, done = self.allocation, self.n_asked
        totals = np.geomspace(
            done + self._least_useful(), done + own.n_left, FORECAST_POINTS * bool(own.n_left)
        )
        rows = []
        for total in np.unique(totals.round().astype(int)):
            at_random = own.overall(np.full(self.log.n_subjects, (total - done) / own.n_left))
            rows.append((total, self._width_with(total - done), self._width(own.se(at_random))))
        rests_on = "charts" if has_enough_charts(self.log) else "guess"
        widths = pd.DataFrame(rows, columns=["charts", "planned", "random"])
        return Forecast(self.primary, widths, self._width(np.sqrt(own.spread.floor)), done, rests_on)

    @cached_property
    def _degrees_of_freedom(self) -> float:
        return few_clusters(self.log)[1]

    def _width(self, se: float) -> float:
        return float(2 * quantile(self.level, self._degrees_of_freedom) * se)

    def _width_with(self, n_charts: int) -> float:
        own = self.allocation
        return self._width(own.se(own.overall(own.wave(n_charts))))

    def _least_useful(self) -> int:
        """The fewest further charts with which each action is likely to pass the check on their number."""
        log, own = self.log, self.allocation
        has_action = totals_by(log.subject, one_hot(recorded(log), log.n_actions), log.n_subjects) > 0
        limit = THRESHOLDS["record.validated_count"].weak
        wanted = np.minimum(limit + 2 * np.sqrt(limit), has_action.sum(axis=1) / 2)

        def is_enough(n_charts: int) -> bool:
            return bool((has_action @ (own.overall(own.wave(n_charts)) * own.response) >= wanted).all())

        return 1 + bisect_left(range(1, own.n_left), True, key=is_enough)

    def _size(self, n_subjects: int | None, width: float | None) -> int:
        n_left = self.allocation.n_left
        if (n_subjects is None) == (width is None):
            raise InputError("Give either the number of charts or the wanted width of the interval.")
        if not n_left:
            raise InputError("Every chart has been asked for already, so there is nothing to plan.")
        if width is not None:
            return self._size_for(width)
        if (
            isinstance(n_subjects, bool)
            or not isinstance(n_subjects, Integral)
            or not 0 < int(n_subjects) <= n_left
        ):
            raise InputError(
                f"The number of charts is {n_subjects!r}. Give a whole number from 1 to the {n_left:,} that "
                "have not been asked for."
            )
        return int(n_subjects)

    def _size_for(self, width: float) -> int:
        own = self.allocation
        if not isinstance(width, Real) or not width >= self._width_with(own.n_left):
            raise InputError(
                f"The wanted width is {width!r}, but even with every chart it would be about "
                f"{self._width_with(own.n_left):.3g}. Ask for a wider interval, on the outcome's own scale: "
                "0.05 for five percentage points of a risk."
            )
        if self.n_asked and self._width(own.se(own.earlier)) <= width:
            raise InputError(
                f"The charts so far should give a width of {width:g} already. Ask for a narrower interval, "
                "or for a number of charts."
            )
        sizes = range(self._least_useful(), own.n_left + 1)
        return sizes[bisect_left(sizes, True, key=lambda size: self._width_with(size) <= width)]


def _primary(log: FollowedLog, question: Question) -> tuple[str, ...]:
    """A chart does not show a type, so no policy that reads one is planned for."""
    told = [
        name
        for name, spec in question.policies.items()
        if parse_policy(name, spec).names_type(log.action_labels, log.state.columns)
    ]
    primary = question.primary or tuple(name for name in question.policies if name not in told)[:2]
    if not primary or set(primary) & set(told):
        raise InputError("A review is planned for policies that do not read the type. Name such as primary.")
    return primary


def _earlier_waves(log: FollowedLog, is_asked: Flags) -> tuple[Floats, Floats]:
    """Per subject, the chance of having been asked for, and that a chart can be read."""
    earlier, response = np.zeros(log.n_subjects), np.ones(log.n_subjects)
    if (validation := Validation.find(log)) is None:
        return earlier, response
    if requested(log)[is_asked[log.subject]].mean() < WHOLE_SHARE:
        raise InputError(
            "Single rows were validated, and a plan is of whole subjects. Leave out validated_action (for "
            "sepsis, set surrogate.validated_share to 0), and give those rows' counts as error_rates."
        )
    earlier[log.subject], response[log.subject] = validation.chance / validation.response, validation.response
    return earlier, response
