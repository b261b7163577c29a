"""The examples in the README and the manual, run as they are written."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml

from unseen.cli.__main__ import main
from unseen.config import read_config
from unseen.worlds.hospital.settings import HospitalSettings
from unseen.worlds.hospital.tables import write_tables

REPOSITORY = Path(__file__).parents[2]
BLOCK = re.compile(r"^```(sh|yaml|python)\n(.*?)^```", re.MULTILINE | re.DOTALL)
# The installation, the test suite and the tracking server have checks of their own.
ELSEWHERE = ("pip", "git", "python", "python3", "source", ".", "pytest", "mlflow")


def follow(page, *, dry_run):
    """Do what the page says, in the current folder. Returns the variables of its Python."""
    variables = {}
    for language, text in BLOCK.findall((REPOSITORY / page).read_text("utf-8")):
        if language == "python":
            exec(text, variables)
        elif language == "yaml":
            read_config(yaml.safe_load(text))
            Path("config.yaml").write_text(text, "utf-8")
        else:
            for command in re.split(r"\n|&&", text.replace("\\\n", " ")):
                run(shlex.split(command.strip().removeprefix("envs/run "), comments=True), dry_run)
    return variables


def run(words, dry_run):
    match words:
        case ["cd", folder]:
            os.chdir(folder)
        case ["unseen", *arguments]:
            main(arguments)
        case ["snakemake", *arguments]:
            arguments = [str(REPOSITORY / word) if word.startswith("config/") else word for word in arguments]
            arguments += [] if Path("Snakefile").exists() else ["--snakefile", str(REPOSITORY / "Snakefile")]
            command = [sys.executable, "-m", "snakemake", *arguments, *["--dry-run"] * dry_run]
            done = subprocess.run(command, capture_output=True, text=True, check=False)
            assert done.returncode == 0, done.stdout + done.stderr
            assert "Nothing to be done" not in done.stdout + done.stderr
        case _:
            assert not words or words[0] in ELSEWHERE, f"no test runs {words}"


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_the_readme():
    """Its studies are only planned here: the workflow's own tests run them."""
    write_tables(HospitalSettings(n_patients=5), Path("DIR"))
    follow("README.md", dry_run=True)


def test_the_page_on_history():
    result = follow("docs/history.md", dry_run=True)["result"]
    assert "steps_treated" in result.history and set(result.estimates["verdict"]) == {"supported"}


def test_the_page_on_target_trials():
    result = follow("docs/trials.md", dry_run=True)["result"]
    assert len(result.subgroups) == 4 and set(result.effects.values()) == {"per-protocol"}


def test_the_page_on_chart_reviews():
    variables = follow("docs/review.md", dry_run=True)
    assert len(list(Path("reviews/table").glob("wave-*/simulated answers.csv"))) == 2
    assert len(set(variables["read"])) == 160


def test_the_tutorial_says_what_is_so():
    result = follow("docs/tutorial.md", dry_run=True)["result"]
    np.testing.assert_allclose(result.error_rates, [[0.85, 0.15], [0.15, 0.85]], atol=0.04)
    value = result.estimates.pivot(index="policy", columns="estimator", values="value")
    gain = value.loc["always"] - value.loc["never"]
    assert 0 < gain["drl"] < gain["lure"]
    first_rows = "".join(Path("../visits.csv").read_text().splitlines(keepends=True)[:4])
    assert first_rows in (REPOSITORY / "docs/tutorial.md").read_text("utf-8")


@pytest.mark.slow
def test_the_tutorials_workflow_gives_the_numbers_of_its_python():
    result = follow("docs/tutorial.md", dry_run=False)["result"]
    found = pd.read_csv("results/table/estimates.csv")
    pd.testing.assert_frame_equal(found, result.estimates, rtol=1e-9, check_dtype=False)
    assert Path("results/table/report.html").exists()
