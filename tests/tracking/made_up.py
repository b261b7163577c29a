"""Studies of three made-up jobs, which leave what the workflow leaves."""

import hashlib
import os
import shutil
import subprocess
import sys
from dataclasses import dataclass, replace
from pathlib import Path

from mlflow import MlflowClient
from mlflow.entities import Run, ViewType

from unseen.tracking.history import record
from unseen.tracking.manifest import Analysis, Manifest
from unseen.tracking.receipts import Receipt, hash_file, hash_value, outbox, pack
from unseen.tracking.store import LOCAL_STORE

ROWS = b"PAR1 a patient's rows"
ODD_NAME = 'lure/<script>a"; rm x/value'
EXTRACT = Receipt(
    study="trial",
    stage="extract",
    job="extract",
    key="k",
    settings={"cohort": {"min_age": 18}, "long": "x" * 7000},
    code="c",
    inputs={"source/PATIENTS.csv": "1" * 64},
    outputs={"steps.parquet": hashlib.sha256(ROWS).hexdigest()},
    metrics={"stays": 85, ODD_NAME: 1.5, "undefined": float("nan")},
    labels={"lure/=1+1/verdict": "weak"},
    versions={"python": "3"},
    started=1e9,
    seconds=2,
    cpu_seconds=1,
    peak_memory_mb=100,
    threads=1,
)


@dataclass(frozen=True)
class MadeUpStudy:
    name: str = "trial"

    @property
    def folder(self) -> Path:
        return Path("results", self.name)

    def run(self, day: int, experiment: str | None = None, jobs: int = 99, **gammas: float) -> None:
        """One analysis for each γ, with the estimate 10 γ. At most ``jobs`` jobs run, and only those due."""
        started = 1e9 + day * 86400
        record(self.folder)
        analyses, planned = {}, {}
        for name, gamma in gammas.items():
            own = self._jobs(name, gamma)
            changes = {} if name == "main" else {"gamma": gamma}
            keys = {receipt.job: receipt.key for receipt, _ in own}
            analyses[name] = Analysis({"question": {"gamma": gamma}}, changes, keys)
            planned |= {receipt.job: (receipt, files) for receipt, files in own}
        tags = {"mlflow.user": "ada", "mlflow.source.git.commit": f"commit of day {day}"}
        Manifest(analyses, started, experiment, tags).write(self.folder)
        for place, (receipt, files) in enumerate(list(planned.values())[:jobs]):
            path = self._receipt_file(receipt.job)
            if not path.exists() or Receipt.read(path).id != receipt.id:
                self.post(replace(receipt, started=started + 10 * (place + 1)), files)

    def post(self, receipt: Receipt, files: dict[str, str] | None = None) -> None:
        """Finish a job that shares these files."""
        shutil.rmtree(made := Path("made"), ignore_errors=True)
        made.mkdir()
        for name, text in (files or {}).items():
            (made / name).parent.mkdir(exist_ok=True)
            (made / name).write_text(text)
        receipt = replace(receipt, outputs=receipt.outputs | {p.name: hash_file(p) for p in made.iterdir()})
        for folder in (outbox(self.folder), self.folder / "receipts"):
            folder.mkdir(parents=True, exist_ok=True)
        shutil.rmtree(outbox(self.folder) / receipt.id, ignore_errors=True)
        pack(receipt, made.iterdir(), outbox(self.folder) / receipt.id)
        receipt.write(self._receipt_file(receipt.job))

    def receipt(self, job: str) -> Receipt:
        return Receipt.read(self._receipt_file(job))

    def parcel(self, job: str) -> Path:
        return outbox(self.folder) / self.receipt(job).id

    def start_writer(self, **environment: str) -> subprocess.Popen:
        return subprocess.Popen(
            [sys.executable, "-m", "unseen.tracking", self.name],
            env=os.environ | environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )

    def _receipt_file(self, job: str) -> Path:
        return self.folder / "receipts" / f"{job}.json"

    def _jobs(self, name: str, gamma: float) -> list[tuple[Receipt, dict[str, str]]]:
        suffix, estimator = ("", "lure") if name == "main" else (f"@{name}", "drl")
        extract = replace(EXTRACT, study=self.name)
        aggregate = replace(
            extract,
            stage="aggregate",
            job=f"aggregate{suffix}",
            key=str(gamma),
            settings={"question": {"gamma": gamma}},
            inputs=extract.outputs,
            outputs={f"{name}/evaluation.safetensors": hash_value(gamma)},
            metrics={f"{estimator}/treat/value": 10 * gamma, "check/overlap": 0.5},
            labels={f"{estimator}/treat/verdict": "weak", "check/overlap": "weak"},
        )
        report = replace(
            aggregate,
            stage="report",
            job=f"report{suffix}",
            inputs=aggregate.outputs,
            outputs={},
            metrics={"usual care/value": gamma},
            labels={
                "headline/estimator": estimator,
                "headline/verdict": "weak",
                "headline/text": "![a](b) is <b>better",
            },
        )
        return [
            (extract, {"attrition.csv": "rule,removed\n"}),
            (aggregate, {"estimates.csv": f"value\n{10 * gamma}\n"}),
            (report, {"report.html": f"<p>{gamma}", "report/figure.svg": "<svg/>"}),
        ]


def local_uri() -> str:
    """By its full path, as MLflow keeps a connection for each address and the tests change folders."""
    return f"sqlite:///{LOCAL_STORE.absolute()}"


def stored_runs(experiment: str = "trial", view: int = ViewType.ALL) -> list[Run]:
    client = MlflowClient(local_uri())
    number = client.get_experiment_by_name(experiment).experiment_id
    return client.search_runs([number], run_view_type=view, order_by=["start_time"])


def tree(experiment: str = "trial") -> list[tuple[str, list[str]]]:
    """Each run that has no parent, with its children, the earliest first. All must be finished."""
    runs = stored_runs(experiment, ViewType.ACTIVE_ONLY)
    assert {run.info.status for run in runs} == {"FINISHED"}
    parents = [run.data.tags.get("mlflow.parentRunId") for run in runs]
    return [
        (
            top.info.run_name,
            [run.info.run_name for run, of in zip(runs, parents, strict=True) if of == top.info.run_id],
        )
        for top, parent in zip(runs, parents, strict=True)
        if parent is None
    ]
