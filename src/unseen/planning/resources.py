"""Memory and time for a job. Both grow with its input, and again with each attempt after a failure."""

import json
import math
from collections.abc import Callable, Iterable
from pathlib import Path

Resource = Callable[[object, Iterable[str], int], int]


def grows(base: float, per_mb: float = 0.0, *, per_step: float = 0.0, most: float = math.inf) -> Resource:
    """A resource of ``base`` plus ``per_mb`` for each MB of input, up to ``most``, times the attempt.

    ``per_step`` is for the sepsis steps, whose file's size depends too much on how well they compress.
    """

    def resource(wildcards: object, input: Iterable[str], attempt: int) -> int:
        megabytes = sum(_size(Path(path)) for path in input) / 2**20
        steps = sum(_steps(Path(path)) for path in input) if per_step else 0
        return math.ceil(min(base + per_mb * megabytes + per_step * steps, most) * attempt)

    return resource


def _steps(path: Path) -> float:
    """As many as a receipt says that its job made."""
    if path.parent.name != "receipts" or not path.exists():
        return 0
    return float(json.loads(path.read_text("utf-8"))["metrics"].get("steps", 0))


def _size(path: Path) -> int:
    if path.is_dir():
        return sum(map(_size, path.iterdir()))
    return path.stat().st_size if path.exists() else 0
