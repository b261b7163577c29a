"""What a stage is given: its frozen settings, its files and its share of the machine."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from unseen.tracking.receipts import Receipt


@dataclass(frozen=True)
class Job:
    """One run of a stage. The stage adds aggregate figures to ``metrics`` and short texts to ``labels``."""

    settings: dict[str, Any]
    fold: int | None
    inputs: tuple[Path, ...]
    staging: Path
    """Outputs are written here, and move to their places together once the stage has succeeded."""
    scratch: Path
    threads: int
    memory_mb: int
    receipts: tuple[Receipt, ...] = ()
    """Of the jobs that made the inputs. A report gets those of all jobs before it."""
    metrics: dict[str, float] = field(default_factory=dict)
    labels: dict[str, str] = field(default_factory=dict)
    shareable: set[Path] = field(default_factory=set)

    def input(self, name: str) -> Path:
        """The rule's input with this file name. A stage reads nothing that its rule does not declare."""
        if (path := self.optional_input(name)) is None:
            raise LookupError(f"The rule declares no input named {name}.")
        return path

    def optional_input(self, name: str) -> Path | None:
        return next((path for path in self.inputs if path.name == name), None)

    def output(self, name: str, *, shareable: bool = False) -> Path:
        """Where to write the rule's output with this file name.

        Only aggregates are ``shareable``: they go to MLflow, where all else is recorded by hash alone.
        """
        if shareable:
            self.shareable.add(self.staging / name)
        return self.staging / name
