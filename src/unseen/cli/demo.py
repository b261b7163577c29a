"""`unseen fetch-demo`: the open sample of a database."""

import shlex
from pathlib import Path

from unseen.sources.databases import DATABASES
from unseen.sources.sepsis.fetch import fetch_demo, published_checksums

DEFAULT_SOURCE = "mimic3"


def fetch(folder: Path, source: str | None, url: str | None) -> None:
    if source is None:
        names = published_checksums(url) if url else {}
        held = (
            name for name, release in DATABASES.items() if release.stays.name + release.demo.suffix in names
        )
        source = next(held, DEFAULT_SOURCE)
    release = DATABASES[source]
    fetch_demo(release, folder, url)
    data = shlex.quote(f"data={folder}")
    print(f"{release.demo.credit}\nRun its study with: snakemake --cores 2 --config source={source} {data}")
