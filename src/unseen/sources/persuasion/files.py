"""Find the corpus's two files. Imports no numerical library, so the Snakefile can call it."""

from pathlib import Path

from unseen.errors import InputError

DIALOGUE_FILE, PARTICIPANT_FILE = "full_dialog.csv", "full_info.csv"


def find_files(folder: Path) -> list[Path]:
    """The file of turns, and the file of participants."""
    paths = [folder / DIALOGUE_FILE, folder / PARTICIPANT_FILE]
    for path in paths:
        if not path.is_file():
            raise InputError(
                f"There is no {path}. Set data to the folder that holds the Persuasion for Good corpus's "
                f"{DIALOGUE_FILE} and {PARTICIPANT_FILE}."
            )
    return paths
