"""The writer, against a real SQLite store."""

import html
import os
import random
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from dataclasses import asdict, replace
from pathlib import Path

import pytest
from mlflow import MlflowClient, set_tracking_uri
from mlflow.cli import gc
from mlflow.utils.validation import _validate_metric_name

from unseen.errors import InputError
from unseen.tracking.content import safe_name
from unseen.tracking.history import record
from unseen.tracking.ledger import ledger_file
from unseen.tracking.receipts import Receipt, outbox
from unseen.tracking.store import LOCAL_STORE, LOCAL_URI, is_up_to_date, status_file
from unseen.tracking.troubles import warning
from unseen.tracking.writer import Delivery, Writer

from .made_up import EXTRACT, ODD_NAME, ROWS, MadeUpStudy, local_uri, stored_runs, tree

TRIAL, OTHER = MadeUpStudy("trial"), MadeUpStudy("other")
SHARED = "/Users/ada/../shared"
MAIN, SHORT = "main (weak)", "short (weak)"
DAY_1 = [
    (SHORT, ["aggregate@short", "report@short"]),
    (MAIN, ["extract", "aggregate", "report"]),
]
RENAMED = [(f"trial: {name}", jobs) for name, jobs in DAY_1]


@pytest.fixture(scope="module")
def filled(tmp_path_factory):
    """A folder whose store was created and filled by three writers at once, two of them for one study."""
    folder = tmp_path_factory.mktemp("store")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        TRIAL.run(1, main=0.9, short=0.5)
        OTHER.run(1, main=0.7)
        writers = [
            TRIAL.start_writer(),
            TRIAL.start_writer(),
            OTHER.start_writer(MLFLOW_EXPERIMENT_NAME=SHARED),
        ]
        assert [writer.communicate()[1] for writer in writers] == ["", "", ""]
    return folder


@pytest.fixture
def client(filled, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(filled, tmp_path / "a copy"))
    with closing(sqlite3.connect(LOCAL_STORE)) as store, store:  # so that no test writes to the original
        places = [filled.as_uri(), Path.cwd().as_uri()]
        store.execute("UPDATE experiments SET artifact_location = replace(artifact_location, ?, ?)", places)
        store.execute("UPDATE runs SET artifact_uri = replace(artifact_uri, ?, ?)", places)
    return MlflowClient(local_uri())


def send(experiment: str = "trial") -> Delivery:
    record(TRIAL.folder)
    return Writer(local_uri()).send(TRIAL.folder, experiment)


def named(experiment: str = "trial"):
    """The latest run of each name."""
    return {run.info.run_name: run for run in stored_runs(experiment)}


def artifacts(run) -> dict[str, bytes]:
    folder = Path("results/mlartifacts/trial", run.info.run_id, "artifacts")
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_each_receipt_is_one_run_with_its_settings_figures_and_lineage(client):
    assert tree() == DAY_1
    first, second = named()["extract"], named()["aggregate@short"]
    assert first.data.params["cohort.min_age"] == "18"
    assert first.data.metrics["stays"] == 85
    assert first.data.metrics[safe_name(ODD_NAME)] == 1.5
    assert first.data.tags["output.steps.parquet"] == second.data.tags["input.steps.parquet"]
    assert second.data.tags["made_by.steps.parquet"] == first.info.run_id
    assert set(artifacts(first)) == {"attrition.csv", "receipt.json"}
    assert set(artifacts(named()["report"])) == {"report.html", "report/figure.svg", "receipt.json"}


def test_a_parent_has_the_answer_under_names_that_do_not_depend_on_the_specification(client):
    runs = named()
    main, short = runs[MAIN], runs[SHORT]
    assert main.data.metrics == {"headline/treat/value": 9, "usual care/value": 0.9}
    assert short.data.metrics == {"headline/treat/value": 5, "usual care/value": 0.5}
    assert short.data.params == {"question.gamma": "0.5", "specification": "short"}
    tags = short.data.tags
    assert (tags["headline/verdict"], tags["headline/treat/verdict"]) == ("weak", "weak")
    assert tags["changes"] == "gamma = 0.5"
    answer, pointers = tags["mlflow.note.content"].split("\n\n")
    assert "![a](b) is <b>better" in html.unescape(answer) and not set("![]<>") & set(answer)
    assert tags["job.extract"] == runs["extract"].info.run_id and tags["job.extract"] in pointers
    assert artifacts(short) == {"estimates.csv": b"value\n5.0\n", "report.html": b"<p>0.5"}


def test_naive_estimates_that_head_no_report_keep_their_names(client):
    TRIAL.post(replace(TRIAL.receipt("report@short"), labels={"headline/verdict": "naive"}))
    send("new")
    metrics = named("new")["trial: short (naive)"].data.metrics
    assert metrics == {"drl/treat/value": 5, "usual care/value": 0.5}


def test_only_an_analysis_that_changed_gets_a_new_parent(client):
    TRIAL.run(2, main=0.9, short=0.5)
    assert send() == Delivery(sent=0, deleted=0)
    TRIAL.run(3, main=0.8, short=0.5)
    assert send().sent == 3
    assert tree() == [*DAY_1, (MAIN, ["aggregate", "report"])]
    assert named()[MAIN].data.tags["job.extract"] == named()["extract"].info.run_id

    def latest():
        runs = [run for run in stored_runs() if run.data.tags.get("latest") == "true"]
        return {run.data.params["question.gamma"] for run in runs}

    assert latest() == {"0.8", "0.5"}
    TRIAL.run(4, main=0.9)
    send()
    assert len(tree()) == 3 and latest() == {"0.9"}


def test_runs_have_the_commit_that_they_ran_from_though_they_are_sent_later(client):
    TRIAL.run(2, main=0.8)
    TRIAL.run(3, main=0.7, jobs=2)
    TRIAL.run(4, main=0.7)
    send()
    runs = stored_runs()[7:]
    assert [(run.info.run_name, run.data.tags["mlflow.source.git.commit"][-1]) for run in runs] == [
        *[(MAIN, "2"), ("aggregate", "2"), ("report", "2")],
        *[("aggregate", "3"), (MAIN, "4"), ("report", "4")],
    ]
    assert {run.info.user_id for run in runs} == {"ada"}


def test_an_unfinished_analysis_has_no_parent_until_it_ends(client):
    TRIAL.run(2, main=0.8, jobs=2)
    stale = replace(TRIAL.receipt("report"), key="0.8")  # as planned, but from the earlier estimates
    stale.write(TRIAL.folder / "receipts" / "report.json")
    send()
    assert tree() == [*DAY_1, ("aggregate", [])]
    TRIAL.run(3, main=0.8)
    send()
    assert tree() == [*DAY_1, (MAIN, ["aggregate", "report"])]


@pytest.mark.parametrize("step", ["set_tag", "log_batch", "log_inputs", "log_artifact", "set_terminated"])
def test_an_interrupted_writer_is_continued(client, step, monkeypatch):
    TRIAL.run(2, main=0.8)
    with monkeypatch.context() as patch, pytest.raises(TypeError):
        patch.setattr(MlflowClient, step, None)
        send()
    assert send().sent == (1 if step == "set_tag" else 3)
    assert tree() == [*DAY_1, (MAIN, ["aggregate", "report"])]


def test_a_repeated_job_updates_its_run_and_its_parents_even_if_interrupted(client, monkeypatch):
    TRIAL.post(replace(TRIAL.receipt("report"), started=2e9), {"report.html": "again"})
    with monkeypatch.context() as patch, pytest.raises(TypeError):
        patch.setattr(MlflowClient, "log_artifact", None)
        send()
    assert send().sent == 2
    assert tree() == DAY_1
    assert [artifacts(named()[name])["report.html"] for name in ("report", MAIN)] == [b"again"] * 2


def test_a_parent_keeps_the_name_that_the_user_gave_it_until_its_verdict_changes(client):
    client.update_run(named()[MAIN].info.run_id, name="mine")
    report = TRIAL.receipt("report")
    TRIAL.post(report, {"report.html": "again"})
    assert send().sent == 2 and "mine" in named()
    TRIAL.post(
        replace(report, labels=report.labels | {"headline/verdict": "violated"}), {"report.html": "new"}
    )
    assert send().sent == 2 and "main (violated)" in named()


def test_another_store_in_the_place_of_a_deleted_one_is_due(client):
    with closing(sqlite3.connect(LOCAL_STORE)) as store, store:  # as if `mlflow ui` had made it later
        store.execute("UPDATE experiments SET creation_time = creation_time + 1")
    assert not is_up_to_date(TRIAL.folder)
    assert Writer(LOCAL_URI).lost_studies() == {OTHER.folder: SHARED, TRIAL.folder: "trial"}


def test_two_studies_share_an_experiment_with_a_strangers_run(client):
    client.set_terminated(
        client.create_run(named(SHARED)["report"].info.experiment_id, run_name="x").info.run_id
    )
    assert send(SHARED).sent == 7
    assert sorted(tree(SHARED)) == sorted([*RENAMED, ("other: main (weak)", DAY_1[1][1]), ("x", [])])
    assert tree() == DAY_1


def test_another_experiment_is_due_and_the_key_wins_over_the_variable(client, monkeypatch):
    assert is_up_to_date(TRIAL.folder) and not is_up_to_date(TRIAL.folder, "new")
    assert is_up_to_date(OTHER.folder, SHARED) and not is_up_to_date(OTHER.folder)
    monkeypatch.setenv("MLFLOW_EXPERIMENT_NAME", SHARED)
    assert is_up_to_date(OTHER.folder) and not is_up_to_date(TRIAL.folder)
    assert is_up_to_date(TRIAL.folder, "trial")


def test_a_moved_folder_keeps_its_artifacts_and_the_key_names_the_experiment(filled, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(filled, tmp_path / "moved"))
    TRIAL.run(2, experiment="new", main=0.9, short=0.5)
    assert TRIAL.start_writer(MLFLOW_EXPERIMENT_NAME="not this").communicate()[1] == ""
    assert tree("new") == RENAMED and is_up_to_date(TRIAL.folder, "new")
    runs = [*stored_runs(), *stored_runs(SHARED)]
    assert all(run.info.artifact_uri.startswith(Path.cwd().as_uri()) for run in runs)


def test_a_deleted_run_stays_deleted_also_when_it_is_gone_for_good(client):
    for name in (SHORT, "aggregate@short", "report@short", "extract"):
        client.delete_run(named()[name].info.run_id)
    assert send() == Delivery(sent=0, deleted=4)
    gc.main(["--backend-store-uri", local_uri(), "--tracking-uri", local_uri()], standalone_mode=False)
    set_tracking_uri(None)  # `gc` leaves it in the environment
    assert len(stored_runs()) == 3
    TRIAL.run(2, main=0.8, short=0.5)
    assert send() == Delivery(sent=3, deleted=4)
    assert tree() == [(MAIN, ["aggregate", "report"])] * 2
    ledger_file(TRIAL.folder).unlink()
    assert send() == Delivery(sent=4, deleted=0)


def test_a_deleted_experiment_says_how_to_restore_it(client):
    client.delete_experiment(number := named()["report"].info.experiment_id)
    with pytest.raises(Exception, match="was deleted") as caught:
        send()
    assert f"mlflow experiments restore -x {number}" in warning(caught.value, local_uri())
    client.restore_experiment(number)
    assert send().sent == 0 and tree() == DAY_1


def test_a_deleted_store_is_rebuilt_for_every_study_that_it_had(client, tmp_path, monkeypatch):
    TRIAL.run(2, main=0.8)
    send()
    before = tree(), tree(SHARED)
    MadeUpStudy("elsewhere").run(1, main=0.5)
    MadeUpStudy("early").post(replace(EXTRACT, study="early"))  # no manifest, as the first release left it
    monkeypatch.chdir(shutil.copytree(Path.cwd(), tmp_path / "lost"))
    LOCAL_STORE.unlink()
    assert not is_up_to_date(TRIAL.folder)
    assert OTHER.start_writer(MLFLOW_EXPERIMENT_NAME=SHARED).communicate()[1] == ""
    assert (tree(), tree(SHARED)) == before and len(before[0]) == 3
    assert is_up_to_date(OTHER.folder, SHARED)
    assert tree("early") == [("extract", [])]
    assert MlflowClient(local_uri()).get_experiment_by_name("elsewhere") is None


def test_what_is_stray_or_damaged_is_named_and_not_sent_and_stops_nothing(client, capsys):
    parcel, old = TRIAL.parcel("extract"), TRIAL.parcel("report@short")
    strays = [outbox(TRIAL.folder) / "notes.txt", parcel / "cohort.csv", parcel / "steps.parquet"]
    strays += [TRIAL.parcel("report") / "report.html", TRIAL.folder / "tracking" / "history" / "1.json"]
    for path in [*strays, parcel / ".DS_Store", old / "report" / ".hidden"]:
        path.write_bytes(ROWS)
    (TRIAL.parcel("report") / "report" / "rows.csv").write_bytes(ROWS)
    (TRIAL.parcel("aggregate@short") / "receipt.json").write_text("{")
    strays += [TRIAL.parcel("report") / "report", TRIAL.parcel("aggregate@short")]
    strays.append(shutil.copytree(old, old.with_name("a copy")))
    ledger_file(TRIAL.folder).write_text("[]")

    assert send("new").sent == 6
    warnings = capsys.readouterr().err.splitlines()
    assert sorted(line.split(" is ")[0] for line in warnings) == sorted(
        f"Warning: {path}" for path in [*strays, ledger_file(TRIAL.folder)]
    )
    assert not any(ROWS in content for run in stored_runs("new") for content in artifacts(run).values())
    assert set(artifacts(named("new")["report@short"])) == {
        "receipt.json",
        "report.html",
        "report/figure.svg",
    }

    TRIAL.post(TRIAL.receipt("report"), {"report.html": "<p>0.9", "report/figure.svg": "<svg/>"})
    assert send("new").sent == 2
    assert artifacts(named("new")[f"trial: {MAIN}"])["report.html"] == b"<p>0.9"


def test_a_store_that_the_first_release_wrote_takes_new_runs_and_keeps_its_own(client, tmp_path):
    command = ["git", "archive", "8fadbbd", "src"]
    archive = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, check=False)
    if archive.returncode:
        pytest.skip("needs the repository's history")
    subprocess.run(["tar", "-x", "-C", tmp_path], input=archive.stdout, check=True)
    old = replace(EXTRACT, study="old", job="em-0", metrics={"stays": 85})
    program = f"""
from dataclasses import fields
from pathlib import Path
from unseen.tracking import __main__, receipts
given = {asdict(old)!r}
receipt = receipts.Receipt(**{{field.name: given[field.name] for field in fields(receipts.Receipt)}})
(outbox := receipts.outbox(Path("results/old"))).mkdir(parents=True)
receipts.pack(receipt, [], outbox / receipt.id)
__main__.main()
"""
    release = os.environ | {"PYTHONPATH": str(tmp_path / "src")}
    subprocess.run([sys.executable, "-c", program, "old"], env=release, check=True)
    (before,) = stored_runs("old")
    assert "study" not in before.data.tags  # which today's writer sets

    study = MadeUpStudy("old")
    assert Writer(local_uri()).send(study.folder, "old").sent == 0
    study.run(2, main=0.9)
    record(study.folder)
    assert Writer(local_uri()).send(study.folder, "old").sent == 4
    assert tree("old") == [("em-0", []), (MAIN, ["extract", "aggregate", "report"])]
    assert stored_runs("old")[0].to_dictionary() == before.to_dictionary()


@pytest.mark.parametrize("content", [b"", b'{"store": "', b"\xff\xfe\x00\x9c", b"null"])
def test_a_damaged_status_file_is_due_and_a_damaged_receipt_is_named(content, client):
    assert is_up_to_date(TRIAL.folder)
    status_file(TRIAL.folder).write_bytes(content)
    assert not is_up_to_date(TRIAL.folder)
    with pytest.raises(InputError, match="not a readable receipt"):
        Receipt.read(status_file(TRIAL.folder))


def test_any_name_becomes_one_that_mlflow_takes_and_none_merge():
    rng = random.Random(0)
    names = {"".join(rng.choices('ab./ <"=é\n_', k=rng.choice([1, 2, 4, 300]))) for _ in range(2000)}
    assert len({safe_name(name) for name in names}) == len(names)
    for name in names:
        _validate_metric_name(safe_name(name))
    assert safe_name("lure/Always IV/value") == "lure/Always IV/value"


def test_a_receipt_of_another_version_is_refused(tmp_path):
    EXTRACT.write(path := tmp_path / "receipt.json")
    assert Receipt.read(path).id == EXTRACT.id
    path.write_text(path.read_text().replace('"format_version": 1', '"format_version": 2'))
    with pytest.raises(InputError, match="another version"):
        Receipt.read(path)


def test_a_store_of_another_schema_says_how_to_upgrade(client):
    with closing(sqlite3.connect(shutil.copy(LOCAL_STORE, "older.db"))) as store, store:
        store.execute("UPDATE alembic_version SET version_num = '0584bdc529eb'")
    uri = f"sqlite:///{Path('older.db').absolute()}"
    with pytest.raises(Exception, match="schema") as caught:
        Writer(uri)
    assert f"mlflow db upgrade {uri}" in warning(caught.value, uri)


def test_a_name_that_the_store_refuses_says_so(client):
    with pytest.raises(Exception, match="length") as caught:
        send("x" * 600)
    assert "cannot take the runs" in (text := warning(caught.value, local_uri())) and "`experiment`" in text
