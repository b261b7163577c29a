"""Every check's id and limits, with the reason for them. How a figure is measured is in its own file.

An id is ``family.name``. It is stable, so programs and the report select by it, and never by a sentence.
"""

from dataclasses import dataclass
from typing import Literal

from unseen.evaluation.measurement.two_views import LEAST_VARIATION, PRECISE
from unseen.evaluation.mixture.persistence import NEGLIGIBLE_PERSISTENCE
from unseen.evaluation.mixture.selection import LEAST_SUBJECTS_PER_TYPE
from unseen.evaluation.settings import CORRECTING, HIDDEN_ACTION, SINGLE_MODEL, WITH_ERROR_RATES

FAMILIES = {
    "structure": "structure",
    "artefacts": "artefacts",
    "losses": "lost rows",
    "heterogeneity": "heterogeneity",
    "independence": "independence",
    "strength": "proxy strength",
    "record": "record quality",
    "overlap": "overlap",
    "stability": "stability",
}
"""Their `check` in the diagnostics. Causes stand before symptoms, since the first failure is the reason."""
_ASSUMPTIONS = {
    "structure": "model structure",
    "artefacts": "measurement artefacts",
    "losses": "censoring",
    "heterogeneity": "Markov assumption",
    "independence": "independent errors",
    "strength": "proxy strength",
    "record": "misclassification",
    "overlap": "positivity",
    "stability": "numerical stability",
}


def check_name(check_id: str) -> str:
    """For a reader: what the check's family is about."""
    return _ASSUMPTIONS.get(check_id.partition(".")[0], check_id)


@dataclass(frozen=True)
class Limits:
    worse: Literal["above", "below"]
    weak: float
    violated: float | None
    """None for a check that is at worst `weak`."""
    binds: tuple[str, ...]
    """The estimators that rest on it. With several types, what binds `HIDDEN_ACTION` binds `CORRECTING`.
    With an exact record, what binds `CORRECTING` binds every estimator."""
    reason: str
    slight: float | None = None
    """A large log makes any flaw certain. One of at most this size stops a grade short of the worst."""


_P_VALUE = "A sound log is doubted once in 100, and refused once in 10,000, since each log takes many tests."
_EACH_POLICY = "Two-sided p-values of 0.005 and under 1e-4, since the test is made for each policy."
_POSTERIOR = ("posterior",)
_TWO_VIEWS = ("lure", *WITH_ERROR_RATES)

# fmt: off
THRESHOLDS = {
    "structure.reward_variance": Limits(
        "below", 1e-4, None, HIDDEN_ACTION,
        "Only rounding is left. With a proxy the estimate still holds, but the reward is probably a mistake.",
    ),
    "structure.set_aside": Limits(
        "below", 0.01, 1e-4, CORRECTING,
        _P_VALUE,
    ),
    "structure.trace_explained": Limits(
        "above", 0.5, 0.8, HIDDEN_ACTION,
        "Past a half, the two views share more noise than they have of their own.",
    ),
    "artefacts.measurement_tie": Limits(
        "above", 0.7, 1.0, HIDDEN_ACTION,
        "At 1 the classes follow measurement as much as the record; at 0.7, with half of the variance.",
    ),
    "artefacts.carried_forward": Limits(
        "above", 0.05, 0.5, HIDDEN_ACTION,
        "A few stale values blur a view. Where most are stale in a column that EM reads, "
        "they become a class.",
        slight=0.5,
    ),
    "heterogeneity.residuals": Limits(
        "below", 0.01, 1e-4, HIDDEN_ACTION,
        f"{_P_VALUE} A correlation is slight up to three times that for which `auto` would add a type.",
        slight=3 * NEGLIGIBLE_PERSISTENCE,
    ),
    "heterogeneity.history": Limits(
        "above", 2.8, 4.0, CORRECTING,
        _EACH_POLICY,
    ),
    "heterogeneity.response": Limits(
        "above", 3 * NEGLIGIBLE_PERSISTENCE, None, CORRECTING,
        "Effects then differ by a third of the noise or more. A few steps reveal too little of that for the "
        "history to make up for it.",
    ),
    "losses.outcome": Limits(
        "below", 0.01, None, CORRECTING,
        "A sound log is doubted once in 100. The weights are a fair answer, and the overlap checks see them.",
    ),
    "losses.unclear_stops": Limits(
        "above", 0.02, None, CORRECTING,
        "If they are misread, a risk is off by about this share at most.",
    ),
    "losses.skipped_steps": Limits(
        "above", 0.03, None, CORRECTING,
        "The chance of an end may be too high by this share of itself.",
    ),
    "losses.trend": Limits(
        "above", 1.0, None, CORRECTING,
        "A bias of one standard error leaves a coverage of 83%. No log shows whether its trend went on.",
    ),
    "independence.views_and_outcome": Limits(
        "below", 0.01, 1e-4, _TWO_VIEWS,
        f"{_P_VALUE} Slight is a correlation that a linear mean's misfit can leave.",
        slight=0.02,
    ),
    "independence.likelihood_ratio": Limits(
        "below", 0.01, 1e-4, HIDDEN_ACTION,
        f"{_P_VALUE} Slight is a squared correlation of 0.02².",
        slight=0.02**2,
    ),
    "strength.outcome": Limits(
        "below", 4.5, 2.5, HIDDEN_ACTION,
        "These are F of 20 and of 6, on either side of the rule of 10 for a weak instrument.",
    ),
    "strength.trace": Limits(
        "below", 4.5, 2.5, HIDDEN_ACTION,
        "As for the outcome.",
    ),
    "record.learned_matrix": Limits(
        "below", 0.28, 0.18, HIDDEN_ACTION,
        "With two actions, error rates of 36% and 41%. Classes that follow something else show about those.",
    ),
    "record.treatment_varies": Limits(
        "below", 6.0, LEAST_VARIATION, _TWO_VIEWS,
        "Below 4 the strata may differ by chance alone, and below 6 they are weak instruments.",
    ),
    "record.rates_precision": Limits(
        "above", PRECISE, 2 * PRECISE, _TWO_VIEWS,
        "The correction divides by that distance. Past a tenth its errors are skewed; past a fifth, wild.",
    ),
    "record.copied_view": Limits(
        "below", 2.0, None, _TWO_VIEWS,
        "A right record and a view that copies a wrong one cannot be told apart, so this is only a doubt.",
    ),
    "record.against_views": Limits(
        "below", 0.01, None, CORRECTING,
        "Only a doubt, since the learned rates have assumptions too. Slight is their usual error, 0.02.",
        slight=0.02,
    ),
    "record.constant_rates": Limits(
        "below", 0.01, 1e-4, _TWO_VIEWS,
        f"{_P_VALUE} Slight is an error of about 0.02 in the chances of the table's cells.",
        slight=0.002,
    ),
    "record.absence": Limits(
        "below", 0.01, None, _TWO_VIEWS,
        "A sound log is doubted once in 100. The log cannot tell which of the two the absence depends on.",
    ),
    "record.previous_action": Limits(
        "above", 0.0, None, CORRECTING,
        "The log cannot tell a lasting effect of the true action from an error in the record of it.",
    ),
    "record.history": Limits(
        "below", 0.01, None, CORRECTING,
        "A sound log is doubted once in 100. The test shows that the past matters, but not by how much.",
    ),
    "record.persistence": Limits(
        "above", 2.8, 4.0, WITH_ERROR_RATES,
        "One-sided p-values of 0.003 and under 1e-4, since each pair of actions is tested.",
    ),
    "record.implied_shares": Limits(
        "below", 0.02, 0.0, WITH_ERROR_RATES,
        "A negative share is impossible, and an action of under 2% is one that the log hardly has.",
    ),
    "record.validated_count": Limits(
        "below", 30, 10, WITH_ERROR_RATES,
        "What they add has a normal approximation, which is fair from 30 and fails below 10.",
    ),
    "record.validated_overlap": Limits(
        "above", 0.05, 0.2, WITH_ERROR_RATES,
        "As for overlap.unsupported: the true actions of this share are extrapolated.",
    ),
    "record.validated_fit": Limits(
        "below", 0.01, 1e-4, WITH_ERROR_RATES,
        _P_VALUE,
    ),
    "record.diverged": Limits(
        "above", 0.0, 0.5, CORRECTING,
        "There is no estimate.",
    ),
    "overlap.propensity": Limits(
        "below", 0.01, 1e-4, CORRECTING,
        _P_VALUE,
    ),
    "overlap.unsupported": Limits(
        "above", 0.05, 0.2, CORRECTING,
        "This share of the value is extrapolated, and no interval allows for that.",
    ),
    "overlap.effective_transitions": Limits(
        "below", 100, 20, CORRECTING,
        "Weighted terms are skewed, so their mean needs more rows than the usual 30 to be normal.",
    ),
    "overlap.effective_subjects": Limits(
        "below", 20, 6, CORRECTING,
        "Clustered standard errors are too small with fewer than about 20 clusters.",
    ),
    "overlap.effective_events": Limits(
        "below", 10, 2, CORRECTING,
        "A share is about normal from ten of each kind. A single event cannot show its own spread.",
    ),
    "overlap.negative_weight": Limits(
        "above", 0.2, 0.4, CORRECTING,
        "A true ratio is never negative. At a half, the positive and negative weights would cancel.",
    ),
    "overlap.added_penalty": Limits(
        "above", 0.03, 0.5, CORRECTING,
        "It shrinks a standardised slope by about 3%, and by a third.",
    ),
    "overlap.type_weights": Limits(
        "above", 4.0, 8.0, CORRECTING,
        "At 4, a fold's rows each carry 16 times the variance of the others', "
        "so that fold decides the value.",
    ),
    "stability.miscalibration": Limits(
        "above", 0.1, 0.3, HIDDEN_ACTION,
        "In standard deviations of the record. Its bridge absorbs a small error in the model, "
        "not a large one.",
    ),
    "stability.skewness": Limits(
        "above", 0.08, None, _POSTERIOR,
        "Low, since EM's classes take up most of the skew, and the figure is only what they leave.",
    ),
    "stability.smallest_type": Limits(
        "below", LEAST_SUBJECTS_PER_TYPE, 10, CORRECTING,
        "A type's value is a mean over its subjects, which is about normal from 30 and not below 10.",
    ),
    "stability.convergence": Limits(
        "below", 0.999, 0.5, HIDDEN_ACTION,
        "One unconverged fold is a doubt. If most are, the likelihood is flat.",
    ),
    "stability.agreement": Limits(
        "below", 0.85, 0.7, HIDDEN_ACTION,
        "Two unrelated partitions agree on about half. Starts stop early, so even one optimum gives under 1.",
    ),
    "stability.splits": Limits(
        "above", 1.0, 1.5, CORRECTING,
        "Past 1, the choice of folds moves the value by more than its standard error, which includes that. "
        "Two splits can reach only √2, and so are at worst weak.",
    ),
    "stability.range": Limits(
        "above", 0.5, 1.0, CORRECTING,
        "At 1, the estimate rules out no value that the rewards alone would allow.",
    ),
    "stability.possible": Limits(
        "above", 0.0, 2.0, CORRECTING,
        "Chance can carry a value past a bound that it is near. At 2, the whole interval is impossible.",
    ),
    "stability.single_model": Limits(
        "above", 0.0, None, SINGLE_MODEL,
        "No check measures the bias of Q alone, or of the weights alone.",
    ),
    "stability.against_lure": Limits(
        "above", 2.8, 4.0, _POSTERIOR,
        _EACH_POLICY,
    ),
    "stability.user_learners": Limits(
        "above", 0.0, None, _POSTERIOR,
        "EM's influence is that of the built-in model, so with other learners it is always an approximation.",
    ),
}
# fmt: on

# A figure counts only past these gates.
CLEAR_SKEW_Z = 3.3
"""For stability.skewness: a smaller z-score (p above 0.001) counts as no skewness."""
LEAST_GAP_SE = 0.5
"""For stability.against_lure and heterogeneity.history, as a share of the estimate's own standard error.
Two estimators that are nearly the same would otherwise differ significantly, by too little to matter."""
