"""Memory and time for a job. Both grow with its input, and again with each attempt after a failure."""

import math
from collections.abc import Callable, Iterable
from pathlib import Path

Resource = Callable[[object, Iterable[str], int], int]


def grows(base: float, per_mb: float = 0.0, *, most: float = math.inf) -> Resource:
    """A resource of ``base`` plus ``per_mb`` for each MB of input, up to ``most``, times the attempt."""

    def resource(wildcards: object, input: Iterable[str], attempt: int) -> int:
        megabytes = sum(_size(Path(path)) for path in input) / 2**20
        return math.ceil(min(base + per_mb * megabytes, most) * attempt)

    return resource


def _size(path: Path) -> int:
    if path.is_dir():
        return sum(map(_size, path.iterdir()))
    return path.stat().st_size if path.exists() else 0
