"""Run a benchmark's batches that are not yet on disk, then summarise them all."""

import argparse
import sys
from fnmatch import fnmatchcase
from importlib import import_module
from pathlib import Path
from urllib.parse import quote

import pandas as pd
from tqdm import tqdm

from unseen.errors import InputError, suggest
from unseen.planning.benchmarks import benchmark_names
from unseen.storage import read_table, write_table


def run_benchmark(name: str, folder: Path, patterns: list[str], *, finished_only: bool = False) -> None:
    """Run the missing batches that match one of ``patterns``; a batch is saved as soon as it ends."""
    if name not in benchmark_names():
        raise InputError(f"There is no benchmark {name!r}. {suggest(name, benchmark_names())}")
    benchmark = import_module(f"unseen.benchmarks.{name}")
    files = {batch: folder / "batches" / f"{quote(batch, safe='=,')}.parquet" for batch in benchmark.BATCHES}
    chosen = [batch for batch in files if any(batch == p or fnmatchcase(batch, p) for p in patterns)]
    if not chosen:
        raise InputError(f"No batch of {name} matches {patterns[0]!r}. {suggest(patterns[0], files)}")
    (folder / "batches").mkdir(parents=True, exist_ok=True)
    for batch in tqdm([] if finished_only else chosen, desc=name, unit="batch", disable=None):
        if not files[batch].exists():
            write_table(benchmark.run_batch(batch), files[batch])
    finished = [path for path in files.values() if path.exists()]
    print(f"{name}: {len(finished)} of {len(files)} batches are in {folder}")
    if finished and (finished_only or len(finished) == len(files)):
        benchmark.summarise(pd.concat(map(read_table, finished), ignore_index=True), folder)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m unseen.benchmarks", description=__doc__)
    parser.add_argument("name", help=", ".join(benchmark_names()))
    parser.add_argument("--folder", type=Path, help="default: results/benchmarks/NAME")
    parser.add_argument("--batch", nargs="+", default=["*"], help="run only these batches (* matches any)")
    parser.add_argument("--summarise", action="store_true", help="run nothing; summarise what has finished")
    arguments = parser.parse_args()
    folder = arguments.folder or Path("results/benchmarks") / arguments.name
    try:
        run_benchmark(arguments.name, folder, arguments.batch, finished_only=arguments.summarise)
    except InputError as error:
        sys.exit(f"Error: {error}")


if __name__ == "__main__":
    main()
