"""Run one job of the workflow: all of its outputs and its receipt appear, or none does."""

import argparse
import io
import os
import re
import resource
import shutil
import signal
import sys
import time
import traceback
import warnings
from concurrent.futures import ThreadPoolExecutor
from contextlib import redirect_stderr, redirect_stdout, suppress
from importlib import import_module
from pathlib import Path
from typing import Any, TextIO

from filelock import FileLock

import unseen
from unseen.disclosure import shared_settings
from unseen.errors import InputError
from unseen.stages.inputs import check_inputs, check_sources
from unseen.stages.job import Job
from unseen.tracking.plans import read_plan
from unseen.tracking.receipts import Receipt, hash_contents, hash_file, hash_value, outbox, pack

THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS")
LIBRARIES = (
    "duckdb",
    "matplotlib",
    "numpy",
    "pandas",
    "pyarrow",
    "scipy",
    "sklearn",
    "torch",
    "transformers",
)
FULL_DISK = ("No space left on device", "Disk quota exceeded")


class _Tee(io.TextIOBase):
    """Standard error, copied to the log."""

    encoding = "utf-8"

    def __init__(self, terminal: TextIO, log: TextIO) -> None:
        self._terminal, self._log = terminal, log

    def write(self, text: str) -> int:
        self._terminal.write(text)
        self._terminal.flush()
        return self._log.write(text)

    def isatty(self) -> bool:
        return self._terminal.isatty()


def run_job(plan: dict[str, Any], arguments: argparse.Namespace, folder: Path, work: Path) -> None:
    """Run the stage in the empty folder ``work``, then move its outputs to their places, the receipt last."""
    started = time.time()
    receipt_path, *outputs = arguments.output
    inputs = tuple(path for path in arguments.input[1:] if path.parent != receipt_path.parent)
    makers = tuple(Receipt.read(path) for path in arguments.input if path.parent == receipt_path.parent)
    sources = [path for path in inputs if str(path) in plan["sources"] or not path.is_relative_to(folder)]
    made = check_inputs([path for path in inputs if path not in sources], makers, folder)
    job = Job(
        plan["settings"],
        plan["fold"],
        inputs,
        work / "out",
        work / "tmp",
        arguments.threads,
        arguments.memory,
        makers,
    )
    job.staging.mkdir(parents=True)
    job.scratch.mkdir()
    hasher = ThreadPoolExecutor(1)  # raw tables take many seconds to hash, so that goes on beside the stage
    try:
        hashes = {f"source/{path.name}": hasher.submit(hash_file, path) for path in sources}
        import_module(f"unseen.stages.{plan['stage']}").run(job)
        input_hashes = {name: future.result() for name, future in hashes.items()} | made
    finally:
        hasher.shutdown(cancel_futures=True)
    check_sources(plan["sources"])
    staged = {path.relative_to(folder).as_posix(): job.staging / path.name for path in outputs}
    usage = resource.getrusage(resource.RUSAGE_SELF)
    receipt = Receipt(
        study=folder.name,
        stage=plan["stage"],
        job=plan["job"],
        key=plan["key"],
        settings=shared_settings(plan["settings"]),
        code=hash_value(plan["code"]),
        inputs=input_hashes,
        outputs={name: hash_file(path) for name, path in staged.items()},
        metrics={name: float(value) for name, value in job.metrics.items()},
        labels=job.labels,
        versions={"python": sys.version.split()[0], "unseen": unseen.__version__}
        | {name: str(sys.modules[name].__version__) for name in LIBRARIES if name in sys.modules},
        started=started,
        seconds=time.time() - started,
        cpu_seconds=usage.ru_utime + usage.ru_stime,
        peak_memory_mb=_peak_memory_mb(),
        threads=job.threads,
        contents={name: hash_contents(path) for name, path in staged.items() if path.is_dir()},
    )
    receipt.write(work / "receipt.json")
    pack(receipt, job.shareable, work / "parcel")
    shutil.rmtree(job.scratch)
    _flush_to_disk(work)
    moves = {path: job.staging / path.name for path in outputs}
    moves |= {outbox(folder) / receipt.id: work / "parcel", receipt_path: work / "receipt.json"}
    for number, (target, source) in enumerate(moves.items()):
        target.parent.mkdir(parents=True, exist_ok=True)
        if target.is_dir():
            target.rename(work / f"replaced-{number}")
        source.replace(target)


def _peak_memory_mb() -> float:
    """Linux's ``ru_maxrss`` starts from the size of the parent process, so the status file is better."""
    with suppress(OSError, IndexError):
        return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) / 2**10
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20  # in bytes on macOS


def _flush_to_disk(folder: Path) -> None:
    """Network file systems may report a full disk only now, and a crash must not leave an empty output."""
    for path in folder.rglob("*"):
        if path.is_file():
            with path.open("rb") as file:
                os.fsync(file.fileno())


def _explain(error: Exception, trace: str, folder: Path, arguments: argparse.Namespace) -> str:
    if any(text in trace for text in FULL_DISK):
        return f"The disk that holds {folder} is full. Free some space and run the same command again."
    if isinstance(error, InputError):
        return str(error)
    if isinstance(error, MemoryError) or "Out of Memory" in str(error):
        stage = re.split("[-@]", arguments.output[0].stem)[0]
        return f"It ran out of memory. Give it more, with --set-resources {stage}:mem_mb=N."
    return f"Unexpected {type(error).__name__}: {error} (the details are in {arguments.log})"


def main(command: list[str]) -> None:
    parser = argparse.ArgumentParser(prog="python -m unseen.stages", description=__doc__)
    parser.add_argument("--input", type=Path, nargs="+", required=True, help="the plan, then the files read")
    parser.add_argument("--output", type=Path, nargs="+", required=True, help="the receipt, then the results")
    parser.add_argument("--log", type=Path, required=True)
    parser.add_argument("--threads", type=int, required=True)
    parser.add_argument("--memory", type=int, required=True, help="in MB")
    arguments = parser.parse_args(command)
    folder, name = arguments.output[0].parents[1], arguments.output[0].stem
    os.environ.update(dict.fromkeys(THREAD_VARIABLES, str(arguments.threads)))
    warnings.showwarning = lambda message, *_: print(f"Warning in {name}: {message}", file=sys.stderr)
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))  # so that the clean-up runs
    work = folder / ".partial" / name
    try:
        # The lock waits for the same job of a killed workflow, which may still be running.
        with (
            FileLock(work.with_suffix(".lock")),
            arguments.log.open("w", buffering=1, encoding="utf-8") as log,
            redirect_stdout(log),
            redirect_stderr(_Tee(sys.stderr, log)),
        ):
            arguments.log.with_suffix(".error").unlink(missing_ok=True)
            shutil.rmtree(work, ignore_errors=True)
            try:
                run_job(read_plan(arguments.input[0]), arguments, folder, work)
            finally:
                shutil.rmtree(work, ignore_errors=True)
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)
    except Exception as error:
        trace = traceback.format_exc()
        message = f"Error in {name}: {_explain(error, trace, folder, arguments)}"
        with suppress(OSError):  # the message still reaches the terminal when the log cannot take it
            with arguments.log.open("a", encoding="utf-8") as log:
                print("" if isinstance(error, InputError) else trace, message, sep="", file=log)
            arguments.log.with_suffix(".error").write_text(message, "utf-8")
        sys.exit(message)
