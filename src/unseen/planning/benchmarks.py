"""Find the benchmarks without importing them."""

import re
from pathlib import Path


def benchmark_names() -> list[str]:
    """The modules of ``unseen.benchmarks`` that define ``run_batch``."""
    modules = sorted((Path(__file__).parents[1] / "benchmarks").glob("[!_]*.py"))
    return [path.stem for path in modules if re.search(r"^def run_batch\(", path.read_text("utf-8"), re.M)]
