"""Write the persuasion study's report."""

from unseen.persuasion.analysis import Findings
from unseen.persuasion.page import write_persuasion_report
from unseen.sources.persuasion.settings import PersuasionSettings
from unseen.stages.job import Job
from unseen.stages.provenance import provenance
from unseen.storage import load
from unseen.tracking.receipts import Receipt


def run(job: Job) -> None:
    receipts = [Receipt.read(path) for path in job.inputs if path.parent.name == "receipts"]
    write_persuasion_report(
        load(Findings, job.input("findings.safetensors")),
        PersuasionSettings(**job.settings["persuasion"]),
        provenance(job.settings, receipts),
        job.output("report.html", shareable=True),
        job.output("report", shareable=True),
        job.settings["report"]["title"],
    )
