"""What the rules see: one analysis, the main one or a specification, and where its files are."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from unseen.planning.planner import Planner, plain_errors
from unseen.planning.stage import ANY_FOLD, Stage
from unseen.sources.sepsis.settings import SurrogateSettings
from unseen.specifications import MAIN
from unseen.tracking.receipts import hash_value

LONGEST_FOLDER_NAME = 80


@dataclass(eq=False)
class Analysis:
    """A rule first asks for its `plan`, and then for the paths of its `receipt`, `output` and `log`."""

    name: str
    settings: dict[str, Any]
    changes: dict[str, Any]
    sources: list[str]
    charts: list[str]
    """The file of a chart review's answers, if there are any and they apply."""
    planner: Planner
    stages: dict[str, Stage] = field(default_factory=dict)
    """Those that a whole run needs, in the pipeline's order."""
    on_request: dict[str, Stage] = field(default_factory=dict)
    makers: dict[str, Stage] = field(default_factory=dict)
    """Which stage writes each file."""
    specifications: list["Analysis"] = field(default_factory=list)
    """The further analyses. Only the main one has any."""

    @property
    def is_main(self) -> bool:
        return self.name == MAIN

    @property
    def source(self) -> str:
        return str(self.settings["source"])

    @property
    def jobs(self) -> dict[str, str]:
        """The key of each job that a whole run needs."""
        return {job: stage.key for stage in self.stages.values() for job in stage.jobs}

    @property
    def transitions(self) -> str:
        """The file for the stages that read the charts."""
        return "reviewed.safetensors" if self.charts else "transitions.safetensors"

    @property
    def category(self) -> str:
        """Its heading in Snakemake's own report."""
        return "Results" if self.is_main else "Specifications"

    @property
    def has_truth(self) -> bool:
        """The simulator's rollouts start at the cohort's own time zero."""
        return (
            self.source == "simulated" and not SurrogateSettings(**self.settings["surrogate"]).selects_steps
        )

    @property
    def needs_encoder(self) -> bool:
        """The encoder proposes types, which takes more than one type and more than one decision."""
        if self.settings["factors"]["n_types"] not in (1, "auto"):
            return True
        has_no_time = self.source == "table" and self.settings["columns"]["time"] is None
        is_one_decision = has_no_time or self.settings["question"]["horizon"] == 1
        return self.settings["model"]["n_types"] != 1 and not is_one_decision

    @plain_errors()
    def plan(
        self,
        stage: str,
        settings: Iterable[str] = (),
        reads: Iterable[str | tuple["Analysis", str]] = (),
        *,
        sources: Iterable[str] = (),
        per_fold: bool = False,
        n_parts: int | None = None,
        is_last: bool = False,
        on_request: bool = False,
    ) -> list[str]:
        """Plan a stage. Its inputs are the plan, the files that it ``reads``, and their makers' receipts.

        It sees these ``settings`` and no others: sections, top-level keys, ``section.key``, or ``*`` for all.
        A file is named as its maker's `output`, or is a pair of another analysis and such a name.
        A stage of ``n_parts`` has so many jobs, which the wildcard ``fold`` numbers though they are no folds.
        The stage that ``is_last`` waits for all the others, and gets their receipts.
        """
        wanted = [file if isinstance(file, tuple) else (self, file) for file in reads]
        made = [(owner.makers[name], name) for owner, name in wanted]
        makers = [maker for maker, _ in made] + list(self.stages.values() if is_last else ())
        files = [
            maker.place / name.replace(ANY_FOLD, str(fold))
            for maker, name in made
            for fold in _folds_read(maker, per_fold)
        ]
        n_jobs = self.settings["n_folds"] if per_fold else n_parts
        planned = self.planner.stage(
            stage,
            self._slice(settings),
            files,
            tuple(dict.fromkeys(makers)),
            list(sources),
            folds=range(n_jobs) if n_jobs else None,
            place=self._folder if self.is_main or is_last else None,
        )
        (self.on_request if on_request else self.stages)[stage] = planned
        receipts = [
            maker.receipt(maker.job(fold))
            for maker in planned.makers
            for fold in _folds_read(maker, per_fold)
        ]
        return [str(path) for path in (planned.plan(planned.job()), *files, *receipts)]

    def if_made(self, *names: str) -> list[str]:
        """Those of these files that a whole run of this analysis writes."""
        return [name for name in names if self.makers.get(name) in self.stages.values()]

    def output(self, stage: str, name: str) -> str:
        maker = self.makers[name] = self._stage(stage)
        maker.outputs.add(maker.place / name)
        return str(maker.place / name)

    def receipt(self, stage: str) -> str:
        return str(self._stage(stage).receipt(self._stage(stage).job()))

    def log(self, stage: str) -> str:
        return str(self.planner.logs / f"{self._stage(stage).job()}.log")

    def _stage(self, name: str) -> Stage:
        return (self.stages | self.on_request)[name]

    @property
    def _folder(self) -> Path:
        """Where its report is. A name that had to change gets a suffix, so that two names never merge."""
        if self.is_main:
            return self.planner.folder
        plain = re.sub(r"[^\w =,.+-]", "_", self.name, flags=re.ASCII)[:LONGEST_FOLDER_NAME].strip(" ._-")
        name = plain if plain == self.name else f"{plain}+{hash_value(self.name)[:8]}"
        return self.planner.folder / "specifications" / name

    def _slice(self, keys: Iterable[str]) -> dict[str, Any]:
        chosen: dict[str, Any] = {}
        for key in keys:
            section, _, name = key.partition(".")
            if key == "*":
                chosen |= self.settings
            elif name:
                chosen.setdefault(section, {})[name] = self.settings[section][name]
            else:
                chosen[key] = self.settings[key]
        return chosen


def _folds_read(maker: Stage, per_fold: bool) -> Sequence[int | str]:
    """A job of one fold reads that fold's file, and any other job those of all folds."""
    return [ANY_FOLD] if per_fold or maker.folds is None else maker.folds
