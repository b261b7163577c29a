"""Which column plays which part, and how to read a file that does not say."""

import codecs
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, field_validator, model_validator

from unseen.errors import suggest
from unseen.expression import PREVIOUS_ACTION, eligibility_columns, lag_names
from unseen.trial_settings import Eligibility, TimeZero

MAX_COLUMNS = 20_000
"""In the file. The state has a lower limit of its own."""


def _as_list(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else () if value is None else (value,)


Names = Annotated[tuple[str, ...], BeforeValidator(_as_list)]
Codes = Annotated[tuple[bool | int | float | str, ...], BeforeValidator(_as_list)]
_CONFIG = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, coerce_numbers_to_str=True)


class ColumnSettings(BaseModel):
    """The arguments of `Transitions.from_frame`. Names match the header whatever its case and spacing."""

    model_config = _CONFIG

    subject: str | None = Field(
        default=None,
        description="Who the row is about. Folds and intervals go by subject. Needed with a `time`.",
    )
    time: str | None = Field(
        default=None,
        description="When: a number, a date, or a date and time. Leave it out for one row per subject.",
    )
    state: Names = Field(
        description="What was known before the row's action was chosen. `[]` gives a crude analysis."
    )
    action: str = Field(description="The action as recorded: numbers, yes and no, or names.")
    reward: str | None = Field(
        default=None, description="What followed the row's action. Needed without an `outcome` or a `status`."
    )
    outcome: str | None = Field(
        default=None,
        description="One value per episode, measured at or after its end: on every row or on the last, and "
        "empty if it was lost.",
    )
    previous_action: bool = Field(
        default=False,
        description="Add the state column `previous_action`, for treatment that is assigned or started once.",
    )
    lags: dict[str, Annotated[int, Field(ge=0)]] = Field(
        default={},
        description="Earlier values as state, by column: `{sbp: 2}` adds `sbp_lag1` and `sbp_lag2`.",
    )
    period: float | None = Field(
        default=None,
        gt=0,
        description="Put uneven visits into periods of this length, in the time's units (days, for dates).",
    )
    follow_up_end: str | None = Field(
        default=None,
        description="With a `period`, when follow-up ended: on the time's clock, or, beside dates or with no "
        "time, as its length.",
    )
    status: str | None = Field(
        default=None,
        description="With a `period`, a code for how follow-up ended. With no `reward` or `outcome`, values "
        "are the risks of its `event`.",
    )
    event: Codes = Field(default=(), description="The status of the event. By default 1, among 0 and 1.")
    competing: Codes = Field(default=(), description="Statuses that end an episode without the event.")
    censored: Codes = Field(default=(), description="Statuses that only end its observation.")
    time_origin: Literal["entry", "common"] | None = Field(
        default=None,
        description="With late entry, whether a risk counts from each first row or the earliest.",
    )
    longest_follow_up: float | None = Field(
        default=None, gt=0, description="Vouches for ends up to this long after the first row."
    )
    next_state: Names = Field(
        default=(),
        description="The state after the action, in the order of `state`. By default the next row.",
    )
    episode: str | None = Field(default=None, description="Tells apart the episodes of one subject.")
    terminal: Names = Field(
        default=(), description="One or more flags of a row whose step truly ends the episode, as death does."
    )
    terminal_reward: float | str = Field(
        default=0.0, description="The reward per step for ever after a true end: a number or a column."
    )
    proxies: Names = Field(
        default=(), description="Traces of the action that are in neither state nor reward."
    )
    validated_action: str | None = Field(
        default=None, description="The true action where it was checked, and empty elsewhere."
    )
    validation_chance: float | str | None = Field(
        default=None,
        description="The known chance of being validated: a number or a column. By default it is estimated.",
    )
    validation_requested: str | None = Field(
        default=None, description="Flags the rows whose chart was asked for, where some could not be read."
    )
    second_record: str | None = Field(
        default=None, description="Another system's record of the same action. It may be empty."
    )
    propensity: float | str | tuple[float | str, ...] | None = Field(
        default=None,
        description="A trial's known chance of the second of two actions, as a number or a column; "
        "or a list with one for each action.",
    )
    record_derived: Names = Field(
        default=(), description="State columns computed from the recorded action, such as the last dose."
    )
    measured: Names = Field(default=(), description="Flags for what was freshly measured during the step.")
    actions: tuple[bool | int | float | str, ...] | None = Field(
        default=None, min_length=2, description="The actions in order, no treatment first."
    )
    max_gap: float | None = Field(
        default=None,
        gt=0,
        description="The longest time between rows that is still one step (days, for dates). "
        "By default 1.5 times the usual spacing, and none between spells.",
    )
    weight: str | None = Field(default=None, description="A sampling weight, one per subject.")
    cluster: Names = Field(
        default=(), description="Each subject's site, for intervals. Several columns name one together."
    )
    eligibility: Eligibility = {}
    time_zero: TimeZero = "first"

    @property
    def names(self) -> tuple[str, ...]:
        """Every column that is read, once each."""
        named = (self.subject, self.time, *self.state, self.action, self.reward, self.outcome)
        named += (*self.next_state, *self.proxies, *self.measured, self.episode, *self.terminal)
        others = (self.terminal_reward, self.validated_action, self.second_record, self.follow_up_end)
        of_charts = (self.validation_chance, self.validation_requested)
        every = (*named, *others, self.status, *of_charts, *self.propensity_columns)
        every += (self.weight, *self.cluster, *self.eligibility_columns)
        return tuple(dict.fromkeys(name for name in every if isinstance(name, str)))

    @property
    def eligibility_columns(self) -> list[str]:
        return eligibility_columns(self.eligibility, lag_names(self.lags))

    @property
    def rule_names(self) -> tuple[str, ...]:
        """The columns of the log's state, which a policy may read."""
        return (*self.state, *lag_names(self.lags), *[PREVIOUS_ACTION] * self.previous_action)

    @property
    def has_horizon(self) -> bool:
        """Whether the log has one by itself."""
        return self.outcome is not None or self.time is None

    @property
    def measure(self) -> str:
        """What a policy's value is of, as a short noun phrase."""
        if named := [name for name in (self.reward, self.outcome) if name]:
            return " plus ".join(named)
        return f"{self.status} {' or '.join(map(str, self.event))}".strip()

    @property
    def counts_events(self) -> bool:
        """Whether the reward is the event of the ``status``."""
        return not (self.reward or self.outcome)

    @property
    def propensity_columns(self) -> tuple[str, ...]:
        return tuple(part for part in _as_list(self.propensity) if isinstance(part, str))

    @field_validator("state", mode="before")
    @classmethod
    def _is_chosen(cls, names: Any) -> Any:
        if names is None:
            raise ValueError("it is empty. List what was known before the action, or write [] for nothing.")
        return names

    @field_validator("terminal_reward", "propensity", "validation_chance", mode="before")
    @classmethod
    def _number_if_possible(cls, value: Any) -> Any:
        """Values given with ``--config`` arrive as text."""
        if isinstance(value, list | tuple):
            return [cls._number_if_possible(part) for part in value]
        try:
            return float(value)
        except (TypeError, ValueError):
            return value

    @model_validator(mode="after")
    def _check(self) -> Self:
        main = [name for name in (self.subject, self.time, self.action, self.reward, self.outcome) if name]
        if len(set(main)) < len(main):
            raise ValueError("subject, time, action and reward or outcome must be different columns.")
        if not (self.reward or self.outcome or self.status):
            raise ValueError(
                "the key 'reward' is missing. Name what followed each action, or else a final outcome or "
                "a status."
            )
        if self.time and not self.subject:
            raise ValueError("the key 'subject' is missing. Add it, or leave out time for one row each.")
        if self.terminal_reward != 0 and not (self.terminal or self.status):
            raise ValueError("terminal_reward is given, but no terminal column says where it applies.")
        for part in _as_list(self.propensity):
            if not isinstance(part, str) and not 0 <= part <= 1:
                raise ValueError(f"propensity holds {part:g}. A chance is from 0 to 1.")
        for name in self.lags:
            if name not in self.state:
                raise ValueError(f"lags has {name!r}, not in the state. {suggest(name, self.state)}")
        for name in self.record_derived:
            if name not in self.rule_names:
                raise ValueError(
                    f"record_derived has {name!r}, not in the state. {suggest(name, self.state)}"
                )
        return self


class TableSettings(BaseModel):
    """Each of these is worked out from the file. The reader asks for one when the file is ambiguous."""

    model_config = _CONFIG

    sheet: str | None = Field(default=None, description="The workbook's sheet that holds the table.")
    where: dict[str, Annotated[Names, Field(min_length=1)]] = Field(
        default={}, description="Read only the rows with these values, as in `{PARAMCD: OS}`."
    )
    encoding: str | None = Field(default=None, description="Such as `utf-8`, `cp1252` or `shift_jis`.")
    delimiter: str | None = Field(
        default=None, min_length=1, max_length=1, description="The character between the cells of a row."
    )
    decimal: Literal[".", ","] | None = Field(default=None, description="The decimal mark.")
    date_order: Literal["day_first", "month_first", "year_first"] | None = Field(
        default=None, description="How to read a date such as 01/02/03."
    )
    missing: Names | None = Field(
        default=None, description="Further spellings of a missing value, such as `-999` or `not done`."
    )
    real: Annotated[tuple[float, ...], BeforeValidator(_as_list)] = Field(
        default=(), description="Numbers such as `999` that look like codes for a missing value, and are not."
    )
    categorical: Names = Field(
        default=(), description="State columns whose cells are labels, even where they look like numbers."
    )

    @field_validator("encoding")
    @classmethod
    def _is_known(cls, name: str | None) -> str | None:
        try:
            if name is not None:
                "a".encode(codecs.lookup(name).name)
        except LookupError:
            raise ValueError(f"there is no encoding {name!r}. Try utf-8, utf-16 or cp1252.") from None
        return name
