"""The pilot fit: choose the model's structure and the number of types, with the encoder's as one start."""

from unseen.evaluation.measurement.survey import Survey
from unseen.stages.job import Job
from unseen.stages.question import read_followed_log, read_model
from unseen.storage import read_table, save, write_table


def run(job: Job) -> None:
    log = read_followed_log(job)
    proposed = job.optional_input("encoder_types.parquet")
    codes = read_table(proposed).set_index("subject").drop(columns="type") if proposed else None
    settings = read_model(job.settings)
    survey = Survey.of(log, settings, job.settings["pilot_for"], codes)
    save(survey, job.output("survey.safetensors"))
    write_table(survey.types(log, settings).posterior, job.output("types.parquet"))
    job.metrics.update(n_types=survey.n_types)
