"""Create or update .venv for envs/run. Calls made at the same time take turns."""

import fcntl
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
VENV = ROOT / ".venv"
LOG = VENV / "install.log"


def install(stamp: str) -> None:
    installed = VENV / "installed"
    if installed.exists() and installed.read_text() == stamp:
        return
    print(f"envs/run: installing packages, which takes a few minutes the first time (see {LOG}).", flush=True)
    installed.unlink(missing_ok=True)
    activate, python = VENV / "bin" / "activate", VENV / "bin" / "python"
    # The scripts of an environment name its path, so one that has moved is made again.
    if not (python.exists() and activate.exists() and str(VENV) in activate.read_text()):
        subprocess.run([sys.executable, "-m", "venv", "--clear", VENV], check=True)
    with LOG.open("w") as log:
        for what in (
            ["--requirement", ROOT / "envs" / "requirements.txt"],
            ["--no-deps", "--requirement", ROOT / "envs" / "data-requirements.txt"],
            ["--no-deps", "--editable", ROOT],
        ):
            if subprocess.run([python, "-m", "pip", "install", *what], stdout=log, stderr=log).returncode:
                ending = "".join(LOG.read_text().splitlines(keepends=True)[-20:])
                sys.exit(f"{ending}envs/run: pip failed; see above and {LOG}. The next call tries again.")
    installed.write_text(stamp)


if __name__ == "__main__":
    with Path(__file__).open() as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        try:
            install(sys.argv[1])
        except subprocess.CalledProcessError:
            sys.exit("envs/run: Python could not create .venv. On Debian, install python3-venv.")
