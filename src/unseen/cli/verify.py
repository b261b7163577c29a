"""`unseen verify`: check one results folder against its receipts, or two against each other."""

from pathlib import Path

from unseen.tracking.receipts import OUTDATED
from unseen.verification.audit import audit, kept, not_run
from unseen.verification.compare import differences
from unseen.verification.folder import ResultsFolder
from unseen.verification.reviews import review_problems
from unseen.verification.sources import check_sources


def verify(first: Path, second: Path | None = None) -> bool:
    """Whether every file is the one that its receipt names, the sources too, and the two folders agree."""
    folders = [ResultsFolder.read(path) for path in (first, second) if path is not None]
    are_current = [_report_on_sources(folder) for folder in folders]
    are_sound = [_report_on(*pair) for pair in zip(folders, are_current, strict=True)]
    if len(folders) == 1:
        return all(are_sound) and all(are_current)
    if not all(are_sound):
        print("The folders were not compared, because their receipts do not describe them.")
        return False
    return _compare(*folders) and all(are_current)


def _report_on_sources(folder: ResultsFolder) -> bool:
    changed, absent = check_sources(folder)
    for path in changed:
        print(f"The source {path} now differs from the file that {folder.path} was made from.")
    if absent:
        print(f"{folder.path}: these sources were not found, and so not checked: {', '.join(absent)}.")
    return not changed


def _report_on(folder: ResultsFolder, is_current: bool) -> bool:
    """Whether the receipts describe the folder, whatever has become of its sources."""
    problems = audit(folder)
    for problem in problems:
        print(f"{folder.path / problem.file} {problem.text}.")
    if of_reviews := list(review_problems(folder)):
        print(*of_reviews, sep="\n")
    if missing := not_run(folder):
        print(f"{folder.path}: the study is not finished. These jobs have no receipt: {', '.join(missing)}.")
    if spare := dict.fromkeys(folder.receipts[job].stage for job in kept(folder)):
        print(
            f"{folder.path}: some files are kept from earlier runs, perhaps on other data, and are "
            f"no part of the study as it now is: {', '.join(spare)}."
        )
    if (folder.path / OUTDATED).exists():
        print(f"{folder.path / OUTDATED} holds the results of an earlier run, which no longer hold.")
    if not (problems or of_reviews):
        if is_current:
            print(f"{folder.path}: verified. All files of {len(folder.receipts)} jobs match their receipts.")
        else:
            print(f"{folder.path}: NOT verified. Put the source back, or run snakemake again.")
        return True
    remake = [f"receipts/{job}.json" for job in dict.fromkeys(p.job for p in problems if p.job)]
    advice = f"Delete {', '.join(remake)} there, and run" if remake else "Run"
    advice = f"Put back what the review lacks, if anything. {advice}" if of_reviews else advice
    print(f"{folder.path}: NOT verified. {advice} snakemake again to remake what is wrong.")
    return False


def _compare(first: ResultsFolder, second: ResultsFolder) -> bool:
    if not (found := differences(first, second)):
        print("The two folders agree: every job wrote the same files.")
        return True
    print(f"The two folders differ. The first job that differs is {found[0].job}.")
    if found[0].files:
        print(f"  Files: {', '.join(found[0].files)}")
    for cause in found[0].causes:
        print(f"  Cause: {cause}.")
    if later := [difference.job for difference in found[1:]]:
        print(f"  These differ too: {', '.join(later)}.")
    return False
