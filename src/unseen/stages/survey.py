"""Choose the model's form and the number of types, starting among others from the encoder's types."""

from unseen.evaluation.settings import ModelSettings
from unseen.evaluation.survey import survey
from unseen.stages.files import read_log
from unseen.stages.job import Job
from unseen.storage import read_table, save, write_table


def run(job: Job) -> None:
    log = read_log(job)
    codes = read_table(job.input("encoder_types.parquet")).set_index("subject").drop(columns="type")
    found = survey(log, ModelSettings(**job.settings["model"]), codes)
    save(found, job.output("survey.safetensors"))
    write_table(found.types.posterior, job.output("types.parquet"))
    job.metrics.update(n_types=found.n_types)
