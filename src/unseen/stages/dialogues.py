"""Read and check the Persuasion for Good corpus."""

from unseen.sources.persuasion.corpus import read_corpus
from unseen.sources.persuasion.files import DIALOGUE_FILE, PARTICIPANT_FILE
from unseen.stages.job import Job
from unseen.storage import save


def run(job: Job) -> None:
    limit = job.settings["persuasion"]["max_dialogues"]
    corpus = read_corpus(job.input(DIALOGUE_FILE), job.input(PARTICIPANT_FILE), limit)
    save(corpus, job.output("corpus.safetensors"))
    job.metrics.update(dialogues=len(corpus.dialogues), exchanges=len(corpus.exchanges))
