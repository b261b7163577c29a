"""Score one held-out fold under each policy, once for each repeat."""

from unseen.evaluation.fold_fit import FoldFit
from unseen.evaluation.scoring import score_fold
from unseen.evaluation.settings import ModelSettings
from unseen.evaluation.survey import Survey
from unseen.stages.files import read_log
from unseen.stages.job import Job
from unseen.stages.question import read_question
from unseen.storage import load, save


def run(job: Job) -> None:
    log, survey = read_log(job), load(Survey, job.input("survey.safetensors"))
    question, settings = read_question(job.settings), ModelSettings(**job.settings["model"])
    fits = load(list[FoldFit], job.input(f"em-{job.fold}.safetensors"))
    scores = [score_fold(log, survey, fit, question, settings) for fit in fits]
    save(scores, job.output(f"values-{job.fold}.safetensors"))
