"""In how many analyses the conclusion holds, and the curve."""

from dataclasses import replace

import pandas as pd
import pytest

from unseen.report.conclusion import conclude
from unseen.report.sections.specifications import in_how_many
from unseen.report.specifications import Specified, Standing, standing

FAILS = {"verdicts": {"lure": "violated", "drl": "naive"}}
TIED = {"values": {"always": 10.0, "never": 14.0, "rule": 10.1}}


@pytest.mark.parametrize(
    ("main", "other", "expected"),
    [
        ({}, {"values": {"always": 9.0, "never": 11.0, "rule": 10.0}}, Standing.HOLDS),
        ({}, {"se": 1.5}, Standing.UNCLEAR),
        ({}, {"values": {"always": 12.0, "never": 14.0, "rule": 10.0}}, Standing.OTHER_WINNER),
        ({}, {"verdicts": {"lure": ["supported", "supported", "violated"]}}, Standing.INCOMPLETE),
        ({}, {"verdicts": {"lure": ["violated", "supported", "supported"]}}, Standing.INCOMPLETE),
        ({}, FAILS, Standing.NO_ANSWER),
        (FAILS, {}, Standing.AN_ANSWER),
        (TIED, {"se": 1.5}, Standing.HOLDS),
        (TIED, {}, Standing.A_WINNER),
        (TIED, {"values": {"always": 14.0, "never": 10.0, "rule": 10.1}}, Standing.REVERSED),
        ({"values": {"always": 10.0}}, {"values": {"always": 11.0}}, Standing.HOLDS),
        ({"values": {"always": 10.0}}, {"values": {"always": 13.1}}, Standing.UNCLEAR),
        ({"values": {"always": 10.0}}, {"values": {"always": 16.0}}, Standing.OTHER_WINNER),
    ],
)
def test_when_a_conclusion_holds(make_study, main, other, expected):
    assert standing(conclude(make_study(**main)), conclude(make_study(**other))) is expected


def test_an_answer_that_supposes_an_exact_record_does_not_confirm_one_that_does_not(make_study):
    main = conclude(make_study())
    assert standing(main, replace(main, is_conditional=True)) is Standing.IF_EXACT


@pytest.fixture
def specify(make_study):
    def make(main, **others):
        found = (Specified(name, {"seed": name}, conclude(make_study(**o))) for name, o in others.items())
        return replace(make_study(**main), specifications=tuple(found))

    return make


def test_the_first_screen_counts_and_the_section_shows_every_analysis(specify, render):
    weak = {"verdicts": {"lure": "weak"}, "se": 0.3}
    page = render(specify({}, same={}, weak=weak, wide={"se": 1.5}, **{"<i>failed": FAILS}))
    assert (
        "This conclusion holds in 3 of 5 analyses, the main one included, on weak evidence in 1 of those. "
        "In 1, the lead is not clear. In 1, the data give no answer. 1 of the specifications left every"
    ) in page.text("answer")
    assert "4. <i>failed" in page.text("specifications") and "<i>failed" not in page.html
    curve = pd.read_csv(page.assets / "tables" / "specification_curve.csv").query("versus == 'rule'")
    assert list(curve["verdict"]) == ["supported", "supported", "weak", "supported", "violated"]
    assert list(curve["difference"]) == pytest.approx([-2 * (1 - 0.9)] * 5)  # per step


def test_a_contrast_that_failed_is_not_shown_under_its_pages_verdict(specify, render):
    page = render(specify({}, partly={"verdicts": {"lure": ["supported", "supported", "violated"]}}))
    table = pd.read_csv(page.assets / "tables" / "specifications.csv")
    assert list(table["Its verdict"]) == ["supported", "violated"]


def test_without_a_main_answer_the_others_do_not_supply_one(specify):
    assert "would be to choose by the result" in in_how_many(specify(FAILS, lucky={}))
    assert in_how_many(specify(FAILS, also=FAILS)) == "None of the 2 analyses can compare the policies."
