"""What a user chooses. EM sees `ModelSettings` only, so a new question never repeats it."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Annotated, Any, Literal, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, field_validator

from unseen.errors import InputError, suggest

S = TypeVar("S", bound=BaseModel)

USUAL_CARE = "usual care"

HIDDEN_ACTION = ("lure", "posterior")
"""The estimators that rest on EM's hidden classes."""
WITH_ERROR_RATES = ("corrected",)
"""The estimators that rest on a misclassification matrix."""
SINGLE_MODEL = ("fqe", "lstd", "mis", "sis")
"""The estimators that are not doubly robust."""
NAIVE = ("drl", *SINGLE_MODEL)
"""The estimators that trust the record."""
CORRECTING = (*HIDDEN_ACTION, *WITH_ERROR_RATES)
ESTIMATORS = (*CORRECTING, *NAIVE)

if TYPE_CHECKING:
    EstimatorName = str
else:
    EstimatorName = Literal[ESTIMATORS]

Rate = Annotated[float, Field(ge=0, lt=1)]

ENDLESS_GAMMA = 0.9
"""The discount of a sum that goes on for ever, unless the user gives one."""
MOST_STEPS = 1_000
"""Each step of a horizon has models of its own. A longer one is better asked as a discounted sum."""


def _as_list(value: Any) -> Any:
    return () if value is None else (value,) if isinstance(value, str) else value


class Settings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class LearnerSpec(Settings):
    """A scikit-learn estimator, named in a configuration file."""

    estimator: str = Field(description="Import path, such as sklearn.ensemble.ExtraTreesRegressor.")
    params: dict[str, Any] = Field(default={}, description="Arguments of its constructor.")


Matrix = tuple[tuple[float, ...], ...]


class RatesByEvent(Settings):
    """Error rates that differ with the outcome. Each is a matrix[true][recorded] of rates or of counts."""

    event: Matrix = Field(description="In the step of the event, or in an episode whose outcome is 1.")
    no_event: Matrix = Field(description="Everywhere else.")


class _WithLearners(Settings):
    @field_validator("behaviour_learner", "outcome_learner", "q_learner", mode="before", check_fields=False)
    @classmethod
    def _as_learner(cls, value: Any) -> Any:
        if isinstance(value, str):
            return LearnerSpec(estimator=value)
        if value is None or isinstance(value, LearnerSpec) or hasattr(value, "fit"):
            return value
        return LearnerSpec.model_validate(value)


class ModelSettings(_WithLearners):
    """The hidden-class model. A learner is a scikit-learn estimator or a `LearnerSpec`."""

    record: Literal["uncertain", "exact"] = Field(
        default="uncertain", description="exact trusts the recorded action, and gives drl a real verdict."
    )
    n_types: Annotated[int, Field(ge=1, le=12)] | Literal["auto"] = Field(
        default=1, description="Number of latent types, or auto, which may answer one."
    )
    max_types: int = Field(default=5, ge=1, le=12, description="The most types that auto tries.")
    n_starts: int = Field(default=3, ge=1, le=100, description="EM starts in each fold.")
    max_iterations: int = Field(default=300, ge=3, description="EM steps before it is called unconverged.")
    max_rows: Annotated[int, Field(ge=1_000)] | Literal["auto"] = Field(
        default="auto",
        description="EM is fitted on random subjects with about this many transitions; auto takes fewer "
        "for a larger model.",
    )
    error_model: Literal["auto", "constant", "state"] = Field(
        default="auto", description="Whether error rates depend on the state; auto tests it."
    )
    behaviour_learner: Any = Field(default=None, description="Classifier for the behaviour policy.")
    outcome_learner: Any = Field(default=None, description="Regressor for reward, next state and proxies.")
    seed: int = Field(default=0, ge=0, description="Seeds the starts.")


class Question(_WithLearners):
    """What to estimate, and how."""

    policies: dict[str, Any] = Field(min_length=1, description="Name to action, rule or probabilities.")
    primary: Annotated[tuple[str, ...], Field(min_length=1, max_length=2)] | None = Field(
        default=None,
        description="The two policies whose contrast leads the report and is what a chart review is planned "
        "for, or one for its value. The second may be `usual care`. A review's default is the first two.",
    )
    subgroups: Annotated[tuple[str, ...], BeforeValidator(_as_list)] = Field(
        default=(), description="State columns or rules, such as `age >= 75`, as they are at time zero."
    )
    gamma: Annotated[float, Field(ge=0, le=1)] | None = Field(
        default=None, description="Discount per step. By default 0.9, and 1 with a horizon or an outcome."
    )
    horizon: Annotated[int, Field(ge=1, le=MOST_STEPS)] | None = Field(
        default=None,
        description="Follow each policy for this many steps. By default for ever, or, in a log with an "
        "outcome, for as long as its longest episode.",
    )
    curve: bool = Field(default=True, description="With a horizon, also give the value up to each step.")
    estimators: tuple[EstimatorName, ...] = Field(
        default=("lure", "drl"), min_length=1, description="Which to run."
    )
    level: float = Field(default=0.95, gt=0, lt=1, description="Confidence level of the intervals.")
    higher_is_better: bool = Field(default=True, description="False when the reward is a cost.")
    error_rates: Matrix | RatesByEvent | None = Field(
        default=None,
        description="For corrected: matrix[true][recorded], as rates or as the counts of a validation table; "
        "or one for `event` and one for `no_event`.",
    )
    errors: Literal["any", "random"] = Field(
        default="any",
        description="`random` vouches that errors are non-differential and independent over time. Otherwise, "
        "with nothing validated, corrected gives a range.",
    )
    q_learner: Any = Field(
        default=None, description="Regressor for Q; the default is a ridge regression on a basis."
    )
    personalise: bool = Field(default=True, description="With several types, learn a policy for each.")
    warm_up: int = Field(default=2, ge=0, description="Steps of usual care from which the type is inferred.")
    min_support: float = Field(
        default=0.05, ge=0, lt=0.5, description="A learned policy takes only actions at least this common."
    )
    initial_states: Any = Field(default=None, description="A frame; by default each episode's first state.")


class SensitivitySettings(Settings):
    """The grid of assumed error rates."""

    miss_rates: tuple[Rate, ...] = Field(
        default=(0.0, 0.1, 0.2, 0.3, 0.4, 0.5), min_length=1, description="P(nothing recorded | treated)."
    )
    false_rates: tuple[Rate, ...] = Field(
        default=(0.0, 0.05, 0.1, 0.2), min_length=1, description="P(treatment recorded | untreated)."
    )


class RehearsalSettings(Settings):
    """What is planted on the user's own states."""

    effect: float = Field(default=1.0, gt=0, description="Effect per step, in sd of the reward's noise.")
    trace: Annotated[float, Field(gt=0)] | Literal["auto"] = Field(
        default="auto", description="The action's mark on the next state or proxy, in sd; auto measures it."
    )
    miss_rate: Rate = Field(default=0.2, lt=0.5, description="Planted P(nothing recorded | treated).")
    false_rate: Rate = Field(default=0.1, lt=0.5, description="Planted P(treatment recorded | untreated).")
    replications: Annotated[int, Field(ge=2)] | Literal["auto"] = Field(
        default="auto", description="Per scenario; auto takes 12 for a small log and fewer for a large one."
    )
    seed: int = Field(default=0, ge=0, description="Seeds what is planted.")


def rate_tables(given: Matrix | RatesByEvent | None) -> tuple[Matrix, ...]:
    """None, one, or that for no event and then that for the event."""
    if isinstance(given, RatesByEvent):
        return given.no_event, given.event
    return () if given is None else (given,)


def are_counts(table: Matrix) -> bool:
    """Percentages pass for counts. They then give the same rates, with the doubt of a hundred charts each."""
    is_whole = all(cell >= 0 and float(cell).is_integer() for row in table for cell in row)
    return is_whole and all(map(sum, table)) and any(sum(row) > 1 for row in table)


def default_estimators(record: str, can_correct: bool) -> tuple[str, ...]:
    """One ``can_correct`` with error rates, validated rows or a second record."""
    if record == "exact":
        return ("drl",)
    return ("lure", "corrected", "drl") if can_correct else ("lure", "drl")


def check_primary(primary: Sequence[str] | None, policies: Collection[str]) -> None:
    for position, name in enumerate(primary or ()):
        if name not in (known := [*policies, *[USUAL_CARE] * position]):
            raise InputError(
                f"primary names {name!r}, which is not one of the policies. {suggest(name, known)}"
            )
    if primary and len(set(primary)) < len(primary):
        raise InputError(f"primary names {primary[0]!r} twice. Name the two policies to compare.")


def needs_em(estimators: Iterable[str], n_types: int | str, has_two_views: bool = False) -> bool:
    """With a second record or a proxy that gives the error rates, `lure` needs none."""
    return n_types != 1 or any(
        name in HIDDEN_ACTION and not (has_two_views and name == "lure") for name in estimators
    )


def checked(kind: type[S], values: Mapping[str, Any]) -> S:
    """Settings from the values that are their fields, with a one-line error."""
    try:
        return kind(**{name: value for name, value in values.items() if name in kind.model_fields})
    except ValidationError as error:
        first = error.errors()[0]
        raise InputError(f"{first['loc'][0]} is {first['input']!r}. {first['msg']}.") from None
