"""Write the persuasion study's report."""

from unseen.persuasion.analysis import Findings
from unseen.persuasion.page import write_persuasion_report
from unseen.sources.persuasion.settings import PersuasionSettings
from unseen.stages.job import Job
from unseen.stages.provenance import provenance
from unseen.storage import load


def run(job: Job) -> None:
    write_persuasion_report(
        load(Findings, job.input("findings.safetensors")),
        PersuasionSettings(**job.settings["persuasion"]),
        provenance(job.settings, job.receipts),
        job.output("report.html", shareable=True),
        job.output("report", shareable=True),
        job.settings["report"]["title"],
    )
