"""Fetching the demo, from a server of the test's own on loopback."""

import hashlib
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from threading import Thread

import pytest

from unseen.errors import InputError
from unseen.sources.sepsis.fetch import fetch_demo


@pytest.fixture
def site(make_ward, tmp_path):
    ward = make_ward()
    ward.stay()
    folder = ward.write(tmp_path / "site")
    (folder / "LICENSE.txt").write_text("A licence.")
    sums = [f"{hashlib.sha256(path.read_bytes()).hexdigest()} {path.name}\n" for path in folder.iterdir()]
    (folder / "SHA256SUMS.txt").write_text("".join(sums))
    return folder


@pytest.fixture
def url(site, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=site)) as server:
        Thread(target=server.serve_forever, args=[0.01]).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_the_fetched_folder_can_be_studied(url, tmp_path, extraction_of):
    assert len(fetch_demo(tmp_path / "demo", url)) == 11
    assert len(extraction_of(tmp_path / "demo").cohort) == 1


def test_a_wrong_file_is_not_kept_and_a_second_call_resumes(site, url, tmp_path):
    right = (site / "CHARTEVENTS.csv").read_bytes()
    (site / "CHARTEVENTS.csv").write_bytes(right[:-5])
    with pytest.raises(InputError, match=r"CHARTEVENTS\.csv does not match its checksum"):
        fetch_demo(tmp_path / "demo", url)
    assert not [path for path in (tmp_path / "demo").iterdir() if "CHARTEVENTS" in path.name]
    (site / "CHARTEVENTS.csv").write_bytes(right)
    (site / "PATIENTS.csv").unlink()
    assert all(path.exists() for path in fetch_demo(tmp_path / "demo", url))


def test_a_users_own_table_is_never_overwritten(url, tmp_path):
    (tmp_path / "PATIENTS.csv").write_text("mine")
    with pytest.raises(InputError, match="not the demo's file"):
        fetch_demo(tmp_path, url)
    assert (tmp_path / "PATIENTS.csv").read_text() == "mine"


def test_a_missing_file_or_checksum_is_named(site, url, tmp_path):
    (site / "LABEVENTS.csv").unlink()
    with pytest.raises(InputError, match=r"LABEVENTS\.csv could not be fetched.*404"):
        fetch_demo(tmp_path / "demo", url)
    (site / "SHA256SUMS.txt").write_text("<html>Sign in</html>")
    with pytest.raises(InputError, match="has no checksum"):
        fetch_demo(tmp_path / "demo", url)
