"""A file costs the memory that it needs, and one past the limit is refused before any of it is kept."""

import gzip
import io
import tracemalloc
import zipfile

import pytest

from unseen import InputError
from unseen.sources.table import sheet

LIMIT = 2**26


@pytest.fixture
def peak(monkeypatch):
    """Gives the most that Python has asked for since the last call. The limit is lowered to 64 MiB."""
    monkeypatch.setattr(sheet, "MAX_BYTES", LIMIT)

    def since_last_call():
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.reset_peak()
        return most

    tracemalloc.start()
    yield since_last_call
    tracemalloc.stop()


def test_a_tiny_gzip_file_asks_for_little(visits, read, peak):
    assert len(read(gzip.compress(visits.to_csv().encode())).log) == 47
    assert peak() < LIMIT / 8


def plain(file, visits):
    file.write(visits.to_csv().encode())
    file.truncate(LIMIT + 1)


def gzipped(file, visits):
    file.write(gzip.compress(visits.to_csv().encode()) + gzip.compress(b"\n" * 2**20) * (LIMIT >> 20))


def workbook(file, visits):
    visits.to_excel(small := io.BytesIO())
    with zipfile.ZipFile(small) as source, zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as large:
        for name in source.namelist():
            with large.open(name, "w") as part:
                part.write(source.read(name))
                part.writelines([b" " * 2**20] * (LIMIT >> 20) if "worksheets" in name else [])


@pytest.mark.parametrize("write", [plain, gzipped, workbook])
def test_a_file_past_the_limit_is_refused_without_being_held(write, visits, read, peak):
    with pytest.raises(InputError, match=r"more than 0\.0625 GiB of text\. Save it as Parquet"):
        read(lambda file: (write(file, visits), peak()))
    assert peak() < LIMIT / 8
