"""Fit types of persuadee: without one fold, or to everybody."""

from unseen.factors.settings import TypeSettings
from unseen.persuasion.fit import fit_dialogues
from unseen.persuasion.splits import Split, split_by_user
from unseen.sources.persuasion.corpus import Corpus
from unseen.sources.persuasion.embed import Embeddings
from unseen.stages.job import Job
from unseen.storage import load, save, write_table


def run(job: Job) -> None:
    corpus, settings = load(Corpus, job.input("corpus.safetensors")), job.settings
    embeddings = load(Embeddings, job.input("embeddings.safetensors"))
    split = Split.everyone(len(corpus.dialogues))
    if job.fold is not None:
        split = split_by_user(corpus.dialogues, settings["n_folds"], settings["seed"])[job.fold]
    fit = fit_dialogues(
        corpus,
        embeddings.of(corpus.exchanges["prompt"]),
        embeddings.of(corpus.exchanges["reply"]),
        split,
        TypeSettings(**settings["factors"]),
        settings["persuasion"]["n_components"],
        settings["persuasion"]["n_summary_components"],
    )
    save(
        fit, job.output("dialogue_types.safetensors" if job.fold is None else f"fold-{job.fold}.safetensors")
    )
    if job.fold is None:
        write_table(fit.types, job.output("types.parquet"))
    job.metrics.update(n_types=fit.n_types, training_dialogues=int(split.training.sum()))
