"""Fit the trajectory encoder from one of several starts."""

from unseen.errors import InputError
from unseen.factors.fit import fit_starts
from unseen.factors.network import choose_device
from unseen.factors.saving import save_types
from unseen.factors.settings import TypeSettings
from unseen.stages.files import read_log, type_metrics
from unseen.stages.job import Job
from unseen.storage import save


def run(job: Job) -> None:
    """Under `auto`, a log that the encoder cannot read gives no model, and a reason that `factors` tells."""
    assert job.fold is not None
    log, settings = read_log(job), TypeSettings(**job.settings["factors"])
    choose_device(settings.device)  # a missing GPU is a mistake to report, whatever the log
    output = job.output(f"encoder-{job.fold}.safetensors")
    try:
        (model,) = fit_starts(log, settings, [job.fold])
    except InputError as error:
        if settings.n_types != "auto":
            raise
        job.labels["refusal"] = str(error)
        save([], output)
        return
    save_types(model, output)
    job.metrics.update(type_metrics(model.metrics, log))
