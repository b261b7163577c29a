"""Fit the trajectory encoder."""

from unseen.factors.fit import fit_types
from unseen.factors.saving import save_types
from unseen.factors.settings import TypeSettings
from unseen.stages.files import read_log
from unseen.stages.job import Job
from unseen.storage import write_table


def run(job: Job) -> None:
    log = read_log(job)
    model = fit_types(log, settings=TypeSettings(**job.settings["factors"]), progress=True)
    save_types(model, job.output("encoder.safetensors"))
    write_table(model.table(log), job.output("encoder_types.parquet"))
    job.metrics.update(model.metrics)
