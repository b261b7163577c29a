"""Bad input ends in a message that names the file and the cause, and leaves nothing half done."""

import gzip

import pytest


@pytest.fixture
def study(raw_tables_study, tmp_path):
    return raw_tables_study(tmp_path / "study")


def failure(study) -> str:
    """The line that tells the user what went wrong."""
    printed = study.run(fails=True)
    assert "Traceback" not in printed
    return [
        line for line in printed.splitlines() if line.startswith("Error in ") and "rule" not in line[:14]
    ][-1]


def outputs(study) -> set[str]:
    files = (path for path in study.results.rglob("*") if path.is_file() and path.suffix != ".lock")
    return {path.relative_to(study.results).parts[0] for path in files} - {"plans", "study.json"}


def test_a_missing_table(study):
    (study.folder / "raw tables" / "LABEVENTS.csv.gz").unlink()
    message = failure(study)
    assert "LABEVENTS" in message and "raw tables" in message
    assert outputs(study) == set()


def test_a_missing_column(study):
    table = study.folder / "raw tables" / "ICUSTAYS.csv.gz"
    header, rows = gzip.decompress(table.read_bytes()).split(b"\n", 1)
    table.write_bytes(gzip.compress(header.lower().replace(b"outtime", b"left") + b"\n" + rows))
    message = failure(study)
    assert "ICUSTAYS.csv.gz" in message and "outtime" in message.lower()
    assert outputs(study) == set()


def test_a_truncated_file(study):
    table = study.folder / "raw tables" / "CHARTEVENTS.csv.gz"
    table.write_bytes(table.read_bytes()[: table.stat().st_size // 2])
    message = failure(study)
    assert "CHARTEVENTS.csv.gz" in message and ("truncated" in message or "cut short" in message)
    assert outputs(study) == set()


def test_an_empty_cohort(study):
    message = failure(study.with_settings(cohort={"min_age": 200}))
    assert "cohort" in message and "empty" in message
    assert outputs(study) == {"scanned", "data_check.json", "receipts", "tracking"}
    assert set(study.receipts()) == {"scan"}


def test_a_bad_configuration_is_one_line_before_any_job(study):
    printed = study.run("--config", "gama=0.5", fails=True)
    assert printed.splitlines() == [
        "Error in the configuration: unknown key 'gama'. The nearest valid choice is 'gamma'."
    ]
    assert not study.results.exists()
