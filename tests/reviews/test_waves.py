"""A study's waves: planning them by the command, putting their answers into the log, and keeping them."""

import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import unseen
from unseen import InputError
from unseen.cli.__main__ import main
from unseen.evaluation.followed import up_to
from unseen.reviews.charts import Charts
from unseen.reviews.periods import Periods
from unseen.sources.table.settings import ColumnSettings

ARMS = {"always": 1, "never": 0}
COLUMNS = {"subject": "id", "time": "day", "state": ["sbp", "age"], "action": "drug", "reward": "score"}


def test_two_waves_by_the_command_are_the_librarys(clinic, capsys):
    clinic.save(clinic.filled())
    clinic.review("--charts", 30)
    assert "wave 1: 40 charts; 40 read" in capsys.readouterr().out
    clinic.save(clinic.filled(2), wave=2)

    table, read, columns = clinic.table, [], {}
    for size in (40, 30):
        plan = unseen.plan_review(unseen.Transitions.from_frame(table, **COLUMNS, **columns), ARMS, size)
        read += [*plan.chosen]
        table = table.assign(
            chart=table["true"].where(table["id"].isin(read)), p=table["id"].map(plan.chances)
        )
        columns = {"validated_action": "chart", "validation_chance": "p"}
    found, expected = clinic.log(), unseen.Transitions.from_frame(table, **COLUMNS, **columns)
    np.testing.assert_array_equal(found.validated_action, expected.validated_action)
    np.testing.assert_allclose(found.validation_chance, expected.validation_chance)

    clinic.save(clinic.filled(2), "misplaced.csv", wave=1)
    with pytest.raises(InputError, match="This wave has the lines 1 to 120"):
        clinic.read()
    shutil.rmtree(clinic.reviews / "wave-1")
    with pytest.raises(InputError, match="wave-1 is missing"):
        clinic.read()


def test_no_sheet_is_overwritten_and_no_waiting_chart_is_asked_for_again(clinic):
    before = (sheet := clinic.reviews / "wave-1" / "sheet.xlsx").read_bytes()
    with pytest.raises(SystemExit, match="has no answers yet"):
        clinic.review("--charts", 10)
    with pytest.raises(OSError, match="not empty"):
        replace(clinic.read(), waves=()).add(clinic.read().waves[0].wave, "", ".xlsx")
    clinic.save(clinic.filled()[:60])
    clinic.review("--charts", 80, "--format", "csv")
    first, second = (set(own.wave.lines["subject"]) for own in clinic.read().waves)
    assert len(first | second) == 120 and sheet.read_bytes() == before
    assert (clinic.reviews / ".gitignore").read_text() == "*\n"


def test_answers_bring_the_corrected_estimator_to_the_analyses_that_they_are_about(clinic):
    others = [{"name": "short", "gamma": 0.5}, {"name": "trusting", "record": "exact"}]
    clinic.configure(specifications=[*others, {"name": "other drug", "columns": {"action": "treated"}}])
    assert not any(own.charts for own in clinic.study().analyses)
    clinic.save(clinic.filled())
    analyses = clinic.study().analyses
    assert [bool(own.charts) for own in analyses] == [True, True, False, False]
    assert ["corrected" in own.settings["question"]["estimators"] for own in analyses] == [
        True,
        True,
        False,
        False,
    ]

    clinic.save(clinic.filled()[::-1].assign(comment="seen"), sep=";")
    clinic.configure(estimators=["corrected"])
    assert clinic.study().main.charts == analyses[0].charts
    clinic.configure(columns=COLUMNS | {"action": "treated"})
    with pytest.raises(InputError, match=r"reviewed with columns\.action as 'drug'"):
        clinic.study()


def test_a_changed_plan_and_vanished_answers_stop_the_study(clinic):
    (receipt := clinic.folder / "results/table/receipts/charts.json").parent.mkdir(parents=True)
    receipt.touch()
    with pytest.raises(InputError, match="Put the sheets back"):
        clinic.study()
    plan = clinic.reviews / "wave-1" / "plan.json"
    plan.write_text(plan.read_text().replace("0.3", "0.4", 1))
    with pytest.raises(InputError, match="Put it back from a copy"):
        clinic.study()


def test_answers_follow_their_periods_through_a_new_export(clinic):
    clinic.save(sheet := clinic.filled())
    gone, new = sheet["subject"][0], clinic.table[:4].assign(id="00000")
    clinic.table = pd.concat([new, clinic.table[clinic.table["id"] != gone]])[::-1]
    clinic.configure()
    log = clinic.log()
    truth = clinic.table.sort_values(["id", "day"]).query("visit < 4")["dosed"].to_numpy()
    is_read = log.validated_action >= 0
    assert is_read.sum() == 117 and (log.validated_action == truth)[is_read].all()
    assert not log.validation_chance[:3].any() and log.notes[-1].startswith("Some answers")
    clinic.table["id"] += "x"
    clinic.configure()
    with pytest.raises(InputError, match="No answer of the chart review"):
        clinic.log()


def test_subjects_that_the_table_had_validated_are_a_first_wave(new_clinic):
    clinic, table = new_clinic, new_clinic.table
    clinic.table = table.assign(seen=table["true"].where(table["id"] <= "00030"))
    clinic.configure(columns=(columns := COLUMNS | {"validated_action": "seen", "validation_chance": 0.25}))
    clinic.review("--charts", 45)
    clinic.save(sheet := clinic.filled())
    log = clinic.log()
    assert sheet["subject"].min() > "00030" and (log.validated_action >= 0).sum() == 75 * 3
    assert log.validation_chance.mean() == pytest.approx(75 / 120, rel=0.03)
    clinic.table.loc[0, "seen"] = None
    clinic.configure(columns=columns)
    with pytest.raises(InputError, match="had 120 validated rows"):
        clinic.log()


LAYOUTS = {
    "a gap, and two stays": (
        {"id": 7, "stay": [*"aaaab", "b"], "t": [1, 2, 3, 6, 1, 2], "r": 1.0},
        {"episode": "stay", "time": "t", "reward": "r"},
        [("a", "1"), ("a", "2"), ("a", "3"), ("a", "6"), ("b", "1"), ("b", "2")],
    ),
    "periods of dates": (
        {
            "id": 7,
            "t": pd.to_datetime(["2020-01-01", "2020-01-09"]),
            "end": pd.Timestamp("2020-01-25"),
            "s": 1,
        },
        {"time": "t", "period": 10, "follow_up_end": "end", "status": "s", "previous_action": True},
        [("2020-01-01", "2020-01-11"), ("2020-01-11", "2020-01-21"), ("2020-01-21", "2020-01-31")],
    ),
    "one row with a follow-up": (
        {"id": [7, 8], "end": [0.25, 0.05], "s": 1},
        {"period": 0.1, "follow_up_end": "end", "status": "s", "previous_action": True},
        [("0", "0.1"), ("0.1", "0.2"), ("0.2", "0.3"), ("0", "0.1")],
    ),
    "one decision": ({"id": [7, 8], "r": [1.0, 2.0]}, {"reward": "r"}, [(), ()]),
}


@pytest.mark.filterwarnings("ignore:Rows left out")
@pytest.mark.parametrize(("table", "roles", "expected"), LAYOUTS.values(), ids=list(LAYOUTS))
def test_each_layouts_steps_are_named_as_a_chart_has_them_and_get_their_answers(table, roles, expected):
    table = pd.DataFrame(table).pipe(lambda own: own.assign(a=own.index % 2))
    columns = ColumnSettings(subject="id", state=[], action="a", **roles)
    log = unseen.Transitions.from_frame(table, **columns.model_dump())
    periods, steps = Periods(log, table, columns, ("0", "1"), "", columns.period), up_to(log, 6)
    lines = periods.of(steps, np.arange(len(steps)))
    assert [row[1:] for row in lines.itertuples(index=False)] == expected
    answers = lines.drop(columns="until", errors="ignore").assign(answer=(1 - steps.action).astype(str))
    reviewed = up_to(
        Charts({"7": 0.5, "8": 0.5}, answers.to_dict("list"), 0).added_to(periods), steps.horizon
    )
    np.testing.assert_array_equal(reviewed.validated_action, 1 - steps.action)


def test_the_simulated_reviewer_answers_no_other_table(clinic):
    with pytest.raises(SystemExit, match="no review of the example's table"):
        main(["example", "--fill", str(clinic.reviews / "wave-1")])


def test_check_gives_a_waves_exact_counts_though_the_shared_ones_are_withheld(new_clinic, capsys):
    new_clinic.review("--charts", 33)
    sheet = new_clinic.filled()
    sheet.loc[sheet["subject"] == sheet["subject"].iloc[0], "answer"] = "not found"
    new_clinic.save(sheet)
    assert new_clinic.study().main.settings["waves"][0]["unreadable"] is None
    capsys.readouterr()
    main(["check", str(new_clinic.folder)])
    assert "Review, wave 1: 33 charts; 32 read, 1 unreadable, 0 waiting." in capsys.readouterr().out
