"""Score the folds' predictions into estimates, contrasts and verdicts."""

import pandas as pd

from unseen.evaluation.analyses.values import summarise
from unseen.evaluation.crossfit import CrossFit, join_folds
from unseen.evaluation.diagnostics.shared import shared_figures
from unseen.evaluation.measurement.models import measure
from unseen.evaluation.results import RANGE_COLUMNS
from unseen.stages.files import read_folds
from unseen.stages.fits import read_survey
from unseen.stages.job import Job
from unseen.stages.task import read_task
from unseen.storage import load, save, write_csv


def run(job: Job) -> None:
    task, paths = read_task(job), [path for path in job.inputs if path.name.startswith("values-")]
    by_repeat = zip(read_folds(job), *(load(list[CrossFit], path) for path in paths), strict=True)
    fits = [join_folds(task.log, split, folds) for split, *folds in by_repeat]
    result = summarise(task, measure(task, read_survey(job)), fits)
    save(result, job.output("evaluation.safetensors"))
    error_rates = result.error_rates.set_axis([f"recorded {label}" for label in result.action_labels], axis=1)
    error_rates.insert(0, "true action", list(result.action_labels))
    write_csv(result.estimates, job.output("estimates.csv", shareable=True))
    write_csv(result.contrasts, job.output("contrasts.csv", shareable=True))
    # Small counts follow from these, so only the report's copies are shared.
    local = {
        "confounding.csv": result.confounding,
        "diagnostics.csv": result.diagnostics,
        "error_rates.csv": error_rates,
        "curve.csv": result.curve,
        "subgroups.csv": result.subgroups
        if len(result.subgroups)
        else pd.DataFrame(columns=["subgroup", "level"]),
    }
    for name, table in local.items():
        write_csv(table, job.output(name))
    _note(job, result.estimates, "value")
    _note(job, result.contrasts, "difference")
    for row in shared_figures(result.diagnostics, task.log).to_dict("records"):
        name = "/".join(filter(None, ["check", row["check"], row["measure"], row["policy"]]))
        job.metrics[name], job.labels[name] = row["value"], row["status"]


def _note(job: Job, table: pd.DataFrame, estimate: str) -> None:
    for row in table.to_dict("records"):
        name = f"{row['estimator']}/{row['policy']}" + (f" versus {row['versus']}" if "versus" in row else "")
        numbers = (estimate, "se", "lower", "upper", *RANGE_COLUMNS * pd.notna(row.get(RANGE_COLUMNS[0])))
        job.metrics.update({f"{name}/{column}": row[column] for column in numbers})
        job.labels[f"{name}/verdict"] = row["verdict"]
