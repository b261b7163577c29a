"""The first look at a whole log: the model's form, the latent types, and the checks that need no policy."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from unseen.arrays import Flags, Floats
from unseen.errors import InputError
from unseen.evaluation.budget import SUBJECTS_PER_TYPE, SURVEY_ROWS, em_rows
from unseen.evaluation.checks import identification
from unseen.evaluation.checks.independence import Evidence, independence_checks
from unseen.evaluation.checks.verdict import ALL_CORRECTING, Check, judge
from unseen.evaluation.em import Posterior
from unseen.evaluation.form import Form, choose_form, subsample
from unseen.evaluation.results import TypeResults
from unseen.evaluation.sample import Layout
from unseen.evaluation.selection import LEAST_SUBJECTS_PER_TYPE, refine_terms, select_model
from unseen.evaluation.settings import ModelSettings
from unseen.evaluation.starts import error_matrix
from unseen.evaluation.type_summary import summarise_types
from unseen.transitions import Transitions


@dataclass(frozen=True, eq=False)
class Survey:
    form: Form
    posterior: Posterior
    """From the fit without folds. It labels the types and is compared with the folds; no estimate uses it."""
    error_rates: Floats
    types: TypeResults
    checks: tuple[Check, ...]
    type_start: Floats | None
    """The encoder's posterior, if it has as many types as the form."""
    em_subjects: Flags | None = None
    """Per subject, whether EM is fitted on it; None if it is fitted on all."""

    @property
    def n_types(self) -> int:
        return self.form.n_types


def survey(log: Transitions, settings: ModelSettings, type_start: pd.DataFrame | None = None) -> Survey:
    """``type_start`` is a frame of type probabilities indexed by subject, such as the encoder's posterior."""
    start = None if type_start is None else _as_start(log, type_start)
    part = subsample(log, SURVEY_ROWS, settings.seed)[0]
    layout = refine_terms(part, Layout.fit(choose_form(log), part), settings)
    chosen, selection, note = select_model(log, layout, settings, start)
    form, sample, run = chosen.form, chosen.sample, chosen.run
    evidence = Evidence.gather(chosen.log, form, sample, run)
    checks = [
        *identification.structure_checks(evidence),
        *independence_checks(evidence),
        *identification.strength_checks(evidence),
        *identification.artefact_checks(evidence),
        identification.record_quality_check(run.model.errors.probabilities(sample.error_inputs)),
        *identification.calibration_checks(evidence),
        identification.symmetry_check(evidence),
        identification.heterogeneity_check(chosen.persistence, form.n_types),
    ]
    if form.n_types > 1:  # every estimator now rests on the types, and so on the model that found them
        checks = [replace(c, estimators=ALL_CORRECTING) if "lure" in c.estimators else c for c in checks]
        checks.append(_type_size_check(chosen.smallest_type))
    if chosen.log is not log:
        layout = chosen.layout
        del evidence, chosen
        sample = layout.sample(log)
        run = replace(run, posterior=run.model.infer(sample)[0])
    rows = em_rows(form, log.n_actions, settings)
    lent = subsample(log, rows, settings.seed, SUBJECTS_PER_TYPE * form.n_types)[1]
    types = summarise_types(log, form, sample, run, selection, note)
    usable_start = start if start is not None and len(start) == form.n_types else None
    return Survey(
        form,
        run.posterior,
        error_matrix(run.posterior, sample.record),
        types,
        tuple(checks),
        usable_start,
        None if lent.all() else lent,
    )


def _as_start(log: Transitions, frame: pd.DataFrame) -> Floats:
    table = frame.reindex(log.subject_ids).to_numpy(dtype=float)
    if not np.isfinite(table).all() or (table < 0).any() or not np.allclose(table.sum(axis=1), 1, atol=1e-3):
        raise InputError("type_start must be indexed by subject, with probabilities that sum to 1 for each.")
    return np.ascontiguousarray(table.T)


def _type_size_check(smallest: float) -> Check:
    return judge(
        "stability",
        "subjects in the smallest type",
        smallest,
        (LEAST_SUBJECTS_PER_TYPE, 10),
        passed="Every type has enough subjects to be fitted.",
        failed=f"The smallest type has about {smallest:.0f} subjects, too few to support it.",
        advice="Lower n_types, or set it to auto.",
        estimators=ALL_CORRECTING,
    )
