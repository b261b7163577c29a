"""Judge the estimators without ground truth: plant a truth on the user's own states (ours).

The states, their sequence, the sample size and who tends to be treated stay as logged. The true action,
the record, the reward and the action's marks are simulated. The planted action moves only the reward and
columns that nothing depends on, so always against never treating is worth exactly effect / (1 − γ).
"""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from unseen.arrays import Floats
from unseen.errors import InputError
from unseen.evaluation.api import evaluate
from unseen.evaluation.checks.identification import association
from unseen.evaluation.checks.independence import whiten
from unseen.evaluation.encoding import Encoder
from unseen.evaluation.form import choose_form, residuals
from unseen.evaluation.regression import Block, fit_softmax, one_hot
from unseen.evaluation.results import Rehearsal
from unseen.evaluation.sensitivity import rate_matrix
from unseen.evaluation.settings import RehearsalSettings
from unseen.evaluation.views import recorded, rewards, uses_proxies
from unseen.transitions import Transitions

ESTIMATORS = ("lure", "posterior", "corrected", "drl")
MARK = "planted mark"
_ROW_BUDGET = 80_000


@dataclass(frozen=True, eq=False)
class Stage:
    """What is taken from the user's log."""

    log: Transitions
    chance: Floats
    mean_reward: Floats
    noise: Floats
    marks: tuple[float, float]
    """How far the action moves the outcome and the proxy, in standard deviations."""

    @classmethod
    def build(cls, log: Transitions, settings: RehearsalSettings) -> "Stage":
        form = choose_form(log)
        design = Encoder.fit(form.state, log.state).design(log.state)
        marks = []
        for view in form.views:
            white = whiten(residuals(design, view.features(log)))
            present = max((white != 0).any(axis=0).mean(), 1e-3)
            seen = association(log, design, white, design[:1])[1] / np.sqrt(present)
            # Through a noisy record the mark looks smaller, and the total spread holds the mark itself.
            measured = min(seen / (1 - settings.miss_rate - settings.false_rate), 1.8)
            marks.append(
                measured / np.sqrt(1 - measured**2 / 4) if settings.trace == "auto" else settings.trace
            )
        live = log.select_rows(~log.terminal)
        if len(np.unique(live.subject)) < 5 or not 0 < np.mean(recorded(live) > 0) < 1:
            raise InputError("A rehearsal needs five subjects whose steps go on, some treated and some not.")
        design = design[:, ~log.terminal]
        chance = fit_softmax(Block(design), one_hot((recorded(live) > 0) * 1, 2)[None]).fitted[0][0, 1]
        noise = residuals(design, rewards(live)[None])[0]
        mean_reward = rewards(live) - noise
        if (
            noise.std() <= 1e-3 * rewards(live).std() + 1e-12
        ):  # a reward that the state fixes has none to lend
            noise = np.random.default_rng(settings.seed).normal(0, rewards(live).std() or 1.0, len(live))
        return cls(live, chance, mean_reward, noise, (float(marks[0]), float(marks[1])))

    def plant(self, effect: float, rates: Floats, rng: np.random.Generator) -> Transitions:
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
            record_derived=tuple(
                log.state.columns
            ),  # they carry the real action's marks, not the planted one's
        )


def rehearse(log: Transitions, gamma: float, settings: RehearsalSettings | None = None) -> Rehearsal:
    settings = settings or RehearsalSettings()
    stage, rates = Stage.build(log, settings), rate_matrix(2, settings.miss_rate, settings.false_rate)
    count = settings.replications
    count = int(np.clip(_ROW_BUDGET // len(log), 2, 12)) if count == "auto" else count
    effect, n_folds = settings.effect * float(stage.noise.std()), 3 if len(log) < 5_000 else 2
    rows = []
    for scenario, planted in (("effect", effect), ("null", 0.0)):
        runs = []
        for replication in range(count):
            rng = np.random.default_rng([settings.seed, replication, scenario == "null"])
            simulated, policies = stage.plant(planted, rates, rng), {"always": 1, "never": 0}
            result = evaluate(
                simulated, policies, gamma, ESTIMATORS, n_folds, replication, rates, n_repeats=1
            )
            runs.append(result.contrasts)
        for estimator, results in pd.concat(runs).groupby("estimator", sort=False):
            figures = _summarise(results, planted / (1 - gamma), effect / (1 - gamma))
            rows.append({"scenario": scenario, "estimator": estimator, **figures})
    proxy = f" and a proxy by {stage.marks[1]:.2f}" if uses_proxies(log) else ""
    source = "as in the log" if settings.trace == "auto" else "as set"
    description = (
        f"Simulated on the log's own {len(stage.log):,} continuing steps, {count} times per scenario with "
        f"{n_folds} folds. A planted treatment raises the reward by {effect:.3g} a step "
        f"({settings.effect:g} sd "
        f"of its noise), or by nothing in the null. It moves the next state by {stage.marks[0]:.2f} "
        f"sd{proxy}, "
        f"{source}. The record misses {settings.miss_rate:.0%} of treatments and invents one in "
        f"{settings.false_rate:.0%} of other steps; corrected is told these rates. Every assumption holds "
        "and "
        "no episode ends, so success here is necessary for trust and not sufficient."
    )
    return Rehearsal(pd.DataFrame(rows), description)


def _summarise(results: pd.DataFrame, truth: float, effect: float) -> dict[str, object]:
    """To recover the truth is to be unbiased and to cover it, with margins smaller than the effect."""
    errors, count = results["difference"] - truth, len(results)
    covered = (results["lower"] <= truth) & (truth <= results["upper"])
    supported = results["verdict"] == "supported"
    bias, bias_se = float(errors.mean()), float(max(errors.std(), results["se"].median()) / np.sqrt(count))
    coverage, allowed = float(covered.mean()), 3 * np.sqrt(0.05 * 0.95 / count) + 0.5 / count
    sharp = (results["upper"] - results["lower"]).median() < 2 * effect
    return {
        "truth": truth,
        "mean": truth + bias,
        "bias": bias,
        "bias_se": bias_se,
        "rmse": float(np.sqrt((errors**2).mean())),
        "coverage": coverage,
        "coverage_se": float(np.sqrt(max(coverage * (1 - coverage), 0.05 * 0.95) / count)),
        "detected": float(((results["lower"] > 0) | (results["upper"] < 0)).mean()),
        "supported": float(supported.mean()),
        "confidently_wrong": float((supported & ~covered).mean()),
        "replications": count,
        "recovers": bool(
            abs(bias) <= max(3 * bias_se, 0.1 * effect) and coverage >= 0.95 - allowed and sharp
        ),
    }
