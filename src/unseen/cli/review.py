"""`unseen review`: plan the next wave of a study's chart review, and write its sheet."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from unseen.cli.check import read_study, wave_in_words
from unseen.errors import InputError
from unseen.evaluation.followed import steps_read
from unseen.evaluation.results import Forecast
from unseen.evaluation.review.plan import ReviewDesign
from unseen.planning.reviewed import asked_about, reviews_folder
from unseen.planning.study import Study
from unseen.reviews.charts import count_validated
from unseen.reviews.folder import Reviews
from unseen.reviews.periods import Periods, spelt
from unseen.reviews.wave import Wave
from unseen.stages.question import read_model, read_question
from unseen.tracking.plans import data_fingerprint
from unseen.tracking.receipts import Receipt, receipt_path


def review(place: Path, changes: list[str], n_charts: int | None, width: float | None, suffix: str) -> None:
    """With neither ``n_charts`` nor ``width``, only say how things stand."""
    _, root, study = read_study(place, changes)
    settings, reviews = study.main.settings, Reviews.read(reviews_folder(root, study.folder.name))
    for number, own in enumerate(reviews.summary, start=1):
        print(wave_in_words(number, own))
    is_planning = n_charts is not None or width is not None
    if is_planning and reviews.waves and not reviews.waves[-1].is_reached.any():
        raise InputError(
            f"Wave {len(reviews.waves)} in {reviews.folder} has no answers yet. Save the filled sheet in its "
            "folder. If nobody has begun it, you may delete that folder and plan again."
        )
    periods = Periods.read(source := _source(root, study), settings)
    log = charts.added_to(periods) if (charts := reviews.charts()) else periods.log
    ids = pd.Index([spelt(own) for own in log.subject_ids])
    on_a_sheet = ids.isin([subject for own in reviews.waves for subject in own.wave.lines["subject"]])
    design = ReviewDesign.of(log, read_question(settings), read_model(settings), on_a_sheet)
    if not is_planning:
        print(_in_words(design.forecast()), "Plan a wave with --charts N or --width W.", sep="\n")
        return

    plan = design.plan(n_charts, width, settings["seed"])
    steps = steps_read(log, settings["question"]["horizon"])
    place_in_sheet = plan.chosen.get_indexer(log.subject_ids)[steps.subject]
    rows = np.argsort(place_in_sheet, kind="stable")[(place_in_sheet < 0).sum() :]
    wave = Wave(
        about=asked_about(settings),
        data=data_fingerprint(source),
        actions=list(periods.action_names),
        subjects=ids.tolist(),
        chances=plan.wave_chances.tolist(),
        earlier=design.allocation.earlier.tolist(),
        n_validated=count_validated(periods.log),
        first_line=reviews.waves[-1].wave.numbers.stop if reviews.waves else 1,
        lines={str(name): own.tolist() for name, own in periods.of(steps, rows).items()},
        width=plan.width,
    )
    sheet = reviews.add(wave, periods.question, suffix)
    print(
        f"Wrote {sheet}: {len(plan.chosen):,} charts, with {len(rows):,} lines to fill in.",
        f"The interval for {_named(plan.forecast)} should then be about {plan.width:.3g} wide, and "
        f"{plan.forecast.floor:.3g} with an exact record.",
        f"Give the reviewer the sheet alone. Save it in {sheet.parent} once filled in, and run snakemake.",
        sep="\n",
    )


def _source(root: Path, study: Study) -> Path:
    """The table, or the sepsis study's steps as its last run left them."""
    settings: dict[str, Any] = study.main.settings
    if study.main.source == "table":
        return Path(study.main.sources[0])
    if study.main.source == "persuasion":
        raise InputError("The source 'persuasion' corrects no record, so it has no charts to review.")
    receipt = receipt_path(root / study.folder, "extract")
    if not receipt.exists() or Receipt.read(receipt).settings["cohort"] != settings["cohort"]:
        raise InputError(f"{root / study.folder} does not have this cohort yet. Run snakemake first.")
    return root / study.folder / "steps.parquet"


def _named(forecast: Forecast) -> str:
    return " against ".join(map(repr, forecast.primary))


def _in_words(forecast: Forecast) -> str:
    text = f"With an exact record, the interval for {_named(forecast)} would be {forecast.floor:.3g} wide."
    if forecast.widths.empty:
        return text
    table = forecast.widths.to_string(index=False, float_format="{:.3g}".format)
    return f"{text} With so many charts in all, it would be:\n{table}"
