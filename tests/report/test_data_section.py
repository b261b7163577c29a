"""The check of the data, and a source's cautions, on the page."""

from dataclasses import replace

import pandas as pd

from unseen.description import ReadingCheck, UnlistedItem, VariableRead
from unseen.disclosure import EXACT
from unseen.report.glance import pointers
from unseen.report.sections.data import data_check


def test_what_was_not_read_is_seen_at_once(make_study, render):
    check = ReadingCheck(
        variables=(VariableRead("Urine", "CareVue", 1200, 0, 3, {"empty": 2, "no time": 5}),),
        unlisted=(
            UnlistedItem("7", "<b>bolus", "CareVue", 43, 20.5, 11),
            UnlistedItem("8", "=1+1", "CareVue", 20, 1.5, 12),
            UnlistedItem("9", "antivenom", "CareVue", 200, 0.7, 2),
        ),
        warnings=("Urine was lost.",),
        notes=(),
    )
    study = make_study()
    assert "data" not in dict(pointers(study))
    study = replace(study, description=replace(study.description, data_check=check, cautions=("Too few.",)))
    assert pointers(study)[:2] == [
        ("participants", "Too few."),
        ("data", "Not all of the data could be read. Urine was lost."),
    ]
    page = render(study)
    assert "&lt;b&gt;bolus" in page.path.read_text("utf-8")
    items, rows = (
        pd.read_csv(page.assets / f"tables/{name}.csv") for name in ("unlisted_items", "data_check")
    )
    assert items[["Label", "Rows"]].to_numpy().tolist() == [["<b>bolus", 40], ["'=1+1", 20]]
    assert "antivenom" not in page.html
    assert rows.iloc[0].tolist() == [
        "CareVue",
        "Urine",
        "over 95%",
        "none",
        "under 5%",
        "under 5% empty, no time",
    ]
    exact = data_check(replace(study, rule=EXACT)).blocks[-1].frame()
    assert exact.iloc[0].tolist() == ["CareVue", "Urine", "1,200", "0", "3", "7 empty, no time"]
