"""Check a study's chart reviews: each wave's plan, and that the results used the answers as they now are."""

from collections.abc import Iterator

from unseen.errors import InputError
from unseen.tracking.receipts import hash_file
from unseen.verification.folder import ResultsFolder

USED = "source/charts-"


def review_problems(results: ResultsFolder) -> Iterator[str]:
    """Nothing is written."""
    place, receipt = results.path.resolve(), results.receipts.get("charts")
    folder = place.parent.parent / "reviews" / place.name
    if receipt is None and not folder.exists():
        return
    from unseen.reviews.folder import Reviews

    used = {name: sha for name, sha in (receipt.inputs if receipt else {}).items() if name.startswith(USED)}
    copies = {folder / "answers" / name.removeprefix("source/"): sha for name, sha in used.items()}
    for path, sha in copies.items():
        if not path.exists() or hash_file(path) != sha:
            yield f"{path} is missing, or is not what the results were made from."
    try:
        reviews = Reviews.read(folder)
    except InputError as error:
        yield str(error)
        return
    main = next(iter(results.manifest.analyses.values())).settings if results.manifest else {}
    if main.get("model", {}).get("record") == "exact":  # it reads no chart
        return
    if [*copies] != ([reviews.copy_of(charts)] if (charts := reviews.charts()) else []):
        yield f"The answers in {folder} are not those that the results were made from."
    elif len(main.get("waves", ())) > len(reviews.waves):
        yield f"{folder} lacks a wave that the last run had."
