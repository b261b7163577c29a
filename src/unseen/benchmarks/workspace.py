"""A study in a folder of its own, driven through the real `snakemake` command."""

import os
import re
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import yaml

from unseen.planning.snakefile import installed_snakefile
from unseen.tracking.receipts import Receipt
from unseen.tracking.store import LOCAL_STORE

SMALL_STUDY: dict[str, Any] = {
    "study": "small",
    "n_folds": 2,
    "n_repeats": 1,
    "n_types": 2,
    "hospital": {"n_patients": 80, "table_format": "csv.gz"},
    "truth": {"n_rollouts": 200},
    "surrogate": {"state": ["age", "sofa", "mean_bp", "lactate"]},
    "factors": {"updates": 20, "n_starts": 1},
    "model": {"n_starts": 1},
    "sensitivity": {"miss_rates": [0.2], "false_rates": [0.0]},
    "rehearsal": {"replications": 2},
}
"""Runs every stage, in the least time."""


USERS_STORE = ("MLFLOW_TRACKING_URI", "MLFLOW_EXPERIMENT_NAME")
"""Not inherited, so that no trial run reaches the user's own store."""


@dataclass(frozen=True)
class Workspace:
    folder: Path
    config: dict[str, Any]
    environment: dict[str, str] = field(default_factory=dict)
    snakefile: str = field(default_factory=installed_snakefile)

    @property
    def results(self) -> Path:
        return self.folder / "results" / str(self.config["study"])

    @property
    def config_file(self) -> Path:
        return self.folder / f"{self.config['study']}.yaml"

    def with_settings(self, **changes: Any) -> Self:
        """The same folder under a changed configuration. A section keeps its other keys."""
        for key, value in changes.items():
            if isinstance(value, dict):
                changes[key] = self.config.get(key, {}) | value
        return replace(self, config=self.config | changes)

    def with_environment(self, **variables: str) -> Self:
        return replace(self, environment=self.environment | variables)

    def copy(self, folder: Path) -> Self:
        shutil.copytree(self.folder, folder)
        return replace(self, folder=folder)

    def start(self, *arguments: str, cores: int = 2, prefix: tuple[str, ...] = ()) -> subprocess.Popen[str]:
        """Start Snakemake in a session of its own, so that it can be signalled together with its jobs."""
        self.folder.mkdir(parents=True, exist_ok=True)
        self.config_file.write_text(yaml.safe_dump(self.config), "utf-8")
        command = [*prefix, sys.executable, "-m", "snakemake", *arguments, "--cores", str(cores)]
        command += ["-s", self.snakefile, "-d", str(self.folder), "--configfile", str(self.config_file)]
        inherited = {name: value for name, value in os.environ.items() if name not in USERS_STORE}
        return subprocess.Popen(
            command,
            env=inherited | self.environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            start_new_session=True,
        )

    def run(self, *arguments: str, cores: int = 2, fails: bool = False) -> str:
        """What Snakemake printed. An exit status other than the expected one raises an error."""
        process = self.start(*arguments, cores=cores)
        printed = process.communicate()[0]
        if bool(process.returncode) != fails:
            raise RuntimeError(f"snakemake ended with status {process.returncode}:\n{printed}")
        return printed

    def due(self, *arguments: str) -> set[str]:
        """The rules that a run would start."""
        return set(re.findall(r"^(?:local)?rule (\w+):", self.run(*arguments, "--dry-run"), re.M)) - {"all"}

    def receipts(self) -> dict[str, Receipt]:
        return {path.stem: Receipt.read(path) for path in (self.results / "receipts").glob("*.json")}

    def tracked_runs(self) -> list[tuple[str, str]]:
        """The name and status of this study's runs in the local MLflow store, sorted."""
        query = (
            "SELECT runs.name, status FROM runs JOIN experiments USING (experiment_id) "
            "JOIN tags USING (run_uuid) WHERE key = 'unseen.receipt' AND experiments.name = ? ORDER BY 1"
        )
        with closing(sqlite3.connect(self.folder / LOCAL_STORE)) as store:
            return store.execute(query, [self.results.name]).fetchall()
