"""A damaged file is named and never used, and two runs are told apart by their first difference."""

import json
import os
import shutil
from dataclasses import replace

import pytest

from unseen.cli.__main__ import main
from unseen.errors import InputError
from unseen.stages.inputs import check_inputs
from unseen.tracking.manifest import Manifest
from unseen.tracking.receipts import Receipt, hash_file
from unseen.verification.compare import differences
from unseen.verification.folder import ResultsFolder

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("workflow")]


@pytest.fixture
def verify(capsys):
    """Gives whether the command ended with 0, and what it printed."""

    def run(*folders):
        try:
            main(["verify", *map(str, folders)])
        except SystemExit as failure:
            return False, capsys.readouterr().out + str(failure.code)
        return True, capsys.readouterr().out

    return run


def damaged(content: bytes) -> bytes:
    """One bit is flipped, in the first digit of the second half, so that JSON stays JSON."""
    half = len(content) // 2
    at = next((i for i in range(half, len(content)) if content[i : i + 1].isdigit()), half)
    return content[:at] + bytes([content[at] ^ 1]) + content[at + 1 :]


def stored_files(folder):
    files = (path for path in sorted(folder.rglob("*")) if path.is_file())
    return [path for path in files if not any(part[0] == "." for part in path.relative_to(folder).parts)]


def test_each_damaged_file_is_named_and_no_job_takes_it(study, verify):
    assert verify(study.results)[0]
    receipts, refused = list(study.receipts().values()), set()
    for path in stored_files(study.results):
        whole = path.read_bytes()
        path.write_bytes(damaged(whole))
        is_verified, printed = verify(study.results)
        assert not is_verified and f"{path} is " in printed, path
        for name in {name for receipt in receipts for name in receipt.inputs}:
            if study.results / name in (path, *path.parents):
                with pytest.raises(InputError, match=f"{name} is not what"):
                    check_inputs([study.results / name], receipts, study.results)
                refused.add(name)
        path.write_bytes(whole)
    assert refused >= {"raw", "scanned", "transitions.safetensors", "models/em-1.safetensors", "truth.json"}
    assert verify(study.results)[0]


@pytest.mark.parametrize("name", ["estimates.csv", "report/figures/values.svg", "receipts/aggregate.json"])
def test_a_deleted_file_is_missed(study, verify, name):
    (study.results / name).unlink()
    is_verified, printed = verify(study.results)
    words = "estimates.csv is named by no receipt" if "receipts" in name else f"{name} is missing"
    assert not is_verified and words in printed


def test_a_job_refuses_a_damaged_input_and_the_old_results_move_aside(study, finished, verify):
    path = study.results / "transitions.safetensors"
    content, dates = bytearray(path.read_bytes()), path.stat()
    content[len(content) // 2 : len(content) // 2 + 512] = bytes(512)
    path.write_bytes(content)
    os.utime(path, ns=(dates.st_atime_ns, dates.st_mtime_ns))

    printed = study.with_settings(gamma=0.5).run("aggregate", fails=True, cores=1)
    assert "transitions.safetensors is not what surrogate wrote" in printed and "Traceback" not in printed
    assert "The earlier results no longer hold" in printed
    for name in ("report.html", "estimates.csv", "sensitivity.csv"):
        assert not (study.results / name).exists()
        assert (study.results / "outdated" / name).read_bytes() == (finished.results / name).read_bytes()
    is_verified, printed = verify(study.results)
    assert not is_verified and "report.html is out of date" in printed

    (study.results / "receipts" / "surrogate.json").unlink()  # as the message advises
    assert {"surrogate", "aggregate", "report"} <= study.due()


def rewrite(folder, job, **changes):
    """Make the folder one in which ``job`` had written another first output, and was the last to run."""
    receipt = Receipt.read(folder / "receipts" / f"{job}.json")
    name = next(iter(receipt.outputs))
    (folder / name).write_text("other")
    outputs = receipt.outputs | {name: hash_file(folder / name)}
    replace(receipt, outputs=outputs, **changes).write(folder / "receipts" / f"{job}.json")


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"inputs": {"source/visits.csv": "0"}}, "data: visits.csv"),
        ({"settings": {"question": {"gamma": 0.5}}}, "settings: question.gamma (0.9 against 0.5)"),
        ({"code": "0"}, "code"),
        ({"versions": {"numpy": "1.0"}}, "numpy ("),
        ({}, "none on record"),
    ],
    ids=["data", "settings", "code", "versions", "none"],
)
def test_two_folders_name_the_first_job_that_differs_and_why(study, finished, verify, changes, cause):
    assert verify(finished.results, study.results)[0]
    rewrite(study.results, "rehearsal", **changes)
    is_same, printed = verify(finished.results, study.results)
    assert not is_same and "The first job that differs is rehearsal." in printed
    causes = [line for line in printed.splitlines() if "Cause:" in line]
    assert len(causes) == 1 and cause in causes[0]


def test_a_scan_on_one_core_agrees_with_one_on_two_whatever_its_rows_order(workspace, finished, tmp_path):
    (other := workspace(tmp_path)).run("extract", cores=1)
    found = differences(ResultsFolder.read(finished.results), ResultsFolder.read(other.results))
    assert not {"scan", "extract"} & {difference.job for difference in found}
    assert "surrogate" in {difference.job for difference in found}  # which only one has run


def test_receipts_of_the_first_release_verify(study, verify):
    (study.results / "study.json").unlink()
    shutil.rmtree(study.results / "plans")
    for path in study.results.glob("receipts/*.json"):
        record = json.loads(path.read_text())
        path.write_text(json.dumps({k: v for k, v in record.items() if k not in ("contents", "checksum")}))
    assert verify(study.results)[0]
    (study.results / "report" / "figures" / "values.svg").write_text("other")
    assert "report is not what report wrote" in verify(study.results)[1]


def test_a_kept_encoder_is_pointed_out(study, verify):
    manifest = Manifest.read(study.results)
    del manifest.analyses["main"].jobs["factors"]
    manifest.write(study.results)
    is_verified, printed = verify(study.results)
    assert is_verified and "no part of the study as it now is: factors" in printed


def test_the_folder_of_all_studies_is_not_one(study, verify):
    is_verified, printed = verify(study.results.parent)
    assert not is_verified and f"Name one study: {study.results}." in printed


def test_a_source_that_is_edited_after_it_was_read_is_named(workspace, checkout, tmp_path, verify):
    """The edit is made by a rule that follows the reading, so it falls within the run."""
    (data := tmp_path / "visits.csv").write_text(read := "x,a,y\n" + "1,0,2\n2,1,3\n3,1,1\n4,0,5\n" * 5)
    (tmp_path / "Snakefile").write_text(
        f"include: {str(checkout / 'Snakefile')!r}\n"
        "rule edit:\n    input: rules.table.output\n    shell: 'echo 5,1,4 >> visits.csv'\n"
    )
    config = {"study": "edited", "source": "table", "data": data.name}
    config["policies"] = [{"name": "always", "action": 1}]
    config["columns"] = {"subject": None, "time": None, "state": ["x"], "action": "a", "outcome": "y"}
    study = replace(workspace(tmp_path, config), snakefile=str(tmp_path / "Snakefile"))
    assert "the source visits.csv now differs" in study.run("edit")
    is_verified, printed = verify(study.results)
    assert not is_verified and f"The source {data} now differs" in printed and "NOT verified" in printed
    data.write_text(read)
    assert verify(study.results)[0]
    data.unlink()
    is_verified, printed = verify(study.results)
    assert is_verified and "not checked: visits.csv" in printed
