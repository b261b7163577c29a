"""Fit the hidden classes without one fold, once for each repeat."""

from statistics import fmean

from unseen.evaluation.fold_fit import fit_fold
from unseen.evaluation.settings import ModelSettings
from unseen.evaluation.survey import Survey
from unseen.stages.files import read_folds, read_log
from unseen.stages.job import Job
from unseen.storage import load, save


def run(job: Job) -> None:
    log, survey = read_log(job), load(Survey, job.input("survey.safetensors"))
    settings = ModelSettings(**job.settings["model"])
    fits = [fit_fold(log, survey, split == job.fold, settings) for split in read_folds(job)]
    save(fits, job.output(f"em-{job.fold}.safetensors"))
    job.metrics.update({name: fmean(fit.metrics[name] for fit in fits) for name in fits[0].metrics})
