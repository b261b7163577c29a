"""Settings of the sepsis study. The scan has none, so no change here reads the raw tables again."""

from itertools import pairwise
from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from unseen.errors import suggest
from unseen.expression import eligibility_columns
from unseen.sources.sepsis.variables import MEASUREMENTS, STATE_COLUMNS
from unseen.trial_settings import Eligibility, TimeZero

Hours = Annotated[float, Field(ge=0, le=8760)]
PositiveHours = Annotated[float, Field(gt=0, le=8760)]
Share = Annotated[float, Field(ge=0, le=1)]

DEFAULT_STATE = (
    *("age", "male", "sofa", "heart_rate", "systolic_bp", "mean_bp", "respiratory_rate", "temperature"),
    *("spo2", "gcs", "pf_ratio", "lactate", "creatinine", "bilirubin", "platelets", "wbc", "ventilated"),
    *("vasopressor", "urine", "fluid_previous", "lactate_measured", "creatinine_measured"),
)


class CohortSettings(BaseModel):
    """Who is in the study, and the grid of their steps. A change repeats the extraction."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    min_age: float = Field(default=18, ge=0, description="Youngest age at ICU admission, in years.")
    age_cap: float = Field(
        default=90, gt=0, description="Ages above this, which MIMIC disguises, are set to it."
    )
    antibiotic_after_hours: Hours = Field(
        default=72, description="Longest wait from a culture to an antibiotic."
    )
    antibiotic_after_date_hours: Hours = Field(
        default=96, description="The same, for a culture with only a date."
    )
    antibiotic_before_hours: Hours = Field(
        default=24, description="Longest wait from an antibiotic to a culture."
    )
    screening_cultures: bool = Field(
        default=True,
        description="Whether a screen for carriage, such as the MRSA swab on admission, counts as a culture.",
    )
    onset: Literal["culture", "earlier"] = Field(
        default="culture",
        description="Onset is the culture's time, or the earlier of culture and antibiotic.",
    )
    sofa_threshold: int = Field(
        default=2, ge=0, le=24, description="The rise of `sofa_24h` that counts as organ failure."
    )
    sofa_baseline: Literal["zero", "measured"] = Field(
        default="zero",
        description="What it rises from: zero, or the best laboratory results of the year before.",
    )
    sofa_before_hours: Hours = Field(
        default=48, description="How long before onset the SOFA criterion may be met."
    )
    sofa_after_hours: Hours = Field(
        default=24, description="How long after onset the SOFA criterion may be met."
    )
    dated_events: Literal["start_of_day", "end_of_day"] = Field(
        default="end_of_day",
        description="For time zero: when an antibiotic or culture that has only a date has happened.",
    )
    step_hours: int = Field(default=4, ge=1, le=24, description="Hours between decisions.")
    hours_before: Hours = Field(default=24, description="The steps begin this long before onset.")
    hours_after: PositiveHours = Field(default=48, description="The last window ends this long after onset.")
    death_after_discharge_hours: Hours = Field(
        default=24, description="A stay ends in death if the patient dies this soon after leaving the ICU."
    )
    vital_hold_hours: PositiveHours = Field(
        default=8, description="How long a vital sign is carried forward."
    )
    lab_hold_hours: PositiveHours = Field(
        default=24, description="How long a laboratory value is carried forward."
    )
    fio2_hold_hours: Hours = Field(default=4, description="How long a charted FiO₂ applies to a blood gas.")
    ventilation_hold_hours: PositiveHours = Field(
        default=8, description="How long a ventilator setting holds."
    )
    vasopressor_hold_hours: PositiveHours = Field(
        default=2, description="How long a CareVue drip's rate holds."
    )
    default_weight_kg: float = Field(
        default=80, gt=0, description="For doses per kg, until a weight is charted."
    )


class SurrogateSettings(BaseModel):
    """How steps become transitions. A change repeats neither the scan nor the extraction."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    mode: Literal["final", "as_charted", "flip"] = Field(
        default="final",
        description="The record: the finished chart, the chart as it stood, or seeded errors.",
    )
    treatment: Literal["fluid", "vasopressor"] = Field(
        default="fluid", description="The action: a volume of IV fluid, or any infusion of a vasopressor."
    )
    outcome: Literal["sofa", "death_in_hospital", "death_28d", "death_90d"] = Field(
        default="sofa",
        description="What policies are judged by: SOFA at each step, or one death, counted from time zero.",
    )
    second_record: bool = Field(
        default=True, description="Whether to use the database's second record of treatment, if it has one."
    )
    fluid_threshold_ml: float = Field(
        default=250, ge=0, description="Action 1 is more than this in a window."
    )
    dose_levels_ml: tuple[Annotated[float, Field(ge=0)], ...] = Field(
        default=(),
        description="Rising cut points that replace the threshold: action k is more than the k-th.",
    )
    validated_share: Share | None = Field(
        default=None,
        description="Share of windows checked against the finished chart. "
        "By default 0.2 in `as_charted` mode, and none in `flip` mode.",
    )
    miss_rate: Share = Field(
        default=0.2, description="`flip`: chance that a dose is recorded one level too low."
    )
    false_record_rate: Share = Field(
        default=0.05, description="`flip`: chance that it is recorded one too high."
    )
    seed: int = Field(default=0, ge=0, description="Seed of the flips and of the validated sample.")
    reward: Literal["next_sofa", "current_sofa"] = Field(
        default="next_sofa",
        description="The cost of a step: `sofa` at the end of its window, or at its start.",
    )
    death_cost: float = Field(default=24, description="Cost of every step after death.")
    discharge_cost: float = Field(default=0, description="Cost of every step after leaving the ICU alive.")
    state: tuple[str, ...] = Field(
        default=DEFAULT_STATE, min_length=1, description="The columns of the state."
    )
    proxies: tuple[str, ...] = Field(
        default=("cvp",), description="Measurements that serve as traces of the action."
    )
    proxy_values: Literal["fresh", "carried_forward"] = Field(
        default="fresh", description="Only values measured in the action's window, or older ones too."
    )
    require_input_chart: bool = Field(
        default=True, description="Leave out stays with no input of any kind charted, whose fluid is unknown."
    )
    before_time_zero: bool = Field(
        default=False, description="Also fit the steps before time zero, which are selected on the future."
    )
    eligibility: Eligibility = {}
    time_zero: TimeZero = "first"

    @property
    def cut_points(self) -> tuple[float, ...]:
        """Action k means more than ``cut_points[k - 1]`` ml, and at most ``cut_points[k]``."""
        if self.treatment == "vasopressor":
            return (0.0,)
        return self.dose_levels_ml or (self.fluid_threshold_ml,)

    @property
    def selects_steps(self) -> bool:
        """Whether follow-up may start later than the cohort's own time zero, or more than once."""
        return bool(self.eligibility) or self.time_zero == "every"

    @property
    def dose_column(self) -> str:
        return "fluid_ml" if self.treatment == "fluid" else "vasopressor_given"

    @property
    def actions(self) -> tuple[int, ...]:
        return tuple(range(len(self.cut_points) + 1))

    @property
    def action_names(self) -> tuple[str, ...]:
        if self.treatment == "vasopressor":
            return ("no vasopressor", "a vasopressor")
        cuts = self.cut_points
        between = (f"over {low:g} to {high:g} ml" for low, high in pairwise(cuts))
        return (f"at most {cuts[0]:g} ml" if cuts[0] else "no fluid", *between, f"over {cuts[-1]:g} ml")

    @property
    def checked_share(self) -> float:
        """``validated_share`` with its default filled in."""
        if self.validated_share is not None:
            return self.validated_share
        return 0.2 if self.mode == "as_charted" else 0.0

    @model_validator(mode="after")
    def _check(self) -> Self:
        for key, names, known in (
            ("state", self.state, STATE_COLUMNS),
            ("proxies", self.proxies, MEASUREMENTS),
        ):
            for name in names:
                if name not in known:
                    raise ValueError(f"{key} has the unknown column {name!r}. {suggest(name, known)}")
                if names.count(name) > 1:
                    raise ValueError(f"{key} names {name!r} twice. Remove one.")
        for name in eligibility_columns(self.eligibility):
            if name not in (readable := [*self.state, "action"]):
                raise ValueError(f"eligibility reads {name!r}, not in the state. {suggest(name, readable)}")
        shared = [name for name in self.proxies if name in self.state]
        if shared:
            raise ValueError(f"{shared[0]!r} is in both state and proxies. Remove it from one of them.")
        if any(low >= high for low, high in pairwise(self.dose_levels_ml)):
            raise ValueError("dose_levels_ml must rise from each cut point to the next.")
        if self.mode == "flip" and self.miss_rate + self.false_record_rate >= 1:
            raise ValueError("miss_rate and false_record_rate must sum to less than 1.")
        if self.mode == "final" and self.validated_share:
            raise ValueError(
                "validated_share needs mode 'as_charted' or 'flip': 'final' is the finished chart."
            )
        if self.treatment == "vasopressor":
            self._refuse_changed(("fluid_threshold_ml", "dose_levels_ml"), "treatment is 'vasopressor'")
            if self.mode == "flip":
                raise ValueError(
                    "mode 'flip' plants errors in fluid only: SOFA would give a vasopressor's true dose "
                    "away. Choose another mode."
                )
        if self.outcome != "sofa":
            self._refuse_changed(("reward", "death_cost", "discharge_cost"), f"outcome is {self.outcome!r}")
        return self

    def _refuse_changed(self, keys: tuple[str, ...], reason: str) -> None:
        for key in keys:
            if getattr(self, key) != type(self).model_fields[key].default:
                raise ValueError(f"{key} has no meaning when {reason}. Remove it.")
