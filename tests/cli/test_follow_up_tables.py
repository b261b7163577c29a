"""`unseen init` and `unseen check` on tables of outcomes and of follow-up, and their words for the report."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml

from unseen.cli.__main__ import main
from unseen.config import read_config
from unseen.sources.table.describe import describe
from unseen.sources.table.read import read_log


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def trial():
    """Forty patients, seen about monthly. Every fourth dies by day 150, and the others outlast day 180."""
    rng, rows = np.random.default_rng(0), []
    for patient in range(40):
        dies = patient % 4 == 0
        end, days = rng.integers(40, 150) if dies else rng.integers(181, 260), np.arange(9) * 30
        days[1:] += rng.integers(-4, 5, size=8)
        status, arm = "Dead" if dies else "Alive", rng.integers(2)
        rows += [(patient + 100, day, rng.normal(), arm, end, status) for day in days[days < end]]
    return pd.DataFrame(rows, columns=["patient", "day", "lab", "arm", "futime", "status"])


def proposed(table, flags="--follow-up-end futime --event dead --state lab"):
    table.to_csv("data.csv", index=False)
    main(["init", ".", "--data", "data.csv", "--record", "exact", *flags.split()])
    return yaml.safe_load(Path("config.yaml").read_text("utf-8"))


def checked(config, capsys, **columns):
    Path("config.yaml").write_text(yaml.safe_dump(config | {"columns": config["columns"] | columns}))
    capsys.readouterr()
    main(["check"])
    return capsys.readouterr().out


def protocol(config):
    study = read_config(config)
    return describe(read_log(Path("data.csv"), study.columns).log, study.columns, (), False, True).protocol


@pytest.mark.parametrize("as_dates", [False, True])
def test_uneven_visits_with_an_end_of_follow_up(trial, as_dates, capsys):
    for name in ("day", "futime") if as_dates else ():
        dates = pd.Timestamp("2021-01-13") + pd.to_timedelta(trial[name] + trial["patient"], unit="D")
        trial[name] = dates.dt.strftime("%d/%m/%Y")
    config = proposed(trial) | {"horizon": 6}
    assert config["higher_is_better"] is False and config["columns"] == {
        **{"subject": "patient", "time": "day", "state": ["lab"], "action": "arm", "previous_action": True},
        **{"period": 30, "follow_up_end": "futime", "status": "status", "event": "Dead", "censored": "Alive"},
    }
    config["policies"] += [{"name": "stay", "action": "previous_action == 1 or step > 2"}]
    config["policies"] += [{"name": "more", "odds": 2}]
    printed = checked(config, capsys, propensity=0.5, event="dead")
    assert "10 events, 0 other ends and 0 lost. 30 of 40 episodes begin the last step" in printed
    assert "of the 40 steps where it is known" in printed and "'more' follows usual care" in printed
    assert "Ready" in printed and "Warning" not in printed
    assert "Periods of 30" in protocol(config)["Steps"] and "censored" in protocol(config)["How episodes end"]

    assert "Set `previous_action: true`" in (
        printed := checked(config | {"policies": config["policies"][:2]}, capsys, previous_action=False)
    )
    assert "Ready" not in printed
    with pytest.raises(SystemExit, match=r"Set horizon to \d+ or less"):
        checked(config | {"horizon": 20}, capsys)
    with pytest.raises(SystemExit, match="Set higher_is_better"):
        checked(config | {"higher_is_better": None}, capsys)


def test_the_end_and_its_mark_may_stand_on_the_last_visit_alone(trial, capsys):
    config, last = proposed(trial) | {"horizon": 6}, ~trial["patient"].duplicated(keep="last")
    died = np.where(last & (trial["status"] == "Dead"), "yes", None)
    trial.assign(futime=trial["futime"].where(last), died=died).to_csv("data.csv", index=False)
    printed = checked(config, capsys, status=None, event=None, censored=None, reward="died", terminal="died")
    assert "10 events, 0 other ends and 0 lost" in printed


def test_one_row_each_with_a_time_to_an_event(trial, capsys):
    config = proposed(trial.drop_duplicates("patient").drop(columns="day"))
    assert "time" not in config["columns"] and config["columns"]["follow_up_end"] == "futime"
    assert "10 events" in checked(config | {"horizon": 6}, capsys, period=30)


def test_one_row_each_with_an_outcome_that_is_sometimes_lost(trial, capsys):
    table = trial.drop_duplicates("patient")[["patient", "lab", "arm"]]
    config = proposed(table.assign(gain=np.r_[[np.nan] * 3, np.arange(37) % 7]), "--outcome gain --state lab")
    assert config["columns"] == {"subject": "patient", "state": ["lab"], "action": "arm", "outcome": "gain"}
    assert "One decision each: 37 outcomes and 3 lost" in checked(config, capsys, subject=None)
    assert read_config(config).settings()["question"]["gamma"] == 1
    assert protocol(config)["Steps"] == "One decision each."
    trial.assign(gain=1).to_csv("data.csv", index=False)
    with pytest.raises(SystemExit, match=r"row 2 too\. Keep one row each, or name the `time`"):
        checked(config, capsys)


def test_an_outcome_on_every_row_and_treatment_that_only_starts(trial, capsys):
    table = trial.assign(day=trial.groupby("patient").cumcount()).drop(columns=["futime", "status", "arm"])
    table["was_on"], table["on"] = ((table["day"] > table["patient"] % 5 - lag) * 1 for lag in (0, 1))
    config = proposed(table.assign(final=table["patient"] % 17), "--action on --outcome final")
    assert config["columns"] == {
        **{"subject": "patient", "time": "day", "state": ["lab"], "action": "on"},
        **{"outcome": "final", "previous_action": True},
    }
    printed = checked(config, capsys)
    assert "40 outcomes and 0 lost" in printed and "Ready" in printed and "Left out" not in printed
    assert "Usual care follows" in protocol(config)["How episodes end"]


def test_lags_and_rules_that_read_the_past(trial, capsys):
    config = proposed(trial) | {"horizon": 6}
    config["policies"] += [{"name": "a year", "action": "steps_treated < 4 and steps_since_change < 9"}]
    config["policies"] += [{"name": "twice low", "action": "previous_action == 1 or lab_lag1 + lab < 0"}]
    assert "Ready" in checked(config, capsys, lags={"lab": 1})
    with pytest.raises(SystemExit, match="lab_lag1"):
        checked(config, capsys)
    with pytest.raises(SystemExit, match="'lba', not in the state"):
        checked(config, capsys, lags={"lba": 1})
