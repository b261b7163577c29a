"""What the scan could not read is counted, and shown without describing a few patients."""

import pytest

from unseen.disclosure import MIN_GROUP
from unseen.sources.mimic3.release import MIMIC3
from unseen.sources.sepsis.scan import scan


@pytest.fixture(scope="module")
def check(make_ward, tmp_path_factory):
    ward, folder = make_ward(), tmp_path_factory.mktemp("check")
    for _ in range(MIN_GROUP):
        ward.stay()
        ward.infuse(1, 2, 1000)
        ward.infuse(1, 2, 500, itemid=229999)
        ward.infuse(1, 2, 500, itemid=229998, ordercategoryname="14-Oral/Gastric Intake")
        ward.chart(223762, 1, 98.6)
        ward.lab(51265, 2, None, value="<5")
    ward.lab(51265, 3, None, value="CLUMPED")
    ward.carevue(49999, 1, amount=700, originalroute=None)
    ward.carevue(30018, 1, amount=1, amountuom="bag")
    ward.carevue(30018, 1, amount=100, originalroute="Elsewhere")
    ward.add("D_ITEMS", itemid=229999, label="Plasma-Lyte")
    return scan(MIMIC3, ward.write(folder / "raw"), folder / "scan")


def test_rows_are_counted_by_variable_system_and_fate(check):
    counts = check.by_variable()
    assert counts["Laboratory", "platelets"] == {"read": 11, "mended": 11, "not a number": 1}
    assert counts["MetaVision", "temperature"] == {"read": 0, "out of range": 11}
    assert counts["CareVue", "fluid"] == {"read": 0, "unknown unit": 1, "unknown route": 1}
    assert counts["MetaVision", "fluid"] == {"read": 11}
    assert counts["Laboratory", "lactate"] == {"read": 0}


def test_the_log_lists_unknown_volumes_largest_first(check):
    assert [(item.item, item.litres) for item in check.unlisted] == [(229999, 5.5), (49999, 0.7)]
    log = "\n".join(check.lines())
    assert "229999  5.5 L in 11 rows  Plasma-Lyte" in log and "1 set aside (not a number)" in log


def test_only_large_losses_are_warned_of(check):
    warnings = "\n".join(check.warnings())
    assert "Temperature (°C), in MetaVision: all of the rows could not be used (out of range)" in warnings
    assert "Creatinine (mg/dL), in Laboratory: no row was found" in warnings
    assert "The largest is item 229999" in warnings
    assert "Platelets" not in warnings and "Lactate" not in warnings


def test_the_report_is_told_how_many_patients_have_each_unknown_volume(check):
    shown = check.for_report()
    [platelets] = [line for line in shown.variables if line.variable.startswith("Platelets")]
    assert (platelets.read, platelets.mended, platelets.set_aside) == (11, 11, {"not a number": 1})
    assert [(item.item, item.subjects) for item in shown.unlisted] == [("229999", 11), ("49999", 1)]
