"""Public studies, from their files as they are and the shipped configurations, against known answers.

They use one split, and some fewer folds, to be quick.
"""

import pandas as pd
import pytest
import yaml

from unseen.benchmarks.real_studies import CONFIGS, kaplan_meier_risk, pbc_kaplan_meier, run_study
from unseen.cli.__main__ import main
from unseen.config import read_config


@pytest.fixture
def files(shared):
    if not (shared / "real-studies").is_dir():
        pytest.skip("needs the public studies")
    return shared / "real-studies"


@pytest.mark.parametrize("path", sorted(CONFIGS.glob("*.yaml")), ids=lambda path: path.stem)
def test_each_configuration_is_valid_and_has_a_horizon(path):
    assert read_config(yaml.safe_load(path.read_text("utf-8"))).has_horizon()


def test_kaplan_meier_by_hand():
    times, events = pd.Series([1.0, 2, 2, 3, 4]).to_numpy(), pd.Series([True, False, True, True, False])
    assert kaplan_meier_risk(times, events.to_numpy(), 3) == pytest.approx(1 - 4 / 5 * 3 / 4 * 1 / 2)


def test_pbc_follows_kaplan_meier_and_finds_no_benefit(files):
    result = run_study("pbc", files, n_repeats=1)
    risks = result.curve.merge(pbc_kaplan_meier(files))
    assert len(risks) == 16 and (risks["value"] - risks["reference"]).abs().max() < 0.07
    (contrast,) = result.contrasts.to_dict("records")
    assert contrast["lower"] < 0 < contrast["upper"] and contrast["verdict"] == "supported"


def test_blackwells_usual_care_is_the_mean_vote_share(files):
    result = run_study("blackwell", files, n_repeats=1, n_folds=2)
    assert result.usual_care["value"].round(1).tolist() == [49.8]


def test_nhefs_runs_from_one_row_per_person(files):
    (contrast,) = run_study("nhefs", files, n_repeats=1).contrasts.to_dict("records")
    assert abs(contrast["difference"] - 3.45) < contrast["se"] and contrast["verdict"] == "supported"


def test_haart_refuses_what_hardly_anyone_did_and_answers_the_shifts(files):
    first = pd.read_csv(files / "haart.csv").query("fuptime == 0")
    assert (first["haartind"].sum(), len(first)) == (29, 1200)
    estimates = run_study("haart", files, n_repeats=1, n_folds=2, curve=False).estimates.set_index("policy")
    assert estimates.loc["start now", "verdict"] != "supported"
    assert estimates.loc["start now", "check_id"].startswith("overlap.")
    assert "violated" not in estimates.drop("start now")["verdict"].tolist()
    assert estimates.loc["start sooner", "value"] < estimates.loc["start later", "value"]


ANSWERS = {
    "pbc": "--time day --outcome status --follow-up-end futime --event 2 --competing none --period 365.25",
    "blackwell": "--subject demName --action d_gone_neg --outcome demprcnt",
    "nhefs": "--subject seqn --action qsmk --outcome wt82_71 --state all",
    "haart": "--time fuptime --action haartind --outcome died --competing none",
}


@pytest.mark.parametrize("name", ANSWERS)
def test_init_reaches_the_shipped_parts(name, files, tmp_path):
    data = str(files / f"{name}.csv")
    main(["init", str(tmp_path), "--data", data, "--record", "exact", *ANSWERS[name].split()])
    found, shipped = (
        yaml.safe_load(path.read_text("utf-8"))["columns"]
        for path in (tmp_path / "config.yaml", CONFIGS / f"{name}.yaml")
    )
    assert set(found.pop("state")) == set(shipped.pop("state"))
    assert found == {key: shipped[key] for key in shipped.keys() - {"propensity", "record_derived"}}
