"""The simulated hospital as a log, for use from Python."""

from pathlib import Path
from tempfile import TemporaryDirectory

from unseen.sources.mimic3.release import MIMIC3
from unseen.sources.sepsis.extract import Extraction, extract
from unseen.sources.sepsis.scan import scan
from unseen.sources.sepsis.settings import CohortSettings, SurrogateSettings
from unseen.sources.sepsis.surrogate import build_transitions
from unseen.transitions import Transitions
from unseen.worlds.hospital.settings import HospitalSettings
from unseen.worlds.hospital.tables import write_tables

MEMORY_MB = 2000


def extract_hospital(hospital: HospitalSettings, cohort: CohortSettings | None = None) -> Extraction:
    """Write the raw tables to a temporary folder, and put them through the MIMIC-III extraction."""
    with TemporaryDirectory() as scratch:
        raw, scanned = Path(scratch, "raw"), Path(scratch, "scanned")
        write_tables(hospital, raw)
        scan(MIMIC3, raw, scanned, threads=1, memory_mb=MEMORY_MB)
        return extract(scanned, cohort or CohortSettings(), threads=1, memory_mb=MEMORY_MB)


def hospital_log(hospital: HospitalSettings, surrogate: SurrogateSettings | None = None) -> Transitions:
    """The transitions that the workflow would fit."""
    return build_transitions(extract_hospital(hospital).steps, surrogate or SurrogateSettings())
