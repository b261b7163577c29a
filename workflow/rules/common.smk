from snakemake.utils import min_version

from unseen.planning.benchmarks import benchmark_names
from unseen.planning.resources import grows
from unseen.planning.snakefile import load_study, shell_prefix
from unseen.sources.databases import DATABASES, SEPSIS_SOURCES

min_version("9.20")
study = load_study(config, workflow)
shell.prefix(shell_prefix(workflow))

ENVIRONMENT = "../../envs/environment.yaml"
# A stage's first input is its plan, and its first output is its receipt.
RUN_STAGE = (
    '"$PYTHON" -P -m unseen.stages --input {input:q} --output {output:q} --log {log:q}'
    " --threads {threads} --memory {resources.mem_mb}"
)


pathvars:
    results=str(study.folder),
    logs=str(study.logs),


wildcard_constraints:
    fold=r"\d+",


onstart:
    study.clear_leftovers()


onerror:
    study.show_errors()
