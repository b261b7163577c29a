"""Estimate each contrast over a grid of assumed error rates."""

from unseen.evaluation.analyses.sensitivity import map_task, sensitivity
from unseen.evaluation.settings import SensitivitySettings
from unseen.stages.files import read_folds, read_log
from unseen.stages.fits import read_em, read_survey
from unseen.stages.job import Job
from unseen.stages.question import read_model, read_question
from unseen.storage import save, write_csv


def run(job: Job) -> None:
    task = map_task(read_log(job), read_question(job.settings), read_model(job.settings))
    grid = SensitivitySettings(**job.settings["sensitivity"])
    result = sensitivity(task, read_survey(job), read_folds(job), grid, read_em(job))
    save(result, job.output("sensitivity.safetensors"))
    write_csv(result.grid, job.output("sensitivity.csv", shareable=True))
    for row in result.tipping.to_dict("records"):
        name = f"tipping/{row['policy']} versus {row['versus']}"
        job.metrics.update({f"{name}/{rate}": row[rate] for rate in ("miss_rate", "false_rate")})
        job.labels[name] = row["sentence"]
