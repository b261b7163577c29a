"""Fit the hidden classes without one fold, once for each repeat."""

from statistics import fmean

from unseen.evaluation.mixture.in_fold import fit_fold_em
from unseen.stages.files import read_folds
from unseen.stages.fits import read_survey
from unseen.stages.job import Job
from unseen.stages.question import read_followed_log, read_model
from unseen.storage import save


def run(job: Job) -> None:
    log, mixture, settings = read_followed_log(job), read_survey(job).mixture, read_model(job.settings)
    # There is no mixture where the pilot has found that lure can do without one.
    fits = [fit_fold_em(log, mixture, split == job.fold, settings) for split in read_folds(job) if mixture]
    save(fits, job.output(f"em-{job.fold}.safetensors"))
    if fits:
        job.metrics.update({name: fmean(fit.figures[name] for fit in fits) for name in fits[0].figures})
