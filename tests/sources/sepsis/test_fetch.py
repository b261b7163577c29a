"""Fetching the demo, from a server of the test's own on loopback."""

import hashlib
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from threading import Thread

import pytest

from unseen.cli.__main__ import main
from unseen.errors import InputError
from unseen.sources.mimic3.release import MIMIC3
from unseen.sources.sepsis.fetch import fetch_demo


@pytest.fixture
def site(make_ward, tmp_path):
    ward = make_ward()
    ward.stay()
    return publish(ward.write(tmp_path / "site"))


def publish(folder):
    (folder / "LICENSE.txt").write_text("A licence.")
    sums = [
        f"{hashlib.sha256(path.read_bytes()).hexdigest()} {path.relative_to(folder)}\n"
        for path in folder.rglob("*.*")
    ]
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
    assert len(fetch_demo(MIMIC3, tmp_path / "demo", url)) == 14
    assert len(extraction_of(tmp_path / "demo").cohort) == 1


def test_a_wrong_file_is_not_kept_and_a_second_call_resumes(site, url, tmp_path):
    right = (site / "CHARTEVENTS.csv").read_bytes()
    (site / "CHARTEVENTS.csv").write_bytes(right[:-5])
    with pytest.raises(InputError, match=r"CHARTEVENTS\.csv does not match its checksum"):
        fetch_demo(MIMIC3, tmp_path / "demo", url)
    assert not [path for path in (tmp_path / "demo").iterdir() if "CHARTEVENTS" in path.name]
    (site / "CHARTEVENTS.csv").write_bytes(right)
    (site / "PATIENTS.csv").unlink()
    assert all(path.exists() for path in fetch_demo(MIMIC3, tmp_path / "demo", url))


def test_a_users_own_table_is_never_overwritten(url, tmp_path):
    (tmp_path / "PATIENTS.csv").write_text("mine")
    with pytest.raises(InputError, match="not the demo's file"):
        fetch_demo(MIMIC3, tmp_path, url)
    assert (tmp_path / "PATIENTS.csv").read_text() == "mine"


def test_a_missing_file_or_checksum_is_named(site, url, tmp_path):
    (site / "LABEVENTS.csv").unlink()
    with pytest.raises(InputError, match=r"LABEVENTS\.csv could not be fetched.*404"):
        fetch_demo(MIMIC3, tmp_path / "demo", url)
    (site / "SHA256SUMS.txt").write_text("<html>Sign in</html>")
    with pytest.raises(InputError, match="has no checksum"):
        fetch_demo(MIMIC3, tmp_path / "demo", url)


def test_mimic4_is_fetched_set_up_and_checked(make_new_ward, site, url, tmp_path, capsys):
    ward = make_new_ward()
    ward.stay()
    publish(ward.write(site / "iv", ".csv.gz"))
    main(["fetch-demo", str(tmp_path / "it's here"), "--url", f"{url}/iv"])
    assert "source=mimic4" in capsys.readouterr().out
    main(["init", str(tmp_path / "study"), "--data", str(tmp_path / "it's here")])
    main(["check", str(tmp_path / "study")])
    assert "15 tables of MIMIC-IV are there" in capsys.readouterr().out

    with pytest.raises(SystemExit, match=r"no checksum for PATIENTS\.csv"):
        main(["fetch-demo", str(tmp_path / "other"), "--source", "mimic3", "--url", f"{url}/iv"])
    with pytest.raises(SystemExit, match=r"holds no table ICUSTAYS \(MIMIC-III\) or icu/icustays"):
        main(["init", str(tmp_path / "other"), "--data", str(tmp_path / "it's here" / "hosp")])
    config = tmp_path / "study" / "config.yaml"
    config.write_text(config.read_text().replace("source: mimic4", "source: mimic3"))
    with pytest.raises(SystemExit, match=r"holds MIMIC-IV's tables.*Set source to mimic4"):
        main(["check", str(config)])
