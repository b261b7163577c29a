"""Judge the estimators without ground truth: plant a truth on the user's own states (ours).

The states, their sequence, the sample size and who tends to be treated stay as logged. The true action,
the record, the reward and the action's marks are simulated. The planted action moves only the reward and
columns that nothing depends on, so always against never treating is worth exactly effect / (1 − γ).
"""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from unseen.arrays import Floats, Ints
from unseen.errors import InputError
from unseen.evaluation.analyses.sensitivity import rate_matrix
from unseen.evaluation.analyses.tables import ResultTables
from unseen.evaluation.crossfit import Extras, cross_fit
from unseen.evaluation.diagnostics.diagnose import diagnose, diagnose_log
from unseen.evaluation.diagnostics.identification import association, whiten
from unseen.evaluation.estimand import Estimand
from unseen.evaluation.followed import FollowedLog, follow
from unseen.evaluation.inference import estimate_each
from unseen.evaluation.learners.encoding import StateEncoder
from unseen.evaluation.learners.linear import residuals
from unseen.evaluation.learners.logistic import Logistic
from unseen.evaluation.logs import recorded, rewards, uses_proxies
from unseen.evaluation.measurement.models import measure
from unseen.evaluation.measurement.survey import Survey
from unseen.evaluation.mixture.structure import choose_features
from unseen.evaluation.numerics import NO_SPREAD, FeatureMatrix, one_hot
from unseen.evaluation.results import Rehearsal
from unseen.evaluation.settings import ModelSettings, Question, RehearsalSettings, checked
from unseen.evaluation.task import Task
from unseen.folds import assign_folds
from unseen.transitions import Transitions

REHEARSED = ("lure", "posterior", "corrected", "drl")
MARK = "planted mark"
LEVEL = 0.95

ROW_BUDGET, MOST_REPLICATIONS = 80_000, 12
"""Per scenario. A small log gets enough runs to show a gross failure, and a large one what time allows."""
SMALL_LOG, SMALL_LOG_FOLDS = 5_000, 3
"""Two folds are quickest, but would leave a small log too few rows to train on."""
LEAST_SUBJECTS = 5
"""So that every fold has subjects on both sides."""
LEAST_PRESENT = 1e-3
"""A view that is hardly ever present has no measurable mark; this only keeps the division finite."""
STRONGEST_MARK = 1.8
"""In total standard deviations, of which a noiseless mark has 2. This is about 4 of the noise's."""
NOISELESS = 1e-3
"""The share of the reward's spread below which the state fixes it, and noise has to be simulated."""
CHANCE_SES, HARMLESS_BIAS = 3, 0.1
"""An estimator fails only beyond so many Monte Carlo errors, and a bias beyond this share of the effect."""


@dataclass(frozen=True, eq=False)
class PlantingGround:
    """What is taken from the user's log."""

    log: FollowedLog
    chance: Floats
    mean_reward: Floats
    noise: Floats
    marks: tuple[float, float]
    """How far the action moves the outcome and the proxy, in standard deviations."""

    @classmethod
    def build(cls, log: FollowedLog, settings: RehearsalSettings) -> "PlantingGround":
        features = choose_features(log)
        design = StateEncoder.fit(features.state, log.state).design(log.state)
        marks = []
        for view in features.views:
            white = whiten(residuals(design, view.features(log)))
            present = max((white != 0).any(axis=0).mean(), LEAST_PRESENT)
            seen = association(log, design, white, design[:1])[1] / np.sqrt(present)
            # Through a noisy record the mark looks smaller, and the total spread holds the mark itself.
            measured = min(seen / (1 - settings.miss_rate - settings.false_rate), STRONGEST_MARK)
            marks.append(
                measured / np.sqrt(1 - measured**2 / 4) if settings.trace == "auto" else settings.trace
            )
        live = log.select_rows(~log.terminal)
        if len(np.unique(live.subject)) < LEAST_SUBJECTS or not 0 < np.mean(recorded(live) > 0) < 1:
            raise InputError("A rehearsal needs five subjects whose steps go on, some treated and some not.")
        design = design[:, ~log.terminal]
        matrix, treated = FeatureMatrix(design), one_hot((recorded(live) > 0) * 1, 2)
        chance = Logistic().fit(matrix, treated, np.ones(len(live))).predict(matrix)[1]
        noise = residuals(design, rewards(live)[None])[0]
        mean_reward = rewards(live) - noise
        if noise.std() <= NOISELESS * rewards(live).std() + NO_SPREAD:
            noise = np.random.default_rng(settings.seed).normal(0, rewards(live).std() or 1.0, len(live))
        return cls(live, chance, mean_reward, noise, (float(marks[0]), float(marks[1])))

    def plant(self, effect: float, rates: Floats, rng: np.random.Generator) -> FollowedLog:
        log, n_rows = self.log, len(self.log)
        action = (rng.random(n_rows) < self.chance) * 1
        proxies = log.proxies
        if uses_proxies(log):
            planted = self.marks[1] * action + rng.normal(size=n_rows)
            proxies = pd.DataFrame(
                {"planted proxy": np.where(log.proxies.notna().any(axis=1), planted, np.nan)}
            )
        first = rng.normal(size=len(log.initial_state))
        mark = self.marks[0] * (action - 0.5) + rng.normal(size=n_rows)
        before = np.where(np.diff(log.episode, prepend=-1) != 0, first[log.episode], np.roll(mark, 1))
        return replace(
            log,
            state=log.state.assign(**{MARK: before}),
            next_state=log.next_state.assign(**{MARK: mark}),
            initial_state=log.initial_state.assign(**{MARK: first}),
            action=(rng.random(n_rows) < rates[action, 1]) * 1,
            action_labels=(0, 1),
            actions_ordered=True,
            reward=self.mean_reward + effect * action + rng.permutation(self.noise),
            proxies=proxies,
            validated_action=np.full(n_rows, -1),
            measured=log.measured.iloc[:, :0],
            incomplete=None,
            second_record=None,
            propensity=None,
            # The log's own columns carry the real action's marks, and not the planted one's.
            record_derived=tuple(log.state.columns),
        )


def rehearse(
    log: Transitions, gamma: float, settings: RehearsalSettings | None = None, horizon: int | None = None
) -> Rehearsal:
    if horizon or log.horizon:
        raise InputError(
            "It plants an effect on a reward that goes on for ever, so it says nothing about a question "
            "with a horizon, an outcome or one decision."
        )
    settings = settings or RehearsalSettings()
    ground, rates = (
        PlantingGround.build(follow(replace(log, is_time_zero=None), None), settings),
        rate_matrix(2, settings.miss_rate, settings.false_rate),
    )
    count = settings.replications
    count = int(np.clip(ROW_BUDGET // len(log), 2, MOST_REPLICATIONS)) if count == "auto" else count
    effect, n_folds = (
        settings.effect * float(ground.noise.std()),
        SMALL_LOG_FOLDS if len(log) < SMALL_LOG else 2,
    )
    asked = {"policies": {"always": 1, "never": 0}, "gamma": gamma, "estimators": REHEARSED, "level": LEVEL}
    question, estimand = (
        checked(Question, asked | {"error_rates": rates.tolist(), "errors": "random"}),
        Estimand(gamma),
    )
    rows = []
    for scenario, planted in (("effect", effect), ("null", 0.0)):
        runs = []
        for replication in range(count):
            rng = np.random.default_rng([settings.seed, replication, scenario == "null"])
            simulated = ground.plant(planted, rates, rng)
            folds = assign_folds(simulated, n_folds, 1, replication)
            runs.append(_contrasts(simulated, question, ModelSettings(seed=replication), folds))
        for estimator, results in pd.concat(runs).groupby("estimator", sort=False):
            figures = _summarise(results, estimand.total(planted), estimand.total(effect))
            rows.append({"scenario": scenario, "estimator": estimator, **figures})
    proxy = f" and a proxy by {ground.marks[1]:.2f}" if uses_proxies(log) else ""
    source = "as in the log" if settings.trace == "auto" else "as set"
    description = (
        f"Simulated on the log's own continuing steps, {count} times per scenario with "
        f"{n_folds} folds. A planted treatment raises the reward by {effect:.3g} a step ({settings.effect:g} "
        f"sd of its noise), or by nothing in the null. It moves the next state by {ground.marks[0]:.2f} "
        f"sd{proxy}, {source}. The record misses {settings.miss_rate:.0%} of treatments and invents one in "
        f"{settings.false_rate:.0%} of other steps; corrected is told these rates. Every assumption holds "
        "and no episode ends, so success here is necessary for trust and not sufficient."
    )
    return Rehearsal(pd.DataFrame(rows), description)


def _contrasts(log: FollowedLog, question: Question, settings: ModelSettings, folds: Ints) -> pd.DataFrame:
    """Those of `evaluate`, with their verdicts, and none of its other tables."""
    task = Task.from_log(log, question, settings)
    measurement = measure(task, Survey.of(log, settings))
    fits = cross_fit(task, measurement, folds, Extras())
    estimates = estimate_each(task, measurement, [fit.policies for fit in fits])
    verdicts = diagnose(task, measurement, fits, estimates, diagnose_log(task, measurement, fits))[0]
    tables = ResultTables(verdicts, question)
    return tables.contrasts(tables.asked_for(estimates))


def _summarise(results: pd.DataFrame, truth: float, effect: float) -> dict[str, object]:
    """To recover the truth is to be unbiased and to cover it, with margins smaller than the effect."""
    errors, count = results["difference"] - truth, len(results)
    covered = (results["lower"] <= truth) & (truth <= results["upper"])
    supported = results["verdict"] == "supported"
    bias, bias_se = float(errors.mean()), float(max(errors.std(), results["se"].median()) / np.sqrt(count))
    coverage, variance = float(covered.mean()), LEVEL * (1 - LEVEL)
    allowed = CHANCE_SES * np.sqrt(variance / count) + 0.5 / count  # with a continuity correction
    sharp = (results["upper"] - results["lower"]).median() < 2 * effect
    return {
        "truth": truth,
        "mean": truth + bias,
        "bias": bias,
        "bias_se": bias_se,
        "rmse": float(np.sqrt((errors**2).mean())),
        "coverage": coverage,
        "coverage_se": float(np.sqrt(max(coverage * (1 - coverage), variance) / count)),
        "detected": float(((results["lower"] > 0) | (results["upper"] < 0)).mean()),
        "supported": float(supported.mean()),
        "confidently_wrong": float((supported & ~covered).mean()),
        "replications": count,
        "recovers": bool(
            abs(bias) <= max(CHANCE_SES * bias_se, HARMLESS_BIAS * effect)
            and coverage >= LEVEL - allowed
            and sharp
        ),
    }
