from unseen.evaluation.settings import Question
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
# The keys of the question that a fit depends on.
QUESTION = [f"question.{key}" for key in Question.model_fields if key not in ("primary", "subgroups")]


wildcard_constraints:
    fold=r"\d+",
