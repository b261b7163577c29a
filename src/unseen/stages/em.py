"""Fit the hidden classes without one fold, once for each repeat."""

from statistics import fmean

from unseen.evaluation.fold_fit import fit_fold
from unseen.evaluation.settings import ModelSettings
from unseen.evaluation.survey import Survey
from unseen.stages.files import read_log
from unseen.stages.job import Job
from unseen.storage import load, read_table, save


def run(job: Job) -> None:
    log, survey = read_log(job), load(Survey, job.input("survey.safetensors"))
    settings = ModelSettings(**job.settings["model"])
    splits = read_table(job.input("folds.parquet")).drop(columns="subject").to_numpy().T
    fits = [fit_fold(log, survey, split == job.fold, settings) for split in splits]
    save(fits, job.output(f"em-{job.fold}.safetensors"))
    job.metrics.update({name: fmean(fit.metrics[name] for fit in fits) for name in fits[0].metrics})
