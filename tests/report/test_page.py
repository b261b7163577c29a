"""The page and its files."""

import re
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest

from unseen.report.figures.forest import Group, Interval, limits

AWKWARD = ["<script>alert(1)</script>", "=1+1", 'a"; rm x', r"$\frac{$ _{{7*7}} 剂量 id=" + '"x" \x07']


@pytest.fixture(scope="module")
def study(make_study):
    study = make_study()
    truth = pd.DataFrame({"policy": ["always", "never"], "value": [10.123, 20.0], "se": 0.011})
    return replace(study, truth=truth, description=replace(study.description, simulated=True))


@pytest.fixture(scope="module")
def page(render, study):
    return render(study)


def test_the_answer_comes_first(page):
    first = page.text().split("Protocol")[0]
    for part in (
        "Simulated data",
        "Lower symptom score is better",
        "Which policy",
        "“always” gives",
        "supported",
    ):
        assert part in first
    assert "10.00 (9.50 to 10.50)" in first


def test_the_sections_hold_the_studys_numbers(page):
    assert "Excluded: 1,170, for not meeting “adults”: 1,170 Eligible: 60 subjects" in page.text(
        "participants"
    )
    assert "1 20.0% 80.0%" in page.text("record")
    assert "rule age >= 60, where true means “1”" in page.text("protocol")
    assert "Unmeasured confounding" in page.text("checks")
    assert all(part in page.text("provenance") for part in ("ab12" * 16, "model.n_starts 3", "numpy 2.4"))


def test_the_truth_comes_with_its_monte_carlo_error(page):
    assert "supported 0.25 10.12 ± 0.011 Doubly robust" in page.text("results")
    assert "supported 0.25 20.00 ± 0.011 outside the interval" in page.text("results")


def test_the_page_is_self_contained(full_page):
    page = full_page
    assert not re.search(r"<script|<link|<img|<iframe|@import|https?:|src=", page.html)
    ids = re.findall(r' id="([^"]+)"', page.html)
    assert len(ids) == len(set(ids))
    assert set(re.findall(r'(?:href="|url\()#?([^")]+)', page.html)) <= set(ids)


def test_no_subject_and_no_source_wording(page):
    for path in [page.path, *page.assets.glob("*/*")]:
        assert not re.search("secret-|sepsis|sofa|fluid|patient|mimic", path.read_text("utf-8"), re.I), path


def test_figures_and_tables_are_files_too(page, study):
    assert len(list(page.assets.glob("figures/*.svg"))) == page.html.count("<svg")
    for name in re.findall('<table id="table-([^"]+)"', page.html):
        assert len(pd.read_csv(page.assets / f"tables/{name}.csv"))
    written = pd.read_csv(page.assets / "tables/estimates.csv")
    assert written["value"].tolist() == study.evaluation.estimates["value"].tolist()


def test_the_same_study_gives_the_same_bytes(page, render, study):
    assert render(study).html == page.html


def test_users_text_stays_text(make_study, make_log, render):
    study = make_study(dict(zip(AWKWARD, [10.0, 11, 12, 13], strict=True)), log=make_log(column=AWKWARD[0]))
    words = dict.fromkeys(["title", "question", "outcome"], AWKWARD[0] + AWKWARD[3])
    description = replace(study.description, action_names=tuple(AWKWARD[:2]), **words)
    page = render(replace(study, description=description))
    assert "<script" not in page.html
    assert all(name in page.text("results") for name in AWKWARD)
    for path in page.assets.glob("figures/*.svg"):
        assert not [node for node in ElementTree.parse(path).iter() if node.tag.endswith("script")]
    drawn = list(ElementTree.parse(page.assets / "figures/values.svg").getroot().itertext())
    assert all(name.replace("\x07", "\ufffd") in drawn for name in AWKWARD)
    assert AWKWARD[3][:-2] in page.text("answer").split("Figure 1")[0].split("confounding")[1]
    for path in page.assets.glob("tables/*.csv"):
        assert not re.search(r'(^|,)"?=', path.read_text("utf-8"), re.M), path


@pytest.mark.parametrize("wild", [(3e9, -1e12, 1e12), (11, -np.inf, np.inf), (np.nan,) * 3, (900, 899, 901)])
def test_a_wild_estimate_does_not_set_the_scale(wild):
    rows = [Interval("", value, value - 1, value + 1, "supported", "", truth=9.5) for value in (10, 14)]
    low, high = limits([Group("", [*rows, *[Interval("", *wild, "violated", "")] * 3])], 13.0, 1.0)
    assert 0 < low < 9 and 15 < high < 25


def test_the_scale_survives_when_every_estimate_is_wild():
    rows = [Interval("", value, value - 5e4, value + 5e4, "violated", "") for value in (-4000, 900)]
    low, high = limits([Group("", rows)], 38.0, 29.0)
    assert -300 < low < 38 < high < 300


def test_estimates_that_failed_still_give_a_page(make_study, with_results, render):
    study = make_study(verdicts={"lure": "violated", "drl": "naive"})
    estimates = study.evaluation.estimates.copy()
    estimates.loc[:2, ["value", "se", "lower", "upper"]] = [
        [np.nan] * 4,
        [1e200, 1e201, -2e201, 2e201],
        [5, np.inf, -np.inf, np.inf],
    ]
    overlap = study.evaluation.overlap.assign(max_weight=[np.inf, np.nan, 1e30], effective_size=np.nan)
    page = render(with_results(study, estimates=estimates, overlap=overlap))
    assert "no estimate" in page.text("answer")
    assert page.text("results").count("not ranked") == 12
    assert not re.search(r"\b(nan|inf)\b", page.text())
