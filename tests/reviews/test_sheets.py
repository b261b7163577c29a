"""The reviewer's sheet: what it shows, and how it is read back."""

import numpy as np
import pandas as pd
import pytest
from openpyxl import load_workbook

from unseen import InputError
from unseen.reviews.answers import NO_ANSWER, _is_same, _meaning


def test_a_sheet_has_a_blind_line_for_each_step_in_random_order_of_subjects(clinic):
    book = load_workbook(clinic.reviews / "wave-1" / "sheet.xlsx")
    header, *rows = book["Review"].values
    assert header == ("line", "subject", "time", "answer", "comment")
    assert [row[0] for row in rows] == list(range(1, 121)) and {row[3:] for row in rows} == {(None, None)}
    subjects = [row[1] for row in rows[::3]]
    assert len(set(subjects)) == 40 and subjects != sorted(subjects)
    days = clinic.table.set_index("id")["day"]
    assert [row[2] for row in rows] == [day for own in subjects for day in days[own][:3]]
    assert [(cell.value, cell.data_type) for cell in book["Instructions"]["A"][:3]] == [
        (text, "s") for text in ("none", "=aspirin", "unreadable")
    ]


def as_excel_csv(sheet):
    days = pd.to_datetime(sheet["time"]).dt.strftime("%d.%m.%y")
    return sheet.assign(
        subject=sheet["subject"].astype(int), time=days, answer="'" + sheet["answer"].str.upper()
    )


RESAVES = {
    "German Excel": lambda clinic, sheet: clinic.save(as_excel_csv(sheet), sep=";", encoding="cp1252"),
    "Unicode text": lambda clinic, sheet: clinic.save(sheet, "filled.txt", sep="\t", encoding="utf-16"),
    "American dates": lambda clinic, sheet: clinic.save(
        sheet.assign(time=pd.to_datetime(sheet["time"]).dt.strftime("%-m/%-d/%Y 0:00"))
    ),
    "serial dates": lambda clinic, sheet: clinic.save(
        sheet.assign(time=(pd.to_datetime(sheet["time"]) - pd.Timestamp("1899-12-30")).dt.days)
    ),
    "sorted, with a column added": lambda clinic, sheet: clinic.save(
        sheet.sort_values("time").assign(initials="AB").iloc[:, ::-1].rename(columns=str.title)
    ),
    "two reviewers": lambda clinic, sheet: (
        clinic.save(sheet[:70], "a.csv"),
        clinic.save(sheet[60:], "b.csv"),
    ),
    "beside a lock file": lambda clinic, sheet: (
        clinic.save(sheet).with_name("~$sheet.xlsx").write_bytes(b"\5")
    ),
}


@pytest.mark.parametrize("resave", RESAVES.values(), ids=list(RESAVES))
def test_a_sheet_gives_the_same_answers_however_it_was_saved(clinic, resave):
    resave(clinic, sheet := clinic.filled())
    assert clinic.read().charts().answers == sheet[["subject", "time", "answer"]].to_dict("list")


def changed(column, row, value):
    return lambda sheet: sheet.assign(**{column: sheet[column].mask(sheet.index == row, value)})


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (changed("subject", 4, "99999"), r"'subject' holds '99999' in row 6: line 5 asked about '0\d+'"),
        (changed("time", 0, "2020-01-01"), "line 1 asked about '2021-03"),
        (lambda sheet: sheet.assign(subject=sorted(sheet["subject"])), "all columns must move together"),
        (changed("line", 7, "121"), "holds '121' in row 9: nobody asked for that row"),
        (lambda sheet: pd.concat([sheet, sheet[:1].assign(line="")]), "holds '' in row 122: nobody asked"),
        (
            changed("answer", 2, "asprin"),
            "holds 'asprin' in row 4: write one of none, =aspirin or unreadable",
        ),
        (changed("answer", 2, ""), "Line 3 is blank among filled ones"),
        (lambda sheet: sheet.replace({"none": ""}), "A blank does not mean 'none'"),
        (lambda sheet: pd.concat([sheet, sheet[:1].assign(answer="unreadable")]), "another answer"),
        (lambda sheet: sheet.drop(columns="answer"), "no column 'answer'"),
    ],
)
def test_a_changed_sheet_is_refused_with_its_row(clinic, edit, message):
    clinic.save(edit(clinic.filled()))
    with pytest.raises(InputError, match=f"wave-1.*{message}"):
        clinic.read()


def test_deleted_lines_are_missed(clinic):
    clinic.save(clinic.filled()[:-4])
    (clinic.reviews / "wave-1" / "sheet.xlsx").unlink()
    with pytest.raises(InputError, match=r"Line 117 \(and 3 more\) is in no sheet"):
        clinic.read()


def test_charts_are_read_unreadable_or_waiting_and_the_waiting_thin_the_wave(clinic):
    sheet = clinic.filled()
    sheet.loc[0:8, "answer"] = ["Not found", "", "", "", "", "", "none", "?", "none"]
    sheet.loc[90:, "answer"] = "NA"
    clinic.save(sheet)
    reviews = clinic.read()
    assert reviews.waves[0].counts == {"asked": 40, "read": 28, "unreadable": 2, "waiting": 10}
    np.testing.assert_allclose(
        list(reviews.charts().chances.values()), 0.75 * np.array(reviews.waves[0].wave.chances)
    )
    log = clinic.log()
    assert (log.validation_requested.sum(), (log.validated_action >= 0).sum()) == (90, 83)


@pytest.mark.parametrize(
    ("actions", "meanings"),
    [
        (["0", "1"], {"1.0": 1, "0,00": 0, "Yes": 1, "n": 0, "TRUE": 1, "FALSCH": 0, "2": NO_ANSWER}),
        (["No", "Yes"], {"1": 1, "no": 0, "y": 1, "Yes.": 1}),
        (["1", "2"], {"1": 0, "2": 1, "yes": NO_ANSWER, "0": NO_ANSWER}),
        (["0", "1", "2"], {"2": 2, "yes": NO_ANSWER}),
        (["aa", "Aa", "NA"], {"Aa": 1, "AA": NO_ANSWER, "NA": 2}),
    ],
)
def test_an_answer_is_the_one_action_that_it_can_mean(actions, meanings):
    assert {text: _meaning(text, actions) for text in meanings} == meanings


def test_an_id_may_be_rounded_as_a_spreadsheet_does_and_no_further():
    asked = "123456789012345678"
    assert all(_is_same(found, asked, False) for found in ("1.23457E+17", "1,23E+17", "123456789012345000"))
    assert not any(_is_same(found, asked, False) for found in ("1.23557E+17", "123456789912345678", ""))
    assert _is_same("0,083333333", "0.0833333333333333", True) and not _is_same("0.08", "0.083", True)
    assert all(_is_same(found, "2166-06-22 08:00:00", True) for found in ("6/22/66 8:00", "97329.3333333333"))
    assert not _is_same("6/22/66", "2166-06-22 08:00:00", True)
    assert not _is_same("10.5", "105", True) and _is_same("1,050", "1050", False)
