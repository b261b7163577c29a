"""`unseen example`: simulated tables, and a simulated reviewer for the tutorial's."""

from pathlib import Path
from tempfile import TemporaryDirectory

from unseen.cli.init import refuse_to_overwrite
from unseen.errors import InputError
from unseen.reviews.sheet import ANSWER, UNREADABLE, blank_sheet
from unseen.reviews.wave import Wave
from unseen.storage import write_csv
from unseen.tracking.plans import data_fingerprint
from unseen.worlds.clinic import simulate_visits
from unseen.worlds.dispensing import Dispensing

LOST_EVERY = 20
"""The chart of every so-manyth id cannot be found."""


def write_example(path: Path, is_dispensing: bool = False) -> None:
    refuse_to_overwrite(path)
    cohort = Dispensing(n_subjects=10_000, n_clinics=40, is_sample=True)
    visits = cohort.simulate(0).drop(columns=["taken", "coin"]) if is_dispensing else simulate_visits()
    write_csv(visits, path)
    print(f"Wrote {path}: {len(visits):,} simulated visits.")


def fill_example(folder: Path) -> None:
    """Only for the example's own table, so that no real study gets invented answers."""
    wave, visits = Wave.read(folder), simulate_visits(with_truth=True)
    with TemporaryDirectory() as scratch:
        write_csv(simulate_visits(), table := Path(scratch, "visits.csv"))
        if wave.data != data_fingerprint(table) or wave.about["columns.action"] != "treated":
            raise InputError(f"{folder} is no review of the example's table, whose truth alone is known.")
    refuse_to_overwrite(path := folder / "simulated answers.csv")
    truth = visits["dosed"].astype(str).where(visits["id"] % LOST_EVERY > 0, UNREADABLE)
    truth = truth.set_axis(visits["id"].astype(str) + " " + visits["visit"].astype(str))
    sheet = blank_sheet(wave)
    write_csv(sheet.assign(**{ANSWER: (sheet["subject"] + " " + sheet["time"]).map(truth)}), path)
    print(f"Wrote {path}: {len(sheet):,} simulated answers.")
