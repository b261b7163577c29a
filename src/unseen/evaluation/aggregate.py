"""Pool the folds into estimates, contrasts, diagnostics and verdicts."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np
import pandas as pd

from unseen.arrays import Floats
from unseen.evaluation.checks import stability
from unseen.evaluation.checks.overlap import pool_overlap
from unseen.evaluation.checks.rates import rate_checks
from unseen.evaluation.checks.verdict import ALL_CORRECTING, Check, check_table, verdict
from unseen.evaluation.inference import Estimate, Pool
from unseen.evaluation.question import Plan
from unseen.evaluation.results import LEARNED_SINGLE, TYPE_KNOWN, USABLE, USUAL_CARE, Evaluation, TypeResults
from unseen.evaluation.scorer import Score
from unseen.evaluation.scoring import FoldScores, needs_em
from unseen.evaluation.settings import HIDDEN_ACTION, NAIVE, Question
from unseen.evaluation.survey import Survey
from unseen.evaluation.views import uses_proxies
from unseen.transitions import Transitions

Estimates = dict[tuple[str, str], Estimate]
"""By policy and estimator."""

_INTERVAL = ["se", "lower", "upper", "verdict", "reason"]
_FOLD_COLUMNS = [
    "repeat",
    "fold",
    "converged",
    "iterations",
    "start_agreement",
    "fold_agreement",
    "error_rate",
]


@dataclass(frozen=True)
class _Tables:
    """Rows with intervals and verdicts."""

    checks: Sequence[Check]
    question: Question

    def _row(self, estimate: Estimate, name: str, estimator: str, *policies: str) -> dict[str, object]:
        status, reason = verdict(self.checks, estimator, policies)
        numbers = estimate.summary(self.question.level, name)
        return {"policy": policies[0], "estimator": estimator, **numbers, "verdict": status, "reason": reason}

    def values(self, estimates: Estimates) -> pd.DataFrame:
        rows = [self._row(estimate, "value", by, policy) for (policy, by), estimate in estimates.items()]
        return pd.DataFrame(rows, columns=["policy", "estimator", "value", *_INTERVAL])

    def differences(self, pairs: Iterable[tuple[str, str, str, Estimate]]) -> pd.DataFrame:
        rows = [self._row(gap, "difference", by, a, b) | {"versus": b} for a, b, by, gap in pairs]
        return pd.DataFrame(rows, columns=["policy", "versus", "estimator", "difference", *_INTERVAL])

    def contrasts(self, estimates: Estimates) -> pd.DataFrame:
        return self.differences(
            (a, b, by, estimates[a, by] - estimates[b, by])
            for a, b in combinations(self.question.policies, 2)
            for by in dict.fromkeys(self.question.estimators)
            if (a, by) in estimates and (b, by) in estimates
        )


class _Pooled:
    """All repeats of all folds."""

    def __init__(self, log: Transitions, scores: Sequence[Sequence[FoldScores]], plan: Plan) -> None:
        self._scores, self._rates = scores, plan.rates
        self._pools = [Pool(log, [f.held_out for f in folds], [f.shares for f in folds]) for folds in scores]

    def __call__(
        self, pick: Callable[[FoldScores], Sequence[Score]], latent_type: int | None = None
    ) -> Estimates:
        return {
            (score.policy, score.estimator): Estimate.average(
                [
                    pool.estimate([pick(fold)[i] for fold in folds], self._rates, latent_type)
                    for pool, folds in zip(self._pools, self._scores, strict=True)
                ]
            )
            for i, score in enumerate(pick(self._scores[0][0]))
            if latent_type is None or score.estimator not in NAIVE
        }


def aggregate(
    log: Transitions,
    survey: Survey,
    scores: Sequence[Sequence[FoldScores]],
    question: Question,
    plan: Plan | None = None,
) -> Evaluation:
    """``scores[repeat][fold]`` must cover every subject once in each repeat."""
    plan = plan or Plan.make(log, question, survey.n_types)
    pooled = _Pooled(log, scores, plan)
    computed = pooled(lambda fold: fold.scores)
    (usual_care,) = pooled(lambda fold: [fold.usual_care]).values()
    indexed = [(repeat, i, fold) for repeat, folds in enumerate(scores) for i, fold in enumerate(folds)]
    folds = pd.DataFrame(
        [{"repeat": r, "fold": i, **f.em} for r, i, f in indexed if f.em], columns=_FOLD_COLUMNS
    )
    folds = folds.astype({"converged": bool, "iterations": int})
    paths = [(r, i, step + 1, value) for r, i, fold in indexed for step, value in enumerate(fold.path)]
    overlap, checks = _overlap(log, [fold for _, _, fold in indexed])
    overlap = overlap[overlap["estimator"].isin(question.estimators)].reset_index(drop=True)
    checks += [*survey.checks, *_estimate_checks(log, computed, question.gamma)]
    if len(folds):
        checks += stability.stability_checks(folds, ALL_CORRECTING if survey.n_types > 1 else HIDDEN_ACTION)
    if scores[0][0].used_learners:
        checks.append(stability.learner_check())
    if plan.rates is not None:
        checks += rate_checks(log, survey.form, plan.rates)

    tables, estimates = _Tables(checks, question), _asked_for(computed, question)
    asked = set(question.estimators)
    shown = [c for c in checks if asked & set(c.estimators) or c in survey.checks]
    influence: dict[str, Floats] = {
        by: np.array([e.influence for (_, name), e in estimates.items() if name == by])
        for by in question.estimators
    }
    return Evaluation(
        estimates=tables.values(estimates),
        contrasts=tables.contrasts(estimates),
        error_rates=_matrix(log, survey.error_rates),
        diagnostics=check_table(shown),
        usual_care=pd.DataFrame([usual_care.summary(question.level)]),
        versus_usual_care=tables.differences(
            (policy, USUAL_CARE, by, estimate - usual_care) for (policy, by), estimate in estimates.items()
        ),
        overlap=overlap,
        convergence=pd.DataFrame(paths, columns=["repeat", "fold", "iteration", "log_likelihood"]),
        folds=folds,
        corrected_rates=pd.DataFrame() if plan.rates is None else _matrix(log, plan.rates.matrix),
        types=_type_results(log, survey, scores, plan, pooled, tables, computed),
        gamma=question.gamma,
        level=question.level,
        higher_is_better=question.higher_is_better,
        route="proxy" if uses_proxies(log) else "next state",
        action_labels=tuple(map(str, log.action_labels)),
        counts={
            "subjects": log.n_subjects,
            "episodes": len(log.initial_state),
            "transitions": len(log),
            "terminal": int(log.terminal.sum()),
            "validated": int((log.validated_action >= 0).sum()),
            "folds": len(scores[0]),
            "repeats": len(scores),
        },
        notes=(*plan.notes, *_notes(survey, question, plan), *_bounded_notes(overlap)),
        influence=influence,
    )


def _asked_for(estimates: Estimates, question: Question) -> Estimates:
    keys = ((policy, by) for policy in question.policies for by in question.estimators)
    return {key: estimates[key] for key in keys if key in estimates}


def _matrix(log: Transitions, rates: Floats) -> pd.DataFrame:
    labels = list(log.action_labels)
    return pd.DataFrame(rates, index=pd.Index(labels, name="true"), columns=pd.Index(labels, name="recorded"))


def _estimate_checks(log: Transitions, estimates: Estimates, gamma: float) -> list[Check]:
    checks = []
    for (policy, by), estimate in estimates.items():
        if by not in NAIVE:
            checks.append(stability.range_check(log, policy, by, estimate, gamma))
        if by == "posterior":
            checks.append(stability.model_check(policy, estimate, estimates[policy, "lure"]))
        if by not in NAIVE and len(estimate.repeats) > 1:
            checks.append(stability.split_check(policy, by, estimate))
    return checks


def _overlap(log: Transitions, folds: Sequence[FoldScores]) -> tuple[pd.DataFrame, list[Check]]:
    rows, checks = [], []
    for parts in zip(*(fold.overlaps for fold in folds), strict=True):
        figures, found = pool_overlap(log, [fold.held_out for fold in folds], parts)
        rows += [{"policy": parts[0].policy, "estimator": by, **figures} for by in parts[0].estimators]
        checks += found
    return pd.DataFrame(rows) if rows else pd.DataFrame(
        columns=["policy", "estimator", "bounded_rows"]
    ), checks


def _type_results(
    log: Transitions,
    survey: Survey,
    scores: Sequence[Sequence[FoldScores]],
    plan: Plan,
    pooled: _Pooled,
    tables: _Tables,
    overall: Estimates,
) -> TypeResults:
    if survey.n_types == 1:
        return survey.types
    question = tables.question
    by_type = [_asked_for(pooled(lambda fold: fold.scores, i), question) for i in range(survey.n_types)]

    def stack(table: Callable[[Estimates], pd.DataFrame]) -> pd.DataFrame:
        whole = pd.concat(
            [table(estimates).assign(type=i) for i, estimates in enumerate(by_type)], ignore_index=True
        )
        return whole[["type", *whole.columns[:-1]]]

    results = replace(survey.types, estimates=stack(tables.values), contrasts=stack(tables.contrasts))
    if not (learned := pooled(lambda fold: fold.personalised)):
        return results
    # Learned policies have no lure beside them, so they inherit every doubt about EM's model.
    doubts = [replace(c, policy="") for c in tables.checks if c.measure.startswith("distance from lure")]
    tables = _Tables([*tables.checks, *doubts], question)
    singles = {name: overall[name, "posterior"] for name, rules in plan.rules.items() if len(rules) == 1}
    trusted = {n: e for n, e in singles.items() if verdict(tables.checks, "posterior", [n])[0] != "violated"}
    trusted[LEARNED_SINGLE] = learned[LEARNED_SINGLE, "posterior"]
    best = max(trusted, key=lambda name: trusted[name].value * (1 if question.higher_is_better else -1))
    gains = (
        (name, best, "posterior", learned[name, "posterior"] - trusted[best]) for name in (TYPE_KNOWN, USABLE)
    )
    taken = np.sum(
        [f.learned_actions for folds in scores for f in folds if f.learned_actions is not None], axis=0
    )
    actions = [
        (i, str(label), count / max(row.sum(), 1e-12))
        for i, row in enumerate(taken)
        for label, count in zip(log.action_labels, row, strict=True)
    ]
    return replace(
        results,
        personalised=tables.values(learned),
        gains=tables.differences(gains),
        learned_actions=pd.DataFrame(actions, columns=["type", "action", "share"]),
    )


def _bounded_notes(overlap: pd.DataFrame) -> Iterable[str]:
    for policy, rows in overlap.groupby("policy", sort=False)["bounded_rows"].max().items():
        if rows >= 0.5:
            yield (
                f"For '{policy}', about {rows:,.0f} row(s) had a behaviour probability too small to "
                "estimate, "
                "so their weights use the smallest one that can be: ten rows' worth, or 0.02 if less."
            )


def _notes(survey: Survey, question: Question, plan: Plan) -> Iterable[str]:
    for name in survey.form.record_copies:
        yield f"State column '{name}' gives the record away, so it is no evidence of the action."
    if survey.em_subjects is not None and needs_em(survey, question):
        yield (
            f"EM was fitted on {survey.em_subjects.sum():,} random subjects of {len(survey.em_subjects):,}, "
            "which the intervals allow for. Q and the estimates use all. Raise max_rows to lend EM more."
        )
    if survey.form.state_errors:
        yield "The error rates depend on the state; the matrix shown is their average."
    if plan.given is not None and "sis" in question.estimators:
        yield "sis follows the logged episodes, so it starts from their initial states, not the given ones."
    if plan.given is not None and survey.n_types > 1 and question.personalise:
        yield "No personalised policy is valued from given initial states: its warm-up needs logged steps."
    if any(len(rules) > 1 for rules in plan.rules.values()) and set(question.estimators) & set(NAIVE):
        yield "The estimators that trust the record know no types, so they skip policies that read the type."
