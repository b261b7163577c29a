"""What a whole study leaves behind."""

import pandas as pd
import pytest

from unseen.benchmarks.workspace import SMALL_STUDY

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("workflow")]

FEW_REFITS = {section: SMALL_STUDY[section] for section in ("rehearsal", "sensitivity")}


def assert_complete(study, estimators=("lure", "posterior", "drl")):
    estimates = pd.read_csv(study.results / "estimates.csv")
    assert list(estimates)[:7] == ["policy", "estimator", "value", "se", "lower", "upper", "verdict"]
    assert set(estimates["policy"]) == {"Always IV", "No IV", "SOFA-tailored"}
    assert set(estimates["estimator"]) >= set(estimators)
    has_diverged = estimates["value"].isna() & (estimates["verdict"] == "violated")
    is_inside = (estimates["lower"] < estimates["value"]) & (estimates["value"] < estimates["upper"])
    assert (is_inside | has_diverged).all() and is_inside.mean() > 0.5
    contrasts = pd.read_csv(study.results / "contrasts.csv")
    assert set(contrasts) >= {
        "policy",
        "versus",
        "estimator",
        "difference",
        "se",
        "lower",
        "upper",
        "verdict",
    }
    cohort = pd.read_parquet(study.results / "cohort.parquet")
    types = pd.read_parquet(study.results / "types.parquet")
    assert len(types) > 0 and set(types["subject"]) <= set(cohort["subject_id"])
    assert types.drop(columns=["subject", "type"]).sum(axis=1).to_numpy() == pytest.approx(1)
    assert "SOFA-tailored" in (study.results / "report.html").read_text()
    assert study.tracked_runs() == [(job, "FINISHED") for job in sorted(study.receipts())]


def test_the_simulated_study_is_complete(finished):
    assert_complete(finished)


def test_an_imperfect_record_is_compared_with_the_finished_chart(study):
    assert "reference" not in study.receipts()
    assert "reference" in study.with_settings(surrogate={"mode": "as_charted"}).due()


@pytest.mark.xdist_group("demo")
def test_the_real_demo_runs_every_stage(workspace, shared, tmp_path):
    study = workspace(tmp_path, {"study": "mimic3"} | FEW_REFITS)
    study.run("--config", "source=mimic3", f"data={shared / 'mimic-iii-demo'}")
    assert_complete(study)
    assert "cannot support latent types" in (study.results / "report.html").read_text()


@pytest.mark.xdist_group("demo")
def test_the_mimic4_demo_runs_every_stage(workspace, shared, tmp_path):
    if not (demo := shared / "mimic-iv-demo").is_dir():
        pytest.skip(f"needs {demo}")
    study = workspace(tmp_path, {"study": "mimic4"} | FEW_REFITS)
    study.run("--config", "source=mimic4", f"data={demo}")
    assert_complete(study, ["lure", "corrected", "drl"])
    page = (study.results / "report.html").read_text()
    assert all(words in page for words in ("The two records", "One nurse writes both", "Check of the data"))
    assert "eMAR       fluid" in (study.folder / "logs" / "mimic4" / "scan.log").read_text()


def test_one_core_and_two_give_the_same_numbers(finished, on_one_core):
    assert (finished.receipts()["extract"].threads, on_one_core.receipts()["extract"].threads) == (2, 1)
    for name in ("steps.parquet", "types.parquet", "estimates.csv", "contrasts.csv"):
        assert (finished.results / name).read_bytes() == (on_one_core.results / name).read_bytes(), name


def test_only_the_report_reads_the_truth(finished):
    for name in ("truth.json", "learned_truth.parquet"):
        assert {job for job, receipt in finished.receipts().items() if name in receipt.inputs} == {"report"}


def test_receipts_link_each_input_to_the_job_that_made_it(finished):
    receipts = finished.receipts().values()
    made = {file for receipt in receipts for file in receipt.outputs.items()}
    assert {file for receipt in receipts for file in receipt.inputs.items()} <= made


def test_patient_rows_and_models_are_tracked_by_hash_only(finished):
    stored = [path for path in (finished.folder / "results" / "mlartifacts").rglob("*") if path.is_file()]
    assert {"estimates.csv", "report.html", "receipt.json"} <= {path.name for path in stored}
    assert {path.suffix for path in stored} <= {".csv", ".html", ".json", ".svg", ".pdf"}
    assert "steps.parquet" in finished.receipts()["extract"].outputs


def test_snakemake_report(study):
    study.run("--report", str(study.folder / "snakemake.html"))
    assert "estimates.csv" in (study.folder / "snakemake.html").read_text()
