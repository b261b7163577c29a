"""Files as people save them give the log that the clean frame gives."""

import gzip
import unicodedata
import warnings
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest

from unseen import Transitions


def csv(table, **options):
    return table.to_csv(index=False, **options)


def dated(table, form, start="2023-12-21 13:30", step="7D"):
    dates = pd.Timestamp(start) + table["visit"] * pd.Timedelta(step)
    return table.assign(visit=dates.dt.strftime(form) if form else dates)


def worded(table, no, yes):
    return table.assign(treated=table["treated"].map({0: no, 1: yes}))


def grouped(table, separator, decimal):
    cost = table["cost"].map(lambda cost: f"{cost:,}".translate({ord(","): separator, ord("."): decimal}))
    return csv(table.assign(cost=cost), sep=";", decimal=decimal)


def workbook(table, **options):
    def write(file):
        with pd.ExcelWriter(file, engine="openpyxl") as book:
            pd.DataFrame({"Read me": ["Exported on Monday"]}).to_excel(book, sheet_name="About")
            table.to_excel(book, sheet_name="Data", index=False, **options)

    return write


def partly_text(table):
    """Every other number is text, such as 2.437,5."""
    text = table[["sbp", "cost", "score"]].map(lambda x: f"{x:,}".translate({44: ".", 46: ","}), "ignore")
    return table.assign(
        **{name: text[name].astype(object).mask(text.index % 2 == 0, table[name]) for name in text}
    )


FORMS = {
    "clean": csv,
    "tsv": lambda t: csv(t, sep="\t"),
    "csv.gz": lambda t: gzip.compress(csv(t).encode()),
    "tsv.gz": lambda t: gzip.compress(csv(t, sep="\t").encode()),
    "parquet": lambda t: t.to_parquet,
    "parquet with an index": lambda t: t.set_index(["id", "visit"]).to_parquet,
    "parquet with dates": lambda t: dated(t, None).to_parquet,
    "parquet with booleans": lambda t: t.astype({"treated": bool, "site": "category"}).to_parquet,
    "xlsx": workbook,
    "xlsx with a margin and NA": lambda t: workbook(t, startrow=3, startcol=2, na_rep="NA"),
    "xlsx with dates": lambda t: workbook(dated(t, None)),
    "xlsx with numbers as text": lambda t: workbook(t.astype(str)),
    "xlsx with text in another country's way": lambda t: workbook(partly_text(t)),
    "parquet with decimals": lambda t: t.assign(cost=t["cost"].map("{:.3f}".format).map(Decimal)).to_parquet,
    "parquet with dictionaries": lambda t: (
        (
            dated(worded(t, "placebo", "aspirin"), "%Y-%m-%d").astype(
                {"visit": "category", "treated": "category"}
            )
        ).to_parquet
    ),
    "utf-32": lambda t: csv(t).encode("utf-32"),
    "bars": lambda t: csv(t, sep="|"),
    "commas in a name": lambda t: csv(t.assign(**{"x (a, b, c, d, e, f, g, h, i, j)": 1}), sep=";"),
    "a name on two lines": lambda t: csv(t.rename(columns={"sbp": "s\nbp"}), sep=";"),
    "two gzip members": lambda t: gzip.compress(csv(t[:20]).encode()) + gzip.compress(csv(t[20:]).encode()),
    "short years from 1975 on": lambda t: csv(dated(t, "%d/%m/%y", start="1975-12-10")),
    "short years from 1999 on": lambda t: csv(dated(t, "%d-%b-%y", start="1999-12-10")),
    "months": lambda t: csv(dated(t, "%b %Y", start="2023-10-01", step="31D")),
    "visits T1 to T5": lambda t: csv(t.assign(visit=t["visit"].map("T{}".format))),
    "semicolons and decimal commas": lambda t: csv(t, sep=";", decimal=","),
    "quoted decimal commas": lambda t: csv(t, decimal=","),
    "a sep line": lambda t: "sep=:\n" + csv(t, sep=":"),
    "thousands with commas": lambda t: grouped(t, ",", "."),
    "thousands with points": lambda t: grouped(t, ".", ","),
    "thousands with spaces": lambda t: grouped(t, "\u202f", ","),
    "a real minus sign": lambda t: csv(t).replace("-", "−"),
    "byte-order mark": lambda t: csv(t).encode("utf-8-sig"),
    "crlf": lambda t: csv(t, lineterminator="\r\n"),
    "cr": lambda t: csv(t, lineterminator="\r"),
    "windows-1252": lambda t: csv(t).encode("cp1252"),
    "utf-16": lambda t: csv(t, sep="\t").encode("utf-16"),
    "utf-16 with no mark": lambda t: csv(t).encode("utf-16-be"),
    "separate accents": lambda t: unicodedata.normalize("NFD", csv(t)),
    "a title": lambda t: "Trial 7; visits, by id and score\nExported today,,,,,,\n\n" + csv(t),
    "a footer": lambda t: csv(t) + "\nSource: the clinic\n",
    "empty rows": lambda t: csv(t).replace("\n3,", "\n\n,,,,,,\n  \n3,") + "\n\n",
    "two files joined": lambda t: csv(t[:20]) + csv(t[20:]),
    "trailing empty cells left out": lambda t: csv(t[[*t.columns.drop("sbp"), "sbp"]]).replace(",\n", "\n"),
    "other headers": lambda t: csv(t.rename(columns=lambda name: f" {name.upper()}\u00a0")),
    "a note on two lines": lambda t: csv(t.assign(note='said "no",\nthen yes')),
    "unsorted": lambda t: csv(t.sample(frac=1, random_state=0)),
    "leading zeros": lambda t: csv(t.assign(id=t["id"].map("{:03}".format))),
    "uneven leading zeros": lambda t: csv(t.assign(id=t["id"].map("0{}".format))),
    "numbered visits": lambda t: csv(t.assign(visit=(t["visit"] + 7).map("Visit {}".format))),
    "levels in other case": lambda t: csv(t).replace("Zürich", "ZÜRICH ", 2),
    "mixed yes and no": lambda t: csv(worded(t, "no", "yes")).replace("yes", "Y", 3).replace(",no", ",NO", 2),
    **{
        f"actions {words}": lambda t, words=words: csv(worded(t, *words))
        for words in [
            ("No", "Yes"),
            ("FALSE", "TRUE"),
            ("placebo", "aspirin"),
            ("None", "5-FU"),
            ("0.0", "1.0"),
        ]
    },
    **{
        f"dates {form}": lambda t, form=form: csv(dated(t, form))
        for form in [
            *("%Y-%m-%d", "%Y/%m/%d %H:%M", "%Y-%m-%dT%H:%M:%S.%f+01:00", "%Y%m%d", "%d/%m/%Y", "%d.%m.%y"),
            *("%m/%d/%Y %I:%M %p", "%d-%b-%y", "%A, %B %d, %Y", "%d%b%Y"),
        ]
    },
    **{
        f"missing {text}": lambda t, text=text: csv(t, na_rep=text)
        for text in ("NA", "n/a", "NaN", "NULL", "None", "#N/A", ".", "-", "?", " ", "\\N")
    },
}


@pytest.fixture
def clean(visits):
    with warnings.catch_warnings(action="ignore"):
        return Transitions.from_frame(visits, "id", "visit", ["sbp", "cost", "site"], "treated", "score")


@pytest.mark.parametrize("form", FORMS)
def test_each_form_gives_the_clean_log(form, visits, read, clean, assert_same):
    assert_same(read(FORMS[form](visits)).log, clean)


def test_a_setting_settles_each_ambiguity(visits, read, clean, assert_same):
    january = dated(visits, "%m/%d/%Y", start="2024-01-01", step="1D")
    assert_same(read(january, {"date_order": "month_first"}).log, clean)
    assert_same(read(csv(visits, na_rep="-999.0"), {"missing": [-999]}).log, clean)
    assert_same(read(csv(visits, na_rep="Not done"), {"missing": "not done"}).log, clean)
    assert_same(read(csv(visits).encode("mac_roman"), {"encoding": "mac_roman"}).log, clean)
    assert_same(read(worded(visits, "Warfarin", "apixaban"), actions=["warfarin", "apixaban"]).log, clean)
    assert_same(read(worded(visits, "no", "yes"), actions=[False, True]).log, clean)
    thousands = visits.assign(cost="1,250", score=1, sbp=1)
    assert set(read(thousands, {"decimal": "."}).log.state["cost"]) == {1250}
    assert set(read(thousands, {"decimal": ","}).log.state["cost"]) == {1.25}


@pytest.mark.parametrize("label", ["≥65", "€", "−1", "µg/l", "ÄÖÜß", "坤衬", "Гасо"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-32-be"])
def test_a_column_of_symbols_comes_back_as_it_is(label, encoding, visits, read):
    table = visits.assign(site=np.where(visits["id"] % 2, f"{label} x", "y"))
    assert set(read(csv(table).encode(encoding)).log.state["site"]) == {f"{label} x", "y"}


def test_a_workbooks_text_keeps_its_thousands(visits, read):
    counts = np.where(visits.index % 5, 2484, 925)
    text = [925 if count == 925 else "2.484" for count in counts]
    table = partly_text(visits).assign(cost=pd.Series(text, dtype=object))
    assert set(read(workbook(table)).log.state["cost"]) == {925, 2484}
    alone = visits.assign(cost=table["cost"])
    assert set(read(workbook(alone), {"decimal": ","}).log.state["cost"]) == {925, 2484}
    measured = visits.assign(cost=pd.Series([1.234] * 59 + ["not done"], dtype=object), sbp=table["sbp"])
    assert set(read(workbook(measured), {"missing": "not done"}).log.state["cost"]) == {1.234}


@pytest.mark.parametrize("levels", [["ramipril", "placebo"], ["placebo", "ramipril"]])
def test_the_order_of_a_dictionary_is_not_the_order_of_the_actions(levels, visits, read, clean, assert_same):
    table = worded(visits, "placebo", "ramipril")
    log = read(table.astype({"treated": pd.CategoricalDtype(levels)}).to_parquet).log
    assert log.action_labels == ("placebo", "ramipril")
    assert_same(log, clean)
    doses = [level.replace("placebo", "low") for level in levels]
    ordered = worded(visits, "low", "ramipril").astype({"treated": pd.CategoricalDtype(doses, ordered=True)})
    assert read(ordered.to_parquet).log.action_labels == tuple(doses)


def test_a_dictionarys_spellings_are_those_of_text(visits, read):
    table = worded(visits, "warfarin", "apixaban")
    table.loc[[0, 1], ["treated", "site"]] = [["NA", "NA"], ["Warfarin", "Zürich"]]
    log = read(table.astype({"treated": "category", "site": "category"}).to_parquet).log
    assert log.action_labels == ("apixaban", "warfarin") and not log.actions_ordered
    assert log.left_out["missing action"] == 1 and log.initial_state["site"].isna().sum() == 1


def test_drug_names_have_no_order_until_they_are_listed(visits, read):
    log = read(worded(visits, "warfarin", "apixaban")).log
    assert log.action_labels == ("apixaban", "warfarin") and not log.actions_ordered


@pytest.mark.parametrize("write", [csv, lambda table: table.to_parquet, workbook])
def test_ids_and_labels_come_back_as_they_went_in(write, visits, read):
    assert read(write(visits)).log.subject_ids.tolist() == list(range(1, 13))
    padded = visits.assign(id=visits["id"].map(lambda i: "7" if i == 8 else f"{i:03}"), site=visits["id"] % 2)
    log = read(write(padded), {"categorical": ["site"]}).log
    assert {"007", "7"} < set(log.subject_ids) and log.state["site"].cat.categories.tolist() == ["0", "1"]


def test_ends_proxies_and_checked_actions(visits, read):
    last = (visits["visit"] == 5) & (visits["id"] < 3)
    table = worded(visits, "no", "yes").assign(
        died=np.where(last, "yes", ""), level=visits["cost"].mask(last), checked=np.where(last, "Y", "NA")
    )
    roles = {"terminal": "died", "terminal_reward": "-3", "proxies": "level", "validated_action": "checked"}
    log = read(table, **roles).log
    assert log.terminal_reward[log.terminal].tolist() == [-3, -3] and log.proxies["level"].isna().sum() == 2
    assert log.validated_action.tolist() == np.where(log.terminal, 1, -1).tolist()


def test_whatever_is_passed_over_is_counted(visits, read):
    visits.loc[0, "treated"] = np.nan
    found = read("A title\n" + csv(visits.drop(index=7)) + "End of the report\n")
    assert sorted(found.log.left_out.values()) == [1, 1, 1, 12] and len(found.log) == 59 - 15
    assert "header is row 2" in found.notes[1] and "remark were passed over: 1" in found.notes[2]


@pytest.mark.filterwarnings("ignore:Rows left out")
@pytest.mark.parametrize("seed", range(25))
def test_any_numbers_survive_any_mixture_of_forms(seed, read, assert_same):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame({"id": np.repeat(rng.choice(10**12, 6), 5), "visit": np.tile(range(5), 6)})
    for name in ("sbp", "cost", "score"):
        table[name] = np.where(
            rng.random(30) < 0.1, np.nan, rng.normal(size=30) * 10.0 ** rng.integers(-9, 18)
        )
    table["site"] = rng.choice(["a;b", 'say "x"', "c,d", "é\tf", "<b>", "=1+1"], 30)
    table["treated"] = rng.choice([0, 2.5, 10], 30)
    expected = Transitions.from_frame(table, "id", "visit", ["sbp", "cost", "site"], "treated", "score")
    if rng.random() < 0.5:
        table = dated(table, str(rng.choice(["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%y %H:%M"])))
    text = csv(
        table.sample(frac=1, random_state=seed).sample(frac=1, axis=1, random_state=seed),
        sep=str(rng.choice(list(",;\t|"))),
        decimal=str(rng.choice(list(".,"))),
        na_rep=rng.choice(["", "NA", "null"]),
        lineterminator=rng.choice(["\n", "\r\n"]),
    )
    content = ("A title\n" * rng.integers(3) + text).encode(rng.choice(["utf-8-sig", "cp1252", "utf-16"]))
    assert_same(read(gzip.compress(content) if rng.random() < 0.3 else content).log, expected)
