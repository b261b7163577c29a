"""The Snakefile's entry points."""

import gc
import os
import re
import shlex
import sys
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import reduce
from pathlib import Path
from typing import Any, TypeVar

from unseen.planning.analysis import Analysis
from unseen.planning.as_typed import keep_names
from unseen.planning.fingerprint import PACKAGE
from unseen.planning.planner import plain_errors
from unseen.planning.study import Study
from unseen.planning.warm_start import WARM_VARIABLE, start_warm_process

UNREACHED_JOBS_PER_SECOND = 100

T = TypeVar("T")


def installed_snakefile() -> str:
    """The workflow that came with the package, for a study's own Snakefile to include."""
    packaged = PACKAGE / "_pipeline" / "Snakefile"
    return str(packaged if packaged.exists() else PACKAGE.parents[1] / "Snakefile")


def load_study(config: Mapping[str, Any], workflow: Any) -> Study:
    gc.freeze()  # or planning would search all of Snakemake's objects for garbage, again and again
    os.environ.pop(WARM_VARIABLE, None)  # a cluster job inherits it, but must run in its own allocation
    if not workflow.is_main_process:
        return Study.thaw()
    # With -d, Snakemake has left the folder in which the user typed the path.
    folders = [Path(path).parent for path in workflow.config_settings.configfiles]
    with plain_errors():
        config = keep_names(config, map(Path, workflow.configfiles), workflow.config_settings.config_args)
        study = Study.from_config(config, [*folders, Path(os.environ.get("PWD", "."))])
    _pass_resources_on(workflow, study)
    _warm_up(workflow)  # it loads while the stages are planned
    return study


def runs_the_study(workflow: Any) -> bool:
    """False if only benchmarks were asked for, which leave the study's folder alone."""
    targets = workflow.dag_settings.targets
    return not targets or not all(str(target).startswith("benchmark_") for target in targets)


def calm_the_scheduler(workflow: Any) -> None:
    """Drop Snakemake's default limit on starting jobs, which no study reaches.

    With any limit, each finished job adds a timer that wakes the scheduler every second from then on. After
    a hundred jobs, that takes most of a core.
    """
    limiter = workflow.scheduler.job_rate_limiter
    if limiter and limiter.max_jobs / limiter.timespan >= UNREACHED_JOBS_PER_SECOND:
        workflow.scheduler.job_rate_limiter = None


def rule_prefix(number: int, specification: Analysis) -> str:
    """What the names of a specification's rules begin with, as in ``spec2_short_values``."""
    return re.sub(r"[\W_]+", "_", f"spec{number}_{specification.name[:40]}_", flags=re.ASCII)


def _pass_resources_on(workflow: Any, study: Study) -> None:
    """What ``--set-resources`` and ``--set-threads`` give a stage also holds for it in the specifications.

    What they give `factors` holds for the jobs that fit its starts. A rule's own setting of a resource wins,
    and leaves it the others.
    """
    prefixes = [rule_prefix(*numbered) for numbered in enumerate(study.main.specifications, start=1)]
    settings = workflow.resource_settings
    settings.overwrite_resources = _inherited(
        settings.overwrite_resources, prefixes, lambda wider, own: type(own)({**wider, **own})
    )
    settings.overwrite_threads = _inherited(settings.overwrite_threads, prefixes, lambda _, own: own)


def _inherited(given: Mapping[str, T], prefixes: list[str], merge: Callable[[T, T], T]) -> dict[str, T]:
    found = dict(given)
    for prefix in ("", *prefixes):
        for stage in {*given, "factors", "encoder"}:
            stages = ("factors", stage) if stage == "encoder" else (stage,)
            rules = [start + name for start in ("", prefix) for name in stages]
            if values := [given[rule] for rule in rules if rule in given]:
                found[prefix + stage] = reduce(merge, values)
    return found


def _warm_up(workflow: Any) -> None:
    """Conda jobs have other libraries than Snakemake's, and only on Linux is forking after NumPy safe."""
    if sys.platform == "linux" and not (_uses_conda(workflow) or workflow.output_settings.dryrun):
        start_warm_process()


def _uses_conda(workflow: Any) -> bool:
    return any(method.name == "CONDA" for method in workflow.deployment_settings.deployment_method)


def shell_prefix(workflow: Any) -> str:
    """Set ``$PYTHON`` to Snakemake's own interpreter, or to the conda environment's, lent this package."""
    if _uses_conda(workflow):
        link = Path(".snakemake", "unseen", "path", PACKAGE.name)
        link.parent.mkdir(parents=True, exist_ok=True)
        if link.resolve() != PACKAGE.resolve():
            link.unlink(missing_ok=True)
            with suppress(FileExistsError):
                link.symlink_to(PACKAGE)
        return f"set -euo pipefail; PYTHON=python; export PYTHONPATH={link.parent};"
    python = shlex.quote(sys.executable).replace("{", "{{").replace("}", "}}")
    return f"set -euo pipefail; PYTHON={python};"
