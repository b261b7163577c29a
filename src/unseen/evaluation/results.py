"""The results. ``types.posterior``, ``influence``, ``steps_followed`` and predictions are patient-level."""

from collections.abc import Callable
from dataclasses import dataclass, field, fields
from typing import Any, cast

import pandas as pd

from unseen.arrays import Floats, Ints
from unseen.errors import InputError, suggest
from unseen.evaluation import strength
from unseen.evaluation.numerics import discounted_steps
from unseen.evaluation.out_of_fold import OutOfFold
from unseen.evaluation.settings import USUAL_CARE as USUAL_CARE
from unseen.evaluation.upgrade import add_check_ids, lacks_subjects

TYPE_KNOWN = "personalised, type known (upper bound)"
USABLE = "personalised, usable"
LEARNED_SINGLE = "learned, one policy for all"

VERDICTS = ("supported", "weak", "violated")
"""From best to worst. The estimators that trust the record are ``naive``, unless it is exact."""
NO_CHECK = "none"
"""The ``check_id`` of a verdict that no check objected to."""

INTENTION_TO_TREAT, PER_PROTOCOL, ONE_DECISION = "intention-to-treat", "per-protocol", "one decision"
"""A policy sets the first action alone, or later ones too, or there are no later ones."""

VALIDATED = "validated rows"
RATE_SOURCES = ("exact", "given", VALIDATED, "second record", "proxy", "second record and proxy", "EM")
"""Only EM's rates rest on a model of the outcome."""

_UNSEEN_OF_THE_RECORD = (
    "Noise shared by the views of the action that happens to look exactly like the action's own effect.",
    "Whether assumed error rates are right, and whether errors that nobody checked depend on the outcome.",
    "Whether the validated charts are right, and were chosen only by what the log holds.",
)
UNSEEN_BY_CHECKS = (
    "Unmeasured confounding: anything outside the state that drove both the treatment and the outcome.",
    *_UNSEEN_OF_THE_RECORD,
    "Whether what ended the observation of an episode was related to its future.",
    "Whether the world will keep behaving as it did while the log was written.",
)
"""What `supported` does not rule out."""
UNSEEN_WITH_EXACT_RECORD = tuple(line for line in UNSEEN_BY_CHECKS if line not in _UNSEEN_OF_THE_RECORD)

RATIO_COLUMNS = ("ratio", "ratio_lower", "ratio_upper")
RANGE_COLUMNS = ("least", "most")
"""A table has them if `corrected` gives a range. Its value is then their middle."""
CURVE_COLUMNS = ("policy", "estimator", "step", "value", "se", "lower", "upper")
DIAGNOSTIC_COLUMNS = (
    *("check", "measure", "policy", "estimators", "value", "threshold", "status", "meaning", "advice"),
    *("id", "weak_limit", "violated_limit"),
)
CONFOUNDING_COLUMNS = (
    *("policy", "versus", "estimator", "difference", "se", "lower", "upper", "verdict"),
    *("robustness_value", "robustness_value_interval", "benchmark", "benchmark_outcome"),
    *("benchmark_treatment", "benchmark_strength", "all_columns_strength", "scale", "scale_se", "note"),
)
BENCHMARK_COLUMNS = ("policy", "versus", "estimator", "column", "outcome", "treatment", "strength")
BALANCE_COLUMNS = ("estimator", "steps", "action", "versus", "column", "level", "before", "after", "se")
POLICY_BALANCE_COLUMNS = ("estimator", "policy", *BALANCE_COLUMNS[4:])
FOLLOWER_COLUMNS = ("policy", "step", "episodes", "events")
CUMULATIVE_COLUMNS = ("policy", "versus", "estimator", "value", "se", "lower", "upper", "is_complete")
VARIANCE_PARTS = ("scores", "error_rates", "em", "rare_events", "splits")
VARIANCE_COLUMNS = ("policy", "versus", "estimator", *VARIANCE_PARTS, "range")
ALL_COLUMNS = "(all columns)"
"""The benchmark that hides them together."""
MISSING_LEVEL = "(missing)"
RANDOMISED = "Every action was assigned with a known chance, so nothing hidden can have driven it."
"""The ``note`` of a trial's contrasts."""


class _Table:
    """A field of `Evaluation` that few will read. It may be given as a function, which runs on first use."""

    def __init__(self, columns: tuple[str, ...]) -> None:
        self._columns = columns

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, result: object, owner: type | None = None) -> pd.DataFrame:
        if result is None:  # the field's default
            return cast(pd.DataFrame, self._empty)
        if callable(table := vars(result)[self._name]):
            table = vars(result)[self._name] = table()
        return cast(pd.DataFrame, table)

    def __set__(self, result: object, table: pd.DataFrame | Callable[[], pd.DataFrame]) -> None:
        vars(result)[self._name] = table

    def _empty(self) -> pd.DataFrame:
        return pd.DataFrame(columns=self._columns)


@dataclass(frozen=True, eq=False)
class TypeResults:
    """The latent types of the joint model. Types are numbered from 0, largest first."""

    n_types: int
    posterior: pd.DataFrame
    """Subject-level: ``subject, type, p_0, p_1, ...``."""
    note: str
    """A sentence on how the number was reached, which says so when the subjects cannot support types."""
    selection: pd.DataFrame
    """Per number tried: ``n_types, log_likelihood, aic, heterogeneity, smallest_share, chosen``."""
    shares: pd.DataFrame
    """``type, share, subjects, certainty``; certainty is its members' mean probability of it."""
    profiles: pd.DataFrame
    """Initial states: ``type, column, mean, overall_mean, difference_sd`` (from the overall mean)."""
    responses: pd.DataFrame
    """One-step effect against the first action: ``type, action, outcome, effect, effect_sd``."""
    clarity: pd.DataFrame
    """After ``steps`` steps: ``share_clear`` (top probability of 0.9 or more) and ``agreement`` with the
    type inferred from the whole trajectory."""
    estimates: pd.DataFrame
    """As `Evaluation.estimates`, with a ``type`` column. Empty with one type."""
    contrasts: pd.DataFrame
    """As `Evaluation.contrasts`, with a ``type`` column. Empty with one type."""
    personalised: pd.DataFrame
    """As `Evaluation.estimates`, for `TYPE_KNOWN`, `USABLE` and `LEARNED_SINGLE`. May be empty."""
    gains: pd.DataFrame
    """As `Evaluation.contrasts`: `TYPE_KNOWN` and `USABLE` versus the best single policy. May be empty."""
    learned_actions: pd.DataFrame
    """What the personalised policy does in logged states: ``type, action, share``. May be empty."""
    too_few_subjects: bool | None = None
    """Whether the subjects cannot support the types that were asked for or sought."""

    def __post_init__(self) -> None:
        if self.too_few_subjects is None:
            object.__setattr__(self, "too_few_subjects", lacks_subjects(self.note))


@dataclass(frozen=True, eq=False)
class Evaluation:
    """Values, contrasts, and the evidence on whether to believe them."""

    estimates: pd.DataFrame
    """``policy, estimator, value, se, lower, upper, verdict, reason, check_id``. The last is the ``id`` in
    ``diagnostics`` of the check that gave the verdict, or `NO_CHECK`."""
    contrasts: pd.DataFrame
    """``policy, versus, estimator, difference, se, lower, upper, verdict, reason, check_id``: policy minus
    versus. For a risk, also ``ratio, ratio_lower, ratio_upper``: policy over versus."""
    error_rates: pd.DataFrame
    """P(recorded | true), from ``rates_source``: one row per true action, one column per recorded action."""
    diagnostics: pd.DataFrame
    """`DIAGNOSTIC_COLUMNS`. ``status`` is one of `VERDICTS`; ``estimators`` lists those that the row binds;
    ``policy`` is empty if it binds all. ``threshold`` equals ``weak_limit``, and ``violated_limit`` is
    missing for a check that is at worst weak."""
    usual_care: pd.DataFrame
    """One row, ``value, se, lower, upper``: the value of the logged behaviour, which needs no record."""
    versus_usual_care: pd.DataFrame
    """As ``contrasts``, with ``versus`` equal to `USUAL_CARE`."""
    overlap: pd.DataFrame
    """``policy, estimator, effective_size, effective_share, effective_subjects, mean_weight, max_weight,
    negative_share, unsupported_share, bounded_rows``, and quantiles ``q50, q90, q99``."""
    convergence: pd.DataFrame
    """EM's path: ``repeat, fold, iteration, log_likelihood`` (per transition)."""
    folds: pd.DataFrame
    """``repeat, fold, converged, iterations, start_agreement, fold_agreement, error_rate``."""
    corrected_rates: pd.DataFrame
    """The matrix that ``corrected`` used, known or learned. Empty if it did not run."""
    types: TypeResults
    gamma: float
    level: float
    higher_is_better: bool
    route: str
    """``proxy`` when LURE used a separate proxy or a second record, and ``next state`` otherwise."""
    action_labels: tuple[str, ...]
    counts: dict[str, int]
    """``subjects, episodes, transitions, terminal, validated, folds, repeats``."""
    notes: tuple[str, ...] = ()
    """Sentences on what was left out or assumed along the way."""
    influence: dict[str, Floats] = field(default_factory=dict, repr=False)
    """Subject-level: per estimator, a (policies, subjects) array whose rows' norms are about the ``se``."""
    record: str = "uncertain"
    """``exact`` if the user vouched for the record."""
    rates_source: str = "EM"
    """Where ``error_rates`` come from: one of `RATE_SOURCES`."""
    rate_intervals: pd.DataFrame = field(default_factory=pd.DataFrame)
    """``true, recorded, rate, se, lower, upper``, for rates that were learned without EM. Otherwise empty."""
    record_agreement: pd.DataFrame = field(default_factory=pd.DataFrame)
    """``recorded, second, rows``, over the rows that have both records. Empty without a second record."""
    learners: pd.DataFrame = field(default_factory=pd.DataFrame)
    """``nuisance, policy, learner, loss, chosen``: each candidate's held-out loss, averaged over the training
    folds that tried it, and the share of folds that chose it. ``nuisance`` is ``behaviour``, ``Q`` or
    ``density ratio``; ``policy`` is empty for the first. Losses compare only within a nuisance and policy."""
    calibration: pd.DataFrame = field(default_factory=pd.DataFrame)
    """``action, band, rows, predicted, observed``: on held-out rows, the propensity model's chance that the
    action is recorded, and how often it was, in bands of that chance."""
    horizon: int | None = None
    """The steps for which each policy is followed; None for ever."""
    has_outcome: bool = False
    """Whether the value holds an outcome that is measured once, at or after the horizon."""
    is_risk: bool = False
    """Whether every episode's total is 0 or 1, so that a value is the chance of a 1."""
    curve: pd.DataFrame = field(default_factory=lambda: pd.DataFrame(columns=CURVE_COLUMNS))
    """`CURVE_COLUMNS`: the value up to and including each ``step``, which counts from 0, with pointwise
    intervals. The last is the row in ``estimates``, and the only one for an outcome. Empty if endless."""
    usual_care_curve: pd.DataFrame = field(default_factory=lambda: pd.DataFrame(columns=CURVE_COLUMNS[2:]))
    """The same for usual care, without ``policy`` and ``estimator``."""
    follow_up: pd.DataFrame = field(default_factory=pd.DataFrame)
    """``step, episodes, events, ends, lost``, up to the horizon: the episodes that have a decision at the
    step; those whose reward or outcome there is 1, for a risk; those that end there in any other way; and
    those that are censored there or lack their outcome. Empty with no horizon."""
    following_usual_care: tuple[str, ...] = ()
    """The policies that are shifts of usual care, or that leave some choices to it."""
    confounding: _Table = _Table(CONFOUNDING_COLUMNS)
    """`CONFOUNDING_COLUMNS`, for ``contrasts`` and ``versus_usual_care``. A hidden confounder that explains
    less than ``robustness_value`` of both the outcome's residual and the weights cannot bring the difference
    to zero, and one below ``robustness_value_interval`` cannot bring its interval there. ``benchmark`` is
    the strongest measured column. ``note`` says why a figure is missing, or what to beware of."""
    confounding_benchmarks: _Table = _Table(BENCHMARK_COLUMNS)
    """`BENCHMARK_COLUMNS`, strongest first: the two shares of each column and of `ALL_COLUMNS`, had it been
    hidden, and the ``strength`` at which two equal shares allow as much bias."""
    balance: _Table = _Table(BALANCE_COLUMNS)
    """`BALANCE_COLUMNS`: standardised differences between two true actions, at the ``first`` step and over
    ``all``, before and after weighting by 1/b. ``se`` is that of ``after``. Rare levels are not withheld."""
    policy_balance: _Table = _Table(POLICY_BALANCE_COLUMNS)
    """`POLICY_BALANCE_COLUMNS`: the same between the steps that did as a policy would, and all that it
    reaches; after weighting, by the policy's own weights."""
    variance: pd.DataFrame = field(default_factory=lambda: pd.DataFrame(columns=VARIANCE_COLUMNS))
    """`VARIANCE_COLUMNS`: the parts of the square of each ``se``. ``versus`` is empty for a value.
    ``error_rates`` is also the part of a validated sample."""
    out_of_fold: OutOfFold | None = None
    """Patient-level. Read it through `predictions`."""
    history: tuple[str, ...] = ()
    """The summaries of the past that were added to the state."""
    followers: pd.DataFrame = field(default_factory=lambda: pd.DataFrame(columns=FOLLOWER_COLUMNS))
    """`FOLLOWER_COLUMNS`: the episodes whose record has followed the policy up to and including each step,
    and their events at it. Where the value is no risk, those are their ends."""
    cumulative_weights: pd.DataFrame = field(default_factory=lambda: pd.DataFrame(columns=CUMULATIVE_COLUMNS))
    """`CUMULATIVE_COLUMNS`, for an exact record: each value and contrast with weights that multiply π/b
    over the earlier steps. If they cover them all, it ``is_complete``, and assumes no Markov state."""
    corrected_by: str = ""
    """What ``corrected`` rests on: one of `RATE_SOURCES`. Empty if it did not run."""
    rates_by_outcome: pd.DataFrame = field(default_factory=pd.DataFrame)
    """``outcome``, the columns of ``rate_intervals``, and the validated ``subjects`` behind each rate: for
    the event and its absence, or for thirds of the outcome. Empty with nothing validated."""
    primary: tuple[str, ...] = ()
    """The policy, and what it is compared with, if the question names them."""
    effects: dict[str, str] = field(default_factory=dict)
    """By policy: `INTENTION_TO_TREAT`, `PER_PROTOCOL` or `ONE_DECISION`. Empty if it acts by chance."""
    steps_followed: dict[str, Ints] = field(default_factory=dict, repr=False)
    """Patient-level: by policy, the steps for which each episode's record follows it from time zero."""
    subgroups: pd.DataFrame = field(default_factory=pd.DataFrame)
    """``subgroup, level``, the columns of ``contrasts``, and ``p_interaction``: of the same difference in
    all levels that are not `violated`. Usual care is a ``versus`` if it is primary, or all there is."""
    degrees_of_freedom: float | None = None
    """Of the intervals. By default one fewer than the subjects."""
    has_own_learners: bool = False
    outlasting: float = 0.0
    """The share of the trials that go on beyond the log's last step."""

    def __post_init__(self) -> None:
        if "check_id" not in self.estimates:
            for name, upgraded in add_check_ids(vars(self), NO_CHECK).items():
                object.__setattr__(self, name, upgraded)

    def __getstate__(self) -> dict[str, Any]:
        """A copy or a pickle holds the values, and never the log from which one would be computed."""
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def __repr__(self) -> str:
        return self.estimates.drop(columns=["reason", "check_id"]).to_string(index=False)

    @property
    def total_weight(self) -> float:
        """Σ γᵗ over the steps that count. A sum of rewards over it is their weighted mean per step."""
        return float(discounted_steps(self.gamma, self.horizon))

    @property
    def e_values(self) -> pd.DataFrame:
        """``policy, versus, estimator, e_value, e_value_interval, verdict``, for the risk ratios of
        ``contrasts`` and ``versus_usual_care``. A range has only that of its interval."""
        both = [self.contrasts, self.versus_usual_care][self.contrasts.empty :]
        return strength.e_values(pd.concat(both, ignore_index=True))

    @property
    def t_quantile(self) -> float:
        """The standard errors from an estimate to its interval's ends."""
        return strength.quantile(self.level, self.degrees_of_freedom or self.counts["subjects"] - 1)

    def predictions(
        self, policy: str, estimator: str, repeat: int = 0, per: str = "transition"
    ) -> pd.DataFrame:
        """The out-of-fold predictions behind an estimate. They are patient-level; `docs/api.md` lists them.

        Args:
            repeat: Which split into folds, of ``counts["repeats"]``. The estimate is the mean over them.
            per: "transition", or "episode" for the value of each starting state.
        """
        if self.out_of_fold is None:
            raise InputError("This result was saved before predictions were kept. Run evaluate again.")
        return self.out_of_fold.table(policy, estimator, repeat, per, self.action_labels)

    def confounding_bounds(
        self, outcome: float, treatment: float | None = None, correlation: float = 1.0
    ) -> pd.DataFrame:
        """Where each contrast may lie, given a hidden confounder of at most this strength.

        The columns are ``policy, versus, estimator, difference, bias, least, most, lower, upper, verdict``.
        ``least`` and ``most`` are the difference ∓ ``bias``, and ``lower`` and ``upper`` add sampling error.
        A bound allows for confounding alone, so the contrast's ``verdict`` still stands.

        Args:
            outcome: The share of the outcome's residual variance that it explains.
            treatment: Its share in the mean square of the weights; by default the same.
            correlation: Between what it does to each; 1 is the worst case.
        """
        if self.confounding.empty:
            raise InputError("This result was saved before confounding was bounded. Run evaluate again.")
        treatment = outcome if treatment is None else treatment
        return strength.bounds(self.confounding, outcome, treatment, correlation, self.t_quantile)

    def ranking(self, estimator: str) -> list[str]:
        """Policies from best to worst. Refused when any estimate is `violated`."""
        rows = self.estimates[self.estimates["estimator"] == estimator]
        if rows.empty:
            raise InputError(f"{estimator!r} was not run. {suggest(estimator, self.estimates['estimator'])}")
        if len(violated := rows[rows["verdict"] == "violated"]):
            raise InputError(f"Policies are not ranked on a violated estimate. {violated['reason'].iloc[0]}")
        return list(rows.sort_values("value", ascending=not self.higher_is_better)["policy"])


@dataclass(frozen=True, eq=False)
class Sensitivity:
    """Each contrast by the `corrected` estimator, over a grid of assumed error rates."""

    grid: pd.DataFrame
    """``policy, versus, miss_rate, false_rate, difference, se, lower, upper, feasible, verdict, reason,
    check_id``. Rates that the record rules out, or nearly so, are not ``feasible``, and have no numbers.
    A risk has the `RATIO_COLUMNS` too."""
    tipping: pd.DataFrame
    """``policy, versus, ahead, miss_rate, false_rate, sentence, verdict, reason, check_id, highest_miss_rate,
    is_not_exact``. The verdict is that of `corrected` if the record is exact, and the last column says
    whether validated rows refute that. ``ahead`` is empty when that is violated or shows no clear difference.
    Each rate is where the interval first reaches zero, the other being 0, and missing if it never does."""
    if_exact: pd.DataFrame = field(default_factory=pd.DataFrame)
    """``policy, value, se, lower, upper, verdict, reason, check_id``: each value if the record is exact."""
    correlated: pd.DataFrame = field(default_factory=pd.DataFrame)
    """``policy, versus, correlation, miss_rate, false_rate, difference, se, lower, upper, feasible,
    verdict``: where the rates were learned from two yes/no records, what follows if their errors are
    correlated. Otherwise empty. The intervals take each pair of rates as known."""


@dataclass(frozen=True, eq=False)
class Rehearsal:
    """How each estimator fared on the user's own states, with a planted effect and planted record errors."""

    summary: pd.DataFrame
    """``scenario`` (effect or null), ``estimator, truth, mean, bias, bias_se, rmse, coverage, coverage_se,
    detected, supported, confidently_wrong, replications, recovers``."""
    description: str
    """What was planted, in plain sentences."""


@dataclass(frozen=True, eq=False)
class Forecast:
    """How wide the primary interval is expected to be, as more charts are reviewed."""

    primary: tuple[str, ...]
    """The policy, and what it is compared with, if anything."""
    widths: pd.DataFrame
    """``charts, planned, random``: by the number in all, with the further ones planned or drawn at random."""
    floor: float
    """With an exact record."""
    n_asked: int
    """The charts so far."""
    rests_on: str
    """``charts``, or, while those are too few, a ``guess`` from stated or supposed error rates."""
