"""What is wrong or ambiguous is refused, with the file, the place and the remedy."""

import contextlib
import gzip
import io

import numpy as np
import pandas as pd
import pytest

from unseen import InputError


def with_cell(table, column, value, row=6):
    """Row 6 of the frame is row 8 of the file."""
    table = table.astype({column: object})
    table.loc[row, column] = value
    return table


def with_dates(table, form):
    return table.assign(visit=table["visit"].map(form.format))


def saved(write):
    write(file := io.BytesIO())
    return file.getvalue()


def two_sheets(table):
    def write(file):
        with pd.ExcelWriter(file, engine="openpyxl") as book:
            for name in ("2023", "2024"):
                table.to_excel(book, sheet_name=name)

    return write


CASES = {
    "'visit' holds '01/02/2024' in row 3 .*table.date_order": lambda t: with_dates(t, "01/0{}/2024"),
    "in row 8: it does not have the order": lambda t: with_cell(
        with_dates(t, "2{}/01/2024"), "visit", "1/30/2024"
    ),
    "in row 8: dates are written in two ways": lambda t: with_cell(
        with_dates(t, "2{}/1/2024"), "visit", "2024-01-02"
    ),
    "in row 8: it is neither a number nor a date": lambda t: with_cell(
        with_dates(t, "2024-01-0{}"), "visit", "2024-02-30"
    ),
    "in row 8: some times have a time zone": lambda t: with_cell(
        with_dates(t, "2024-01-0{}"), "visit", "2024-01-02 10:00Z"
    ),
    "'visit' holds '1' in row 8: .*subject '2' has it in row 7": lambda t: with_cell(t, "visit", 1),
    "'id' is empty in row 8": lambda t: with_cell(t, "id", None),
    "'id' holds '1.23457E.11' in row 8.*as text": lambda t: with_cell(t, "id", "1.23457E+11"),
    "'sbp' holds '<90' in row 8.*table.categorical": lambda t: with_cell(t, "sbp", "<90"),
    "'sbp' holds '.* mmHg' in row 2": lambda t: t.assign(sbp=t["sbp"].map("{} mmHg".format, "ignore")),
    "'score' holds '#DIV/0!' in row 8.*table.missing": lambda t: with_cell(t, "score", "#DIV/0!"),
    "'treated' holds 'maybe' in row 8": lambda t: with_cell(t, "treated", "maybe"),
    "'sbp' holds '-inf' in row 8: it is infinite": lambda t: with_cell(t, "sbp", -np.inf),
    "'score' holds '1e999' in row 8: it is infinite": lambda t: with_cell(t, "score", "1e999"),
    "'score' holds 'inf' in row 1 .*infinite": lambda t: t.assign(score=np.inf).to_parquet,
    "'sbp' holds '-999' in row 8: it looks like a code": lambda t: with_cell(t, "sbp", -999),
    "'cost' holds '2.484' in row 2 .*table.decimal": lambda t: t.assign(cost="2.484").to_excel,
    "'cost' holds '2.484' in row 8.*table.decimal": lambda t: with_cell(
        t.assign(cost=925, sbp=1, score=1), "cost", "2.484"
    ).to_csv(sep="\t"),
    "'cost' holds '1.250' in row 2 .*table.decimal": lambda t: t.assign(cost="1.250", sbp="1,5"),
    "'2024-13-01' in row 8: it is neither": lambda t: with_cell(
        with_dates(t, "2024-01-0{}"), "visit", "2024-13-01"
    ),
    "'1:30' in row 2 .*it is neither": lambda t: with_dates(t, "{}:30"),
    "'Jan 1 10:30' in row 2 .*it is neither": lambda t: with_dates(t, "Jan {} 10:30"),
    "'today' in row 8: it is neither": lambda t: with_cell(with_dates(t, "2024-01-0{}"), "visit", "today"),
    "GMT.3' in row 2 .*it is neither": lambda t: with_dates(t, "2024-01-0{} 10:00 GMT+3"),
    "'24-01-01' in row 2 .*day_first or year_first": lambda t: with_dates(t, "24-01-0{}"),
    "'id' runs together with others.*table.delimiter": lambda t: t.assign(**{"a," * 20: 1}).to_csv(sep=";"),
    "'treated' holds '11' in row 8: the other actions are 0 and 1": lambda t: with_cell(t, "treated", 11),
    "'treated' holds 'Unknown' in row 8: it may be an action or a missing": lambda t: with_cell(
        t.assign(treated=t["site"]), "treated", "Unknown"
    ),
    "'score' holds '1,5' in row 8: the decimal mark": lambda t: with_cell(t, "score", "1,5"),
    "'cost' holds '1,250' in row 2 .*table.decimal": lambda t: t.assign(cost="1,250", sbp=1, score=1),
    "'site' holds 'aa' in row 8: other rows hold 'Aa'": lambda t: with_cell(
        t.assign(site="Aa"), "site", "aa"
    ),
    "'-' in row 8: it may be an action": lambda t: with_cell(t.assign(treated=t["site"]), "treated", "-"),
    "'score' has no values": lambda t: t.assign(score=np.nan),
    "no column 'score'. The nearest valid choice is 'scores'": lambda t: t.rename(
        columns={"score": "scores"}
    ),
    "Columns 3 and 8 are both named 'sbp'": lambda t: pd.concat([t, t["sbp"]], axis=1),
    "Row 3 has 8 cells": lambda t: t.to_csv(index=False).replace("\n1,2,", "\n1,2,3,"),
    "Row 62 has fewer cells": lambda t: t.to_csv(index=False) + "13;1;90;1;2;3;New York\n",
    "Row 61 has fewer cells": lambda t: t.to_csv(index=False)[:-28],
    "Row 2 cannot be read.*quotation": lambda t: (
        t.assign(site="a").to_csv(index=False).replace(",a", ',"a', 1)
    ),
    "gzip file is cut short": lambda t: gzip.compress(t.to_csv().encode())[:-30],
    "Parquet file is cut short": lambda t: saved(t.to_parquet)[:-30],
    "no readable xlsx workbook": lambda t: saved(t.to_excel)[:-30],
    "Sheets '2023' and '2024'.*table.sheet": two_sheets,
    "old .xls workbook": lambda t: b"\xd0\xcf\x11\xe0" + bytes(50),
    "is not text": lambda t: bytes(range(256)),
    "row 8 holds a NUL": lambda t: with_cell(t, "site", "x").to_csv().replace(",x", ",x\0"),
    "is empty": lambda t: "\n\n",
    "header but no rows": lambda t: t[:0],
    "30,001 columns; the limit is 20,000": lambda t: "a," * 30_000,
    "60 actions; the limit is 50": lambda t: t.assign(treated=[f"drug {i}" for i in range(60)]),
    "1,200 levels; the limit is 1,000": lambda t: pd.concat([t] * 20).assign(
        visit=range(1200), site=[f"site {i}" for i in range(1200)]
    ),
}


@pytest.mark.parametrize("message", CASES)
def test_the_message_names_the_file_the_place_and_the_remedy(message, visits, read):
    with pytest.raises(InputError, match=f"my visits.dat: .*{message}"):
        read(CASES[message](visits))


@pytest.mark.parametrize("typo", ["losartan.", "losartn", "losatran", "lozartan", "los artan", "1osartan"])
@pytest.mark.parametrize("form", ["to_csv", "to_excel"])
def test_a_mistyped_action_is_refused_with_its_row_and_its_near_match(typo, form, visits, read):
    table = with_cell(visits.assign(treated=["placebo", "losartan", "ramipril"] * 20), "treated", typo)
    with pytest.raises(InputError, match=f"'{typo}' in row 8: it looks like 'losartan' mistyped"):
        read(getattr(table, form))
    actions = ["placebo", "losartan", "ramipril"]
    with pytest.raises(InputError, match=r"in row 8: it is not in `columns.actions`.*'losartan'"):
        read(getattr(table, form), actions=actions)
    assert read(getattr(table, form), actions=[*actions, typo]).log.n_actions == 4


def test_settings_that_do_not_fit_the_file_are_refused(visits, read):
    with pytest.raises(InputError, match="has 2, which column 'treated' never holds"):
        read(visits, actions=[0, 1, 2])
    with pytest.raises(InputError, match=r"in row 8: it is not known whether the episode ended"):
        read(with_cell(visits.assign(died=0), "died", None), terminal="died")
    with pytest.raises(InputError, match="the limit is 2,000"):
        read(visits, state=[f"x{i}" for i in range(2001)])


@pytest.mark.parametrize("seed", range(60))
def test_a_damaged_file_gives_a_log_or_a_message_and_never_a_crash(seed, visits, read):
    rng = np.random.default_rng(seed)
    table = with_dates(visits, "2024-01-0{}") if seed % 2 else visits
    writers = [table.to_parquet, table.to_excel, *[table.to_csv] * 4]
    content = bytearray(saved(writers[seed // 2 % 6]))
    for position in rng.integers(len(content), size=rng.integers(1, 4)):
        content[position : position + rng.integers(3)] = bytes(
            rng.choice(list(b',;"\n\0 .-e9\xe9'), 1).tolist()
        )
    with contextlib.suppress(InputError):
        assert len(read(bytes(content)).log) <= len(visits)
