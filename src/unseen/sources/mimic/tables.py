"""The raw tables that the study reads. Light: the workflow imports it to list its inputs."""

from pathlib import Path

from unseen.errors import InputError

FORMATS = (".parquet", ".csv", ".csv.gz")  # in order of preference

_ID, _TIME, _NUMBER, _TEXT = "BIGINT", "TIMESTAMP", "DOUBLE", "VARCHAR"
_EVENT = {"subject_id": _ID, "itemid": _ID}
_DOSE = {"storetime": _TIME, "amount": _NUMBER, "amountuom": _TEXT, "rate": _NUMBER, "rateuom": _TEXT}

# Small tables come first, so that a fault in one shows before the long wait.
COLUMNS = {
    "PATIENTS": {"subject_id": _ID, "gender": _TEXT, "dob": _TIME},
    "ADMISSIONS": {"hadm_id": _ID, "deathtime": _TIME},
    "ICUSTAYS": {"subject_id": _ID, "hadm_id": _ID, "icustay_id": _ID}
    | {"dbsource": _TEXT, "intime": _TIME, "outtime": _TIME},
    "MICROBIOLOGYEVENTS": {"hadm_id": _ID, "chartdate": _TIME, "charttime": _TIME},
    "PRESCRIPTIONS": {"hadm_id": _ID, "startdate": _TIME, "drug": _TEXT, "route": _TEXT},
    "OUTPUTEVENTS": _EVENT | {"charttime": _TIME, "storetime": _TIME, "value": _NUMBER, "iserror": _NUMBER},
    "INPUTEVENTS_MV": _EVENT
    | _DOSE
    | {"starttime": _TIME, "endtime": _TIME, "patientweight": _NUMBER, "comments_date": _TIME}
    | {"ordercategoryname": _TEXT, "statusdescription": _TEXT},
    "INPUTEVENTS_CV": _EVENT
    | _DOSE
    | {"charttime": _TIME, "orderid": _ID, "linkorderid": _ID, "stopped": _TEXT, "originalroute": _TEXT},
    "LABEVENTS": _EVENT | {"charttime": _TIME, "value": _TEXT, "valuenum": _NUMBER},
    "CHARTEVENTS": _EVENT
    | {"icustay_id": _ID, "charttime": _TIME, "storetime": _TIME}
    | {"value": _TEXT, "valuenum": _NUMBER, "error": _NUMBER},
}


def find_tables(data: Path) -> dict[str, Path]:
    """The file of each table in the folder ``data``, whatever the case of its name."""
    data = Path(data)
    if not data.is_dir():
        raise InputError(f"{data} is not a folder. Set `data` to the folder that holds the MIMIC-III tables.")
    files = {path.name.lower(): path for path in sorted(data.iterdir()) if path.is_file()}
    found = {}
    for table in COLUMNS:
        names = [name for suffix in FORMATS if (name := table.lower() + suffix) in files]
        if not names:
            raise InputError(
                f"{data} lacks the table {table}. Add {table}.csv.gz, {table}.csv or {table}.parquet to it."
            )
        found[table] = files[names[0]]
    return found
