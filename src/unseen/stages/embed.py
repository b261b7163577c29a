"""Embed each distinct turn."""

from pathlib import Path

from unseen.sources.persuasion.corpus import Corpus
from unseen.sources.persuasion.embed import embed
from unseen.stages.job import Job
from unseen.storage import load, save


def run(job: Job) -> None:
    corpus, settings = load(Corpus, job.input("corpus.safetensors")), job.settings["persuasion"]
    cache = Path(folder).expanduser() if (folder := settings["embedding_cache"]) else None
    embeddings = embed(corpus.texts, settings["text_model"], cache=cache, progress=True)
    save(embeddings, job.output("embeddings.safetensors"))
    job.metrics.update(texts=len(embeddings.texts), truncated=embeddings.n_truncated)
