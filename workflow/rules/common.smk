from unseen.planning.resources import grows
from unseen.sources.databases import SEPSIS_SOURCES

ENVIRONMENT = "../../envs/environment.yaml"
# A stage's first input is its plan, and its first output is its receipt.
RUN_STAGE = (
    '"$PYTHON" -P -m unseen.stages --input {input:q} --output {output:q} --log {log:q}'
    " --memory {resources.mem_mb} --threads {threads}"
)
# Jobs that many others wait for start first, and then the long ones, so that no core idles at the end.
AWAITED, LONG = 2, 1


wildcard_constraints:
    fold=r"\d+",
