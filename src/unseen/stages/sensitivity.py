"""Estimate each contrast over a grid of assumed error rates."""

from unseen.evaluation.analyses.sensitivity import map_task, sensitivity
from unseen.evaluation.settings import SensitivitySettings
from unseen.stages.files import read_folds
from unseen.stages.fits import read_em, read_pilot
from unseen.stages.job import Job
from unseen.stages.question import read_followed_log, read_model, read_question
from unseen.storage import save, write_csv


def run(job: Job) -> None:
    log, pilot, grid = (
        read_followed_log(job),
        read_pilot(job),
        SensitivitySettings(**job.settings["sensitivity"]),
    )
    task = map_task(log, read_question(job.settings), read_model(job.settings))
    result = sensitivity(log, task.after(log, pilot), pilot, read_folds(job), grid, read_em(job))
    save(result, job.output("sensitivity.safetensors"))
    write_csv(result.grid, job.output("sensitivity.csv", shareable=True))
    for row in result.tipping.to_dict("records"):
        name = f"tipping/{row['policy']} versus {row['versus']}"
        job.metrics.update({f"{name}/{rate}": row[rate] for rate in ("miss_rate", "false_rate")})
        job.labels[name] = row["sentence"]
