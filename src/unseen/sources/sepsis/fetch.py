"""Download a database's open demo. Nothing calls this unless the user asks for it."""

import hashlib
from collections.abc import Iterator
from http.client import HTTPException
from pathlib import Path
from urllib.request import urlopen

from tqdm import tqdm

from unseen.errors import InputError
from unseen.sources.sepsis.release import Release
from unseen.storage import atomic

CHECKSUMS = "SHA256SUMS.txt"
LICENCE = "LICENSE.txt"
TIMEOUT_SECONDS = 60


def published_checksums(url: str) -> dict[str, str]:
    if not url.startswith(("https://", "http://")):
        raise InputError(f"{url!r} is not a web address. Give one that starts with https://.")
    lines = b"".join(_download(f"{url.rstrip('/')}/{CHECKSUMS}")).decode(errors="replace").splitlines()
    return {parts[1].lstrip("*"): parts[0].lower() for line in lines if len(parts := line.split()) == 2}


def fetch_demo(release: Release, folder: Path, url: str | None = None) -> list[Path]:
    """Put the study's tables and their licence in ``folder``, each checked against the published SHA-256.

    Files that are already there and correct are kept, so a second call resumes. No file is overwritten.
    """
    url = url or release.demo.url
    base, folder = url.rstrip("/") + "/", Path(folder)
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file. Name a folder for the demo.")
    published = published_checksums(url)
    tables = {table.name + release.demo.suffix: table for table in release.tables}
    names = [LICENCE, *(name for name, table in tables.items() if name in published or not table.if_absent)]
    for name in names:
        if name not in published:
            raise InputError(f"{base}{CHECKSUMS} has no checksum for {name}. Check the address.")
        if (folder / name).exists() and _sha256(folder / name) != published[name]:
            raise InputError(f"{folder / name} is not the demo's file. Move it, or choose another folder.")
    for name in names:
        if not (folder / name).exists():
            with atomic(folder / name) as scratch:
                with scratch.open("wb") as file, tqdm(desc=name, unit="B", unit_scale=True, delay=1) as bar:
                    for block in _download(base + name):
                        bar.update(file.write(block))
                if _sha256(scratch) != published[name]:
                    raise InputError(
                        f"{base}{name} does not match its checksum, and was not kept. Try again."
                    )
    return [folder / name for name in names]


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
