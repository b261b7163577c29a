"""Settings of the simulated hospital, and of the rollouts that give its true values."""

from typing import Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator


class HospitalSettings(BaseModel):
    """Everything that the raw tables depend on."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    n_patients: int = Field(
        default=1500, ge=1, le=200_000, description="Patients with sepsis. A tenth as many others are added."
    )
    n_types: int = Field(
        default=2, ge=1, le=5, description="Hidden patient types. With one, everybody benefits from fluid."
    )
    miss_rate: float = Field(default=0.25, ge=0, le=1, description="Chance that a bolus is never charted.")
    false_record_rate: float = Field(
        default=0.1, ge=0, le=1, description="Chance that a bolus is charted in a window that had none."
    )
    late_share: float = Field(
        default=0.15,
        ge=0,
        le=1,
        description="Share of fluid entries that are stored after their window has ended.",
    )
    proxy_share: float = Field(
        default=0.85, ge=0, le=1, description="Share of windows in which central venous pressure is measured."
    )
    whole_stays: bool = Field(
        default=False,
        description="Go on with usual care, uncharted, after the 48 charted hours, until each patient dies "
        "or leaves. Otherwise all who are still there survive. By default true when the outcome is a death.",
    )
    table_format: Literal["parquet", "csv", "csv.gz"] = Field(
        default="parquet", description="File format of the raw tables."
    )
    seed: int = Field(default=0, ge=0, description="Seed of the patients, their care and their charts.")

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.miss_rate + self.false_record_rate >= 1:
            raise ValueError("miss_rate and false_record_rate must sum to less than 1.")
        return self


class RolloutSettings(BaseModel):
    """How precisely the true values are computed. No estimator depends on these."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    n_rollouts: int = Field(
        default=5000, ge=100, le=2_000_000, description="New patients simulated per policy."
    )
    seed: int = Field(default=0, ge=0, description="Seed of the rollouts.")
