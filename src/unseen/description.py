"""What a source tells the report about its study. The report itself knows no disease and no treatment.

All text is plain text, never HTML, and is shown as it is, so it holds no count. Counts have fields of their
own: they are exact here, and the report puts them through `unseen.disclosure`. The module is light, so any
stage may import it.
"""

from __future__ import annotations

from dataclasses import dataclass, field

from unseen.disclosure import Group


@dataclass(frozen=True)
class AttritionStep:
    """One eligibility rule, in the order applied. The first step is the whole source and removes nothing."""

    rule: str
    removed: int
    remaining: int
    subjects: int | None = None
    """At least so many had the episodes that it removed. By default one each."""


@dataclass(frozen=True)
class LeftOut:
    """Rows of the source that did not become transitions, and why."""

    reason: str
    rows: int


@dataclass(frozen=True)
class MeasuredErrors:
    """Record errors counted in the source itself, such as late charting. Marked on the sensitivity map.

    Of `treated` steps with the second action, `missed` were recorded as the first; of `untreated` steps
    with the first action, `invented` were recorded as the second.
    """

    label: str
    missed: int
    treated: int
    invented: int
    untreated: int
    subjects: tuple[int, int, int, int] | None = None
    """Who had the treated steps that were missed and not, and the others that were invented and not."""


@dataclass(frozen=True)
class VariableRead:
    """The rows of one variable in one charting system."""

    variable: str
    system: str
    read: int
    mended: int
    out_of_range: int
    set_aside: dict[str, int]
    """By reason."""


@dataclass(frozen=True)
class UnlistedItem:
    """An item of the source that may be a treatment, and that was not read as one."""

    item: str
    label: str
    system: str
    rows: int
    litres: float
    subjects: int


@dataclass(frozen=True)
class ReadingCheck:
    """How much of the raw tables could be read."""

    variables: tuple[VariableRead, ...]
    unlisted: tuple[UnlistedItem, ...]
    warnings: tuple[str, ...]
    notes: tuple[str, ...]


@dataclass(frozen=True)
class StudyDescription:
    """A study in its own words.

    The report adds the strategies, the discount and the estimation method to `protocol`, and summarises
    the baseline state from the log, so a source states only what it alone knows.
    """

    title: str
    question: str
    """The report words the title and the question itself where they are empty."""
    outcome: str
    """The reward as a short noun phrase that reads well inside a sentence, such as "symptom score".
    For a risk, the event, such as "death"."""
    outcome_is_column: bool = field(default=False, kw_only=True)
    """Whether ``outcome`` is merely a column's name, which need not be a noun."""
    outcome_unit: str = field(default="", kw_only=True)
    treatment: str = field(default="", kw_only=True)
    """What the policies decide on, as in "each policy for insulin"."""
    step_length: float | None = field(default=None, kw_only=True)
    time_unit: str = field(default="", kw_only=True)
    """That of ``step_length``. Singular; the plural adds an s."""
    lower_is_better: bool = False
    simulated: bool = False
    subject_noun: str = "subject"
    """Singular; the plural adds an s."""
    episode_noun: str = "episode"
    treatment_noun: str = "treatment"
    """One instance of the second action, as in "unless 20% of doses go unrecorded". The plural adds an s."""
    action_names: tuple[str, ...] = ()
    """In the order of the log's actions; by default the log's own labels."""
    protocol: dict[str, str] = field(default_factory=dict)
    """Heading to sentences: Eligibility, Time zero, Steps, Action, Outcome, How episodes end, Record..."""
    attrition: tuple[AttritionStep, ...] = ()
    left_out: tuple[LeftOut, ...] = ()
    cohort: dict[str, str] = field(default_factory=dict)
    """Further rows for the cohort's table, such as medians: label to formatted value."""
    cohort_counts: dict[str, tuple[Group, Group]] = field(default_factory=dict, kw_only=True)
    """Its rows that count something: label to those that have it and those that do not."""
    variable_names: dict[str, str] = field(default_factory=dict)
    """State column to readable name with its unit. If given, only these columns are tabulated."""
    measured_errors: tuple[MeasuredErrors, ...] = ()
    notes: tuple[str, ...] = ()
    """Limits of this source that a reader must know, and credit for the data."""
    data_check: ReadingCheck | None = None
    cautions: tuple[str, ...] = ()
    """What this source's data cannot support. Shown beside the answer."""
