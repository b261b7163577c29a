"""Every form of the raw tables gives one answer, and every broken one a message."""

import gzip

import pandas as pd
import pytest

from unseen.errors import InputError
from unseen.sources.mimic3.release import MIMIC3
from unseen.sources.mimic4.release import MIMIC4
from unseen.sources.sepsis import csv_blocks
from unseen.sources.sepsis.scan import scan


@pytest.fixture
def ward(make_ward):
    ward = make_ward()
    ward.stay()
    ward.chart(52, 3, 61.5, value='61.5, "damped"\nline')
    ward.infuse(1, 2, 500)
    return ward


def test_formats_agree(ward, tmp_path, extraction_of):
    plain = extraction_of(ward).steps
    assert plain.loc[1, "mean_bp"] == 61.5
    for suffix in ".csv.gz", ".parquet":
        data = ward.write(tmp_path / f"it's [a] *folder; itemid=1{suffix}", suffix, case=str.upper)
        pd.testing.assert_frame_equal(extraction_of(data).steps, plain)


@pytest.mark.parametrize("threads", [1, 3])
def test_a_block_never_ends_inside_a_cell(tmp_path, monkeypatch, threads):
    notes = ["plain", 'a "quote", and\nthree\n\nlines', "\n", '"', "None"] * 40
    pd.DataFrame({"itemid": range(200), "note": notes}).to_csv(path := tmp_path / "x.csv.gz", index=False)
    monkeypatch.setattr(csv_blocks, "BLOCK_BYTES", 37)
    names, read = ["itemid", "note"], []
    blocks = list(csv_blocks.parsed_blocks(path, names, names, {"itemid": range(150)}, threads, read.append))
    rows = sorted(tuple(row.values()) for block in blocks for row in block.to_pylist())
    assert len(blocks) > 30 and rows == list(enumerate(notes[:150]))
    assert sum(read) == path.stat().st_size


def test_a_late_quote_a_byte_order_mark_and_crlf(ward, tmp_path, extraction_of):
    quoted = ward.rows["CHARTEVENTS"].pop()
    ward.rows["CHARTEVENTS"] += [quoted | {"itemid": 1, "value": "x"}] * 30_000 + [quoted | {"value": "a,b"}]
    path = ward.write(tmp_path) / "CHARTEVENTS.csv"
    path.with_name("chartevents.csv").write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    path.unlink()
    assert extraction_of(tmp_path).steps.loc[1, "mean_bp"] == 61.5


def rewrite(change):
    return lambda path: path.write_bytes(gzip.compress(change(gzip.decompress(path.read_bytes()))))


def replacing(old, new):
    return rewrite(lambda text: text.replace(old, new))


header_only = rewrite(lambda text: text.splitlines(True)[0])
repeat_last_row = rewrite(lambda text: text + text.splitlines(True)[-1])


def spoil_checksum(path):
    content = bytearray(path.read_bytes())
    content[-6] ^= 1
    path.write_bytes(content)


@pytest.mark.parametrize(
    ("table", "damage", "message"),
    [
        ("LABEVENTS", lambda path: path.unlink(), "lacks the table LABEVENTS"),
        ("LABEVENTS", lambda path: path.write_bytes(b""), "is empty"),
        ("LABEVENTS", lambda path: path.write_bytes(b"<html>"), "truncated or damaged"),
        ("LABEVENTS", rewrite(lambda text: text.replace(b"valuenum", b"valnum")), "'valuenum'.*'valnum'"),
        ("OUTPUTEVENTS", lambda path: path.write_bytes(path.read_bytes()[:-4]), "truncated or damaged"),
        ("CHARTEVENTS", lambda path: path.write_bytes(path.read_bytes()[:-20]), "truncated or damaged"),
        ("CHARTEVENTS", spoil_checksum, "CRC check failed"),
        (
            "CHARTEVENTS",
            rewrite(lambda text: text + b"1,211,1\n"),
            "a row has 3 columns, and the header has 9",
        ),
        (
            "LABEVENTS",
            rewrite(lambda text: text.replace(b"2150-01-10", b"10/01/2150")),
            "'charttime'.*10/01/2150",
        ),
        ("LABEVENTS", replacing(b"2150-01-10", b"2150-02-30"), "column 'charttime' has '2150-02-30"),
        ("LABEVENTS", replacing(b"2150-01-10", b"2050-01-10"), "'charttime' from before the birth"),
        ("LABEVENTS", replacing(b"51265", b"platelets"), "column 'itemid' has invalid value 'platelets'"),
        ("LABEVENTS", replacing(b",90,", b",ninety,"), "column 'valuenum' has 'ninety'"),
        ("LABEVENTS", rewrite(lambda text: text[:-1] + b'"\n' + text), "quotation mark is never closed"),
        ("LABEVENTS", header_only, "has no rows"),
        ("INPUTEVENTS_MV", header_only, "has no rows"),
        ("INPUTEVENTS_MV", repeat_last_row, "repeated row_id in 1 of its rows"),
        ("LABEVENTS", repeat_last_row, "repeated row_id"),
        ("PATIENTS", replacing(b"2090-01-01", b"90-01-01"), "column 'dob' has '90-01-01'"),
        ("ICUSTAYS", replacing(b"2150-01-1", b"2250-01-1"), "dob in PATIENTS, patients are over 125"),
        ("ICUSTAYS", replacing(b"2150-01-1", b"2085-01-1"), "dob in PATIENTS.*unborn"),
        ("ICUSTAYS", replacing(b"2150-01-13", b"2150-01-03"), "an outtime before its intime"),
        ("ICUSTAYS", replacing(b"1,1,1,", b"1,1,,"), "a row with no icustay_id"),
        ("ICUSTAYS", repeat_last_row, "repeated icustay_id"),
    ],
)
def test_a_broken_table_is_named_and_leaves_nothing(ward, tmp_path, table, damage, message):
    damage(ward.write(tmp_path / "raw", ".csv.gz") / f"{table}.csv.gz")
    with pytest.raises(InputError, match=message) as error:
        scan(MIMIC3, tmp_path / "raw", tmp_path / "results" / "scan", threads=2)
    assert f"{table}.csv.gz" in str(error.value)
    assert "ignore_errors" not in str(error.value) and "\n" not in str(error.value)
    assert not list((tmp_path / "results").glob("*"))


@pytest.mark.parametrize(
    ("table", "items", "message"),
    [
        (
            "hosp/d_labitems",
            {53154: ("Lipase", "Blood")},
            r"53154 should be lactate and is 'Lipase \(Blood\)'",
        ),
        ("hosp/d_labitems", {52546: ("Creatinine", "Urine")}, "52546 should be creatinine.*Urine"),
        ("hosp/d_labitems", {51704: ("Platelet Smear", "Blood")}, "51704 should be platelets"),
        (
            "hosp/d_labitems",
            {53134: ("Lactate", "Blood")},
            r"53154 should be lactate and is absent \(lactate is 53134",
        ),
        ("hosp/d_labitems", {50813: (None, None)}, "50813 should be lactate"),
        ("icu/d_items", {221289: ("Norepinephrine", None)}, "221289 should be epinephrine"),
        ("icu/d_items", dict.fromkeys(range(220953, 220957), ("Heparin", None)), "220956 should be fluid"),
    ],
)
def test_an_item_with_another_meaning_is_refused_by_name(make_new_ward, tmp_path, table, items, message):
    ward = make_new_ward()
    ward.stay()
    ward.add("hosp/d_labitems", itemid=50912, label="CREATININE ", fluid="Blood")
    for item, (label, fluid) in items.items():
        ward.add(table, itemid=item, label=label, fluid=fluid)
    with pytest.raises(InputError, match=rf"{table}\.csv does not number.*{message}.*2\.2 or 3\.1") as error:
        scan(MIMIC4, ward.write(tmp_path / "raw"), tmp_path / "scan")
    assert "50912 should" not in str(error.value)


def test_a_broken_parquet_file_is_named(ward, tmp_path):
    path = ward.write(tmp_path / "raw", ".parquet") / "LABEVENTS.parquet"
    path.write_bytes(path.read_bytes()[:-100])
    with pytest.raises(InputError, match=r"LABEVENTS\.parquet cannot be read"):
        scan(MIMIC3, tmp_path / "raw", tmp_path / "scan")


def test_an_empty_cohort_names_the_rule(ward, tmp_path, extraction_of):
    with pytest.raises(InputError, match=r"cohort is empty.*ICUSTAYS\.csv.*'Adults'"):
        extraction_of(ward, min_age=70)


def test_the_scan_replaces_only_an_earlier_scan(ward, tmp_path):
    data = ward.write(tmp_path / "raw")
    with pytest.raises(InputError, match="files that no scan wrote"):
        scan(MIMIC3, data, data)
    assert (data / "PATIENTS.csv").exists()


def test_a_charting_system_with_stays_needs_its_inputs(ward, tmp_path):
    ward.rows["ICUSTAYS"][0]["dbsource"] = "carevue"
    with pytest.raises(InputError, match=r"INPUTEVENTS_CV\.csv has no rows"):
        scan(MIMIC3, ward.write(tmp_path / "raw"), tmp_path / "scan")


@pytest.mark.parametrize(
    ("table", "damage", "message"),
    [
        ("hosp/poe", lambda path: path.unlink(), "lacks the table hosp/poe, which hosp/emar needs"),
        ("hosp/poe", header_only, r"poe\.csv\.gz has no rows"),
        ("icu/inputevents", repeat_last_row, r"inputevents\.csv\.gz has a repeated orderid and itemid"),
        ("icu/outputevents", repeat_last_row, "repeated stay_id and charttime and itemid"),
        ("hosp/patients", replacing(b",2150", b",50"), "anchor_year in hosp/patients, patients are over"),
    ],
)
def test_a_broken_table_of_mimic4_is_named(make_new_ward, tmp_path, table, damage, message):
    ward = make_new_ward()
    ward.stay()
    ward.order("bolus")
    ward.infuse(1, 2, 500, orderid=7)
    damage(ward.write(tmp_path / "raw", ".csv.gz") / f"{table}.csv.gz")
    with pytest.raises(InputError, match=message):
        scan(MIMIC4, tmp_path / "raw", tmp_path / "scan")
