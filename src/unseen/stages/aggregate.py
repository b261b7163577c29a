"""Pool the folds into estimates, contrasts and verdicts."""

import pandas as pd

from unseen.evaluation.analyses.values import summarise
from unseen.evaluation.inference.scores import FoldScores
from unseen.evaluation.task import EvaluationTask
from unseen.stages.fits import read_pilot
from unseen.stages.job import Job
from unseen.stages.question import read_followed_log, read_model, read_question
from unseen.storage import load, save, write_csv


def run(job: Job) -> None:
    log, pilot = read_followed_log(job), read_pilot(job)
    task = EvaluationTask.make(log, read_question(job.settings), read_model(job.settings), pilot)
    by_fold = [load(list[FoldScores], path) for path in job.inputs if path.name.startswith("values-")]
    by_repeat = [list(scores) for scores in zip(*by_fold, strict=True)]
    result = summarise(log, task, pilot, by_repeat)
    save(result, job.output("evaluation.safetensors"))
    error_rates = result.error_rates.set_axis([f"recorded {label}" for label in result.action_labels], axis=1)
    error_rates.insert(0, "true action", list(result.action_labels))
    tables = {
        "estimates.csv": result.estimates,
        "contrasts.csv": result.contrasts,
        "confounding.csv": result.confounding,
        "diagnostics.csv": result.diagnostics,
        "error_rates.csv": error_rates,
        "curve.csv": result.curve,
    }
    for name, table in tables.items():
        write_csv(table, job.output(name, shareable=True))
    _note(job, result.estimates, "value")
    _note(job, result.contrasts, "difference")
    for row in result.diagnostics.to_dict("records"):
        name = "/".join(filter(None, ["check", row["check"], row["measure"], row["policy"]]))
        job.metrics[name], job.labels[name] = row["value"], row["status"]


def _note(job: Job, table: pd.DataFrame, estimate: str) -> None:
    for row in table.to_dict("records"):
        name = f"{row['estimator']}/{row['policy']}" + (f" versus {row['versus']}" if "versus" in row else "")
        job.metrics.update({f"{name}/{column}": row[column] for column in (estimate, "se", "lower", "upper")})
        job.labels[f"{name}/verdict"] = row["verdict"]
