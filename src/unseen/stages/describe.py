"""Describe the sepsis study for the report."""

from dataclasses import asdict

import pandas as pd
from pydantic import TypeAdapter

from unseen.sources.databases import SEPSIS_SOURCES
from unseen.sources.sepsis.data_check import DataCheck
from unseen.sources.sepsis.describe import describe
from unseen.sources.sepsis.extract import Extraction
from unseen.sources.sepsis.settings import CohortSettings, SurrogateSettings
from unseen.stages.job import Job
from unseen.storage import read_json, read_table, write_json


def run(job: Job) -> None:
    found = Extraction(
        read_table(job.input("cohort.parquet")),
        read_table(job.input("steps.parquet")),
        pd.read_csv(job.input("attrition.csv")),
    )
    description = describe(
        SEPSIS_SOURCES[job.settings["source"]],
        found,
        TypeAdapter(DataCheck).validate_python(read_json(job.input("data_check.json"))),
        CohortSettings(**job.settings["cohort"]),
        SurrogateSettings(**job.settings["surrogate"]),
        horizon=job.settings["question"]["horizon"],
        simulated=job.settings["source"] == "simulated",
        exact=job.settings["model"]["record"] == "exact",
    )
    write_json(asdict(description), job.output("description.json"))
