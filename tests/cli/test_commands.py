"""The `unseen` command, as a user types it."""

import hashlib
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path
from threading import Thread

import pytest
import yaml

import unseen
from unseen.cli.__main__ import main
from unseen.sources.mimic.fetch import FILES
from unseen.worlds.clinic import simulate_visits
from unseen.worlds.hospital.settings import HospitalSettings
from unseen.worlds.hospital.tables import write_tables

REPOSITORY = Path(__file__).parents[2]


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def proposed(table):
    table.to_csv("data.csv", index=False)
    main(["init", "a study", "--data", "data.csv"])
    return yaml.safe_load(Path("a study/config.yaml").read_text("utf-8"))


def test_the_version_is_the_same_everywhere(capsys):
    with pytest.raises(SystemExit, match="0"):
        main(["--version"])
    assert capsys.readouterr().out == f"unseen {unseen.__version__}\n"
    assert yaml.safe_load((REPOSITORY / "CITATION.cff").read_text())["version"] == unseen.__version__
    assert f'version = "{unseen.__version__}"' in (REPOSITORY / "pyproject.toml").read_text()


def test_init_writes_a_valid_study_and_never_overwrites_one(capsys):
    main(["init", "new"])
    main(["check", "new"])
    assert "Ready" in capsys.readouterr().out
    Path("new/config.yaml").write_text("mine")
    with pytest.raises(SystemExit, match="exists already"):
        main(["init", "new"])
    assert Path("new/config.yaml").read_text() == "mine"


def test_the_shipped_example_is_the_simulators():
    main(["example", "visits.csv"])
    assert Path("visits.csv").read_text() == (REPOSITORY / "config/visits.csv").read_text()
    main(["check", "--configfile", str(REPOSITORY / "config/table.yaml")])


@pytest.mark.parametrize(
    "names",
    [
        ["Patient ID", "VisitDate", "sbp", "age", "Drug given", "Pain score"],
        ["k", "n", "x1", "x2", "q", "z"],
        ["007", "no", "a: {b} # c", "x\u2028y", 'a"; rm x', "=1+1"],
    ],
)
def test_the_columns_are_proposed_by_name_or_by_content(names):
    config = proposed(simulate_visits(20).set_axis(names, axis=1))
    subject, time, *state, action, reward = names
    assert config["columns"] == dict(subject=subject, time=time, state=state, action=action, reward=reward)
    main(["check", "a study"])


def test_columns_from_after_the_action_are_kept_out_of_the_state():
    table = simulate_visits(20)
    table = table.assign(next_sbp=table["sbp"] + 1, age_next=table["age"], died=0, row_id=table.index)
    columns = proposed(table.assign(treated=table["treated"].map({0: "warfarin", 1: "apixaban"})))["columns"]
    assert (columns["state"], columns["next_state"]) == (["sbp", "age"], ["next_sbp", "age_next"])
    main(["check", "a study"])


def test_a_file_that_cannot_be_read_leaves_no_folder():
    with pytest.raises(SystemExit, match=r"nothing\.csv: It cannot be read"):
        main(["init", "a study", "--data", "nothing.csv"])
    assert not Path("a study").exists()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"gama": 0.5}, "unknown key 'gama'.*'gamma'"),
        ({"policies": [{"name": "p", "action": "spb < 100"}]}, "'spb'.*'sbp'"),
        ({"policies": [{"name": "p", "action": 2}]}, "never recorded"),
        ({"n_folds": 30}, "20 subjects"),
        ({"data": "gone.csv"}, "gone.csv"),
    ],
)
def test_check_refuses_in_one_line(change, message):
    Path("a study/config.yaml").write_text(yaml.safe_dump(proposed(simulate_visits(20)) | change))
    with pytest.raises(SystemExit, match=f"^Error: .*{message}.*$"):
        main(["check", "a study"])


def test_check_counts_what_is_left_out(capsys):
    proposed(simulate_visits(20).drop(index=[2, 11]))
    main(["check", "a study"])
    assert "Left out: 2 rows, followed by a gap in time." in capsys.readouterr().out


@pytest.mark.parametrize("text", ["a: [", "", "- 1"])
def test_check_explains_a_file_that_is_no_configuration(text):
    Path("config.yaml").write_text(text)
    with pytest.raises(SystemExit, match=r"Error: config\.yaml: it "):
        main(["check"])


def test_fetched_tables_can_be_checked(monkeypatch):
    write_tables(HospitalSettings(n_patients=5, table_format="csv"), site := Path("site").resolve())
    (site / "LICENSE.txt").write_text("A licence.")
    sums = (f"{hashlib.sha256((site / name).read_bytes()).hexdigest()} {name}\n" for name in FILES)
    (site / "SHA256SUMS.txt").write_text("".join(sums))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=site)) as server:
        Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            main(["fetch-demo", "demo", "--url", f"http://127.0.0.1:{server.server_port}"])
        finally:
            server.shutdown()
    Path("config.yaml").write_text("{source: mimic3, data: demo}")
    main(["check"])
    Path("demo/PATIENTS.csv").write_text("subject_id,gender\n")
    with pytest.raises(SystemExit, match=r"PATIENTS\.csv lacks the column 'dob'"):
        main(["check"])
