"""Turn the sepsis steps into transitions."""

from unseen.sources.sepsis.settings import SurrogateSettings
from unseen.sources.sepsis.surrogate import build_transitions
from unseen.stages.files import TRANSITIONS, count
from unseen.stages.job import Job
from unseen.storage import read_table, write_transitions


def run(job: Job) -> None:
    steps = read_table(job.input("steps.parquet"))
    log = build_transitions(steps, SurrogateSettings(**job.settings["surrogate"]))
    write_transitions(log, job.output(TRANSITIONS))
    job.metrics.update(count(log))
