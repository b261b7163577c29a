"""The one writer: each receipt and each finished analysis of a study becomes exactly one MLflow run."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from mlflow import MlflowClient
from mlflow.entities import Dataset, DatasetInput, Experiment, Metric, Param, Run, RunTag, ViewType
from mlflow.exceptions import MlflowException
from mlflow.store.entities import PagedList

from unseen.tracking.content import (
    ANSWER,
    JOB_TAG,
    LONGEST_VALUE,
    PARENT_TAG,
    STUDY_TAG,
    VERDICT,
    RunContent,
    safe_name,
    safe_value,
    study_content,
)
from unseen.tracking.history import read_history
from unseen.tracking.ledger import Ledger, ledger_file
from unseen.tracking.local import ARTIFACTS, flush, prepare_local_store
from unseen.tracking.parcels import read_parcels
from unseen.tracking.store import DATABASES, DEFAULT_EXPERIMENT, LOCAL_URI, RESULTS, scheme, store_id
from unseen.tracking.troubles import RENAME, UnusableStoreError, cause

OUTPUTS_TAG = "unseen.outputs"
FILES_TAG = "unseen.files"
LATEST_TAG = "latest"
NESTING_TAG = "mlflow.parentRunId"
NAME_TAG = "mlflow.runName"
DESCRIPTION_TAG = "mlflow.note.content"
REFUSED_NAME = ("INVALID_PARAMETER_VALUE", "RESOURCE_DOES_NOT_EXIST", "NOT_FOUND")
"""The last two are for a path in a folder that does not exist."""
NO_SUCH_EXPERIMENT = (*REFUSED_NAME, "PERMISSION_DENIED", "BAD_REQUEST")
RUNS_PER_PAGE = 20
"""A search returns whole runs, some with hundreds of figures, and each answer has only seconds to arrive."""


@dataclass(frozen=True)
class Delivery:
    sent: int
    deleted: int
    """Runs that the user deleted, and that were left so."""


class Writer:
    """Sends to one store. The caller holds the writer's lock."""

    def __init__(self, uri: str) -> None:
        self._uri, self._store = uri, store_id(uri)
        if uri == LOCAL_URI:
            prepare_local_store()
        self._client = MlflowClient(uri)
        self._created = self._creation_time()

    def send(self, study_folder: Path, experiment_name: str) -> Delivery:
        """Send what the experiment lacks.

        A run is found by its id and marked finished last, so an interrupted call is safe to repeat.
        """
        history, ledger = read_history(study_folder), Ledger.read(study_folder)
        contents = study_content(study_folder.name, experiment_name, read_parcels(study_folder), history)
        experiment = self._experiment(experiment_name, study_folder.name)
        place = f"{experiment.experiment_id} made at {experiment.creation_time}"
        had = set(ledger.runs.get(place, []))
        runs = self._runs(experiment, study_folder.name, contents)
        sent, kept = 0, []
        try:
            for content in contents:  # first all runs, so that each can point to any other
                if content.id not in runs and content.id not in had:
                    runs[content.id] = self._create(experiment, content, runs)
                if content.id in runs and runs[content.id].info.lifecycle_stage != "deleted":
                    kept.append(content)
            latest = next(({a.id for a in run.analyses} for run in reversed(history) if run.analyses), set())
            for content in reversed(kept):  # a parent is finished after its jobs
                self._retag(content, runs, is_latest=content.id in latest)
                if not _is_filled(runs[content.id], content):
                    self._fill(content, runs)
                    sent += 1
            ledger.experiments[self._store], ledger.created[self._store] = experiment_name, self._created
        finally:
            if self._uri == LOCAL_URI:
                flush()  # the ledger must never know of a run that the store may yet lose
            ledger.runs[place] = sorted(had | {content.id for content in contents if content.id in runs})
            ledger.write(study_folder)
        return Delivery(sent, len(contents) - len(kept))

    def lost_studies(self) -> dict[Path, str]:
        """The studies that an earlier store at this address had, with their experiments."""
        lost = {}
        for folder in sorted(RESULTS.iterdir()):
            if ledger_file(folder).exists():
                ledger = Ledger.read(folder)
                if ledger.created.get(self._store, self._created) != self._created:
                    lost[folder] = ledger.experiments[self._store]
        return lost

    def _creation_time(self) -> int | None:
        """None for a server that has no default experiment, or does not show it."""
        try:
            created: int | None = self._client.get_experiment(DEFAULT_EXPERIMENT).creation_time
        except MlflowException as error:
            if error.error_code not in NO_SUCH_EXPERIMENT:
                raise
            return None
        return created

    def _experiment(self, name: str, study: str) -> Experiment:
        try:
            experiment = self._client.get_experiment_by_name(name)
            if experiment is None:
                # With no server to keep them, MLflow would put the artifacts in ./mlruns.
                place = (ARTIFACTS / study).absolute().as_uri() if scheme(self._uri) in DATABASES else None
                return self._client.get_experiment(self._client.create_experiment(name, place))
        except MlflowException as error:
            if error.error_code not in REFUSED_NAME:
                raise
            raise UnusableStoreError(f"it refuses the experiment's name ({cause(error)})", RENAME) from error
        if experiment.lifecycle_stage == "deleted":
            raise UnusableStoreError(
                f"the experiment {name!r} was deleted",
                f"Restore it with `mlflow experiments restore -x {experiment.experiment_id}` (with this "
                "store in MLFLOW_TRACKING_URI), or name another in the key `experiment`.",
            )
        return experiment

    def _runs(self, experiment: Experiment, study: str, contents: list[RunContent]) -> dict[str, Run]:
        """The study's runs by their ids, the deleted ones too. No other run of the experiment is fetched.

        The list saves requests, and only a search by its id shows that a run is not there.
        """
        runs = dict(self._listed(experiment, study))
        for content in contents:
            if content.id not in runs and (found := self._search(experiment, content.id_tag, content.id, 1)):
                runs[content.id] = found[0]
        return runs

    def _listed(self, experiment: Experiment, study: str) -> Iterator[tuple[str, Run]]:
        token = None
        while True:
            try:
                page = self._search(experiment, STUDY_TAG, study, RUNS_PER_PAGE, token)
            except MlflowException as error:
                if not re.search("timeout|timed out", str(error)):
                    raise
                print(f"The store is too slow for {RUNS_PER_PAGE} runs at once, so each is sought by itself.")
                return
            for run in page:
                if name := run.data.tags.get(JOB_TAG) or run.data.tags.get(PARENT_TAG):
                    yield name, run
            if not (token := page.token):
                return

    def _search(
        self, experiment: Experiment, tag: str, value: str, most: int, token: str | None = None
    ) -> PagedList[Run]:
        """Neither an id nor a study's name can hold a quote."""
        return self._client.search_runs(
            [experiment.experiment_id], f"tags.`{tag}` = '{value}'", ViewType.ALL, most, page_token=token
        )

    def _create(self, experiment: Experiment, content: RunContent, runs: dict[str, Run]) -> Run:
        tags = {content.id_tag: content.id, STUDY_TAG: content.tags[STUDY_TAG]}
        tags |= content.origin | _nesting(content, runs)
        return self._client.create_run(experiment.experiment_id, _ms(content.started), tags, content.name)

    def _retag(self, content: RunContent, runs: dict[str, Run], *, is_latest: bool) -> None:
        """What may change on a finished run: a job that was sent before its study ended has no parent."""
        run = runs[content.id]
        tags = {} if NESTING_TAG in run.data.tags else _nesting(content, runs)
        if content.id_tag == PARENT_TAG:
            tags[LATEST_TAG] = str(is_latest).lower()
        for name, value in tags.items():
            if run.data.tags.get(name) != value:
                self._client.set_tag(run.info.run_id, name, value)

    def _fill(self, content: RunContent, runs: dict[str, Run]) -> None:
        client, run = self._client, runs[content.id]
        run_id, ended = run.info.run_id, _ms(content.ended)
        if run.info.status == "FINISHED":
            client.update_run(run_id, status="RUNNING")
        tags = content.tags | {name: runs[to].info.run_id for name, to in content.links.items() if to in runs}
        if content.id_tag == PARENT_TAG:
            tags |= _parent_tags(content, runs)
        tags |= {OUTPUTS_TAG: content.outputs, FILES_TAG: str(len(content.files))}
        client.log_batch(
            run_id,
            metrics=[Metric(safe_name(name), value, ended, 0) for name, value in content.metrics.items()],
            params=[Param(safe_name(name), safe_value(value)) for name, value in content.params.items()],
            tags=[RunTag(safe_name(name), safe_value(value)) for name, value in tags.items()],
        )
        if content.inputs:
            datasets = [
                Dataset(name, sha[:32], "local", json.dumps({"uri": name}))
                for name, sha in content.inputs.items()
            ]
            client.log_inputs(run_id, [DatasetInput(dataset) for dataset in datasets])
        for name, path in content.files.items():
            client.log_artifact(run_id, str(path), name.rpartition("/")[0] or None)
        client.set_terminated(run_id, "FINISHED", ended)


def _nesting(content: RunContent, runs: dict[str, Run]) -> dict[str, str]:
    return {NESTING_TAG: runs[content.parent].info.run_id} if content.parent in runs else {}


def _parent_tags(content: RunContent, runs: dict[str, Run]) -> dict[str, str]:
    """Pointers to shared jobs. The name and description are the user's to edit until the answer changes."""
    shared = {job: runs[receipt].info for job, receipt in content.shared_jobs.items() if receipt in runs}
    # Without the suffix of a specification's job, so that the names line up in a comparison.
    tags = {f"job.{job.partition('@')[0]}": info.run_id for job, info in shared.items()}
    stored = runs[content.id].data.tags
    if OUTPUTS_TAG in stored and all(
        stored.get(name) == content.tags.get(name) for name in (VERDICT, ANSWER)
    ):
        return tags
    links = [f"[`{job}`](#/experiments/{to.experiment_id}/runs/{to.run_id})" for job, to in shared.items()]
    pointers = f"\n\nJobs shared with other runs: {', '.join(links)}." if links else ""
    if len(content.description + pointers) > LONGEST_VALUE:
        pointers = "\n\nThe tags `job.*` name the jobs shared with other runs."
    return tags | {NAME_TAG: content.name, DESCRIPTION_TAG: content.description + pointers}


def _is_filled(run: Run, content: RunContent) -> bool:
    """A file that was held back as damaged is sent once its job has written it again."""
    tags = run.data.tags
    has_files = int(tags.get(FILES_TAG, len(content.files))) >= len(content.files)
    return run.info.status == "FINISHED" and tags.get(OUTPUTS_TAG) == content.outputs and has_files


def _ms(seconds: float) -> int:
    return int(seconds * 1000)
