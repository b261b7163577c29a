"""Keep the trajectory encoder's best start, and give each subject its type."""

import warnings

import pandas as pd

from unseen.errors import InputError
from unseen.factors.fit import best_start, fit_types
from unseen.factors.model import TypeModel
from unseen.factors.network import choose_device
from unseen.factors.saving import load_types, save_types
from unseen.factors.settings import TypeSettings
from unseen.stages.files import read_log, type_metrics
from unseen.stages.job import Job
from unseen.storage import save, write_table
from unseen.transitions import Transitions


def run(job: Job) -> None:
    """Under `auto`, a log that the encoder cannot read is one group, with a note and no model."""
    log, settings = read_log(job), TypeSettings(**job.settings["factors"])
    if settings.n_starts == 1:
        choose_device(settings.device)  # a missing GPU is a mistake to report, whatever the log
    try:
        model = fit_types(log, settings=settings) if settings.n_starts == 1 else _best_stored(job, log)
    except InputError as error:
        if settings.n_types != "auto":
            raise
        job.labels["note"] = f"The trajectory encoder proposed no types. {error}"
        warnings.warn(job.labels["note"], stacklevel=1)
        save([], job.output("encoder.safetensors"))
        one_group = pd.DataFrame({"subject": log.subject_ids, "type": 0, "type_0": 1.0})
        write_table(one_group, job.output("encoder_types.parquet"))
        return
    save_types(model, job.output("encoder.safetensors"))
    write_table(model.table(log), job.output("encoder_types.parquet"))
    job.metrics.update(type_metrics(model.metrics, log))
    job.labels.update({f"caution/{number}": note for number, note in enumerate(model.notes, start=1)})


def _best_stored(job: Job, log: Transitions) -> TypeModel:
    for receipt in job.receipts:
        if "refusal" in receipt.labels:
            raise InputError(receipt.labels["refusal"])
    return best_start(log, [load_types(path) for path in job.inputs if path.name.startswith("encoder-")])
