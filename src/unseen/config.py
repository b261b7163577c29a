"""A study's configuration, checked before any job starts. `config/README.md` explains each key."""

from collections.abc import Callable, Iterator, Mapping
from typing import Annotated, Any, Literal, Self, TypeAlias, get_args

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    PrivateAttr,
    ValidationError,
    field_validator,
    model_validator,
)
from pydantic.fields import FieldInfo

from unseen.config_mistakes import explain
from unseen.config_policies import PolicyConfig, are_probabilities, is_comparison
from unseen.errors import InputError, naming
from unseen.evaluation.settings import (
    ENDLESS_GAMMA,
    HIDDEN_ACTION,
    EstimatorName,
    ModelSettings,
    Question,
    RehearsalSettings,
    SensitivitySettings,
    are_counts,
    check_primary,
    default_estimators,
    rate_tables,
)
from unseen.expression import STEP_VARIABLE, TYPE_VARIABLE, Expression
from unseen.factors.settings import TypeSettings
from unseen.report.settings import ReportSettings
from unseen.sources.databases import DATABASES, SEPSIS_SOURCES
from unseen.sources.persuasion.settings import PersuasionSettings
from unseen.sources.sepsis import question as sepsis
from unseen.sources.sepsis.settings import CohortSettings, SurrogateSettings
from unseen.sources.table.settings import ColumnSettings, TableSettings
from unseen.specifications import SpecificationConfig, merged
from unseen.trial_settings import Eligibility, TimeZero
from unseen.worlds.hospital.settings import HospitalSettings, RolloutSettings

SOURCE_SECTIONS = {
    "simulated": ("hospital", "truth", "cohort", "surrogate"),
    **dict.fromkeys(DATABASES, ("cohort", "surrogate")),
    "table": ("columns", "table"),
    "persuasion": ("persuasion",),
}
"""The sections that only some sources read."""
INHERITED = {
    "seed": ("hospital", "truth", "surrogate", "model", "factors", "rehearsal"),
    "n_types": ("model", "factors"),
    "record": ("model",),
    **dict.fromkeys(("eligibility", "time_zero"), ("columns", "surrogate")),
}
"""Top-level keys, and the sections whose key of the same name defaults to them."""
WITH_EXACT_RECORD = {"n_types": 1, "analyses": ()}
"""Defaults that differ when the record is exact: there is no EM, and no error to assume or to plant."""
RESERVED_NAMES = ("benchmarks", "mlartifacts", "mlflow.db")


class StudyConfig(Question):
    """Every key of a configuration file. Those of the `Question` stand at the top level."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    source: Literal["simulated", "mimic3", "mimic4", "table", "persuasion"] = Field(
        default="simulated", description="Where the log comes from."
    )
    study: str = Field(
        default="",
        coerce_numbers_to_str=True,
        description="Names `results/STUDY`. By default the source's name.",
    )
    experiment: str | None = Field(
        default=None,
        min_length=1,
        coerce_numbers_to_str=True,
        description="Names the MLflow experiment. By default `MLFLOW_EXPERIMENT_NAME`, or else `study`.",
    )
    data: str | None = Field(
        default=None, coerce_numbers_to_str=True, description="The source's folder or file."
    )
    seed: int = Field(default=0, ge=0, description="Seeds the folds, and every section without its own seed.")
    policies: tuple[PolicyConfig, ...] = Field(  # type: ignore[assignment]
        default=(),
        description="The policies to evaluate. For sepsis, by default Always IV, No IV and SOFA-tailored.",
    )
    eligibility: Eligibility = Field(default={})
    time_zero: TimeZero = "first"
    record: Literal["uncertain", "exact"] = Field(
        default="uncertain",
        description="`exact` trusts the recorded action, as in a trial or a system that logs its own "
        "decisions, and gives `drl` a real verdict.",
    )
    estimators: Annotated[tuple[EstimatorName, ...], Field(min_length=1)] | None = Field(  # type: ignore[assignment]
        default=None,
        description="By default `lure`, `posterior` and `drl`, and `corrected` when there are error rates, "
        "a validated sample or a second record. With an exact record, `drl` alone.",
    )
    higher_is_better: bool | None = Field(  # type: ignore[assignment]
        default=None, description="False when the reward is a cost, as SOFA is. By default true for a table."
    )
    initial_states: None = Field(
        default=None,
        description="Only for `unseen.evaluate`: a study starts from each episode's first state.",
    )
    n_folds: int = Field(default=5, ge=2, le=100, description="Folds of subjects, for cross-fitting.")
    n_repeats: Annotated[int, Field(ge=1, le=100)] | Literal["auto"] = Field(
        default="auto", description="Splits into folds. `auto` takes three for a small log, and else one."
    )
    n_types: Annotated[int, Field(ge=1, le=12)] | Literal["auto"] = Field(
        default="auto",
        description="Number of latent types. `auto` chooses it, and may answer one. With an exact record or "
        "sequential trials the default is 1.",
    )
    analyses: tuple[Literal["sensitivity", "rehearsal"], ...] = Field(
        default=("sensitivity", "rehearsal"),
        description="What to run beside the estimates; `[]` is quickest, and the default with an exact "
        "record.",
    )
    specifications: tuple[SpecificationConfig, ...] = Field(
        default=(),
        description="[Further analyses](../docs/specifications.md), each with some keys changed.",
    )
    run_specifications: bool = Field(
        default=True, description="False leaves `specifications` out, and runs the main analysis alone."
    )
    columns: ColumnSettings | None = Field(default=None, description="Which column plays which part.")
    table: TableSettings = Field(description="How to read the file, where it cannot be worked out.")
    hospital: HospitalSettings = Field(description="The simulated hospital.")
    truth: RolloutSettings = Field(description="The rollouts that give the simulated hospital's true values.")
    cohort: CohortSettings = Field(description="The Sepsis-3 cohort and its grid of steps.")
    surrogate: SurrogateSettings = Field(description="The sepsis study's state, action, record and reward.")
    persuasion: PersuasionSettings = Field(description="The Persuasion for Good study.")
    factors: TypeSettings = Field(description="The trajectory encoder, whose types are one start of EM.")
    model: ModelSettings = Field(description="EM over hidden actions and types.")
    sensitivity: SensitivitySettings = Field(description="The assumed error rates of the sensitivity map.")
    rehearsal: RehearsalSettings = Field(description="What the rehearsal plants on the log's own states.")
    report: ReportSettings = Field(description="The page's title and names. A change reruns only the report.")
    _has_charts: bool = PrivateAttr(default=False)

    @model_validator(mode="before")
    @classmethod
    def _fill_defaults(cls, given: dict[str, Any]) -> dict[str, Any]:
        filled: dict[str, Any] = {"study": str(given.get("source", "simulated"))} | given
        for name, field in cls.model_fields.items():
            if field.is_required() and filled.get(name) is None:
                filled[name] = {}
        if (
            isinstance(filled["model"], Mapping)
            and filled["model"].get("record", given.get("record")) == "exact"
        ):
            filled = WITH_EXACT_RECORD | filled
        places = (filled, filled.get("columns"), filled["surrogate"])
        if any(isinstance(own, Mapping) and own.get("time_zero") == "every" for own in places):
            filled = {"n_types": 1} | filled
        surrogate, hospital = filled["surrogate"], filled["hospital"]
        if isinstance(surrogate, Mapping) and isinstance(hospital, Mapping):
            filled["hospital"] = {"whole_stays": surrogate.get("outcome", "sofa") != "sofa", **hospital}
        for key, sections in INHERITED.items():
            for section in set(sections) - _unread_sections(str(filled.get("source", "simulated"))):
                if isinstance(filled.get(section), Mapping):
                    filled[section] = {key: filled.get(key, cls.model_fields[key].default), **filled[section]}
        return filled

    @field_validator("study")
    @classmethod
    def _is_folder_name(cls, name: str) -> str:
        plain = all(letter.isalnum() or letter in " ._-" for letter in name)
        if not (plain and 0 < len(name) <= 100 and name[0].isalnum() and name == name.strip()):
            raise ValueError(
                f"{name!r} cannot name a folder. Use up to 100 letters, digits, spaces and . _ -"
            )
        if name in RESERVED_NAMES:
            raise ValueError(f"results/{name} has another use. Choose another name.")
        return name

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.source == "simulated" and self.data is not None:
            raise ValueError("data is given, but the source is the simulated hospital. Set source as well.")
        if self.source != "simulated" and self.data is None:
            raise ValueError(f"source {self.source!r} needs data: the path of its folder or file.")
        names = [policy.name for policy in self.policies]
        if repeated := [name for name in names if names.count(name) > 1]:
            raise ValueError(f"policies has the name {repeated[0]!r} twice. Rename one.")
        if "policies" in self.model_fields_set and not self.policies:
            raise ValueError("policies is empty. List at least one, such as {name: always, action: 1}.")
        for row in (row for own in rate_tables(self.error_rates) if not are_counts(own) for row in own):
            if not are_probabilities(row):
                raise ValueError(
                    f"error_rates has the row {list(row)}, which must be at least 0 and sum to 1, "
                    "or hold counts."
                )
        if self.gamma == 1 and not self.has_horizon():
            raise ValueError(
                "gamma is 1, but should be less than 1. For a sum with no discount, set horizon."
            )
        check_primary(self.primary, [policy.name for policy in self._policies()])
        self._check_report()
        if self.source in SEPSIS_SOURCES:
            self._check_sepsis()
        if self.source == "table":
            self._check_table()
        if self.source == "persuasion" and self.model.record == "exact":
            raise ValueError("source 'persuasion' corrects no record, and takes no record. Remove it.")
        own_keys = ("analyses", "n_repeats", "specifications", "eligibility", "time_zero")
        unread = self.model_fields_set & {*Question.model_fields, *own_keys}
        if self.source == "persuasion" and unread:
            raise ValueError(
                f"source 'persuasion' learns its own policies, and takes no {min(unread)}. Remove it."
            )
        return self

    def check_estimators(self, has_charts: bool) -> None:
        """``has_charts`` says whether a review has answers, which no key tells."""
        self._has_charts = has_charts
        asked = self.estimators or ()
        if self.model.record == "exact":
            if hidden := [name for name in asked if name in HIDDEN_ACTION]:
                raise InputError(
                    f"the estimator {hidden[0]!r} is for a record that may be wrong, but record is exact. "
                    "Remove one of them."
                )
        elif "corrected" in asked and not (
            self._corrects_by_default() or self._has_proxy() or self._has_second_record()
        ):
            raise InputError(
                "the estimator 'corrected' needs error_rates or a validated sample, or else a second record "
                "or a proxy. Give one."
            )

    def _check_report(self) -> None:
        names = self.report
        if self.source in SEPSIS_SOURCES and (names.treatment_unit or names.step_length):
            raise ValueError(
                "report.treatment_unit and report.step_length are for a table. The sepsis study's actions "
                "are in ml, and its step is cohort.step_hours."
            )
        if self.source == "persuasion" and (others := names.model_fields_set - {"title"}):
            raise ValueError(
                f"source 'persuasion' takes report.title, and no report.{min(others)}. Remove it."
            )

    def _check_table(self) -> None:
        if self.columns is None:
            raise ValueError("source 'table' needs columns. `unseen init DIR --data FILE` proposes them.")
        if self.higher_is_better is None and self.columns.counts_events:
            raise ValueError(
                "values are the risks of an event. Set higher_is_better: false for one such as death, and "
                "true for one such as recovery."
            )
        if not self.policies:
            raise ValueError("source 'table' needs policies, such as [{name: always, action: 1}].")
        for policy in self.policies:
            # Other text may be an action's name, which only the data can tell.
            if (text := policy.action) not in (self.columns.actions or ()) and is_comparison(text):
                with naming(f"policy {policy.name!r} (a rule, since columns.actions does not list it)"):
                    self._check_rule(str(text), self.columns.rule_names)

    def _check_rule(self, text: str, state: tuple[str, ...]) -> None:
        rule = Expression(text)
        rule.require(state)
        if STEP_VARIABLE in rule.columns and STEP_VARIABLE not in state and not self.has_horizon():
            raise InputError("it reads the step, which only a horizon counts. Set horizon.")
        if TYPE_VARIABLE in rule.columns and TYPE_VARIABLE not in state and self.model.n_types == 1:
            raise InputError("it names a type, but n_types is 1. Set n_types to 2 or more.")

    def _check_sepsis(self) -> None:
        sepsis.check_source(SEPSIS_SOURCES[self.source], self.surrogate, simulated=self.source == "simulated")
        sepsis.check_question(
            self.surrogate, self.higher_is_better, self.gamma, rate_tables(self.error_rates)
        )
        for subgroup in self.subgroups:
            Expression(subgroup).require(self.surrogate.state)
        for policy in self._policies():
            with naming(f"policy {policy.name!r}"):
                if isinstance(policy.action, str) and not policy.action.isdecimal():
                    self._check_rule(policy.action, self.surrogate.state)
                else:
                    sepsis.check_fixed_policy(self.surrogate, policy.action, policy.probabilities)

    def _policies(self) -> tuple[PolicyConfig, ...]:
        usual = sepsis.DEFAULT_POLICIES[self.surrogate.treatment]
        return self.policies or tuple(PolicyConfig(name=name, action=rule) for name, rule in usual.items())

    def _estimators(self) -> tuple[str, ...]:
        if self.estimators:
            return self.estimators
        if self.model.record == "exact":
            return default_estimators("exact", can_correct=False)
        if self._has_second_record():  # posterior would not read it
            return default_estimators("uncertain", can_correct=True)
        return ("lure", "posterior", *["corrected"] * self._corrects_by_default(), "drl")

    def has_horizon(self) -> bool:
        """Whether one is given, or the log will have one by itself."""
        if self.source in SEPSIS_SOURCES and self.surrogate.outcome != "sofa":
            return True
        return self.horizon is not None or bool(
            self.source == "table" and self.columns and self.columns.has_horizon
        )

    def _has_second_record(self) -> bool:
        if self.source in SEPSIS_SOURCES:
            return sepsis.has_second_record(SEPSIS_SOURCES[self.source], self.surrogate)
        return bool(self.columns and self.columns.second_record)

    def _has_proxy(self) -> bool:
        if self.source in SEPSIS_SOURCES:
            return bool(self.surrogate.proxies)
        return bool(self.columns and self.columns.proxies)

    def _corrects_by_default(self) -> bool:
        if self.error_rates is not None or self._has_charts:
            return True
        if self.source in SEPSIS_SOURCES:
            return self.surrogate.checked_share > 0
        return bool(self.columns and self.columns.validated_action)

    def settings(self) -> dict[str, Any]:
        """The keys that this source reads, as JSON values with the defaults filled in.

        The keys of the `Question` are gathered under ``question``, where the policies are (name, spec) pairs.
        """
        elsewhere = {"experiment", "specifications", "run_specifications", "eligibility", "time_zero"}
        values = self.model_dump(mode="json", exclude=elsewhere)
        question = {key: values.pop(key) for key in Question.model_fields}
        question["policies"] = [[policy.name, policy.spec] for policy in self._policies()]
        if self.gamma is None:
            question["gamma"] = 1.0 if self.has_horizon() else ENDLESS_GAMMA
        question["estimators"] = list(self._estimators())
        if self.higher_is_better is None:
            question["higher_is_better"] = self.source not in SEPSIS_SOURCES
        unread = self.unread_sections()
        derived = {"question": question, "pilot_for": list(self._pilot_for())}
        return {key: value for key, value in values.items() if key not in unread} | derived

    def _pilot_for(self) -> tuple[str, ...]:
        """The estimators that the pilot fit must serve. It serves all, so that a new question never repeats
        it, unless leaving some out can spare it EM."""
        if self.model.record == "exact":
            return ()
        has_two_views = self._has_second_record() or (self.columns and self.columns.proxies)
        may_skip_em = has_two_views and "posterior" not in self._estimators()
        return ("lure",) if may_skip_em else HIDDEN_ACTION

    def unread_sections(self) -> set[str]:
        return _unread_sections(self.source)


HasCharts: TypeAlias = Callable[[StudyConfig], bool]


def _unread_sections(source: str) -> set[str]:
    return {name for names in SOURCE_SECTIONS.values() for name in names} - {*SOURCE_SECTIONS.get(source, ())}


def read_config(given: Mapping[str, Any], has_charts: HasCharts = lambda _: False) -> StudyConfig:
    """Check a configuration. The first mistake becomes one line, with the nearest valid choice."""
    try:
        config = StudyConfig.model_validate(dict(given))
    except ValidationError as failure:
        errors = sorted(failure.errors(), key=lambda error: error["type"] != "extra_forbidden")
        raise InputError(" ".join(explain(errors, list(all_keys())).split())) from None
    _refuse_yes_or_no_as_number(given, config)
    config.check_estimators(has_charts(config))
    return config


def read_specification(
    main: Mapping[str, Any], changes: Mapping[str, Any], has_charts: HasCharts = lambda _: False
) -> StudyConfig:
    """Check the main configuration with some keys changed."""
    config = read_config(merged(main, changes), has_charts)
    if unread := config.unread_sections() & changes.keys():
        raise InputError(f"source {config.source!r} does not read the section {min(unread)!r}. Remove it.")
    return config


def _refuse_yes_or_no_as_number(given: Mapping[str, Any], model: BaseModel, prefix: str = "") -> None:
    """YAML reads ``no`` as false, which pydantic would take for 0."""
    for key, value in given.items():
        read = getattr(model, key)
        if isinstance(value, bool) and not isinstance(read, bool):
            raise InputError(f"{prefix}{key} is {str(value).lower()}, but should be a number.")
        if isinstance(value, Mapping) and isinstance(read, BaseModel):
            _refuse_yes_or_no_as_number(value, read, f"{prefix}{key}.")


def all_keys(model: type[BaseModel] = StudyConfig) -> Iterator[tuple[str, ...]]:
    """The path of every key, such as ``("surrogate", "mode")``."""
    for name, field in model.model_fields.items():
        yield (name,)
        if section := model_in(field):
            yield from ((name, *path) for path in all_keys(section))


def model_in(field: FieldInfo) -> type[BaseModel] | None:
    """The settings model that a key holds, alone or in a list."""
    kinds = (field.annotation, *get_args(field.annotation))
    return next((kind for kind in kinds if isinstance(kind, type) and issubclass(kind, BaseModel)), None)
