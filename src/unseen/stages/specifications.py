"""Gather the contrasts and the estimates of the main analysis and of each specification."""

import pandas as pd

from unseen.evaluation.results import Evaluation
from unseen.specifications import MAIN
from unseen.stages.job import Job
from unseen.storage import load, write_csv


def run(job: Job) -> None:
    names = [MAIN, *(name for name, _ in job.settings["specifications"])]
    results = {name: load(Evaluation, path) for name, path in zip(names, job.inputs, strict=True)}
    for file, table in (("specifications.csv", "contrasts"), ("specification_estimates.csv", "estimates")):
        parts = [getattr(result, table).assign(specification=name) for name, result in results.items()]
        gathered = pd.concat([part for part in parts if len(part)] or parts[:1], ignore_index=True)
        columns = [*gathered.columns.drop("specification"), "specification"]
        write_csv(gathered[columns], job.output(file, shareable=True))
