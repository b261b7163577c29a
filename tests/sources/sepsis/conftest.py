"""Small raw tables written by the tests, and the open demo where it is at hand."""

from pathlib import Path

import pandas as pd
import pytest
from unseen.sources.sepsis.tables import COLUMNS

from unseen.sources.sepsis.extract import extract
from unseen.sources.sepsis.scan import scan
from unseen.sources.sepsis.settings import CohortSettings

SHARED = Path(__file__).resolve().parents[4] / "shared"
ORIGIN = pd.Timestamp("2150-01-10")


def at(hours):
    return None if hours is None else ORIGIN + pd.Timedelta(hours=hours)


class Ward:
    """Raw tables, built stay by stay. Times are hours from a midnight, and a stay's ids are one number."""

    def __init__(self):
        self.rows = {table: [] for table in COLUMNS}
        self.id = 0

    def add(self, table, **cells):
        ids = dict.fromkeys(("subject_id", "hadm_id", "icustay_id"), self.id)
        times = {name: at(cells[name]) for name in cells if COLUMNS[table].get(name) == "TIMESTAMP"}
        self.rows[table].append(ids | cells | times)

    def stay(self, *, age=60, out=80, death=None, culture=0, antibiotic=0, platelets=90, inputs=True, **drug):
        """By default a septic stay from hour 0 to 80, with onset at hour 0."""
        self.id += 1
        self.add("PATIENTS", gender="F")
        self.rows["PATIENTS"][-1]["dob"] = pd.Timestamp(year=ORIGIN.year - age, month=1, day=1)
        self.add("ADMISSIONS", deathtime=death)
        self.add("ICUSTAYS", dbsource="metavision", intime=0, outtime=out)
        if culture is not None:
            self.add("MICROBIOLOGYEVENTS", chartdate=culture // 24 * 24, charttime=culture)
        self.add("PRESCRIPTIONS", **{"startdate": antibiotic, "drug": "Vancomycin", "route": "IV"} | drug)
        self.chart(211, 0, 80)
        self.chart(211, out or 80, 80)
        if platelets:
            self.lab(51265, 0, platelets)
        if inputs:
            self.add("INPUTEVENTS_CV", itemid=30056, charttime=0, amount=100, amountuom="ml")
        return self.id

    def chart(self, item, hour, number, **cells):
        self.add("CHARTEVENTS", **{"itemid": item, "charttime": hour, "valuenum": number} | cells)

    def lab(self, item, hour, number, **cells):
        self.add("LABEVENTS", itemid=item, charttime=hour, valuenum=number, **cells)

    def infuse(self, start, end, amount=None, **cells):
        usual = {"itemid": 225158, "amountuom": "ml", "ordercategoryname": "02-Fluids (Crystalloids)"}
        usual |= {"statusdescription": "FinishedRunning", "storetime": start}
        self.add("INPUTEVENTS_MV", starttime=start, endtime=end, amount=amount, **usual | cells)

    def carevue(self, item, hour, **cells):
        usual = {"originalroute": "Intravenous Push", "amountuom": "ml" if "amount" in cells else None}
        self.add("INPUTEVENTS_CV", itemid=item, charttime=hour, **usual | cells)

    def write(self, folder, suffix=".csv", case=str.lower):
        folder.mkdir(parents=True, exist_ok=True)
        for table, columns in COLUMNS.items():
            frame = pd.DataFrame(self.rows[table], columns=list(columns)).rename(columns=case)
            path = folder / f"{table}{suffix}"
            frame.to_parquet(path) if suffix == ".parquet" else frame.to_csv(path, index=False)
        return folder


def run(data, scanned, threads=1, **cohort):
    scan(data, scanned, threads=threads)
    return extract(scanned, CohortSettings(**cohort), threads=threads)


@pytest.fixture(scope="session")
def make_ward():
    return Ward


@pytest.fixture(scope="session")
def hour():
    return at


@pytest.fixture(scope="session")
def extraction_of(tmp_path_factory):
    def extraction(data, **options):
        folder = tmp_path_factory.mktemp("ward")
        return run(data.write(folder / "raw") if isinstance(data, Ward) else data, folder / "scan", **options)

    return extraction


@pytest.fixture(scope="session")
def shared():
    if not (SHARED / "mimic-iii-demo").is_dir() or not (SHARED / "mimic-iii-reference").is_dir():
        pytest.skip("The MIMIC-III demo and its reference values are not in ../shared.")
    return SHARED


@pytest.fixture(scope="session")
def demo_scan(shared, tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo") / "scan"
    scan(shared / "mimic-iii-demo", folder)
    return folder


@pytest.fixture(scope="session")
def demo(demo_scan):
    return extract(demo_scan, CohortSettings())
