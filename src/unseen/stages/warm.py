"""A process that has loaded the libraries once, and forks a copy of itself for each local job.

Loading them takes longer than most jobs of a small study do. A job is still a process of its own, with the
arguments, environment and output streams of the command that Snakemake started.
"""

import gc
import json
import os
import select
import signal
import socket
import sys
import threading
from importlib import import_module
from pathlib import Path

SOCKET_VARIABLE = "UNSEEN_WARM_SOCKET"
LOADED = ("runner", "folds", "survey", "em", "values", "aggregate")
"""Stages that most studies have. None starts a thread when it is imported, as DuckDB and torch may."""
KILLED = 128 + signal.SIGKILL


def hand_over(arguments: list[str]) -> int | None:
    """The job's exit status, or None if it must run here. The warm libraries are set to one thread."""
    if SOCKET_VARIABLE not in os.environ or arguments[-2:] != ["--threads", "1"]:
        return None
    with socket.socket(socket.AF_UNIX) as line, line.makefile("rw") as talk:
        try:
            line.connect(os.environ[SOCKET_VARIABLE])
            socket.send_fds(line, [b"!"], [sys.stdout.fileno(), sys.stderr.fileno()])
            print(json.dumps([arguments, dict(os.environ)]), file=talk, flush=True)
            job = int(talk.readline())
        except (OSError, ValueError):  # it has ended, and the job has not begun
            return None
        signal.signal(signal.SIGINT, signal.SIG_IGN)  # the job gets that from the terminal itself
        signal.signal(signal.SIGTERM, lambda number, _: os.kill(job, number))
        return int(talk.readline() or KILLED)


def serve(listener: socket.socket) -> socket.socket | None:
    """In a copy, returns its line to the waiting command. Here, None once Snakemake has closed our input."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # so that finished jobs need no waiting for
    for stage in LOADED:
        import_module(f"unseen.stages.{stage}")
    gc.freeze()  # the copies need not search, and so copy, all that is loaded
    while sys.stdin not in select.select([listener, sys.stdin], [], [])[0]:
        line = listener.accept()[0]
        if os.fork() == 0:
            return line
        line.close()
    place = Path(listener.getsockname())
    place.unlink()
    place.parent.rmdir()
    return None


def _run_job(line: socket.socket) -> None:
    for stream, own in enumerate(socket.recv_fds(line, 1, 2)[1], start=1):
        os.dup2(own, stream)
    talk = line.makefile("rw")
    arguments, environment = json.loads(talk.readline())
    os.environ.clear()
    os.environ.update(environment)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    print(os.getpid(), file=talk, flush=True)
    threading.Thread(target=_end_with, args=[line], daemon=True).start()
    status = 0
    try:
        import_module("unseen.stages.runner").main(arguments)
    except SystemExit as ending:
        status = ending.code if isinstance(ending.code, int) else 1
        if isinstance(ending.code, str):
            print(ending.code, file=sys.stderr, flush=True)
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # the line is about to close, and that is no longer a kill
    print(status, file=talk, flush=True)


def _end_with(line: socket.socket) -> None:
    """The line closes if the command that Snakemake started is killed."""
    line.recv(1)
    os.kill(os.getpid(), signal.SIGTERM)


if __name__ == "__main__":
    with socket.socket(fileno=int(sys.argv[1])) as inherited:
        accepted = serve(inherited)
    if accepted:
        _run_job(accepted)
