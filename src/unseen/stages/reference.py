"""Evaluate the sepsis study on the finished chart, for comparison with an imperfect record."""

from unseen.evaluation.api import evaluate
from unseen.sources.sepsis.settings import SurrogateSettings
from unseen.sources.sepsis.surrogate import build_transitions
from unseen.stages.fits import read_survey
from unseen.stages.job import Job
from unseen.stages.question import read_question
from unseen.storage import read_table, save


def run(job: Job) -> None:
    steps = read_table(job.input("steps.parquet"))
    log = build_transitions(steps, SurrogateSettings(**job.settings["surrogate"]), finished=True)
    options = job.settings["model"] | dict(read_question(job.settings))
    options |= {key: job.settings[key] for key in ("n_folds", "n_repeats", "seed")}
    n_types = read_survey(job).n_types
    options |= {"estimators": ["drl"], "error_rates": None, "personalise": False, "n_types": n_types}
    result = evaluate(log, **options)
    save(result, job.output("reference.safetensors"))
    job.metrics.update(
        {f"drl/{row['policy']}/value": row["value"] for row in result.estimates.to_dict("records")}
    )
