"""Every form of the raw tables gives one answer, and every broken one a message."""

import gzip

import pandas as pd
import pytest

from unseen.errors import InputError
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


@pytest.mark.parametrize("threads", [2, 4])
def test_tables_read_side_by_side_are_those_read_in_turn(ward, tmp_path, threads):
    data, alone, together = ward.write(tmp_path / "raw", ".csv.gz"), tmp_path / "alone", tmp_path / "together"
    scan(data, alone)
    scan(data, together, threads=threads)
    assert (together / "scan.json").read_text() == (alone / "scan.json").read_text()
    tables = list(alone.glob("*.parquet"))
    assert len(tables) == 10
    for path in tables:
        rows = [
            sorted(pd.read_parquet(folder / path.name).to_csv(index=False).splitlines())
            for folder in (alone, together)
        ]
        assert rows[0] == rows[1]


def test_a_late_quote_a_byte_order_mark_and_crlf(ward, tmp_path, extraction_of):
    quoted = ward.rows["CHARTEVENTS"].pop()
    ward.rows["CHARTEVENTS"] += [quoted | {"itemid": 1, "value": "x"}] * 30_000 + [quoted | {"value": "a,b"}]
    path = ward.write(tmp_path) / "CHARTEVENTS.csv"
    path.with_name("chartevents.csv").write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    path.unlink()
    assert extraction_of(tmp_path).steps.loc[1, "mean_bp"] == 61.5


def rewrite(change):
    return lambda path: path.write_bytes(gzip.compress(change(gzip.decompress(path.read_bytes()))))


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
        ("CHARTEVENTS", rewrite(lambda text: text + b"1,211,1\n"), "Expected Number of Columns"),
        ("LABEVENTS", rewrite(lambda text: text.replace(b"2150-01-10", b"10/01/2150")), "10/01/2150"),
        ("ICUSTAYS", rewrite(lambda text: text + text.splitlines(True)[-1]), "repeated icustay_id"),
    ],
)
@pytest.mark.parametrize("threads", [1, 2])
def test_a_broken_table_is_named_and_leaves_nothing(ward, tmp_path, table, damage, message, threads):
    damage(ward.write(tmp_path / "raw", ".csv.gz") / f"{table}.csv.gz")
    with pytest.raises(InputError, match=message) as error:
        scan(tmp_path / "raw", tmp_path / "results" / "scan", threads=threads)
    assert f"{table}.csv.gz" in str(error.value)
    assert "ignore_errors" not in str(error.value) and "\n" not in str(error.value)
    assert not list((tmp_path / "results").glob("*"))


def test_a_broken_parquet_file_is_named(ward, tmp_path):
    path = ward.write(tmp_path / "raw", ".parquet") / "LABEVENTS.parquet"
    path.write_bytes(path.read_bytes()[:-100])
    with pytest.raises(InputError, match=r"LABEVENTS\.parquet cannot be read"):
        scan(tmp_path / "raw", tmp_path / "scan")


def test_an_empty_cohort_names_the_rule(ward, tmp_path, extraction_of):
    with pytest.raises(InputError, match=r"cohort is empty.*ICUSTAYS\.csv.*'Adults'"):
        extraction_of(ward, min_age=70)


def test_the_scan_replaces_only_an_earlier_scan(ward, tmp_path):
    data = ward.write(tmp_path / "raw")
    with pytest.raises(InputError, match="files that no scan wrote"):
        scan(data, data)
    assert (data / "PATIENTS.csv").exists()
