"""Describe the sepsis study for the report."""

from dataclasses import asdict

import pandas as pd

from unseen.sources.sepsis.describe import describe
from unseen.sources.sepsis.settings import CohortSettings, SurrogateSettings
from unseen.stages.job import Job
from unseen.storage import read_table, write_json


def run(job: Job) -> None:
    description = describe(
        read_table(job.input("cohort.parquet")),
        read_table(job.input("steps.parquet")),
        pd.read_csv(job.input("attrition.csv")),
        CohortSettings(**job.settings["cohort"]),
        SurrogateSettings(**job.settings["surrogate"]),
        simulated=job.settings["source"] == "simulated",
        exact=job.settings["model"]["record"] == "exact",
    )
    write_json(asdict(description), job.output("description.json", shareable=True))
