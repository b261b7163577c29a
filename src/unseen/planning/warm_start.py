"""Start `unseen.stages.warm`, from which local jobs are forked."""

import atexit
import os
import socket
import subprocess
import sys
import tempfile
from contextlib import suppress

WARM_VARIABLE = "UNSEEN_WARM_SOCKET"
ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")


def start_warm_process() -> None:
    """Its socket is in a folder that only this user can enter. Without one, jobs start by themselves."""
    with suppress(OSError), socket.socket(socket.AF_UNIX) as listener:
        listener.bind(tempfile.mkdtemp(prefix="unseen-") + "/socket")
        listener.listen()
        process = subprocess.Popen(
            [sys.executable, "-P", "-m", "unseen.stages.warm", str(listener.fileno())],
            pass_fds=[listener.fileno()],
            env=os.environ | ONE_THREAD,
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )
        atexit.register(process.communicate)  # closes its input, and waits
        os.environ[WARM_VARIABLE] = listener.getsockname()
