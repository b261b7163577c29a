"""Small raw tables written by the tests, and the open demo where it is at hand."""

from dataclasses import dataclass
from pathlib import Path

import pandas as pd
import pytest

from unseen.sources.databases import DATABASES, source_of
from unseen.sources.mimic3.release import MIMIC3
from unseen.sources.mimic4.release import MIMIC4
from unseen.sources.sepsis.data_check import DataCheck
from unseen.sources.sepsis.extract import Extraction, extract
from unseen.sources.sepsis.release import Release
from unseen.sources.sepsis.scan import scan
from unseen.sources.sepsis.settings import CohortSettings

SHARED = Path(__file__).resolve().parents[4] / "shared"
ORIGIN = pd.Timestamp("2150-01-10")


def at(hours):
    return None if hours is None else ORIGIN + pd.Timedelta(hours=hours)


class Tables:
    """Raw tables, built stay by stay. Times are hours from a midnight, and a stay's ids are one number."""

    release = None

    def __init__(self):
        self.columns = {table.name: table.columns | table.optional for table in self.release.tables}
        self.rows = {table: [] for table in self.columns}
        self.id = 0

    def add(self, table, **cells):
        ids = dict.fromkeys(("subject_id", "hadm_id", "icustay_id", "stay_id"), self.id)
        times = {name: at(cells[name]) for name in cells if self.columns[table].get(name) == "TIMESTAMP"}
        self.rows[table].append(ids | {"row_id": len(self.rows[table])} | cells | times)

    def chart(self, item, hour, number, **cells):
        self.add(self.chart_table, **{"itemid": item, "charttime": hour, "valuenum": number} | cells)

    def lab(self, item, hour, number, **cells):
        self.add(self.lab_table, itemid=item, charttime=hour, valuenum=number, **{"storetime": hour} | cells)

    def infuse(self, start, end, amount=None, **cells):
        usual = {"itemid": 225158, "amountuom": "ml", "ordercategoryname": "02-Fluids (Crystalloids)"}
        usual |= {"statusdescription": "FinishedRunning", "storetime": start}
        self.add(self.input_table, starttime=start, endtime=end, amount=amount, **usual | cells)

    def write(self, folder, suffix=".csv", case=str.lower):
        for table, columns in self.columns.items():
            frame = pd.DataFrame(self.rows[table], columns=list(columns)).rename(columns=case)
            (path := folder / f"{table}{suffix}").parent.mkdir(parents=True, exist_ok=True)
            frame.to_parquet(path) if suffix == ".parquet" else frame.to_csv(path, index=False)
        return folder


class Ward(Tables):
    release = MIMIC3
    chart_table, lab_table, input_table = "CHARTEVENTS", "LABEVENTS", "INPUTEVENTS_MV"

    def stay(
        self,
        *,
        age=60,
        out=80,
        death=None,
        dod=None,
        culture=0,
        antibiotic=-24,
        platelets=90,
        inputs=True,
        **drug,
    ):
        """By default a septic stay from hour 0 to 80, with onset and time zero at hour 0."""
        self.id += 1
        self.add("PATIENTS", gender="F", dod=dod)
        self.rows["PATIENTS"][-1]["dob"] = pd.Timestamp(year=ORIGIN.year - age, month=1, day=1)
        self.add("ADMISSIONS", deathtime=death)
        self.add("ICUSTAYS", dbsource="metavision", intime=0, outtime=out)
        if culture is not None:
            self.add("MICROBIOLOGYEVENTS", chartdate=culture // 24 * 24, charttime=culture)
        if antibiotic is not None:
            self.add("PRESCRIPTIONS", **{"startdate": antibiotic, "drug": "Vancomycin", "route": "IV"} | drug)
        self.chart(211, 0, 80)
        self.chart(211, out or 80, 80)
        if platelets:
            self.lab(51265, 0, platelets)
        if inputs:
            self.infuse(0, 0, 100, itemid=226452, ordercategoryname="14-Oral/Gastric Intake")
        self.output(226575, 0, 10)  # a gastric tube
        return self.id

    def output(self, item, hour, volume, **cells):
        self.add("OUTPUTEVENTS", itemid=item, charttime=hour, value=volume, **cells)

    def carevue(self, item, hour, **cells):
        usual = {"originalroute": "Intravenous Push", "amountuom": "ml" if "amount" in cells else None}
        self.add("INPUTEVENTS_CV", itemid=item, charttime=hour, **usual | cells)


class NewWard(Tables):
    release = MIMIC4
    chart_table, lab_table, input_table = "icu/chartevents", "hosp/labevents", "icu/inputevents"

    def stay(self, *, anchor=(60, ORIGIN.year), route="IV", covered=(0, 80), **culture):
        """A septic stay from hour 0 to 80, with onset at hour 0 and a flush in eMAR every 8 hours."""
        self.id += 1
        self.add("hosp/patients", gender="M", anchor_age=anchor[0], anchor_year=anchor[1])
        self.add("hosp/admissions")
        self.add("icu/icustays", intime=0, outtime=80)
        usual = {"chartdate": 0, "charttime": 0, "spec_type_desc": "BLOOD CULTURE"}
        self.add("hosp/microbiologyevents", **usual | culture)
        self.add("hosp/prescriptions", starttime=0, drug="Vancomycin", route=route)
        self.chart(220045, 0, 80)
        self.chart(220045, 80, 80)
        self.lab(51265, 0, 90)
        self.infuse(0, 0, 100, itemid=226452, ordercategoryname="14-Oral/Gastric Intake")
        self.add("icu/outputevents", itemid=226575, charttime=0, value=10)
        for hour in range(covered[0], covered[1] + 1, 8):
            self.emar(hour, "Flushed", "flush", medication="Sodium Chloride 0.9%  Flush")
        return self.id

    def order(self, name, subtype="IV fluids", kind="IV therapy"):
        self.add("hosp/poe", poe_id=name, order_type=kind, order_subtype=subtype)

    def emar(self, hour, event, order, *, medication=None, rate=None, ml=None, bag=None, **details):
        emar_id = f"{self.id}-{len(self.rows['hosp/emar'])}"
        self.add(
            "hosp/emar", emar_id=emar_id, poe_id=order, charttime=hour, event_txt=event, medication=medication
        )
        self.add("hosp/emar_detail", emar_id=emar_id, infusion_rate=rate, infusion_rate_unit=rate and "mL/hr")
        product = {"dose_given": ml, "dose_given_unit": ml and "mL"}
        product |= {"product_amount_given": bag, "product_unit": bag and "mL"}
        self.add("hosp/emar_detail", emar_id=emar_id, parent_field_ordinal="1.1", **product | details)


def run(data, scanned, threads=1, **cohort):
    scan(DATABASES[source_of(data)], data, scanned, threads=threads)
    return extract(scanned, CohortSettings(**cohort), threads=threads)


@pytest.fixture(scope="session")
def make_new_ward():
    return NewWard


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
        return run(
            data.write(folder / "raw") if isinstance(data, Tables) else data, folder / "scan", **options
        )

    return extraction


@dataclass(frozen=True)
class Demo:
    release: Release
    raw: Path
    scanned: Path
    check: DataCheck
    found: Extraction

    def reference(self, name, *times):
        folder = self.raw.with_name(self.raw.name.replace("demo", "reference"))
        if not folder.is_dir():
            pytest.skip(f"The reference values are not in {folder}.")
        return pd.read_csv(folder / name, parse_dates=list(times)).rename(columns={"stay_id": "icustay_id"})


def read_demo(release, name, folder):
    if not (SHARED / name).is_dir():
        pytest.skip(f"{name} is not in ../shared.")
    check = scan(release, SHARED / name, folder)
    return Demo(release, SHARED / name, folder, check, extract(folder, CohortSettings()))


@pytest.fixture(scope="session")
def demo3(tmp_path_factory):
    return read_demo(MIMIC3, "mimic-iii-demo", tmp_path_factory.mktemp("demo") / "scan")


@pytest.fixture(scope="session")
def demo4(tmp_path_factory):
    return read_demo(MIMIC4, "mimic-iv-demo", tmp_path_factory.mktemp("demo") / "scan")
