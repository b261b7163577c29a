"""Files of Stata, SPSS and SAS. The two in sas/ hold invented rows, and were written by ReadStat."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pyreadstat
import pytest

from unseen import InputError
from unseen.config import read_config
from unseen.planning.study import source_files
from unseen.sources.table.read import read_log
from unseen.sources.table.settings import ColumnSettings, TableSettings

SITES = {1: "Zürich", 2: "Évora, Sé"}


def saved(table, write, **options):
    return lambda file: write(table, file.name, **options)


@pytest.fixture
def coded(visits):
    return visits.assign(treated=2 - visits["treated"], site=np.where(visits["site"] == SITES[1], 1, 2))


@pytest.mark.parametrize(
    ("write", "options"),
    [
        (pyreadstat.write_dta, {}),
        (pyreadstat.write_dta, {"version": 12}),
        (pyreadstat.write_sav, {}),
        (pyreadstat.write_sav, {"compress": True}),
    ],
)
def test_labels_give_the_table_that_a_person_sees(write, options, coded, visits, read, assert_same):
    labels = {"treated": {1: "Drug", 2: "Placebo"}, "site": {1: "b", 2: "a"}}
    log = read(saved(coded, write, variable_value_labels=labels, **options)).log
    assert log.action_labels == ("Placebo", "Drug")
    assert_same(log, read(visits.assign(site=coded["site"].map(labels["site"]))).log)


@pytest.mark.parametrize("version", [5, 8])
def test_a_transport_file_with_dates(version, visits, read, assert_same):
    table = visits.assign(site=visits["id"] % 2)
    days = (pd.Timestamp("2021-12-30") + pd.to_timedelta(table["visit"], unit="D")).dt.date
    found = read(saved(table.assign(visit=days), pyreadstat.write_xport, file_format_version=version))
    assert found.frame["visit"].iloc[0] == pd.Timestamp("2021-12-31")
    assert_same(found.log, read(table).log)


def test_declared_missing_codes_are_missing(visits, read, assert_same):
    clean = read(visits).log
    spss = saved(visits.fillna({"sbp": 7}), pyreadstat.write_sav, missing_ranges={"sbp": [7]})
    table = visits.astype({"sbp": object}).fillna({"sbp": "a"})
    labels = {"sbp": {"a": "Refused"}}
    stata = saved(
        table, pyreadstat.write_dta, missing_user_values={"sbp": ["a"]}, variable_value_labels=labels
    )
    for content in (spss, stata):
        assert_same(read(content).log, clean)


def test_a_labelled_code_beside_measurements_is_asked_about(visits, read, assert_same):
    content = saved(
        visits.fillna({"sbp": 200}), pyreadstat.write_dta, variable_value_labels={"sbp": {200: "n.d."}}
    )
    with pytest.raises(InputError, match=r"'sbp'.*row 4.*200 has the label 'n.d.'.*table.missing"):
        read(content)
    assert_same(read(content, {"missing": [200]}).log, read(visits).log)
    assert read(content, {"real": [200]}).frame["sbp"].max() == 200


@pytest.mark.parametrize(
    ("labels", "numbers"),
    [
        ({1: "Yes", 2: "No"}, [1, 0]),
        ({0: "Well", 1: "Ill"}, [0, 1]),
        ({1: "Poor", 2: "Fair", 3: "Good"}, [1, 2, 3]),
        ({1: "Alive", 2: "Dead"}, None),
        ({1: "Poor", 2: "Fair", 3: "Good", 9: "Skipped"}, None),
        ({1: "Yes", 2: "No", 3: "Unknown"}, None),
    ],
)
def test_a_labelled_reward_is_its_code_only_if_the_codes_are_a_scale(labels, numbers, visits, read):
    table = visits.assign(score=np.resize(list(labels), len(visits)))
    content = saved(table, pyreadstat.write_sav, variable_value_labels={"score": labels})
    if numbers is None:
        with pytest.raises(InputError, match="has the label"):
            read(content)
    else:
        assert read(content).frame["score"].tolist()[: len(numbers)] == numbers


@pytest.mark.parametrize("event", [2, "dead"])
def test_a_labelled_status_is_named_by_its_code_or_its_label(event, visits, read):
    table = visits.assign(end=9, status=np.where(visits["id"] % 3, 1, 2))
    content = saved(table, pyreadstat.write_sav, variable_value_labels={"status": {1: "Alive", 2: "Dead"}})
    log = read(content, reward=None, period=1, follow_up_end="end", status="status", event=event).log
    assert log.subject_ids[log.subject[log.reward == 1]].tolist() == [3, 6, 9, 12]


def test_sas_takes_its_labels_from_the_catalog_beside_it(tmp_path):
    data = shutil.copytree(Path(__file__).with_name("sas"), tmp_path / "sas") / "trial.sas7bdat"
    columns = {"subject": "id", "state": ["age"], "action": "arm", "previous_action": True, "period": 10}
    columns |= {"follow_up_end": "days", "status": "status", "event": 2}
    log = read_log(data, ColumnSettings(**columns)).log
    assert log.action_labels == ("Placebo", "Drug") and log.initial_state["age"].isna().sum() == 1
    assert log.subject_ids[log.subject[log.reward == 1]].tolist() == [1, 3, 5, 8]
    study = {"source": "table", "data": str(data), "columns": columns, "higher_is_better": False}
    config = read_config(study | {"policies": [{"name": "drug", "action": "Drug"}]})
    assert [path.name for path in source_files(config, data)] == ["trial.sas7bdat", "formats.sas7bcat"]


def test_a_file_that_is_cut_short_is_refused(visits, read, tmp_path):
    pyreadstat.write_dta(visits, tmp_path / "whole.dta")
    with pytest.raises(InputError, match=r"cannot be read.*Copy it again"):
        read((tmp_path / "whole.dta").read_bytes()[:-900])


def test_only_the_rows_of_one_endpoint_are_read(visits, read, assert_same):
    both = pd.concat([visits.assign(PARAMCD="PFS", score=0), visits.assign(PARAMCD="OS")])
    assert_same(read(both, {"where": {"paramcd": "os"}}).log, read(visits).log)
    with pytest.raises(InputError, match=r"`table.where` has 'DFS'.*'PFS'"):
        read(both, {"where": {"PARAMCD": "DFS"}})
    assert TableSettings(where={"site": 7}).where == {"site": ("7",)}
