import os

import pytest

from unseen.planning.fingerprint import Code
from unseen.tracking import plans
from unseen.tracking.plans import data_fingerprint

FILES = {
    "__init__.py": "from typing import TYPE_CHECKING\nif TYPE_CHECKING:\n    import toy.heavy\n",
    "heavy.py": "",
    "stage.py": '"""Words."""\nimport json\nfrom toy.source import first\n',
    "source/__init__.py": "",
    "source/first.py": 'def run():\n    from ..lazy import VALUE\n    return "sql/first.sql"\n',
    "source/second.py": 'QUERY = "second.sql"\n',
    "source/sql/first.sql": "SELECT 1",
    "source/sql/second.sql": "SELECT 2",
    "source/sql/unnamed.sql": "SELECT 3",
    "lazy.py": "from . import stage\nVALUE = 1\n",
}


@pytest.fixture
def package(tmp_path):
    for name, text in FILES.items():
        (tmp_path / "toy" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "toy" / name).write_text(text)
    return tmp_path / "toy"


def test_a_stage_depends_on_its_imports_and_their_data_files(package):
    unused = {"heavy.py", "source/second.py", "source/sql/second.sql"}
    assert set(Code(package).fingerprints("toy.stage")) == set(FILES) - unused


def test_a_name_completed_at_run_time_stands_for_every_module_that_it_could_name(package):
    (package / "registry.py").write_text('FOUND = import_module(f"toy.source.{name}")\n')
    found = set(Code(package).fingerprints("toy.registry"))
    assert {"source/first.py", "source/second.py"} <= found and "heavy.py" not in found


def test_code_counts_and_prose_does_not(package):
    before = Code(package).fingerprints("toy.stage")
    (package / "stage.py").write_text(
        '"""Other words."""\n\nimport json  # why\nfrom toy.source import (first)\n'
    )
    assert Code(package).fingerprints("toy.stage") == before
    (package / "lazy.py").write_text("from . import stage\nVALUE = 2\n")
    after = Code(package).fingerprints("toy.stage")
    assert [name for name in before if before[name] != after[name]] == ["lazy.py"]


def test_a_big_file_is_known_by_its_size_date_and_ends(tmp_path, monkeypatch):
    monkeypatch.setattr(plans, "HASHED_WHOLE_BYTES", 2**21)
    path, seen = tmp_path / "table", set()
    for content, date in [
        (b"a" * 2**22, 2),
        (b"a" * 2**22, 1),
        (b"a" * (2**22 - 1) + b"b", 1),
        (b"a" * 2**23, 1),
    ]:
        path.write_bytes(content)
        os.utime(path, (date, date))
        seen.add(data_fingerprint(path))
    assert len(seen) == 4
