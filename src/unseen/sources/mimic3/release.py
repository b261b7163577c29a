"""The raw tables of MIMIC-III that the study reads."""

from pathlib import Path

from unseen.sources.sepsis.release import (
    ID,
    NEVER,
    NUMBER,
    TEXT,
    TIME,
    Demo,
    RawTable,
    Release,
)

HERE = Path(__file__).parent
METAVISION_ITEMS, LABORATORY_ITEMS = HERE / "metavision.toml", HERE / "laboratory.toml"

EVENT = {"subject_id": ID, "itemid": ID}
_DOSE = {"storetime": TIME, "amount": NUMBER, "amountuom": TEXT, "rate": NUMBER, "rateuom": TEXT}
_ROW_ID = {"row_id": ID}
# A repeated row doubles a dose or a volume only within its own patient.
_ROW = ("subject_id", "row_id")


def _if_stays_in(system: str) -> str:
    return f"EXISTS (FROM stays WHERE system = '{system}')"


ADMISSIONS = RawTable(
    "ADMISSIONS",
    HERE / "sql/admissions.sql",
    {"hadm_id": ID, "deathtime": TIME},
    optional={"subject_id": ID, "dischtime": TIME, "hospital_expire_flag": NUMBER},
    key=("hadm_id",),
)
ICUSTAYS = RawTable(
    "ICUSTAYS",
    HERE / "sql/icustays.sql",
    {"subject_id": ID, "hadm_id": ID, "icustay_id": ID, "dbsource": TEXT, "intime": TIME, "outtime": TIME},
    key=("icustay_id",),
)
D_ITEMS = RawTable(
    "D_ITEMS",
    HERE / "sql/d_items.sql",
    {"itemid": ID, "label": TEXT},
    item_lists=(HERE / "carevue.toml", METAVISION_ITEMS),
    needs_rows=NEVER,
    if_absent="The dictionary of items is absent, so the listed ids are not checked against it, and an item "
    "that no list knows is shown by its id alone.",
)
D_LABITEMS = RawTable(
    "D_LABITEMS",
    None,
    {"itemid": ID, "label": TEXT, "fluid": TEXT},
    item_lists=(LABORATORY_ITEMS,),
    needs_rows=NEVER,
    if_absent="The dictionary of laboratory items is absent, so an id that this release has renumbered would "
    "be read as the wrong test.",
)
PROCEDUREEVENTS_MV = RawTable(
    "PROCEDUREEVENTS_MV",
    HERE / "sql/procedureevents.sql",
    EVENT | {"starttime": TIME, "endtime": TIME, "storetime": TIME, "statusdescription": TEXT},
    optional=_ROW_ID,
    key=_ROW,
    needs_rows=NEVER,
    if_absent="The table of procedures is absent, so ventilation in MetaVision ends only at the next oxygen "
    "device, and may outlast extubation.",
)
OUTPUTEVENTS = RawTable(
    "OUTPUTEVENTS",
    HERE / "sql/outputevents.sql",
    EVENT | {"charttime": TIME, "storetime": TIME, "value": NUMBER},
    optional=_ROW_ID | {"iserror": NUMBER},
    key=_ROW,
)
INPUTEVENTS_MV = RawTable(
    "INPUTEVENTS_MV",
    HERE / "sql/inputevents_mv.sql",
    EVENT
    | _DOSE
    | {"starttime": TIME, "endtime": TIME, "patientweight": NUMBER, "comments_date": TIME}
    | {"ordercategoryname": TEXT, "statusdescription": TEXT},
    optional=_ROW_ID,
    key=_ROW,
    needs_rows=_if_stays_in("metavision"),
)

MIMIC3 = Release(
    title="MIMIC-III",
    # Small tables come first, so that a fault in one shows before the long wait.
    tables=(
        RawTable(
            "PATIENTS",
            HERE / "sql/patients.sql",
            {"subject_id": ID, "gender": TEXT, "dob": TIME},
            optional={"dod": TIME},
            key=("subject_id",),
        ),
        ADMISSIONS,
        ICUSTAYS,
        D_ITEMS,
        D_LABITEMS,
        RawTable(
            "MICROBIOLOGYEVENTS",
            HERE / "sql/microbiologyevents.sql",
            {"hadm_id": ID, "chartdate": TIME, "charttime": TIME},
            optional=_ROW_ID | {"subject_id": ID, "spec_type_desc": TEXT},
            key=_ROW,
        ),
        PROCEDUREEVENTS_MV,
        RawTable(
            "PRESCRIPTIONS",
            HERE / "sql/prescriptions.sql",
            {"hadm_id": ID, "startdate": TIME, "drug": TEXT, "route": TEXT},
            optional=_ROW_ID | {"subject_id": ID},
            key=_ROW,
        ),
        OUTPUTEVENTS,
        INPUTEVENTS_MV,
        RawTable(
            "INPUTEVENTS_CV",
            HERE / "sql/inputevents_cv.sql",
            EVENT
            | _DOSE
            | {"charttime": TIME, "orderid": ID, "linkorderid": ID, "stopped": TEXT, "originalroute": TEXT},
            optional=_ROW_ID,
            key=_ROW,
            needs_rows=_if_stays_in("carevue"),
        ),
        RawTable(
            "LABEVENTS",
            HERE / "sql/labevents.sql",
            EVENT | {"charttime": TIME, "value": TEXT, "valuenum": NUMBER},
            optional=_ROW_ID,
            key=_ROW,
            only_readings=True,
        ),
        RawTable(
            "CHARTEVENTS",
            HERE / "sql/chartevents.sql",
            EVENT
            | {"icustay_id": ID, "charttime": TIME, "storetime": TIME}
            | {"value": TEXT, "valuenum": NUMBER, "error": NUMBER},
            optional=_ROW_ID,
            key=_ROW,
            only_readings=True,
        ),
    ),
    stays=ICUSTAYS,
    births="dob in PATIENTS",
    notes=(
        "An antibiotic counts from the date of its prescription, which has no time.",
        "The time at which a laboratory result was reported is not recorded, so the state has it from the "
        "time of the sample, which is before a clinician did.",
        "The data is in the format of MIMIC-III (Johnson, Pollard and Mark, PhysioNet).",
    ),
    follow_up="MIMIC-III knows of deaths for at least about 90 days from admission to the ICU.",
    demo=Demo(
        "https://physionet.org/files/mimiciii-demo/1.4/",
        ".csv",
        "MIMIC-III Clinical Database Demo 1.4, by Johnson, Pollard and Mark (PhysioNet), under the ODbL.",
    ),
    id_digits={"subject_id": 5, "hadm_id": 6, "icustay_id": 6},
)
