"""The main analysis: each policy's value, the contrasts, and the evidence on whether to believe them."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np
import pandas as pd

from unseen.arrays import Ints
from unseen.evaluation import strength
from unseen.evaluation.actions.pilot import Pilot, PilotMixture, fit_pilot_mixture, run_pilot
from unseen.evaluation.analyses.balance import balance_table, policy_balance_table
from unseen.evaluation.analyses.column_strength import benchmark_table
from unseen.evaluation.analyses.confounding import confounding_table
from unseen.evaluation.analyses.curves import describe_horizon
from unseen.evaluation.analyses.held_out import Contrast, HeldOut
from unseen.evaluation.analyses.learners import calibration_table, learner_table
from unseen.evaluation.analyses.notes import notes
from unseen.evaluation.analyses.options import unused_type_start
from unseen.evaluation.analyses.personalise import score_personalised
from unseen.evaluation.analyses.record import describe_record
from unseen.evaluation.analyses.tables import ResultTables
from unseen.evaluation.checks.verdict import Verdicts, diagnostics_table
from unseen.evaluation.conclusions import Conclusions, Estimates, conclude, pool_estimates
from unseen.evaluation.crossfit import cross_fit
from unseen.evaluation.followed import cut_short, follow
from unseen.evaluation.inference.estimate import Estimate
from unseen.evaluation.inference.pooling import Pool
from unseen.evaluation.inference.scores import FoldScores
from unseen.evaluation.logs import uses_proxies
from unseen.evaluation.numerics import NO_SPREAD
from unseen.evaluation.results import (
    LEARNED_SINGLE,
    TYPE_KNOWN,
    USABLE,
    USUAL_CARE,
    Evaluation,
    TypeResults,
    on_first_read,
)
from unseen.evaluation.settings import ModelSettings, Question
from unseen.evaluation.task import EvaluationTask
from unseen.transitions import Transitions

_EM_COLUMNS = ["repeat", "fold", "converged", "iterations", "start_agreement", "fold_agreement", "error_rate"]

score_folds = partial(cross_fit, learn=score_personalised, keep_rows=True)
"""The fold loop, with all that `summarise` reports."""


def estimate_values(
    log: Transitions,
    question: Question,
    settings: ModelSettings,
    assignments: Ints,
    type_start: pd.DataFrame | None = None,
) -> Evaluation:
    """The workflow's stages from `survey` to `aggregate`, in one process."""
    log = follow(log, question.horizon)
    task = EvaluationTask.make(log, question, settings)  # refuses a bad question before anything is fitted
    pilot = run_pilot(log, settings, type_start, question.estimators)
    task = task.after(log, pilot)
    task = replace(task, notes=(*task.notes, *unused_type_start(type_start, task.n_types)))
    return summarise(log, task, pilot, score_folds(log, task, pilot, assignments))


def summarise(
    log: Transitions, task: EvaluationTask, pilot: Pilot, scores: Sequence[Sequence[FoldScores]]
) -> Evaluation:
    found, question = conclude(log, task, pilot, scores), task.question
    tables = ResultTables(found.verdicts, question, task.is_risk)
    estimates = tables.asked_for(found.estimates)
    pool, n_horizons = Pool(log, scores), len(task.earlier_horizons) + 1
    usual_care = [
        pool.estimate([[f.usual_care[i] for f in folds] for folds in scores]) for i in range(n_horizons)
    ]
    shown = [row for row in found.overlap if row["estimator"] in question.estimators]
    overlap = pd.DataFrame(shown, columns=None if shown else ["policy", "estimator", "bounded_rows"])
    em_folds, convergence = _em_tables(scores)
    mixture = cache(lambda: pilot.mixture or fit_pilot_mixture(log, pilot.features, task.settings))
    record = describe_record(log, task, pilot, lambda: mixture().error_rates)
    if task.needs_pilot_em:
        diagnostics = _diagnostics(
            found.verdicts, question, mixture() if record["rates_source"] == "EM" else None
        )
        types = _type_results(log, task, pilot.types(log, task.settings), scores, found)
    elif record["rates_source"] == "EM":
        # No estimate needed EM, so it runs only for one who reads what it finds.
        own = _diagnostics(found.verdicts, question, None)
        diagnostics = own if len(own) else on_first_read(lambda: diagnostics_table(mixture().checks))
        types = on_first_read(lambda: mixture().types)
    else:
        diagnostics, types = _diagnostics(found.verdicts, question, None), pilot.types(log, task.settings)
    contrasts = tables.contrasts(estimates)
    versus_usual_care = tables.differences(
        (policy, USUAL_CARE, name, estimate, usual_care[-1]) for (policy, name), estimate in estimates.items()
    )
    return Evaluation(
        estimates=tables.values(estimates),
        contrasts=contrasts,
        **_from_rows(log, task, pilot, scores, contrasts, versus_usual_care),
        **record,
        **describe_horizon(log, task, scores, tables, estimates, usual_care),
        following_usual_care=tuple(task.shifts),
        learners=learner_table(scores),
        calibration=calibration_table(log, scores),
        diagnostics=diagnostics,
        usual_care=pd.DataFrame([tables.numbers(usual_care[-1])]),
        versus_usual_care=versus_usual_care,
        overlap=overlap,
        convergence=convergence,
        folds=em_folds,
        types=types,
        gamma=task.estimand.gamma,
        level=question.level,
        higher_is_better=question.higher_is_better,
        route="proxy" if uses_proxies(log) or task.has_two_views else "next state",
        action_labels=tuple(map(str, log.action_labels)),
        counts={
            "subjects": log.n_subjects,
            "episodes": len(log.initial_state),
            "transitions": len(log),
            "terminal": int((log.terminal & ~cut_short(log)).sum()),
            "validated": int((log.validated_action >= 0).sum()),
            "folds": len(scores[0]),
            "repeats": len(scores),
        },
        notes=tuple(notes(task, pilot, overlap)),
        influence={
            name: np.array([estimate.influence for (_, by), estimate in estimates.items() if by == name])
            for name in question.estimators
        },
    )


def _from_rows(
    log: Transitions,
    task: EvaluationTask,
    pilot: Pilot,
    scores: Sequence[Sequence[FoldScores]],
    contrasts: pd.DataFrame,
    versus_usual_care: pd.DataFrame,
) -> dict[str, Any]:
    """The fields of `Evaluation` on confounding and balance, each worked out when it is first read."""
    held_out, features = HeldOut.gather(log, task, scores), task.features(pilot).state
    table = pd.concat([contrasts, versus_usual_care][contrasts.empty :], ignore_index=True)
    keys = [
        Contrast(row["policy"], row["versus"] if i < len(contrasts) else None, row["estimator"])
        for i, row in enumerate(table.to_dict("records"))
    ]
    standing = {i: key for i, key in enumerate(keys) if table["verdict"][i] != "violated"}
    benchmarks = cache(lambda: benchmark_table(held_out, features, standing))
    t = strength.quantile(task.question.level, log.n_subjects)
    return {
        "confounding": on_first_read(lambda: confounding_table(held_out, keys, table, benchmarks(), t)),
        "confounding_benchmarks": on_first_read(lambda: benchmarks().reset_index(drop=True)),
        "balance": on_first_read(lambda: balance_table(held_out)),
        "policy_balance": on_first_read(lambda: policy_balance_table(held_out)),
    }


def _em_tables(scores: Sequence[Sequence[FoldScores]]) -> tuple[pd.DataFrame, pd.DataFrame]:
    """How EM went in each fold, and its paths."""
    fits = [(r, i, fold.em) for r, folds in enumerate(scores) for i, fold in enumerate(folds) if fold.em]
    rows = [{"repeat": r, "fold": i, **em.figures} for r, i, em in fits]
    paths = [(r, i, step, value) for r, i, em in fits for step, value in enumerate(em.path, start=1)]
    return (
        pd.DataFrame(rows, columns=_EM_COLUMNS).astype({"converged": bool, "iterations": int}),
        pd.DataFrame(paths, columns=["repeat", "fold", "iteration", "log_likelihood"]),
    )


def _diagnostics(verdicts: Verdicts, question: Question, mixture: PilotMixture | None) -> pd.DataFrame:
    """The checks that bind an estimator that was asked for, and those of EM if its error rates are shown."""
    asked, of_pilot = set(question.estimators), {check.id for check in mixture.checks} if mixture else set()
    return diagnostics_table(c for c in verdicts.checks if asked & set(c.estimators) or c.id in of_pilot)


def _type_results(
    log: Transitions,
    task: EvaluationTask,
    described: TypeResults,
    scores: Sequence[Sequence[FoldScores]],
    found: Conclusions,
) -> TypeResults:
    if task.n_types == 1:
        return described
    tables = ResultTables(found.verdicts, task.question, task.is_risk)
    by_type = [
        tables.asked_for(pool_estimates(log, task, scores, lambda fold: fold.policies, i))
        for i in range(task.n_types)
    ]

    def stacked(table: Callable[[Estimates], pd.DataFrame]) -> pd.DataFrame:
        whole = pd.concat([table(own).assign(type=i) for i, own in enumerate(by_type)], ignore_index=True)
        return whole[["type", *whole.columns[:-1]]]

    results = replace(described, estimates=stacked(tables.values), contrasts=stacked(tables.contrasts))
    if not found.learned:
        return results
    # Learned policies have no lure beside them, so they inherit every doubt about EM's model.
    tables = replace(tables, verdicts=found.verdicts.inheriting("stability.against_lure"))
    best, single = _best_single_policy(task, found, tables.verdicts)
    gains = (
        (name, best, "posterior", found.learned[name, "posterior"], single) for name in (TYPE_KNOWN, USABLE)
    )
    taken = np.sum([fold.learned.actions for folds in scores for fold in folds if fold.learned], axis=0)
    actions = [
        (i, str(label), count / max(row.sum(), NO_SPREAD))
        for i, row in enumerate(taken)
        for label, count in zip(log.action_labels, row, strict=True)
    ]
    return replace(
        results,
        personalised=tables.values(found.learned),
        gains=tables.differences(gains),
        learned_actions=pd.DataFrame(actions, columns=["type", "action", "share"]),
    )


def _best_single_policy(task: EvaluationTask, found: Conclusions, verdicts: Verdicts) -> tuple[str, Estimate]:
    """Among the user's policies that are blind to the type and not violated, and the one learned so."""
    rivals = {
        name: found.estimates[name, "posterior"]
        for name in task.rules
        if not task.reads_type(name) and verdicts.of("posterior", name).verdict != "violated"
    }
    rivals[LEARNED_SINGLE] = found.learned[LEARNED_SINGLE, "posterior"]
    sign = 1 if task.question.higher_is_better else -1
    return max(rivals.items(), key=lambda rival: sign * rival[1].value)
