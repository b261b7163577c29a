"""Write the report."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import TypeVar

import pandas as pd
from pydantic import TypeAdapter

from unseen.description import StudyDescription
from unseen.evaluation.results import Evaluation, Forecast, Rehearsal, Sensitivity
from unseen.report.comparisons import usual_care
from unseen.report.conclusion import conclude
from unseen.report.naming import renamed
from unseen.report.page import write_exact_counts, write_report
from unseen.report.settings import ReportSettings
from unseen.report.shared import for_sharing
from unseen.report.specifications import Conclusion, Specified
from unseen.report.study import Study
from unseen.stages.files import read_log
from unseen.stages.job import Job
from unseen.stages.provenance import provenance
from unseen.stages.question import read_question
from unseen.storage import load, read_json, read_table, write_json

T = TypeVar("T")


def run(job: Job) -> None:
    receipts = [receipt for receipt in job.receipts if receipt.stage != "report"]  # not other analyses'
    proposed = job.optional_input("encoder_types.parquet")
    description = TypeAdapter(StudyDescription).validate_python(read_json(job.input("description.json")))
    log = read_log(job)
    question = read_question(job.settings)
    names = ReportSettings(**job.settings["report"])
    description = renamed(description, names, log.action_labels, list(log.state.columns), question.subgroups)
    notes = {receipt.stage: receipt.labels["note"] for receipt in receipts if "note" in receipt.labels}
    rehearsals = _load_if_made(list[Rehearsal], job, "rehearsal")
    if not rehearsals and "rehearsal" in notes:  # its section says why there is none
        rehearsals = [Rehearsal(pd.DataFrame(), notes.pop("rehearsal"))]
    forecasts: Sequence[Forecast | str]
    forecasts = _load_if_made(list[Forecast], job, "forecast") or [notes.pop("forecast", "")]
    settings = {
        key: value
        for key, value in job.settings.items()
        if key not in ("question", "specifications", "waves")
    }
    settings |= job.settings["question"] | {"policies": dict(job.settings["question"]["policies"])}
    study = Study(
        description=replace(description, notes=(*description.notes, *notes.values())),
        log=log,
        evaluation=load(Evaluation, job.input("evaluation.safetensors")),
        question=question,
        types=read_table(proposed) if proposed else None,
        truth=_read_truth(job),
        provenance=provenance(settings, receipts),
        sensitivity=_load_if_made(Sensitivity, job, "sensitivity"),
        rehearsal=rehearsals[0] if rehearsals else None,
        encoder_cautions=tuple(
            text
            for receipt in receipts
            for name, text in receipt.labels.items()
            if name.startswith("caution/")
        ),
        reference=_load_if_made(Evaluation, job, "reference"),
        forecast=forecasts[0],
        waves=tuple(job.settings.get("waves", ())),
    )
    study = replace(study, specifications=_read_specifications(job))
    conclusion = conclude(shared := for_sharing(study))
    write_json(asdict(conclusion), job.output("conclusion.json"))
    _note_headline(job, shared, conclusion)
    write_report(study, job.output("report.html", shareable=True), job.output("report", shareable=True))
    write_exact_counts(study, job.output("exact_counts.html"))


def _read_specifications(job: Job) -> tuple[Specified, ...]:
    files = [path for path in job.inputs if path.name == "conclusion.json"]
    conclusions = [TypeAdapter(Conclusion).validate_python(read_json(path)) for path in files]
    listed = job.settings.get("specifications", [])
    return tuple(
        Specified(name, changes, found) for (name, changes), found in zip(listed, conclusions, strict=True)
    )


def _note_headline(job: Job, study: Study, conclusion: Conclusion) -> None:
    job.labels.update({"headline/text": conclusion.headline, "headline/verdict": conclusion.verdict})
    if conclusion.estimator:
        job.labels["headline/estimator"] = conclusion.estimator
    if not study.withholds_usual_care:
        usual = usual_care(study)
        job.metrics.update({f"usual care/{name}": usual[name] for name in ("value", "se", "lower", "upper")})


def _read_truth(job: Job) -> pd.DataFrame | None:
    if (path := job.optional_input("truth.json")) is None:
        return None
    given, learned = pd.DataFrame(read_json(path)), job.optional_input("learned_truth.parquet")
    if learned is None or (table := read_table(learned)).empty:
        return given
    return pd.concat([given, table[["policy", "value", "se"]]], ignore_index=True)


def _load_if_made(kind: type[T], job: Job, stage: str) -> T | None:
    path = job.optional_input(f"{stage}.safetensors")
    return load(kind, path) if path else None
