"""Which of a study's analyses its chart reviews apply to."""

from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from unseen.config import StudyConfig
from unseen.disclosure import SHARED, Group
from unseen.errors import InputError
from unseen.sources.databases import SEPSIS_SOURCES
from unseen.sources.sepsis.settings import SurrogateSettings
from unseen.tracking.receipts import receipt_path

if TYPE_CHECKING:
    from unseen.reviews.folder import Reviews

FATES = ("read", "unreadable", "waiting")


def reviews_folder(root: Path, study: str) -> Path:
    return root / "reviews" / study


def asked_about(settings: dict[str, Any]) -> dict[str, Any]:
    """Those without which an answer would mean something else, or a chance be another."""
    if settings["source"] not in SEPSIS_SOURCES:
        return {
            f"columns.{key}": settings.get("columns", {}).get(key) for key in ("action", "validated_action")
        }
    own = SurrogateSettings(**settings["surrogate"])
    return {
        "source": settings["source"],
        "cohort.step_hours": settings["cohort"]["step_hours"],
        "the actions": list(own.action_names),
        "surrogate.validated_share": own.checked_share,
    }


def shared_wave(wave: dict[str, float]) -> dict[str, float | None]:
    asked, *fates = (Group.of_subjects(int(wave[name])) for name in ("asked", *FATES))
    counts = dict(zip(FATES, SHARED.counts(fates), strict=True))
    return {"asked": SHARED.count(asked), **counts, "width": wave["width"]}


class Reviewed:
    """It is asked about the main analysis first. The sheets are read once, and only if there are any."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._main: StudyConfig | None = None

    def has_charts(self, config: StudyConfig) -> bool:
        self._main = self._main or config
        return self.copy is not None and self._applies(config)

    def waves(self, config: StudyConfig) -> list[dict[str, float | None]]:
        """They join the settings, which are shared."""
        return (
            list(map(shared_wave, self._reviews.summary)) if self._reviews and self._applies(config) else []
        )

    def _applies(self, config: StudyConfig) -> bool:
        assert self._reviews is not None
        return config.model.record != "exact" and self._reviews.are_about(asked_about(config.settings()))

    @cached_property
    def _reviews(self) -> "Reviews | None":
        assert self._main is not None
        if not (folder := reviews_folder(self._root, self._main.study)).exists():
            return None
        from unseen.reviews.folder import Reviews

        found, now = Reviews.read(folder), asked_about(self._main.settings())
        for key, then in (item for own in found.waves for item in own.wave.about.items()):
            if now.get(key) != then:
                raise InputError(
                    f"the charts in {folder} were reviewed with {key} as {then!r}, which is now "
                    f"{now.get(key)!r}. Put that back, or give `study` another name to go on without them."
                )
        return found

    @cached_property
    def copy(self) -> Path | None:
        """Of the answers so far."""
        assert self._main is not None
        if self._reviews and (charts := self._reviews.charts()):
            return self._reviews.keep(charts)
        if (receipt := receipt_path(self._root / "results" / self._main.study, "charts")).exists():
            raise InputError(
                f"the last run used answers from {reviews_folder(self._root, self._main.study)}, and there "
                f"are none now. Put the sheets back, or delete {receipt} to go on without them."
            )
        return None
