"""Relate the types to traits, and learn and value the policies, on held-out users."""

from unseen.persuasion.analysis import analyse
from unseen.persuasion.fit import DialogueFit
from unseen.sources.persuasion.corpus import Corpus
from unseen.sources.persuasion.settings import PersuasionSettings
from unseen.stages.job import Job
from unseen.storage import load, save, write_csv


def run(job: Job) -> None:
    findings = analyse(
        load(Corpus, job.input("corpus.safetensors")),
        load(DialogueFit, job.input("dialogue_types.safetensors")),
        [load(DialogueFit, job.input(f"fold-{fold}.safetensors")) for fold in range(job.settings["n_folds"])],
        PersuasionSettings(**job.settings["persuasion"]),
        job.settings["seed"],
    )
    save(findings, job.output("findings.safetensors"))
    for name in ("estimates", "contrasts", "relations"):
        write_csv(getattr(findings, name), job.output(f"{name}.csv", shareable=True))
    gain = findings.contrasts.iloc[-1]
    job.metrics.update(n_types=len(findings.types), gain_of_types=gain["difference"], gain_se=gain["se"])
