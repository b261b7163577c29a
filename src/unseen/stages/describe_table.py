"""Describe a study of the user's own table for the report."""

from dataclasses import asdict

from unseen.sources.table.describe import describe
from unseen.sources.table.settings import ColumnSettings
from unseen.stages.files import read_log
from unseen.stages.job import Job
from unseen.storage import read_json, write_json


def run(job: Job) -> None:
    notes = tuple(read_json(job.input("reading.json"))["notes"])
    columns, question = ColumnSettings(**job.settings["columns"]), job.settings["question"]
    exact = job.settings["model"]["record"] == "exact"
    description = describe(read_log(job), columns, notes, question["higher_is_better"], exact)
    write_json(asdict(description), job.output("description.json"))
