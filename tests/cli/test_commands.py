"""The `unseen` command, as a user types it."""

import hashlib
import io
import re
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path
from threading import Thread

import numpy as np
import pytest
import yaml

import unseen
from unseen.cli.__main__ import main
from unseen.worlds.clinic import simulate_visits
from unseen.worlds.hospital.settings import HospitalSettings
from unseen.worlds.hospital.tables import write_tables

REPOSITORY = Path(__file__).parents[2]


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def proposed(table, *flags):
    table.to_csv("data.csv", index=False)
    main(["init", "a study", "--data", "data.csv", *flags])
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
def test_columns_of_any_name_take_the_parts_that_flags_give(names):
    subject, time, *state, action, reward = names
    flags = ["--subject", subject, "--time", time, "--action", action, f"--outcome={reward}"]
    config = proposed(simulate_visits(20).set_axis(names, axis=1), *flags)
    assert config["columns"] == dict(subject=subject, time=time, state=state, action=action, reward=reward)
    main(["check", "a study"])


def test_columns_from_after_the_action_are_kept_out_of_the_state():
    table = simulate_visits(20)
    table = table.assign(next_sbp=table["sbp"] + 1, age_next=table["age"], died=0, row_id=table.index)
    columns = proposed(table.assign(treated=table["treated"].map({0: "warfarin", 1: "apixaban"})))["columns"]
    assert (columns["state"], columns["next_state"]) == (["sbp", "age"], ["next_sbp", "age_next"])
    main(["check", "a study"])


def followed_up():
    """A trial as survival tables give it: each row repeats how long follow-up lasted, and how it ended."""
    rng = np.random.default_rng(0)
    table = simulate_visits(40, 9)
    days, status = rng.uniform(200, 900, 41).round()[table["id"]], rng.integers(3, size=41)[table["id"]]
    table.insert(0, "number", range(1, len(table) + 1))
    table.insert(2, "days", days)
    table.insert(3, "how", status)
    table["visit"] = (table["visit"] - 1) * 100 + rng.integers(10, size=len(table))
    return table[table["visit"] < days].reset_index(drop=True)


@pytest.mark.parametrize("names", [["rownames", "futime", "status"], ["X", "v1", "v2"]])
def test_the_row_number_the_follow_up_and_the_final_status_are_left_out_and_flagged(names, capsys):
    table = followed_up().rename(columns=dict(zip(["number", "days", "how"], names, strict=True)))
    config = proposed(table, "--outcome", "score")
    assert config["columns"]["state"] == ["sbp", "age"]
    printed = capsys.readouterr().out
    assert all(f'Left out of the state: "{name}"' in printed for name in names)
    main(["check", "a study"])
    assert "Ready" in capsys.readouterr().out
    config["columns"]["state"] += names
    Path("a study/config.yaml").write_text(yaml.safe_dump(config))
    main(["check", "a study"])
    printed = capsys.readouterr().out
    assert re.findall(r"Warning: State column '(\w+)' may give the future away", printed) == names
    assert "Ready" not in printed


def test_the_future_is_told_by_content_and_the_past_is_kept():
    table = followed_up().drop(columns=["number", "days", "how"])
    rows = table.groupby("id")
    future = {
        "c1": rows["visit"].transform("max") - table["visit"],
        "c2": rows["sbp"].shift(-1),
        "c3": (rows.cumcount(ascending=False) == 0) & (table["id"] % 2 == 0),
        "c4": rows["visit"].diff(-1).fillna(-50) / -7,
        "c5": table["score"] * 10,
        "c6": rows["score"].transform("last"),
    }
    past = {
        "prev_outcome": rows["score"].shift(),
        "smoking_status": table["id"] % 3,
        "shock index": 80 / table["sbp"],
        "lowest": rows["sbp"].cummin(),
    }
    config = proposed(table.assign(**future, **past), "--outcome", "score", "--competing", "none")
    assert config["columns"]["state"] == ["sbp", "age", *past]


def test_check_names_the_action_that_each_policy_means(capsys):
    table = simulate_visits(20)
    config = proposed(table.assign(treated=table["treated"].map({0: "placebo", 1: "aspirin"})))
    policies = [{"name": "one", "action": 1}, {"name": "rule", "action": "sbp < 100"}]
    Path("a study/config.yaml").write_text(yaml.safe_dump(config | {"policies": policies}))
    main(["check", "a study"])
    printed = capsys.readouterr().out
    assert re.search("Policy 'one' .* Always “aspirin”", printed)
    assert re.search("Policy 'rule' .* true means “aspirin”, false means “placebo”", printed)
    main(["init", "sepsis"])
    main(["check", "sepsis"])
    assert "Policy 'Always IV': Always “over 250 ml”" in capsys.readouterr().out


@pytest.mark.parametrize("source", ["table", "simulated"])
@pytest.mark.parametrize(
    ("role", "learner", "params"),
    [
        ("q_learner", "sklearn.ensemble.ExtraTreeRegresor", {}),
        ("outcome_learner", "sklean.linear_model.Ridge", {}),
        ("q_learner", "sklearn.linear_model.Ridge", {"alhpa": 1}),
        ("q_learner", "sklearn.linear_model.Ridge", {"alpha": -1}),
        ("behaviour_learner", "sklearn.linear_model.Ridge", {}),
        ("q_learner", "sklearn.linear_model.LogisticRegression", {}),
        ("outcome_learner", "sklearn.ensemble.ExtraTreesClassifier", {}),
    ],
)
def test_check_refuses_a_learner_that_cannot_work(source, role, learner, params):
    config = proposed(simulate_visits(20)) if source == "table" else {}
    setting = {role: {"estimator": learner, "params": params}}
    config |= setting if role == "q_learner" else {"model": setting}
    Path("a study").mkdir(exist_ok=True)
    Path("a study/config.yaml").write_text(yaml.safe_dump(config))
    with pytest.raises(SystemExit, match=f"^Error: .*{role}"):
        main(["check", "a study"])


def test_check_speaks_to_a_terminal_in_ascii(monkeypatch):
    main(["init", "new"])
    monkeypatch.setattr("sys.stdout", io.TextIOWrapper(printed := io.BytesIO(), "ascii", write_through=True))
    main(["check", "new"])
    assert rb"\u201cover 250 ml\u201d" in printed.getvalue()


def test_check_accepts_learners_of_the_right_kind(capsys):
    ridge, logistic = "sklearn.linear_model.Ridge", "sklearn.linear_model.LogisticRegression"
    model = {"outcome_learner": ridge, "behaviour_learner": logistic}
    Path("config.yaml").write_text(yaml.safe_dump({"q_learner": ridge, "model": model}))
    main(["check"])
    assert "Ready" in capsys.readouterr().out


@pytest.mark.parametrize("name", ["2024_01", "1.10", "007", "2024", "0x1F"])
def test_check_keeps_a_name_that_yaml_takes_for_a_number(name, capsys):
    Path("config.yaml").write_text(f"study: {name}")
    main(["check"])
    assert f"results/{name}/report.html" in capsys.readouterr().out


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
    sums = (f"{hashlib.sha256(path.read_bytes()).hexdigest()} {path.name}\n" for path in site.iterdir())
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
