"""A job's plan: its settings, code, sources and inputs, in a file that is named after their hash."""

import hashlib
from pathlib import Path
from typing import Any

from unseen.errors import InputError
from unseen.storage import read_json
from unseen.tracking.receipts import hash_file, hash_value

HEADER = ("stage", "job", "fold", "key", "folder")
"""What a plan holds besides the content that its key is the hash of. Only old plans have ``folder``."""
HASHED_WHOLE_BYTES = 64 * 2**20


def plan_key(content: dict[str, Any]) -> str:
    return hash_value(content)[:16]


def plan_path(study_folder: Path, job: str, key: str) -> Path:
    return study_folder / "plans" / f"{job}.{key}.json"


def read_plan(path: Path) -> dict[str, Any]:
    """Refuses a plan that is not the one that its name promises."""
    plan = read_json(path)
    key = plan_key({name: value for name, value in plan.items() if name not in HEADER})
    stage, fold, job = plan.get("stage"), plan.get("fold"), str(plan.get("job"))
    is_its_job = job.partition("@")[0] == (stage if fold is None else f"{stage}-{fold}")
    if not (is_its_job and plan.get("key") == key and path.name == f"{job}.{key}.json"):
        raise InputError(f"{path} is damaged (it does not match its name). Delete it and run again.")
    return plan


def data_fingerprint(path: Path) -> str:
    """The hash of a small file. Of a big one: its size, its time of change and the hash of its two ends."""
    status = path.stat()
    if status.st_size <= HASHED_WHOLE_BYTES:
        return hash_file(path)
    with path.open("rb") as file:
        head = file.read(2**20)
        file.seek(-(2**20), 2)
        return f"{status.st_size}:{status.st_mtime_ns}:{hashlib.sha256(head + file.read()).hexdigest()}"
