"""Write the simulated hospital's raw tables."""

from unseen.stages.job import Job
from unseen.worlds.hospital.settings import HospitalSettings
from unseen.worlds.hospital.tables import write_tables


def run(job: Job) -> None:
    folder = job.output("raw")
    folder.mkdir()
    write_tables(HospitalSettings(**job.settings["hospital"]), folder)
