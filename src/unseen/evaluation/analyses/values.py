"""The main analysis: each policy's value, the contrasts, and the evidence on whether to believe them."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np
import pandas as pd

from unseen.evaluation.analyses.balance import balance_table, policy_balance_table
from unseen.evaluation.analyses.column_strength import benchmark_table
from unseen.evaluation.analyses.confounding import confounding_table
from unseen.evaluation.analyses.fit_tables import (
    calibration_table,
    describe_record,
    em_tables,
    learner_table,
    out_of_fold,
)
from unseen.evaluation.analyses.held_out import Contrast, HeldOut
from unseen.evaluation.analyses.history_tables import history_tables
from unseen.evaluation.analyses.notes import notes
from unseen.evaluation.analyses.personalise import learned_actions, predict_personalised
from unseen.evaluation.analyses.strategies import strategy_fields
from unseen.evaluation.analyses.subgroups import subgroup_table
from unseen.evaluation.analyses.tables import ResultTables, table_of
from unseen.evaluation.crossfit import CrossFit, Extras
from unseen.evaluation.cumulative import cumulative_estimates
from unseen.evaluation.diagnostics.diagnose import diagnose, diagnose_log, mixture_checks
from unseen.evaluation.diagnostics.verdict import Verdicts, diagnostics_table
from unseen.evaluation.followed import FollowedLog, follow_up_table
from unseen.evaluation.inference import Estimate, Estimates, estimate_each, estimate_usual_care
from unseen.evaluation.logs import uses_proxies
from unseen.evaluation.measurement.models import Measurement
from unseen.evaluation.results import (
    CURVE_COLUMNS,
    LEARNED_SINGLE,
    TYPE_KNOWN,
    USABLE,
    USUAL_CARE,
    Evaluation,
    TypeResults,
)
from unseen.evaluation.settings import HIDDEN_ACTION, NAIVE
from unseen.evaluation.strength import quantile
from unseen.evaluation.task import Task

EXTRAS = Extras(usual_care=True, learn=predict_personalised)
"""All that `summarise` reports beside the policies."""


def summarise(
    task: Task, measurement: Measurement, fits: Sequence[CrossFit], more_notes: Iterable[str] = ()
) -> Evaluation:
    """Score the predictions, diagnose the estimates, and lay both out as tables."""
    log, question, survey = task.log, task.question, measurement.survey
    found = estimate_each(task, measurement, [fit.policies for fit in fits])
    cumulative = list(cumulative_estimates(task, measurement, fits))
    of_log = diagnose_log(task, measurement, fits)
    verdicts, weights = diagnose(task, measurement, fits, found, of_log, cumulative)

    tables = ResultTables(verdicts, question, task.is_risk)
    estimates, usual_care = tables.asked_for(found), estimate_usual_care(task, measurement, fits)
    contrasts = tables.contrasts(estimates)
    versus_usual_care = tables.differences(
        (policy, USUAL_CARE, name, own, usual_care) for (policy, name), own in estimates.items()
    )
    shown = [row for row in weights if row["estimator"] in question.estimators]
    overlap = pd.DataFrame(shown, columns=None if shown else ["policy", "estimator", "bounded_rows"])
    record, variance = describe_record(task, measurement), tables.variances(estimates, usual_care)
    t = quantile(question.level, usual_care.degrees_of_freedom)
    return Evaluation(
        estimates=tables.values(estimates),
        contrasts=contrasts,
        usual_care=pd.DataFrame([tables.numbers(usual_care)]),
        versus_usual_care=versus_usual_care,
        variance=variance,
        **_curves(task, measurement, fits, tables, estimates, usual_care),
        **history_tables(task, measurement.history(log), fits[0], tables, cumulative),
        **_confounding(task, measurement, fits, contrasts, versus_usual_care, t),
        **record,
        **em_tables(fits),
        diagnostics=_diagnostics(task, measurement, verdicts, record["rates_source"]),
        overlap=overlap,
        learners=learner_table(fits),
        calibration=calibration_table(log, fits[0]),
        out_of_fold=out_of_fold(task, fits),
        types=_type_results(task, measurement, fits, tables, found),
        following_usual_care=tuple(task.shifts),
        gamma=task.estimand.gamma,
        level=question.level,
        higher_is_better=question.higher_is_better,
        route="proxy" if uses_proxies(log) or survey.gives_lure_two_views(task.settings) else "next state",
        action_labels=tuple(map(str, log.action_labels)),
        counts=_counts(log, fits),
        degrees_of_freedom=usual_care.degrees_of_freedom,
        has_own_learners=task.learners.q is not None or task.learners.enter_em,
        outlasting=log.outlasting,
        **strategy_fields(task, fits[0]),
        subgroups=subgroup_table(task, measurement, fits, tables),
        notes=(*notes(task, measurement, fits, overlap, variance), *more_notes),
        influence={
            name: np.array([own.influence for (_, by), own in estimates.items() if by == name])
            for name in question.estimators
        },
    )


def _counts(log: FollowedLog, fits: Sequence[CrossFit]) -> dict[str, int]:
    counts = {
        "subjects": log.n_subjects,
        "episodes": log.n_episodes,
        "transitions": len(log),
        "terminal": int((log.terminal & ~log.cut_short).sum()),
        "validated": int((log.validated_action >= 0).sum()),
        "folds": len(fits[0].summaries),
        "repeats": len(fits),
    }
    return counts if log.cluster is None else counts | {"clusters": len(np.unique(log.cluster))}


def _curves(
    task: Task,
    measurement: Measurement,
    fits: Sequence[CrossFit],
    tables: ResultTables,
    estimates: Estimates,
    usual_care: Estimate,
) -> dict[str, Any]:
    """The fields of `Evaluation` under a horizon."""
    log, points = task.log, range(len(task.earlier_horizons))
    if log.horizon is None:
        return {}
    steps = [horizon - 1 for horizon in (*task.earlier_horizons, log.horizon)]
    asked = [[own for own in fit.policies if (own.policy, own.estimator) in estimates] for fit in fits]
    by_step = [*(estimate_each(task, measurement, asked, curve_point=i) for i in points), estimates]
    usual = [*(estimate_usual_care(task, measurement, fits, i) for i in points), usual_care]
    curve = [
        {"policy": policy, "estimator": name, "step": step, **tables.numbers(own[policy, name])}
        for policy, name in estimates
        for step, own in zip(steps, by_step, strict=True)
    ]
    return {
        "horizon": log.horizon,
        "has_outcome": log.outcome is not None,
        "is_risk": task.is_risk,
        "curve": table_of(curve, CURVE_COLUMNS),
        "usual_care_curve": pd.DataFrame(
            [{"step": step, **tables.numbers(own)} for step, own in zip(steps, usual, strict=True)]
        ),
        "follow_up": follow_up_table(log),
    }


def _confounding(
    task: Task,
    measurement: Measurement,
    fits: Sequence[CrossFit],
    contrasts: pd.DataFrame,
    versus_usual_care: pd.DataFrame,
    t: float,
) -> dict[str, Any]:
    """The fields of `Evaluation` on confounding and balance, each worked out when it is first read."""
    held_out = HeldOut.gather(task, measurement, fits)
    features = fits[0].summaries[0].features if task.log.history else measurement.survey.features
    table = pd.concat([contrasts, versus_usual_care][contrasts.empty :], ignore_index=True)
    keys = [
        Contrast(row["policy"], row["versus"] if i < len(contrasts) else None, row["estimator"])
        for i, row in enumerate(table.to_dict("records"))
    ]
    standing = {i: key for i, key in enumerate(keys) if table["verdict"][i] != "violated"}
    benchmarks = cache(lambda: benchmark_table(held_out, features, standing))
    return {
        "confounding": lambda: confounding_table(held_out, keys, table, benchmarks(), t),
        "confounding_benchmarks": lambda: benchmarks().reset_index(drop=True),
        "balance": lambda: balance_table(held_out),
        "policy_balance": lambda: policy_balance_table(held_out),
    }


def _diagnostics(task: Task, measurement: Measurement, verdicts: Verdicts, rates_source: str) -> pd.DataFrame:
    """The checks that bind an estimator that was asked for, and those of EM if its error rates are shown."""
    asked, pilot = set(task.question.estimators), measurement.survey.mixture
    if rates_source == "EM" and pilot is not None and not measurement.uses_em:
        return diagnostics_table(mixture_checks(task.log, pilot))
    asked |= set(HIDDEN_ACTION if rates_source == "EM" else ())
    return diagnostics_table(
        c
        for c in verdicts.checks
        if set(c.estimators) & (set(task.question.estimators) if c.policy else asked)
    )


def _type_results(
    task: Task, measurement: Measurement, fits: Sequence[CrossFit], tables: ResultTables, found: Estimates
) -> TypeResults:
    described = measurement.survey.types(task.log, task.settings)
    if measurement.n_types == 1:
        return described
    with_types = [[own for own in fit.policies if own.estimator not in NAIVE] for fit in fits]
    by_type = [
        tables.asked_for(
            estimate_each(task, measurement, with_types, [(i, fit.type_probability[i]) for fit in fits])
        )
        for i in range(measurement.n_types)
    ]

    def stacked(table: Callable[[Estimates], pd.DataFrame]) -> pd.DataFrame:
        whole = pd.concat([table(own).assign(type=i) for i, own in enumerate(by_type)], ignore_index=True)
        return whole[["type", *whole.columns[:-1]]]

    results = replace(described, estimates=stacked(tables.values), contrasts=stacked(tables.contrasts))
    if not fits[0].learned:
        return results
    # Learned policies have no lure beside them, so they inherit every doubt about EM's model.
    tables = replace(tables, verdicts=tables.verdicts.inheriting("stability.against_lure"))
    learned = estimate_each(task, measurement, [fit.learned for fit in fits])
    rivals = {
        name: found[name, "posterior"]
        for name, rules in task.rules(measurement.n_types).items()
        if len(rules) == 1 and tables.verdicts.of("posterior", name).verdict != "violated"
    }
    rivals[LEARNED_SINGLE] = learned[LEARNED_SINGLE, "posterior"]
    best = max(rivals, key=lambda name: rivals[name].value * (1 if task.question.higher_is_better else -1))
    gains = (
        (name, best, "posterior", learned[name, "posterior"], rivals[best]) for name in (TYPE_KNOWN, USABLE)
    )
    return replace(
        results,
        personalised=tables.values(learned),
        gains=tables.differences(gains),
        learned_actions=learned_actions(task.log, [fit.learned[0] for fit in fits]),
    )
