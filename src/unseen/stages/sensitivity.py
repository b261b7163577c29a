"""Estimate each contrast over a grid of assumed error rates."""

from unseen.evaluation.sensitivity import sensitivity
from unseen.evaluation.settings import SensitivitySettings
from unseen.evaluation.survey import Survey
from unseen.stages.files import read_folds, read_log
from unseen.stages.job import Job
from unseen.stages.question import read_question
from unseen.storage import load, save, write_csv


def run(job: Job) -> None:
    settings = SensitivitySettings(**job.settings["sensitivity"])
    survey = load(Survey, job.input("survey.safetensors"))
    result = sensitivity(read_log(job), read_question(job.settings), read_folds(job), settings, survey)
    save(result, job.output("sensitivity.safetensors"))
    write_csv(result.grid, job.output("sensitivity.csv", shareable=True))
    for row in result.tipping.to_dict("records"):
        name = f"tipping/{row['policy']} versus {row['versus']}"
        job.metrics.update({f"{name}/{rate}": row[rate] for rate in ("miss_rate", "false_rate")})
        job.labels[name] = row["sentence"]
