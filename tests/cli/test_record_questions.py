"""`unseen init` writes down what the user knows about the record, and `unseen check` reads it back."""

from pathlib import Path

import numpy as np
import pytest
import yaml

from unseen.cli.__main__ import main
from unseen.config import read_config
from unseen.worlds.clinic import simulate_visits


@pytest.fixture(autouse=True)
def table(tmp_path, monkeypatch):
    """The pharmacy covers the even ids, in its own spelling, and differs at a subject's first visit."""
    monkeypatch.chdir(tmp_path)
    visits = simulate_visits(20, 5)
    other = (visits["treated"] ^ (visits["visit"] == 1)).where(visits["id"] % 2 == 0)
    visits.insert(2, "Drug chart", other)
    visits["treated"] = visits["treated"].map({0: "no", 1: "yes"})
    visits["level"] = np.random.default_rng(0).normal(size=len(visits))
    visits["chance"] = np.where(visits["id"] % 2, 0.25, 0.75)
    visits.to_csv("data.csv", index=False)


def init(*flags):
    main(["init", "study", "--data", "data.csv", *flags])
    return yaml.safe_load(Path("study/config.yaml").read_text("utf-8"))


def check(config):
    Path("study/config.yaml").write_text(yaml.safe_dump(config))
    main(["check", "study"])


@pytest.mark.parametrize(
    ("flags", "answers", "estimators", "sentence"),
    [
        (["--record", "exact"], ["1"], "drl", "taken to be exact"),
        (["--record", "uncertain"], [""], "lure posterior drl", "only the outcomes can tell"),
        (
            ["--error-rates", "0.2", "0.05"],
            ["seven", "2", "many", "20%", "0.05"],
            "lure posterior corrected drl",
            "at the given error rates",
        ),
        (
            ["--validated-action", "Drug chart"],
            ["3", "Drug chart"],
            "lure posterior corrected drl",
            "Validated rows: in 40 steps, of which 75.0% agree",
        ),
        (
            ["--second-record", "drug_chart", "--proxy", "level"],
            ["4, 5", "drug_chart", "level"],
            "lure corrected drl",
            "Second record: in 40 steps, of which 75.0% agree with the record.\n  Proxy level: in 80 steps.",
        ),
    ],
)
def test_flags_and_answers_give_the_same_study(flags, answers, estimators, sentence, capsys, monkeypatch):
    config = init(*flags)
    assert read_config(config).settings()["question"]["estimators"] == estimators.split()
    check(config)
    assert sentence in capsys.readouterr().out
    Path("study").rename("flagged")
    for stream in ("stdin", "stdout"):
        monkeypatch.setattr(f"sys.{stream}.isatty", lambda: True)
    replies = iter(answers)
    monkeypatch.setattr("builtins.input", lambda question: next(replies))
    assert init() == config


def test_the_rates_become_a_matrix_of_true_by_recorded():
    assert init("--error-rates", "0.2", "0.05")["error_rates"] == [[0.95, 0.05], [0.2, 0.8]]


def test_a_column_with_a_part_is_not_proposed_for_another():
    columns = init("--second-record", "drug_chart", "--proxy", "level")["columns"]
    assert (columns["action"], columns["state"]) == ("treated", ["sbp", "age", "chance"])


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--record", "exact", "--proxy", "level"], "An exact record needs no"),
        (["--error-rates", "20", "5"], "sum to less than 1"),
        (["--second-record", "levl"], "no column 'levl'.*'level'"),
    ],
)
def test_what_cannot_be_so_leaves_no_folder(flags, message):
    with pytest.raises(SystemExit, match=message):
        init(*flags)
    assert not Path("study").exists()


@pytest.mark.parametrize(
    ("propensity", "sentence"),
    [
        ("chance", "Propensity of 'yes': 50.0% on average, from 25.0% to 75.0%."),
        (["0.4", "0.6"], "Propensity of 'yes': 60.0%. It is recorded in"),
        (1, "the recorded action had no chance"),
    ],
)
def test_check_sets_the_propensity_beside_the_record(propensity, sentence, capsys):
    config = init("--second-record", "Drug chart")
    config["columns"] |= {"propensity": propensity, "state": ["sbp"]}
    check(config)
    assert sentence in capsys.readouterr().out
