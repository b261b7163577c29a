"""Rehearse the estimators on the log's own states."""

import warnings

import pandas as pd

from unseen.errors import InputError
from unseen.evaluation.analyses.rehearsal import rehearse
from unseen.evaluation.settings import RehearsalSettings
from unseen.stages.files import read_log
from unseen.stages.job import Job
from unseen.storage import save, write_csv


def run(job: Job) -> None:
    """Saves a list with the result. A horizon, or a log too thin to rehearse on, gives none and a note."""
    log, settings = read_log(job), RehearsalSettings(**job.settings["rehearsal"])
    question = job.settings["question"]
    try:
        results = [rehearse(log, question["gamma"], settings, question["horizon"])]
    except InputError as error:
        results, job.labels["note"] = [], f"There is no rehearsal. {error}"
        warnings.warn(job.labels["note"], stacklevel=1)
    summary = results[0].summary if results else pd.DataFrame(columns=["scenario", "estimator"])
    save(results, job.output("rehearsal.safetensors"))
    write_csv(summary, job.output("rehearsal.csv", shareable=True))
    for row in summary.to_dict("records"):
        name = f"{row['scenario']}/{row['estimator']}"
        job.metrics.update({f"{name}/{figure}": row[figure] for figure in ("bias", "rmse", "coverage")})
