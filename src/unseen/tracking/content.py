"""What each MLflow run holds: a parent for each analysis, and under it the jobs. Does not import MLflow."""

import json
import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, TypeVar

from unseen.disclosure import shared_settings
from unseen.tracking.history import FinishedAnalysis, StudyRun
from unseen.tracking.parcels import Parcel
from unseen.tracking.receipts import RECEIPT_FILE, hash_value

JOB_TAG = "unseen.receipt"
PARENT_TAG = "unseen.study_run"
STUDY_TAG = "study"
LONGEST_NAME, LONGEST_VALUE = 250, 5000  # the least that the stores of MLflow 3 take
RESULT_STAGES = ("aggregate", "persuade", "specifications", "report", "persuasion_report")
"""The stages whose figures, verdicts and files a parent repeats."""
ESTIMATOR, VERDICT, ANSWER = "headline/estimator", "headline/verdict", "headline/text"
"""The labels in which a report's receipt says what heads the page."""
USAGE = ("seconds", "cpu_seconds", "peak_memory_mb", "threads")

T = TypeVar("T")


@dataclass(frozen=True)
class RunContent:
    """Names and texts are as the study has them. The writer fits them to MLflow."""

    id_tag: str
    id: str
    name: str
    started: float
    ended: float
    origin: dict[str, str]
    params: dict[str, str]
    metrics: dict[str, float]
    tags: dict[str, str]
    files: dict[str, Path]
    outputs: str
    """A hash that changes when a job is repeated and writes other bytes, as a report with its dates does."""
    links: dict[str, str] = field(default_factory=dict)
    """Tags that point to other runs, by the id of their receipts."""
    inputs: dict[str, str] = field(default_factory=dict)
    parent: str | None = None
    description: str = ""
    shared_jobs: dict[str, str] = field(default_factory=dict)
    """A parent's jobs that nest under another, with the ids of their receipts."""


def study_content(
    study: str, experiment: str, parcels: list[Parcel], history: list[StudyRun]
) -> list[RunContent]:
    """Every run of a study: the parents and then the jobs, each in the order in which they began."""
    prefix = "" if experiment == study else f"{study}: "  # the UI's list shows about 20 characters of a name
    by_id = {parcel.receipt.id: parcel for parcel in parcels}
    parents: dict[str, RunContent] = {}
    first_needed: dict[str, str] = {}
    for run in history:
        for place, analysis in enumerate(run.analyses):
            if analysis.id not in parents:
                jobs = [by_id[receipt] for receipt in analysis.jobs.values() if receipt in by_id]
                # The UI puts the newest run first, so this keeps the order of the configuration.
                started = run.started - place / 1000
                shared = {job: receipt for job, receipt in analysis.jobs.items() if receipt in first_needed}
                parent = _parent(study, analysis, jobs, started, run.tags)
                parents[analysis.id] = replace(parent, name=prefix + parent.name, shared_jobs=shared)
                first_needed = dict.fromkeys(analysis.jobs.values(), analysis.id) | first_needed
    contents = list(parents.values())
    makers: dict[tuple[str, str], str] = {}
    for parcel in parcels:
        receipt = parcel.receipt
        origin = next((run.tags for run in reversed(history) if run.started <= receipt.started), {})
        contents.append(_job(parcel, first_needed.get(receipt.id), origin, makers))
        makers |= dict.fromkeys(receipt.outputs.items(), receipt.id)
    return contents


def _job(
    parcel: Parcel, parent: str | None, origin: dict[str, str], makers: Mapping[tuple[str, str], str]
) -> RunContent:
    receipt = parcel.receipt
    groups = {"input": receipt.inputs, "output": receipt.outputs, "version": receipt.versions}
    return RunContent(
        id_tag=JOB_TAG,
        id=receipt.id,
        name=receipt.job,
        started=receipt.started,
        ended=receipt.started + receipt.seconds,
        origin=origin,
        params=dict(_flatten(receipt.settings)),
        metrics=_finite(receipt.metrics | {name: getattr(receipt, name) for name in USAGE}),
        tags={STUDY_TAG: receipt.study, "stage": receipt.stage, "code": receipt.code}
        | dict(_flatten(receipt.labels | groups)),
        files=parcel.files,
        outputs=hash_value(receipt.outputs),
        links={f"made_by.{made[0]}": makers[made] for made in receipt.inputs.items() if made in makers},
        inputs=receipt.inputs,
        parent=parent,
    )


def _parent(
    study: str, analysis: FinishedAnalysis, jobs: list[Parcel], started: float, origin: dict[str, str]
) -> RunContent:
    results = [job for job in jobs if job.receipt.stage in RESULT_STAGES]
    estimator = next(
        (job.receipt.labels[ESTIMATOR] for job in results if ESTIMATOR in job.receipt.labels), None
    )
    metrics: dict[str, float] = {}
    labels: dict[str, str] = {}
    for receipt in (job.receipt for job in results):
        is_pooled = receipt.stage == "aggregate"
        metrics |= _headline(receipt.metrics, estimator) if is_pooled else receipt.metrics
        labels |= _headline(receipt.labels, estimator) if is_pooled else receipt.labels
    changes = ", ".join(f"{name} = {value}" for name, value in _flatten(analysis.changes))
    # The main analysis's list of the others would fill a comparison, and hide the setting that differs.
    settings = {
        name: value for name, value in shared_settings(analysis.settings).items() if name != "specifications"
    }
    verdict = labels.get(VERDICT)
    sentences = [
        "Simulated data." if settings.get("source") == "simulated" else None,
        labels.get(ANSWER),
        f"Verdict: {verdict}, for the estimator {estimator}." if verdict and estimator else None,
        f"Differs from the main analysis in {changes}." if changes else None,
    ]
    return RunContent(
        id_tag=PARENT_TAG,
        id=analysis.id,
        # The UI's list and comparison show names beside the estimates, and tags only on request.
        name=analysis.name + (f" ({verdict})" if verdict else ""),
        started=started,
        ended=max([started, *(job.receipt.started + job.receipt.seconds for job in jobs)]),
        origin=origin,
        params=dict(_flatten(settings)) | {"specification": analysis.name},
        metrics=_finite(metrics),
        tags={STUDY_TAG: study, "specification": analysis.name, "changes": changes or "none"} | labels,
        files={
            name: path
            for job in results
            for name, path in job.files.items()
            if name != RECEIPT_FILE and "/" not in name
        },
        outputs=hash_value([job.receipt.outputs for job in results]),
        description=" ".join(_as_markdown(sentence) for sentence in sentences if sentence),
    )


def _headline(figures: Mapping[str, T], estimator: str | None) -> dict[str, T]:
    """One estimator's figures, under names without it: specifications may be headed by different ones.

    The others stay with their job. The UI sorts by name, and would put the naive `drl` first. Where no
    estimator heads the report, all are naive, and keep their names.
    """
    if estimator is None:
        return {name: value for name, value in figures.items() if not name.startswith("check/")}
    return {
        f"headline/{name.partition('/')[2]}": value
        for name, value in figures.items()
        if name.partition("/")[0] == estimator
    }


def _as_markdown(text: str) -> str:
    """The UI renders a description, and a policy's name must stay text in it."""
    return re.sub(r"[\\`*_{}\[\]<>#|~&!]", lambda found: f"&#{ord(found[0])};", text)


def _finite(metrics: Mapping[str, float]) -> dict[str, float]:
    return {name: value for name, value in metrics.items() if math.isfinite(value)}


def _flatten(settings: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    for name, value in settings.items():
        if isinstance(value, dict):
            yield from _flatten(value, f"{prefix}{name}.")
        else:
            yield (
                f"{prefix}{name}",
                value if isinstance(value, str) else json.dumps(value, ensure_ascii=False),
            )


def safe_name(name: str) -> str:
    """A name that MLflow accepts. One that had to change gets a suffix, so that two names never merge."""
    parts = [re.sub(r"[^\w .:-]", "_", part, flags=re.ASCII).strip(". ") or "_" for part in name.split("/")]
    cleaned = "/".join(parts).replace("..", "_")[: LONGEST_NAME - 10]
    return name if cleaned == name else f"{cleaned}-{hash_value(name)[:8]}"


def safe_value(value: str) -> str:
    """A text that MLflow accepts. A job's receipt has the whole of one that is cut."""
    return value if len(value) <= LONGEST_VALUE else f"{value[: LONGEST_VALUE - 40]}... (see {RECEIPT_FILE})"
