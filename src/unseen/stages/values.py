"""Score one held-out fold under each policy, once for each repeat."""

from unseen.evaluation.analyses.values import score_folds
from unseen.evaluation.task import EvaluationTask
from unseen.stages.files import read_folds
from unseen.stages.fits import read_em, read_pilot
from unseen.stages.job import Job
from unseen.stages.question import read_followed_log, read_model, read_question
from unseen.storage import save


def run(job: Job) -> None:
    log, pilot = read_followed_log(job), read_pilot(job)
    task = EvaluationTask.make(log, read_question(job.settings), read_model(job.settings), pilot)
    by_repeat = score_folds(log, task, pilot, read_folds(job), only_fold=job.fold, stored_em=read_em(job))
    save([scores for (scores,) in by_repeat], job.output(f"values-{job.fold}.safetensors"))
