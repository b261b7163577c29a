"""Chart the simulated stays as raw MIMIC-III tables, with the columns that the extraction reads."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from unseen.storage import atomic
from unseen.worlds.hospital.settings import HospitalSettings
from unseen.worlds.hospital.stays import STEP_MINUTES, Stays, minutes, simulate_stays

IDS = ["subject_id", "hadm_id", "icustay_id"]
# Item ids as (CareVue, MetaVision). They are written out here, and not taken from the extraction's lists,
# so that a mistake in those lists shows.
CHART_ITEMS = {
    "heart_rate": (211, 220045),
    "systolic_bp": (51, 220179),
    "mean_bp": (52, 220052),
    "respiratory_rate": (618, 220210),
    "temperature": (676, 223762),
    "spo2": (646, 220277),
    "eyes": (184, 220739),
    "verbal": (723, 223900),
    "motor": (454, 223901),
    "cvp": (113, 220074),
}
LAB_ITEMS = {
    **{"lactate": 50813, "creatinine": 50912, "bilirubin": 50885, "platelets": 51265, "wbc": 51301},
    **{"pao2": 50821, "fio2": 50816},
}
SPECIMEN_ITEM, URINE_ITEMS = 50800, (40055, 226559)
SALINE_ITEMS, DRINK_ITEMS = (30018, 225158), (30056, 226452)
FIO2_PERCENT = 40


def write_tables(hospital: HospitalSettings, folder: Path) -> list[Path]:
    """Simulate the hospital and write its tables into ``folder``. They hold no type and no true action."""
    paths = []
    for name, table in raw_tables(simulate_stays(hospital), hospital).items():
        paths.append(path := folder / f"{name}.{hospital.table_format}")
        table = table.reset_index(drop=True).rename(columns=str.upper)
        with atomic(path) as scratch:
            if hospital.table_format == "parquet":
                table.to_parquet(scratch, index=False)
            else:
                _write_csv(table, scratch, zipped=hospital.table_format == "csv.gz")
    return paths


def _write_csv(table: pd.DataFrame, path: Path, *, zipped: bool) -> None:
    import pyarrow as pa

    with pa.output_stream(path, compression="gzip" if zipped else None) as stream:
        stream.write(table.to_csv(index=False, date_format="%Y-%m-%d %H:%M:%S").encode())


def raw_tables(simulated: Stays, hospital: HospitalSettings) -> dict[str, pd.DataFrame]:
    rng = np.random.default_rng([hospital.seed, 1])
    stays, course = simulated.stays, simulated.course
    # Rounds are made shortly before each decision; the first is made on arrival.
    lag = np.where(course["step"] == 0, 90, rng.integers(10, 30, len(course)))
    course = course.assign(charttime=course["time"] - minutes(lag))
    return {
        **_people(stays),
        **_infections(stays),
        "CHARTEVENTS": _chart_events(stays, course),
        "LABEVENTS": _lab_events(course),
        "OUTPUTEVENTS": _events(course, URINE_ITEMS, value=course["urine"], valueuom="ml", iserror=np.nan),
        **_inputs(stays, course, hospital.late_share, rng),
    }


def _people(stays: pd.DataFrame) -> dict[str, pd.DataFrame]:
    birth = stays["intime"] - minutes((stays["age"] * 365.25 + 2) * 24 * 60)
    birth = birth.mask(stays["exclusion"] == "no birth date")
    return {
        "PATIENTS": stays[["subject_id"]].assign(
            gender=np.where(stays["male"], "M", "F"),
            dob=birth.dt.floor("D"),
            dod=stays["outtime"].where(stays["died"]).dt.floor("D"),
        ),
        "ADMISSIONS": stays[IDS[:2]].assign(
            admittime=stays["intime"] - minutes(180),
            dischtime=stays["outtime"] + minutes(np.where(stays["died"], 0, 72 * 60)),
            deathtime=stays["outtime"].where(stays["died"]),
        ),
        "ICUSTAYS": stays[IDS].assign(
            dbsource=np.where(stays["metavision"], "metavision", "carevue"),
            intime=stays["intime"],
            # As in the real tables, the bed is given up some time after a death.
            outtime=stays["outtime"] + minutes(np.where(stays["died"], 150, 0)),
        ),
    }


def _infections(stays: pd.DataFrame) -> dict[str, pd.DataFrame]:
    afterwards = stays["exclusion"] == "sepsis after discharge"
    culture = stays["onset"].mask(afterwards, stays["outtime"] + minutes(30 * 60))
    day = culture.dt.floor("D")
    cultures = stays[IDS[:2]].assign(chartdate=day, charttime=culture, spec_type_desc="BLOOD CULTURE")
    drug = np.where(stays["exclusion"] == "no antibiotic", "Heparin", "Vancomycin")
    # With a time of day, unlike MIMIC-III's, so that time zero need not wait for midnight.
    prescriptions = stays[IDS].assign(startdate=culture - minutes(30), drug=drug, route="IV")
    # Half of those with no antibiotic have no prescription on record at all.
    unrecorded = (stays["exclusion"] == "no antibiotic") & (stays["subject_id"] % 2 == 0)
    return {
        "MICROBIOLOGYEVENTS": cultures[stays["exclusion"] != "no culture"],
        "PRESCRIPTIONS": prescriptions[~unrecorded],
    }


def _events(rows: pd.DataFrame, items: tuple[int, int], **columns: Any) -> pd.DataFrame:
    """One bedside entry per row, stored five minutes after its ``charttime``."""
    return rows[IDS].assign(
        itemid=np.where(rows["metavision"], items[1], items[0]),
        charttime=rows["charttime"],
        storetime=rows["charttime"] + minutes(5),
        **columns,
    )


def _with_text(events: pd.DataFrame) -> pd.DataFrame:
    codes, numbers = pd.factorize(events["valuenum"])
    return events.assign(value=pd.Series([f"{number:g}" for number in numbers]).array.take(codes))


def _chart_events(stays: pd.DataFrame, course: pd.DataFrame) -> pd.DataFrame:
    lost = 15 - course["gcs"]
    verbal, eyes = np.minimum(np.ceil(lost / 3), 4), np.minimum(np.round(lost / 4), 3)
    course = course.assign(verbal=5 - verbal, eyes=4 - eyes, motor=6 - (lost - verbal - eyes))
    pressures = course[course["window_cvp"].notna()]
    pressures = pressures.assign(charttime=pressures["time"] + minutes(pressures["window_minutes"] * 0.75))
    # The monitor is read once more as the patient leaves, after the last decision.
    leaving = course.groupby("patient").tail(1).assign(charttime=(stays["outtime"] - minutes(6)).to_numpy())
    readings = [(course, name, name) for name in CHART_ITEMS if name != "cvp"]
    readings += [(pressures, "cvp", "window_cvp"), (leaving, "heart_rate", "heart_rate")]
    events = pd.concat(
        _events(rows, CHART_ITEMS[item], valuenum=rows[column])[rows["exclusion"] != "no heart rate"]
        for rows, item, column in readings
    )
    return _with_text(events.reset_index(drop=True)).assign(error=0)


def _lab_events(course: pd.DataFrame) -> pd.DataFrame:
    course = course.assign(fio2=float(FIO2_PERCENT), pao2=course["pf_ratio"] * FIO2_PERCENT / 100)
    draws = course[[*IDS[:2], "charttime"]]
    results = [draws.assign(itemid=item, valuenum=course[name]) for name, item in LAB_ITEMS.items()]
    numbers = _with_text(pd.concat(results, ignore_index=True))
    return pd.concat([numbers, draws.assign(itemid=SPECIMEN_ITEM, value="ART")])


def _inputs(
    stays: pd.DataFrame, course: pd.DataFrame, late_share: float, rng: np.random.Generator
) -> dict[str, pd.DataFrame]:
    """Saline as the finished chart has it, and a drink on arrival, so that every stay has an input chart."""
    given = course[course["fluid_ml"] > 0]
    length = given["window_minutes"]
    end = given["time"] + minutes(length / 2)
    late = rng.random(len(given)) < late_share
    overdue = given["time"] + minutes(length + rng.integers(10, 300, len(given)))
    saline = _events(given.assign(charttime=end), SALINE_ITEMS).assign(
        storetime=(end + minutes(5)).mask(late, overdue),
        amount=given["fluid_ml"] * length / STEP_MINUTES,
        ordercategoryname="03-IV Fluid Bolus",
        originalroute="Intravenous Push",
    )
    drinks = _events(stays.assign(charttime=stays["intime"] + minutes(30)), DRINK_ITEMS).assign(
        amount=120.0, ordercategoryname="14-Oral/Gastric Intake", originalroute="Oral"
    )
    rows = pd.concat([drinks, saline], ignore_index=True)
    rows = rows[~rows["subject_id"].isin(stays["subject_id"][stays["exclusion"] == "no input chart"])]
    rows = rows.assign(amountuom="ml", rate=np.nan, orderid=rows.index + 1, linkorderid=rows.index + 1)
    rows = rows.assign(rateuom=pd.Series(dtype="string"))
    newer = rows["itemid"].isin([SALINE_ITEMS[1], DRINK_ITEMS[1]])
    metavision = rows.assign(
        starttime=rows["charttime"] - minutes(20),
        patientweight=80.0,
        statusdescription="FinishedRunning",
        comments_date=pd.Series(dtype="datetime64[us]"),
    ).rename(columns={"charttime": "endtime"})
    carevue = rows.assign(stopped=pd.Series(dtype="string"))
    return {
        "INPUTEVENTS_CV": carevue[~newer].drop(columns="ordercategoryname"),
        "INPUTEVENTS_MV": metavision[newer].drop(columns="originalroute"),
    }
