"""Download the open MIMIC-III demo. Nothing calls this unless the user asks for it."""

import hashlib
from collections.abc import Iterator
from http.client import HTTPException
from pathlib import Path
from urllib.request import urlopen

from tqdm import tqdm

from unseen.errors import InputError
from unseen.sources.sepsis.tables import COLUMNS
from unseen.storage import atomic

DEMO_URL = "https://physionet.org/files/mimiciii-demo/1.4/"
CREDIT = "MIMIC-III Clinical Database Demo 1.4, by Johnson, Pollard and Mark (PhysioNet), under the ODbL."
CHECKSUMS = "SHA256SUMS.txt"
FILES = ("LICENSE.txt", *(f"{table}.csv" for table in COLUMNS))
TIMEOUT_SECONDS = 60


def fetch_demo(folder: Path, url: str = DEMO_URL) -> list[Path]:
    """Put the study's ten tables and their licence in ``folder``, each checked against the published SHA-256.

    Files that are already there and correct are kept, so a second call resumes. No file is overwritten.
    """
    if not url.startswith(("https://", "http://")):
        raise InputError(f"{url!r} is not a web address. Give one that starts with https://.")
    base, folder = url.rstrip("/") + "/", Path(folder)
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file. Name a folder for the demo.")
    lines = b"".join(_download(base + CHECKSUMS)).decode(errors="replace").splitlines()
    published = {parts[1].lstrip("*"): parts[0].lower() for line in lines if len(parts := line.split()) == 2}
    for name in FILES:
        if name not in published:
            raise InputError(f"{base}{CHECKSUMS} has no checksum for {name}. Check the address.")
        if (folder / name).exists() and _sha256(folder / name) != published[name]:
            raise InputError(f"{folder / name} is not the demo's file. Move it, or choose another folder.")
    for name in FILES:
        if not (folder / name).exists():
            with atomic(folder / name) as scratch:
                with scratch.open("wb") as file, tqdm(desc=name, unit="B", unit_scale=True, delay=1) as bar:
                    for block in _download(base + name):
                        bar.update(file.write(block))
                if _sha256(scratch) != published[name]:
                    raise InputError(
                        f"{base}{name} does not match its checksum, and was not kept. Try again."
                    )
    return [folder / name for name in FILES]


def _download(url: str) -> Iterator[bytes]:
    try:
        with urlopen(url, timeout=TIMEOUT_SECONDS) as response:
            while block := response.read(1 << 16):
                yield block
    except (OSError, HTTPException) as error:
        raise InputError(
            f"{url} could not be fetched ({error}). Check the connection and try again."
        ) from None


def _sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
