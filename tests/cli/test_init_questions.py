"""`unseen init` fills in what a table settles and asks for the rest; `unseen check` shows what it came to."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pyreadstat
import pytest
import yaml

import unseen
from unseen.cli.__main__ import main
from unseen.config import read_config
from unseen.description import StudyDescription
from unseen.evaluation.settings import Question
from unseen.report.page import write_exact_counts
from unseen.report.study import Study
from unseen.sources.table.read import read_log
from unseen.worlds.clinic import simulate_visits


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def answer(monkeypatch):
    """Types these at the terminal. Each must be asked for, and nothing else."""
    replies = []

    def typing(*lines):
        for stream in ("stdin", "stdout"):
            monkeypatch.setattr(f"sys.{stream}.isatty", lambda: True)
        monkeypatch.setattr("builtins.input", lambda question: replies.pop(0))
        replies.extend(lines)

    yield typing
    assert not replies


def init(table, *flags):
    if table is not None:
        table.to_csv("data", index=False, na_rep="NA")
    main(["init", ".", "--data", "data", "--record", "exact", *flags])
    return yaml.safe_load(Path("config.yaml").read_text("utf-8"))


def check(capsys, config=None):
    if config:
        Path("config.yaml").write_text(yaml.safe_dump(config))
    capsys.readouterr()
    main(["check"])
    return capsys.readouterr().out


def assert_risks(config, truths):
    study = read_config(config)
    log, policies = read_log(Path("data"), study.columns, study.table).log, study.policies
    found = unseen.evaluate(
        log, {own.name: own.spec for own in policies}, record="exact", horizon=study.horizon
    )
    assert config["higher_is_better"] is False and found.is_risk
    assert (np.abs(found.estimates["value"] - truths) < 3 * found.estimates["se"]).all()
    assert found.estimates["se"].max() < 0.03


def person_periods(n=3000, competing=0.0):
    """Five periods. The hazard is 0.15 untreated and 0.07 treated, among those with no competing end."""
    rng, ids = np.random.default_rng(0), np.repeat(np.arange(n), 5)
    table = pd.DataFrame({"t0": np.tile(range(5), n), "id": ids, "L": rng.normal(size=5 * n).round(2)})
    table["age"], table["A"] = (
        rng.integers(40, 80, n)[ids],
        (rng.random(5 * n) < 0.5 + 0.2 * np.sign(table["L"])) * 1,
    )
    table["D"] = (rng.random(5 * n) < competing) * 1
    table["Y"] = np.where(table["D"], np.nan, rng.random(5 * n) < 0.15 - 0.08 * table["A"])
    stops = (table["D"] == 1) | (table["Y"] == 1)
    truths = [
        sum(((1 - competing) * (1 - h)) ** t * (1 - competing) * h for t in range(5)) for h in (0.15, 0.07)
    ]
    return table[stops.groupby(ids).cumsum() == stops].drop(columns=["D"] * (not competing)), truths


@pytest.mark.parametrize("names", [{}, {"t0": "period", "A": "treatment", "Y": "outcome"}])
def test_a_person_period_table_needs_no_answer(names, capsys):
    table, truths = person_periods()
    config = init(table.rename(columns=names))
    assert config["columns"]["state"] == ["L", "age"] and config["horizon"] == 5
    assert f"{table['Y'].sum():,.0f} events, 0 other ends and 0 lost" in (printed := check(capsys))
    assert "Ready." in printed
    assert_risks(config, truths)


def test_whether_a_flag_competes_or_censors_is_asked(answer, capsys):
    table, truths = person_periods(competing=0.1)
    answer("X", "D", "")
    config = init(table)
    assert "no column 'X'" in capsys.readouterr().out and config["columns"]["terminal"] == ["Y", "D"]
    assert f"{table['D'].sum():,} other ends and 0 lost" in check(capsys)
    assert_risks(config, truths)


def test_without_a_terminal_it_is_left_empty_and_nothing_runs(capsys):
    assert init(person_periods(300, competing=0.1)[0])["columns"]["terminal"] is None
    assert re.search(r'terminal:  # .*Candidates: \["Y", "D"\]', Path("config.yaml").read_text())
    with pytest.raises(SystemExit, match="is empty"):
        check(capsys)


@pytest.mark.parametrize("flags", [None, "--endpoint os --state AGE SEX --period 50 --horizon 6"])
def test_a_cdisc_table(flags, answer, capsys):
    rng, n, parts = np.random.default_rng(0), 2000, []
    people = pd.DataFrame({"STUDYID": "S", "USUBJID": [f"01-{i:04}" for i in range(n)]})
    people = people.assign(AGE=rng.integers(40, 80, n), SEX=rng.choice(["F", "M"], n), TRTPN=np.arange(n) % 2)
    people["TRTP"] = people["TRTA"] = people["TRTPN"].map({0: "Placebo", 1: "Drug"})
    for endpoint, scale in (("PFS", 0.5), ("OS", 1)):
        end, lost = rng.exponential(scale * (300 + 200 * people["TRTPN"])), rng.uniform(100, 900, n)
        own = people.assign(PARAMCD=endpoint, AVAL=np.ceil(np.minimum(end, lost)))
        own["CNSR"], own["TRTDUR"] = (
            (end > lost) * rng.choice([1, 2], n),
            own["AVAL"] * rng.uniform(0.8, 1, n),
        )
        parts.append(own.assign(EVNTDESC=np.where(end > lost, "Completed", "Death")))
    pyreadstat.write_xport(pd.concat(parts), "data")
    if flags is None:
        answer("OS", "50", "6", "all")
    config = init(None, *(flags or "").split())
    assert config["columns"]["state"] == ["AGE", "SEX"] and config["columns"]["censored"] == [1, 2]
    assert re.search(r"'Placebo', in 1,000 episodes: crude risk 6\d\.\d%", check(capsys))
    assert_risks(config, 1 - np.exp([-300 / 300, -300 / 500]))


def test_spells_settle_their_own_period_and_late_entry_is_asked_about(answer, capsys):
    table, truths = person_periods()
    table = (
        table.assign(start=table["t0"] / 12, stop=(table["t0"] + 1) / 12).round(4).query("t0 >= id % 4 // 3")
    )
    table = table.drop(columns="t0").rename(columns={"Y": "event"})
    with pytest.raises(SystemExit, match=r"time_origin.*Nothing was written"):
        init(table)
    assert not Path("config.yaml").exists()
    answer("5", "origin=common", "time_origin=common")
    config = init(table)
    assert config["columns"]["follow_up_end"] == "stop" and config["columns"]["period"] == pytest.approx(
        1 / 12, 1e-3
    )
    assert "of a subject who enters after the common origin" in check(capsys)
    assert_risks(config, truths)


def test_statuses_and_dates_are_asked_about(answer, capsys):
    rng = np.random.default_rng(0)
    entry = pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(300, size=200), unit="D")
    table = pd.DataFrame(
        {"ref": range(1000, 1200), "age": rng.integers(40, 80, 200), "drug": np.arange(200) % 2}
    )
    table = table.assign(start=entry, left=entry + pd.to_timedelta(rng.integers(1, 400, 200), unit="D"))
    table["how"] = rng.choice(["alive", "died", "dead", "transplant", "moved"], 200)
    answer("ref", "drug", "how", "left", "died, dead", "transplant", "start", "", "", "age")
    columns = init(table)["columns"]
    assert (columns["event"], columns["competing"]) == (["died", "dead"], "transplant")
    assert (columns["censored"], columns["time"]) == (["alive", "moved"], "start")
    assert "Ready." in check(capsys)


@pytest.mark.parametrize(
    ("names", "unsettled"),
    [
        ({"treated": "insulin"}, "action"),
        ({"score": "pain"}, "reward"),
        ({"sbp": "outcome"}, "reward"),
        ({"score": "sbp", "sbp": "score"}, "reward"),
        ({"visit": "k"}, "time"),
        ({"id": "mrn"}, "subject"),
    ],
)
def test_contents_alone_settle_nothing(names, unsettled, capsys):
    assert init(simulate_visits(20).rename(columns=names))["columns"][unsettled] is None
    assert f"does not settle {unsettled}" in capsys.readouterr().out
    with pytest.raises(SystemExit, match="is empty"):
        check(capsys)


def test_an_action_that_reads_like_a_rule(capsys):
    table = simulate_visits(20)
    init(table.assign(treated=table["treated"].map({0: "FiO2 <= 60%", 1: "FiO2 > 60%"})))
    share = table["treated"][table["id"].duplicated(keep="last")].mean()
    assert f"'always FiO2 > 60%' agrees with the record in {share:.0%}" in check(capsys)


def test_what_check_would_refuse_is_not_written(capsys):
    table = simulate_visits(20)
    table.loc[3, "sbp"] = -999
    with pytest.raises(SystemExit, match=r"table.missing.*--set KEY=VALUE"):
        init(table)
    assert not Path("config.yaml").exists()
    init(table, "--set", "table.missing=[-999]")
    assert "Missing: sbp in 1 states" in check(capsys)


def test_check_shows_three_subjects_who_fare_differently(capsys):
    table = pd.DataFrame(
        {"id": np.repeat(range(10, 40), 3), "t": [0, 1, 2] * 30, "A": [0, 1, 1, 1, 1, 0] * 15}
    )
    table = table.assign(Y=((table["id"] % 5 == 1) & (table["t"] == 1)) * 1)
    init(table.query("not ((id % 5 == 1 and t == 2) or (id == 12 and t > 0))"))
    printed = check(capsys)
    assert "Subject 11: action 1 in steps 0 to 1; then the event." in printed
    assert "Subject 10: action 0 in step 0, 1 in steps 1 to 2; then reached the horizon." in printed
    assert "Subject 12: action 0 in step 0; then no longer observed." in printed
    assert f"First action 0, in 15 episodes: crude risk {3 / 14:.1%}" in printed
    assert "First action 1, in 15 episodes: crude risk 20.0%" in printed


def test_check_names_far_cells_and_stray_marks(capsys):
    table = simulate_visits(40)
    table["site"] = np.where(table["id"] % 2, "North", "South")
    table["crp"] = np.random.default_rng(0).lognormal(size=len(table)).round(2)
    init(table)
    assert "Warning" not in check(capsys)
    table.loc[[3, 9], "sbp"], table.loc[20, "site"] = [1180, 12], "North."
    table.to_csv("data", index=False)
    printed = check(capsys)
    assert "'sbp' holds 1180 in row 5 (and 1 more), far outside" in printed
    assert "'site' holds 'North.' in row 22, and 'North' elsewhere" in printed


def test_check_is_not_ready_if_nothing_can_be_learned(capsys):
    table, _ = person_periods(300)
    config = init(table[table.groupby("id")["t0"].transform("max") > 1])
    assert "No event reaches a step" in (printed := check(capsys, config | {"horizon": 2}))
    assert "Ready" not in printed
    endless = config | {"horizon": None, "columns": config["columns"] | {"terminal": None}}
    with pytest.raises(SystemExit, match="no event would be counted"):
        check(capsys, endless)
    table.assign(Y=3).to_csv("data", index=False)
    assert "Every reward is 3" in (printed := check(capsys, endless)) and "Ready" not in printed


def one_row_each(table):
    last = table.drop_duplicates("id", keep="last")
    return last.assign(futime=last["t0"] + 1, A=table.groupby("id")["A"].first().to_numpy()).drop(
        columns="t0"
    )


def test_with_one_row_each_a_second_flag_and_a_time_of_entry_are_asked_about(answer, capsys):
    table = one_row_each(person_periods(competing=0.1)[0]).fillna({"Y": 0})
    table["entered"] = np.minimum(table["id"] % 3, table["futime"] - 1)
    answer("futime", "D", "entered", "inf", "1", "3", "age", "time_origin=common")
    columns = init(table)["columns"]
    assert (columns["terminal"], columns["time"]) == (["Y", "D"], "entered")
    assert f"of {(table['entered'] == 0).sum():,} subjects" in check(capsys)


def test_an_end_with_a_blank_is_still_asked_about():
    table = one_row_each(person_periods(300)[0]).drop(columns="age")
    table.loc[table.index[4], "futime"] = np.nan
    config = init(table, "--state", "L")
    assert config["columns"]["follow_up_end"] is None and config["columns"]["state"] is None


@pytest.mark.parametrize("change", ["missed rows", "an exact end"])
def test_rows_are_not_taken_for_periods_if_the_table_says_more(change):
    table, _ = person_periods()
    if change == "missed rows":
        table = table[~((table["t0"] == 2) & (table["id"] % 4 == 0) & table["id"].duplicated(keep="last"))]
    else:
        table["futime"] = table.groupby("id")["t0"].transform("max") + 0.9
    assert init(table)["columns"]["follow_up_end"] is None


def test_a_status_on_each_period_and_a_diagnosis_that_stays(capsys):
    table, truths = person_periods(competing=0.1)
    table["status"] = table.pop("Y").map({0: "alive", 1: "dead"}).fillna("moved")
    table["diabetes"] = (table["t0"] >= table["id"] % 9) * 1
    config = init(table.drop(columns="D"), "--event", "dead", "--competing", "moved")
    assert config["columns"]["state"] == ["L", "age", "diabetes"]
    assert_risks(config, truths)


@pytest.mark.parametrize("labels", [{1: "Censored"}, {0: "Died", 1: "Censored"}])
def test_a_labelled_status_has_no_default_event_and_takes_codes(labels, answer, capsys):
    table = one_row_each(person_periods(300)[0])
    table = table.assign(status=1 - table.pop("Y"))
    pyreadstat.write_sav(table, "data", variable_value_labels={"status": labels})
    answer("futime", "0", "1", "5", "none")
    config = init(None)
    assert f"{(table['status'] == 0).sum()} events" in check(capsys)
    with pytest.raises(SystemExit, match="`event`"):
        check(capsys, config | {"columns": config["columns"] | {"event": None, "censored": None}})


def test_check_has_the_counts_of_the_report(capsys):
    """Charts, visits after the end, and steps beyond the horizon are counted alike in both."""
    table, _ = person_periods(400)
    table = pd.concat([table, table[table["Y"] == 1].assign(t0=lambda rows: rows["t0"] + 1)])
    table["chart"] = table["A"].where(table["id"] % 3 == 0)
    table.to_csv("data", index=False)
    main(["init", ".", "--data", "data", "--validated-action", "chart", "--horizon", "3"])
    printed, study = check(capsys), read_config(yaml.safe_load(Path("config.yaml").read_text("utf-8")))
    log, policies = read_log(Path("data"), study.columns).log, {"never": 0, "always": 1}
    found = unseen.evaluate(log, policies, horizon=3, estimators=["drl"], n_repeats=1, higher_is_better=False)
    about = StudyDescription(title="", question="", outcome="death", lower_is_better=True)
    write_exact_counts(Study(about, log, found, Question(policies=policies, horizon=3)), "counts.html")
    page = " ".join(re.sub("<[^>]+>", " ", Path("counts.html").read_text("utf-8")).split())
    for said, reported in (
        (r"data: ([\d,]+) steps", r" Steps ([\d,]+)"),
        (r"Validated rows: in ([\d,]+)", r"with a validated action ([\d,]+)"),
        (r"Left out: ([\d,]+) rows, visit after the end", r"Visit after the end of follow-up ([\d,]+)"),
    ):
        assert re.search(said, printed)[1] == re.search(reported, page)[1]
