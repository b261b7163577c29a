"""Create or update .venv for envs/run. Calls made at the same time take turns."""

import fcntl
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
VENV = ROOT / ".venv"


def install(stamp: str) -> None:
    installed = VENV / "installed"
    if installed.exists() and installed.read_text() == stamp:
        return
    print(f"envs/run: installing the pinned packages into {VENV}. The first time takes a few minutes.")
    installed.unlink(missing_ok=True)
    activate, python = VENV / "bin" / "activate", VENV / "bin" / "python"
    # The scripts of an environment name its path, so one that has moved is made again.
    if not (python.exists() and activate.exists() and str(VENV) in activate.read_text()):
        subprocess.run([sys.executable, "-m", "venv", "--clear", VENV], check=True)
    pip = [python, "-m", "pip", "install", "--quiet", "--disable-pip-version-check"]
    subprocess.run([*pip, "--requirement", ROOT / "envs" / "requirements.txt"], check=True)
    subprocess.run([*pip, "--no-deps", "--editable", ROOT], check=True)
    installed.write_text(stamp)


if __name__ == "__main__":
    with Path(__file__).open() as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        try:
            install(sys.argv[1])
        except subprocess.CalledProcessError:
            sys.exit("envs/run: the installation failed, for the reason above. The next call tries again.")
