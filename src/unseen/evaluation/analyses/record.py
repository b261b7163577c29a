"""What an evaluation says about the record itself."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from unseen.arrays import Floats
from unseen.evaluation.actions.known_rates import KnownRates
from unseen.evaluation.actions.pilot import Pilot
from unseen.evaluation.actions.two_views import TwoViews
from unseen.evaluation.actions.validated import ValidatedRates
from unseen.evaluation.logs import recorded
from unseen.evaluation.results import on_first_read
from unseen.evaluation.task import EvaluationTask
from unseen.transitions import Transitions


def describe_record(
    log: Transitions, task: EvaluationTask, pilot: Pilot, by_em: Callable[[], Floats]
) -> dict[str, Any]:
    """The fields of `Evaluation`. The learned rates are those that rest on the fewest assumptions."""
    model = next((reading.model for reading in task.readings if "corrected" in reading.estimators), None)
    views, learned, source = pilot.view_rates, None, "exact" if task.is_exact else "EM"
    if isinstance(model, ValidatedRates) and (task.has_two_views or not task.needs_pilot_em):
        learned, source = model.rates, "validated rows"
    elif views is not None and task.has_two_views:
        learned, source = views.rates, views.source
    elif isinstance(model, TwoViews) and (model.learned.are_identified or not task.needs_pilot_em):
        learned, source = model.rates, model.learned.source

    if source == "EM":
        error_rates = _matrix(log, by_em()) if pilot.mixture else on_first_read(lambda: _matrix(log, by_em()))
    else:
        error_rates = _matrix(log, np.eye(log.n_actions) if learned is None else learned.matrix)
    used = model.reader.error_rates if isinstance(model, KnownRates | ValidatedRates | TwoViews) else None
    return {
        "record": task.settings.record,
        "error_rates": error_rates,
        "rates_source": source,
        "rate_intervals": learned.intervals(log.action_labels, task.question.level)
        if learned
        else pd.DataFrame(),
        "corrected_rates": pd.DataFrame() if used is None else _matrix(log, used),
        "record_agreement": _agreement(log),
    }


def _matrix(log: Transitions, rates: Floats) -> pd.DataFrame:
    labels = list(log.action_labels)
    return pd.DataFrame(rates, index=pd.Index(labels, name="true"), columns=pd.Index(labels, name="recorded"))


def _agreement(log: Transitions) -> pd.DataFrame:
    if log.second_record is None:
        return pd.DataFrame()
    k, both = log.n_actions, log.second_record >= 0
    pairs = pd.MultiIndex.from_product([list(map(str, log.action_labels))] * 2, names=["recorded", "second"])
    counts = np.bincount(recorded(log)[both] * k + log.second_record[both], minlength=k * k)
    return pd.DataFrame({"rows": counts}, index=pairs).reset_index()
